"""Says of each candidate whether it is a thing like some examples, from `scoring.few_shot.matching`'s similarities.

Each candidate is first set against its nearest examples and counter-examples. Then it attends to the photo's other
candidates, so that like things get like scores, and a part or a group yields to the whole thing.
"""

import torch
from torch import Tensor, nn

from phrasebox.networks.export import Shape, export_network
from phrasebox.scoring.few_shot.matching import EXAMPLE_FEATURES, OWN_FEATURES, PAIR_FEATURES

_WIDTH, _HEADS, _ROUNDS = 48, 4, 2


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class ExampleHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.like, self.unlike = (_mlp(OWN_FEATURES + EXAMPLE_FEATURES, _WIDTH, _WIDTH) for _ in range(2))
        self.join = _mlp(3 * _WIDTH, _WIDTH, _WIDTH)
        self.pair = _mlp(PAIR_FEATURES, 16, _ROUNDS * _HEADS)
        self.rounds = nn.ModuleList(_Attention() for _ in range(_ROUNDS))
        self.out = nn.Linear(_WIDTH, 1)

    def forward(self, own: Tensor, examples: Tensor, counter_examples: Tensor, pairs: Tensor, mask: Tensor) -> Tensor:
        """(B, K) logits. `mask` (B, K) is 0 on padding."""
        own = own[:, :, None].expand(-1, -1, examples.shape[2], -1)
        like, unlike = (
            compare(torch.cat([own, some], dim=3)).relu() * some[..., -1:]
            for compare, some in ((self.like, examples), (self.unlike, counter_examples))
        )
        states = self.join(
            torch.cat([like.amax(2), like.sum(2) / examples[..., -1:].sum(2).clamp(min=1), unlike.amax(2)], 2)
        )
        biases = 3 * self.pair(pairs).permute(0, 3, 1, 2) + 1e4 * (mask[:, None, None] - 1)
        for attention, bias in zip(self.rounds, biases.split(_HEADS, dim=1), strict=True):
            states = attention(states, bias)
        return self.out(states.relu())[..., 0]

    def export(self) -> bytes:
        nearest = ("B", "K", "E", EXAMPLE_FEATURES)
        inputs: dict[str, Shape] = {"own": ("B", "K", OWN_FEATURES), "examples": nearest, "counter_examples": nearest}
        inputs |= {"pairs": ("B", "K", "K", PAIR_FEATURES), "mask": ("B", "K")}
        return export_network(self, inputs, {"logits": "BK"}, {})


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.key, self.value = nn.Linear(_WIDTH, _HEADS), nn.Linear(_WIDTH, _WIDTH)
        self.update = _mlp(2 * _WIDTH + _HEADS, _WIDTH, _WIDTH)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        """`bias` is (B, heads, K, K). A head's total tells how many candidates it found, and how near."""
        logits = bias + self.key(states).transpose(1, 2)[:, :, None]
        values = self.value(states).reshape(states.shape[0], -1, _HEADS, _WIDTH // _HEADS).transpose(1, 2)
        gathered = (logits.softmax(3) @ values).transpose(1, 2).flatten(2)
        return states + self.update(torch.cat([states, gathered, logits.logsumexp(3).transpose(1, 2) / 4], dim=2))
