"""Join hand-made features into one tensor whose channels have names."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

Channels = Mapping[tuple[str, ...], Tensor]
"""Tensors of shape (..., C), each under the names of its C channels. They stay whole, since to split them by name
would add steps to the exported graph."""


def stacked(channels: Mapping[str, Tensor]) -> dict[tuple[str, ...], Tensor]:
    """Tensors of one shape (...) as the channels of one tensor (..., C)."""
    return {tuple(channels): torch.stack(list(channels.values()), dim=-1)}


def join_channels(channels: Channels, order: Sequence[str]) -> Tensor:
    """(..., len(order)). Stored weights read a channel by its position, so any other order is a bug."""
    names = [name for group in channels for name in group]
    if names != list(order) or any(part.shape[-1] != len(group) for group, part in channels.items()):
        raise ValueError(f"the channels must be {list(order)}, one for each name, and are {names}")
    return torch.cat(list(channels.values()), dim=-1)
