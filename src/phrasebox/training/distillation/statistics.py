"""What pruning and the low-rank corrections need to know of a tower's linear layers, measured on sample inputs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn

from phrasebox.progress import progress

HEAD_WIDTH = 64
_RUNS_FOR_MEANS = 12
_LEAST_WEIGHT = 0.1

Probe = Callable[[], Tensor]
"""Runs the tower once, and gives a sum of its outputs with random signs, each weighted by how much it matters.

The mean square of that sum's gradient is the Fisher information.
"""


class Statistics(NamedTuple):
    """Of a linear layer with I inputs and O outputs."""

    mean: Tensor
    """(I,)."""
    covariance: Tensor
    """(I, I)."""
    fisher: Tensor
    """(O, O): an error e in the outputs of all tokens costs about eᵀ F e."""
    saliency: Tensor
    """(units,): what it costs to hold a neuron, or an attention head, at its mean."""


def unit_width(name: str) -> int:
    """How many of a layer's inputs are pruned together."""
    return HEAD_WIDTH if name.endswith("out_proj") else 1


def measure(linears: Mapping[str, nn.Module], probes: Sequence[Probe]) -> dict[str, Statistics]:
    centres = _rough_means(linears, probes[:_RUNS_FOR_MEANS])
    sums, tokens = {name: [torch.zeros(())] * len(Statistics._fields) for name in linears}, 0
    for probe in progress(probes, "Measuring", unit="run"):
        total, inputs, outputs = _run(linears, probe)
        gradients = torch.autograd.grad(total, [*inputs, *outputs])
        for number, name in enumerate(linears):
            at_input, at_output = gradients[number :: len(linears)]
            terms = _sums_of_run(inputs[number].detach() - centres[name], at_input, at_output, unit_width(name))
            sums[name] = [so_far + term for so_far, term in zip(sums[name], terms, strict=True)]
        tokens += len(inputs[0])
    measured = {}
    for name, (first, second, fisher, saliency) in sums.items():
        shift = first / tokens
        covariance = second / tokens - shift.outer(shift)
        measured[name] = Statistics(centres[name] + shift, covariance, fisher / len(probes), saliency / len(probes))
    return measured


@torch.no_grad()
def _rough_means(linears: Mapping[str, nn.Module], probes: Sequence[Probe]) -> dict[str, Tensor]:
    """Of each layer's inputs. Saliency needs them before the true means are known."""
    by_run = [[inputs.mean(0) for inputs in _run(linears, probe)[1]] for probe in probes]
    return {name: torch.stack(means).mean(0) for name, *means in zip(linears, *by_run, strict=True)}


def _sums_of_run(centred: Tensor, at_input: Tensor, at_output: Tensor, width: int) -> tuple[Tensor, ...]:
    """For each field of `Statistics`, from T tokens' (T, I) inputs and the gradients on both sides of the layer."""
    effects = (at_input * centred).unflatten(1, (-1, width)).sum(2)
    # The sum over tokens is the true effect. Token by token it has less noise, and misses what adds up.
    saliency = (effects.sum(0).square() + effects.square().sum(0)) / 2
    # A few tokens, such as the class token, matter far more than the rest, so each counts by its gradient.
    sizes = at_output.norm(dim=1, keepdim=True)
    weights = (sizes / sizes.mean() + _LEAST_WEIGHT) / (1 + _LEAST_WEIGHT)
    weighted = centred * weights
    return weighted.sum(0), weighted.T @ centred, (at_output / weights).T @ at_output, saliency


def _run(linears: Mapping[str, nn.Module], probe: Probe) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """The probe's sum, and each layer's inputs and outputs."""
    inputs: dict[nn.Module, Tensor] = {}
    outputs: dict[nn.Module, Tensor] = {}

    def record(linear: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        inputs[linear], outputs[linear] = given[0], output

    with ExitStack() as hooks:
        for linear in linears.values():
            # The tower is frozen, so nothing else asks for gradients.
            hooks.enter_context(linear.register_forward_pre_hook(lambda _, given: given[0].requires_grad_()))
            hooks.enter_context(linear.register_forward_hook(record))
        total = probe()
    return total, [inputs[linear] for linear in linears.values()], [outputs[linear] for linear in linears.values()]
