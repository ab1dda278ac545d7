"""Small layers that several networks share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


def mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, output_width))


class Match(NamedTuple):
    """Of A texts, each with B boxes."""

    logits: Tensor
    offsets: Tensor
    """(A, B, 4), from a matcher with `regresses`."""
    head_logits: Tensor
    """(A, B): one more output of such a matcher, which is not in the paper."""
    hidden: Tensor


class Matcher(nn.Module):
    """F_cls and F_reg of the context graph paper: two layers over [p⊙v; p−v; p; v], for a text p and a box v.

    The first layer is linear, so p−v adds nothing to p and v, and p's term is computed once for all of its boxes.
    The last layer starts at zero: an untrained network gives the detector's answer.
    """

    def __init__(self, width: int, hidden_width: int, *, regresses: bool) -> None:
        super().__init__()
        self.text = nn.Linear(width, hidden_width)
        self.visual, self.product = (nn.Linear(width, hidden_width, bias=False) for _ in range(2))
        self.out = nn.Linear(hidden_width, 6 if regresses else 1)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, texts: Tensor, visuals: Tensor) -> Match:
        """(A, D) and (A, B, D)."""
        texts = texts[:, None]
        hidden = (self.text(texts) + self.visual(visuals) + self.product(texts * visuals)).relu()
        outputs = self.out(hidden)
        return Match(outputs[..., 0], outputs[..., 1:5], outputs[..., -1], hidden)


class BiGru(nn.Module):
    """A bidirectional GRU on which padding has no effect, in torch and in its export alike."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.forwards = nn.GRU(input_width, width // 2, batch_first=True)
        self.backwards = nn.GRU(input_width, width // 2, batch_first=True)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """(B, T, input_width) to (B, T, width). What comes out past a row's length means nothing."""
        rows = torch.arange(states.shape[0])[:, None].to(states.device)
        reverse = (lengths[:, None] - 1 - torch.arange(states.shape[1]).to(states.device)).clamp(min=0)
        return torch.cat([self.forwards(states)[0], self.backwards(states[rows, reverse])[0][rows, reverse]], dim=-1)
