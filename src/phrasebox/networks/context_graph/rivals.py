"""Beyond the paper: a phrase's candidates attend to each other.

"Leftmost" and "biggest" are comparisons, and a box can grow around a group only if it sees the other members.
"""

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.backbone import mlp
from phrasebox.networks.context_graph.geometry import PAIR_CUE_WIDTH

_HEADS = 4
_PAIR_WIDTH = 24


class RivalAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.pair, self.phrase = nn.Linear(PAIR_CUE_WIDTH, _PAIR_WIDTH), nn.Linear(width, _PAIR_WIDTH)
        self.bias = nn.Linear(_PAIR_WIDTH, _HEADS)
        self.out = nn.Linear(width + _HEADS * _PAIR_WIDTH, width)
        self.feed = mlp(width, 2 * width, width)

    def forward(self, objects: Tensor, phrases: Tensor, cues: Tensor, log_probs: Tensor) -> Tensor:
        """Update (N, K, D) candidates from their (N, K, K, PAIR_CUE_WIDTH) geometry.

        Those with higher (N, K) `log_probs` get more attention.
        """
        count, width = int(objects.shape[1]), int(objects.shape[2])
        parts = self.query_key_value(self.norm(objects)).reshape(-1, count, 3, _HEADS, width // _HEADS)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind(0)
        pairs = (self.pair(cues) + self.phrase(phrases)[:, None, None]).relu()
        logits = query @ key.transpose(2, 3) / (width // _HEADS) ** 0.5 + self.bias(pairs).permute(0, 3, 1, 2)
        weights = (logits + log_probs[:, None, None] / 2).softmax(3)
        attended = [(weights @ value).transpose(1, 2).flatten(2), (weights.transpose(1, 2) @ pairs).flatten(2)]
        objects = objects + self.out(torch.cat(attended, dim=2))
        return objects + self.feed(self.feed_norm(objects))
