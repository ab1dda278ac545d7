"""The phrase finder's network: a tag and a type for each word."""

import torch
from torch import Tensor, nn

from phrasebox.language.word_states import WORD_WIDTH
from phrasebox.networks.export import Shape, export_network
from phrasebox.networks.layers import BiGru
from phrasebox.values.query import PHRASE_TYPES


class PhraseTagger(nn.Module):
    def __init__(self, width: int = 192) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(WORD_WIDTH, width), nn.GELU())
        self.context = BiGru(width, width)
        self.mix = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * width, width), nn.GELU())
        self.tags = nn.Linear(width, 3)
        self.types = nn.Linear(width, len(PHRASE_TYPES))

    def forward(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, 384) word states to tag logits (B, T, 3) and type logits (B, T, 8)."""
        words = self.embed(states)
        hidden = self.mix(torch.cat([words, self.context(words, lengths)], dim=-1))
        return self.tags(hidden), self.types(hidden)

    def export(self) -> bytes:
        inputs: dict[str, Shape] = {"states": ("B", "T", WORD_WIDTH), "lengths": ("B",)}
        return export_network(self, inputs, {"tag_logits": "BT", "type_logits": "BT"}, {"lengths": torch.int64})
