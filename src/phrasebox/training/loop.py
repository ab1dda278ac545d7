"""The one training loop: seeded, resumable after a kill, and keeping the weights that did best on val."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, broadcast
from torch import Tensor, nn

from phrasebox.errors import PhraseboxError
from phrasebox.files import write_bytes
from phrasebox.progress import log, progress
from phrasebox.runtime.batches import batched
from phrasebox.training.checkpoint import CHECKPOINT_FILE, METRICS_FILE, Checkpoint

Item = TypeVar("Item")
Losses = dict[str, Tensor]
"""The weighted terms of a loss, by name."""
MicroBatches = list[Callable[[], Losses]]
"""Each runs the network on a part of a batch. Their losses add up to the whole batch's."""
_SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    optimiser: str = "adamw"
    """Or "sgd", with momentum 0.9."""
    drops: tuple[float, ...] = ()
    """Shares of the run at which the rate falls tenfold. Without any, it warms up and then falls to 0 on a line."""
    validations: int = 4

    def rate(self, step: int) -> float:
        done = step / self.steps
        if self.drops:
            return self.learning_rate * 0.1 ** sum(done >= drop for drop in self.drops)
        return self.learning_rate * min((step + 1) / (0.03 * self.steps + 1), (1 - done) / 0.97, 1)


class Task(Protocol):
    @property
    def train(self) -> Sized:
        """The training items, of which `losses` gets the indices."""

    def losses(
        self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator
    ) -> Losses | MicroBatches:
        """The loss on one batch, or micro-batches to accumulate it from. `done` is the share of the run so far."""

    def validate(self, network: nn.Module) -> dict[str, float]:
        """Figures on val. The first decides which weights are best; higher is better."""


def fit(network: nn.Module, task: Task, schedule: Schedule, out: Path, *, seed: int, run: Mapping[str, Any]) -> None:
    """Train `network`, and leave it on the CPU with its best weights.

    `run` describes the data and the settings: a checkpoint in `out` is resumed only if it has the same description.
    Each step's batch and randomness follow from the seed and the step alone, so a resumed run equals an unbroken one.
    """
    accelerator = Accelerator(kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])
    network.to(accelerator.device)
    optimiser = _optimiser(network, schedule)
    checkpoint = Checkpoint(
        out / CHECKPOINT_FILE,
        {**run, **asdict(schedule), "seed": seed, "items": len(task.train), "processes": accelerator.num_processes},
    )
    if checkpoint.restore(network, optimiser):
        log.info(f"Resuming from step {checkpoint.step:,}")
    wrapped, stepper = accelerator.prepare(network, optimiser)
    batches = _batches(len(task.train), schedule.batch_size, seed)
    validation_steps = {math.ceil(schedule.steps * (n + 1) / schedule.validations) for n in range(schedule.validations)}
    recent: dict[str, list[float]] = defaultdict(list)
    saved_at = time.monotonic()

    steps = range(checkpoint.step, schedule.steps)
    rank, ranks = accelerator.process_index, accelerator.num_processes
    for step in steps if rank else progress(steps, "Training", unit="step", total=schedule.steps, initial=steps.start):
        rng = np.random.default_rng([seed, step, rank])
        torch.manual_seed(int(rng.integers(2**63)))
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate(step)
        losses = task.losses(wrapped.train(), batches(step * ranks + rank), step / schedule.steps, rng)
        values = _backward(accelerator, wrapped, losses)
        if not math.isfinite(sum(values.values())):
            raise PhraseboxError(f"the loss is not finite at step {step:,}: the training has diverged")
        accelerator.clip_grad_norm_(network.parameters(), 2.0)
        stepper.step()
        stepper.zero_grad()
        for name, value in values.items():
            recent[name].append(value)

        checkpoint.step = step + 1
        if rank == 0 and checkpoint.step in validation_steps:
            with torch.no_grad():
                figures = task.validate(network.eval())
            checkpoint.record(network, figures, {name: float(np.mean(values)) for name, values in recent.items()})
            checkpoint.save(network, optimiser)  # First, since it marks the folder's files as a run's.
            write_bytes(out / METRICS_FILE, "".join(json.dumps(row) + "\n" for row in checkpoint.history).encode())
            log.info(f"Step {checkpoint.step:,}: " + ", ".join(f"{key} {value:.2f}" for key, value in figures.items()))
            recent.clear()
            saved_at = time.monotonic()
        elif rank == 0 and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.save(network, optimiser)
            saved_at = time.monotonic()

    if rank == 0:
        network.load_state_dict(checkpoint.best)
    broadcast(network.state_dict())  # In place, so every process goes on with the first one's weights.
    network.cpu().eval()


def mean_over_parts(losses_of: Callable[[Item], Losses], parts: Sequence[Item], counts: Sequence[int]) -> MicroBatches:
    """For losses that are means over some things, of which each part of the batch has its count."""

    def weighted(part: Item, count: int) -> Losses:
        return {name: loss * (count / sum(counts)) for name, loss in losses_of(part).items()}

    return [partial(weighted, part, count) for part, count in zip(parts, counts, strict=True)]


def as_tensors(arrays: Mapping[str, np.ndarray], network: nn.Module) -> dict[str, Tensor]:
    device = next(network.parameters()).device
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


def by_length(items: Iterable[Item], length: Callable[[Item], int], size: int) -> list[list[Item]]:
    """Batches of items of like length, which spares most of the padding. The longest of each is its last."""
    return batched(sorted(items, key=length), size)


def padded_batch(rows: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Stacked as float32, and padded with zeros to the shapes of the last row, which is the longest."""
    arrays = {name: np.zeros((len(rows), *part.shape), np.float32) for name, part in rows[-1].items()}
    for number, row in enumerate(rows):
        for name, part in row.items():
            arrays[name][number][tuple(map(slice, part.shape))] = part
    return arrays


def _backward(accelerator: Accelerator, network: nn.Module, losses: Losses | MicroBatches) -> dict[str, float]:
    """Accumulate the batch's gradient, and return its losses. Processes share gradients once, at the last part.

    `Accelerator.accumulate` would weigh a fixed number of parts equally, and these differ in number and in weight.
    """
    parts = losses if isinstance(losses, list) else [lambda: losses]
    values: dict[str, float] = defaultdict(float)
    for part in parts:
        with nullcontext() if part is parts[-1] else accelerator.no_sync(network):
            terms = part()
            accelerator.backward(torch.stack(list(terms.values())).sum())
        for name, term in terms.items():
            values[name] += term.item()
    return values


def _optimiser(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(network.parameters(), momentum=0.9, weight_decay=schedule.weight_decay)
    matrices = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    groups = [{"params": matrices, "weight_decay": schedule.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _batches(size: int, batch_size: int, seed: int) -> Callable[[int], list[int]]:
    """The items of the nth batch, from an order that is shuffled anew for each epoch."""
    per_epoch = math.ceil(size / batch_size)
    orders: dict[int, np.ndarray] = {}

    def batch(number: int) -> list[int]:
        epoch, offset = divmod(number, per_epoch)
        if epoch not in orders:
            orders.clear()
            orders[epoch] = np.random.default_rng([seed, epoch]).permutation(size)
        return orders[epoch][offset::per_epoch].tolist()

    return batch
