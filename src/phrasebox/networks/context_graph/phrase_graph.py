"""The phrase graph network (section 4.2, eq. 4–6)."""

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.messages import MessagePassing
from phrasebox.networks.context_graph.settings import Architecture


class PhraseGraphNetwork(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.messages = MessagePassing(architecture.width, architecture.edge_width, architecture.phrase_relations)

    def forward(self, phrases: Tensor, relations: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """Context-aware (N, D) phrases and (E, W) relations."""
        no_bias = torch.zeros_like(phrases[:, :1])
        phrases, relations = self.messages(phrases[:, None], relations[:, None, None], edges, no_bias)
        return phrases[:, 0], relations[:, 0, 0]
