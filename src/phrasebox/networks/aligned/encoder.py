"""One transformer over words and regions, whose plan says which stream attends to which."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.networks.aligned.settings import Layout, Step

Streams = dict[str, Tensor]
_DROPOUT = 0.1


class Attention(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.head_shape = (layout.heads, layout.width // layout.heads)
        self.query, self.key, self.value, self.output = (nn.Linear(layout.width, layout.width) for _ in range(4))
        self.norm = nn.LayerNorm(layout.width, layout.norm_epsilon)

    def forward(self, states: Tensor, attended: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            part.reshape(part.shape[0], -1, *self.head_shape).transpose(1, 2)
            for part in (self.query(states), self.key(attended), self.value(attended))
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, (mask[:, None, None] - 1) * 1e9)
        update = self.output(mixed.transpose(1, 2).flatten(2))
        return self.norm(states + functional.dropout(update, _DROPOUT, self.training))


class FeedForward(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.inner, self.output = (
            nn.Linear(layout.width, layout.inner_width),
            nn.Linear(layout.inner_width, layout.width),
        )
        self.norm = nn.LayerNorm(layout.width, layout.norm_epsilon)

    def forward(self, states: Tensor) -> Tensor:
        update = self.output(functional.gelu(self.inner(states)))
        return self.norm(states + functional.dropout(update, _DROPOUT, self.training))


class Sublayer(nn.ModuleDict):
    """It holds a block for each stream, or the first stream's alone if the weights are shared."""

    def __init__(self, step: Step, layout: Layout) -> None:
        owners = list(step.sees)[: 1 if step.shared else 2]
        super().__init__({name: (Attention if step.sees[name] else FeedForward)(layout) for name in owners})
        self.step = step

    def forward(self, states: Streams, masks: Mapping[str, Tensor]) -> Streams:
        if self.step.shared and len(set(self.step.sees.values())) == 1:
            return self._as_one_stream(states, masks)
        updated = dict(states)
        for name, attended in self.step.sees.items():
            block = next(iter(self.values())) if self.step.shared else self[name]
            context = [torch.cat([part[other] for other in attended], dim=1) for part in (states, masks) if attended]
            updated[name] = block(states[name], *context)
        return updated

    def _as_one_stream(self, states: Streams, masks: Mapping[str, Tensor]) -> Streams:
        """The same result, with keys and values computed once."""
        (block,), (first, second) = self.values(), states
        joined, mask = (torch.cat([part[first], part[second]], dim=1) for part in (states, masks))
        joined = block(joined, joined, mask) if self.step.sees[first] else block(joined)
        length = states[first].shape[1]
        return {first: joined[:, :length], second: joined[:, length:]}


def build_layers(layout: Layout) -> nn.ModuleList:
    return nn.ModuleList(nn.ModuleList(Sublayer(step, layout) for step in steps) for steps in layout.plan())
