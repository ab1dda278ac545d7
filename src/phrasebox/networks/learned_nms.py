"""Learned non-maximum suppression: which of a prompt's boxes are distinct things.

No threshold on a box's own score can tell: a weak box is a thing on a plain wall and clutter in a kitchen, and a
strong one may be a part, a group or a look-alike. So each box is compared with all the others. The network sees
scores and geometry alone, and never the words, so it serves any noun.
"""

import torch
from torch import Tensor, nn

from phrasebox.networks import stored_names
from phrasebox.networks.export import Shape, export_network
from phrasebox.scoring.learned_nms import BOX_FEATURES, PAIR_FEATURES

_WIDTH = 24
_ROUNDS = 3


class LearnedNms(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(len(BOX_FEATURES), _WIDTH)
        self.rounds = nn.ModuleList(_Comparison() for _ in range(_ROUNDS))
        self.out = nn.Linear(_WIDTH, 1)
        stored_names.accept_stored_names(self, stored_names.LEARNED_NMS)

    def forward(self, box_features: Tensor, pair_features: Tensor, mask: Tensor) -> Tensor:
        """(B, N, F) and (B, N, N, G) hand-made features, and a (B, N) mask that is 0 on padding, to (B, N) logits."""
        states = self.embed(box_features)
        for comparison in self.rounds:
            states = comparison(states, pair_features, mask)
        return self.out(states.relu())[..., 0]

    def export(self) -> bytes:
        inputs: dict[str, Shape] = {"box_cues": ("B", "N", len(BOX_FEATURES))}
        inputs |= {"pair_cues": ("B", "N", "N", len(PAIR_FEATURES)), "mask": ("B", "N")}
        return export_network(self, inputs, {"logits": "BN"}, {})


class _Comparison(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.this, self.other = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.pair = nn.Linear(len(PAIR_FEATURES), _WIDTH, bias=False)
        self.update = nn.Sequential(nn.Linear(2 * _WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))

    def forward(self, states: Tensor, pair_features: Tensor, mask: Tensor) -> Tensor:
        # A maximum over the others, so that their number does not matter. Only one term is as large as the pairs.
        others = self.other(states) + 1e4 * (mask[..., None] - 1)
        strongest = (self.this(states) + (self.pair(pair_features) + others[:, None]).amax(2)).relu()
        return states + self.update(torch.cat([states, strongest], dim=2))
