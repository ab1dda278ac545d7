"""The training task: a student's outputs against its teacher's."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from phrasebox.training.distillation.statistics import Probe


class Sample(NamedTuple):
    inputs: tuple[Tensor, ...]
    targets: Sequence[Tensor]
    """The teacher's outputs."""


class Subject(Protocol):
    """Some photos or texts, with their teacher, and what counts in its outputs."""

    def __len__(self) -> int: ...

    def samples(self, items: Sequence[int], rng: np.random.Generator) -> list[Sample]:
        """One for each run of the tower."""

    def errors(self, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> dict[str, Tensor]:
        """(N, D) each, for N regions or texts. They are scaled by how much they matter."""

    def weights(self, targets: Sequence[Tensor]) -> Tensor:
        """(N,), adding up to 1."""


class Imitation:
    def __init__(self, train: Subject, val: Sequence[Sample]) -> None:
        self.train, self._val = train, val

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        return self._mean_losses(network, self.train.samples(items, rng))

    def validate(self, network: nn.Module) -> dict[str, float]:
        losses = {name: float(loss) for name, loss in self._mean_losses(network, self._val).items()}
        return {"minus_loss": -sum(losses.values()), **losses}

    def probe(self, network: nn.Module, sample: Sample) -> Probe:
        return partial(self._with_random_signs, network, sample)

    def _with_random_signs(self, network: nn.Module, sample: Sample) -> Tensor:
        scales = self.train.weights(sample.targets).sqrt()[:, None]
        errors = self.train.errors(_outputs(network, sample.inputs), sample.targets).values()
        return torch.stack([(scales * error * torch.randn_like(error)).sum() for error in errors]).sum()

    def _mean_losses(self, network: nn.Module, samples: Sequence[Sample]) -> dict[str, Tensor]:
        """The mean length of each error. A sample counts by its number of regions or texts.

        Squares would be ruled by the few things that a neighbouring patch claims in the student, which is no harm.
        """
        sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        for inputs, targets in samples:
            weights = self.train.weights(targets) * len(targets[0]) / sum(len(one.targets[0]) for one in samples)
            for name, error in self.train.errors(_outputs(network, inputs), targets).items():
                sums[name] = sums[name] + weights @ error.norm(dim=1)
        return sums


def _outputs(network: nn.Module, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    outputs = network(*inputs)
    return [outputs] if isinstance(outputs, Tensor) else outputs
