"""Structured pruning of a transformer's attention heads and neurons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phrasebox.runtime.students import READS
from phrasebox.training.distillation.corrected import Corrected
from phrasebox.training.distillation.statistics import HEAD_WIDTH, Statistics, unit_width


def output_layers(hub: nn.Module, encoder: str) -> dict[str, nn.Module]:
    """By name, the layers of one encoder whose inputs are attention heads or neurons."""
    layers = hub.get_submodule(encoder).named_modules(prefix=encoder)
    return {name: layer for name, layer in layers if name.rpartition(".")[2] in READS}


def most_salient(
    statistics: Mapping[str, Statistics], heads: Sequence[int], neurons: Sequence[int]
) -> dict[str, Tensor]:
    """For each of `output_layers`, the inputs to keep. `heads` and `neurons` have a count for each block."""
    kept = {}
    for width, counts in ((HEAD_WIDTH, heads), (1, neurons)):
        for name, count in zip((name for name in statistics if unit_width(name) == width), counts, strict=True):
            units = statistics[name].saliency.topk(count).indices.sort().values
            kept[name] = (width * units[:, None] + torch.arange(width)).flatten()
    return kept


def prune(hub: nn.Module, statistics: Mapping[str, Statistics], kept: Mapping[str, Tensor], rank: int) -> None:
    """In place, on a frozen model. Its corrections are then all that learns, and all that a checkpoint holds."""
    for name, inputs in kept.items():
        block_name, _, last = name.rpartition(".")
        block: Any = hub.get_submodule(block_name)
        setattr(block, last, Corrected(getattr(block, last), statistics[name], inputs, rank))
        for read in (getattr(block, one) for one in READS[last]):
            read.weight, read.bias = (
                nn.Parameter(part[inputs], requires_grad=False) for part in (read.weight, read.bias)
            )
    for module in hub.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(module, name)
                module.register_buffer(name, parameter.data, persistent=False)


@torch.no_grad()
def weight_changes(hub: nn.Module) -> dict[str, np.ndarray]:
    """What `runtime.students.make_student` needs to make this pruned model's weights of the published ones."""
    changes = {}
    for name, layer in hub.named_modules():
        if isinstance(layer, Corrected):
            left, right, bias = layer.factors()
            balance = (right.norm(dim=1) / left.norm(dim=0).clamp(min=1e-6)).sqrt()  # Both then fit half precision.
            changes[f"{name}.left"], changes[f"{name}.right"] = (
                (left * balance).half(),
                (right / balance[:, None]).half(),
            )
            changes[f"{name}.bias"], changes[f"{name}.kept"] = bias, layer.kept.short()
    return {name: tensor.contiguous().numpy() for name, tensor in changes.items()}
