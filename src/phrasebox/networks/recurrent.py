"""A bidirectional GRU on which padding has no effect, in torch and in its export alike."""

import torch
from torch import Tensor, nn


class BiGru(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.forwards = nn.GRU(input_width, width // 2, batch_first=True)
        self.backwards = nn.GRU(input_width, width // 2, batch_first=True)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """(B, T, input_width) to (B, T, width). What comes out past a row's length means nothing."""
        rows = torch.arange(states.shape[0])[:, None].to(states.device)
        reverse = (lengths[:, None] - 1 - torch.arange(states.shape[1]).to(states.device)).clamp(min=0)
        return torch.cat([self.forwards(states)[0], self.backwards(states[rows, reverse])[0][rows, reverse]], dim=-1)
