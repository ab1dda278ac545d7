"""Train the context graph network on prepared photos, and calibrate it on val."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn

from phrasebox.encoders.regions import Regions
from phrasebox.grounding.context_graph import KIND, Decision, Outputs
from phrasebox.grounding.gate import MIN_PHOTOS
from phrasebox.networks.context_graph.losses import LossWeights, graph_losses
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.proposals import PhotoTensors
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.runtime.batches import batched
from phrasebox.solving.scorer import Scorer
from phrasebox.training.checkpoint import data_digest, round_to_stored
from phrasebox.training.context_graph.calibration import (
    CaptionOutputs,
    calibrate_boxes,
    calibrate_presence,
    correctness,
)
from phrasebox.training.context_graph.data import Batch, Batcher, PhotoItem, noun_counts
from phrasebox.training.loop import Losses, Schedule, as_tensors, fit

_VAL_BATCH = 8


@dataclass(frozen=True)
class GraphRecipe:
    architecture: Architecture = field(default_factory=Architecture)
    losses: LossWeights = field(default_factory=LossWeights)
    schedule: Schedule = field(default_factory=lambda: Schedule(0, batch_size=6, learning_rate=2e-3, weight_decay=0.1))
    epochs: float | None = 6
    """Sets the schedule's steps from the number of photos. With None they stand."""
    first_stage: float = 0.1
    """The share of the steps that train only the phrase graph and pruning (eq. 13)."""
    augment: bool = True
    """Mirrored photos and made-up captions."""
    resnet_side: int = 224
    """The input's side in pixels, where the regions come from a ResNet."""


PRESETS = {
    "cpu": GraphRecipe(),
    "paper": GraphRecipe(
        Architecture(
            width=1024,
            edge_width=1024,
            hidden_width=256,
            spatial_width=256,
            roi_resolution=14,
            mask_resolution=64,
            proposals=100,
            cues=False,
            rival_layers=0,
            word_dropout=0,
            channel_dropout=0,
        ),
        LossWeights(regression=0.1, node=1, edge=1, giou=0, joint=False),
        # A batch holds all five captions of each photo, so five photos are nearest to the paper's 24 pairs.
        # The rate is section 5.2's. For ResNet-50 the supplement has twice as much.
        Schedule(60_000, 5, 5e-2, weight_decay=1e-4, optimiser="sgd", drops=(1 / 3, 2 / 3), validations=12),
        epochs=None,
        first_stage=1 / 6,
        augment=False,
        resnet_side=800,
    ),
}


@dataclass
class GraphTask:
    train: Sequence[PhotoItem]
    val: Sequence[PhotoItem]
    batcher: Batcher
    recipe: GraphRecipe
    scorer: Callable[[Regions], Scorer]
    is_final: bool
    """Eq. 12's choice stands, as in the paper."""

    def fit(self, out: Path, seed: int) -> tuple[ContextGraph, Decision]:
        torch.manual_seed(seed)
        network = ContextGraph(self.recipe.architecture)
        self.train_network(network, out, seed, {})
        return network, self.calibrated(network, Decision(familiar={} if network.architecture.query_width else None))

    def calibrated(self, network: nn.Module, decision: Decision) -> Decision:
        """The decision with the training nouns added to its counts, and the rest of it fitted on val."""
        answers, absent_logits = self.answers(network, self.val)
        decision = calibrate_boxes(answers, self.with_nouns_counted(decision))
        return calibrate_presence(answers, absent_logits, decision)

    def with_nouns_counted(self, decision: Decision) -> Decision:
        if decision.familiar is None:
            return decision
        counts = Counter(decision.familiar) + noun_counts(self.train)
        return replace(
            decision, familiar={noun: count for noun, count in sorted(counts.items()) if count >= MIN_PHOTOS}
        )

    def train_network(self, network: ContextGraph, out: Path, seed: int, description: Mapping[str, str]) -> None:
        recipe, schedule = self.recipe, self.recipe.schedule
        if recipe.epochs is not None:
            batch_size = schedule.batch_size * PartialState().num_processes
            schedule = replace(schedule, steps=math.ceil(recipe.epochs * len(self.train) / batch_size))
        sources = sorted({item.source.name for item in self.train})
        captions = (caption for item in self.train for caption, _ in item.captions)
        data = data_digest((one.query.caption, [boxes.tobytes() for boxes in one.boxes_xyxy]) for one in captions)
        run = {"method": KIND, "sources": sources, "data": data, **description, **asdict(recipe)}
        fit(network, self, schedule, out, seed=seed, run=run)
        round_to_stored(network)

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> Losses:
        batch = self.batcher.training_batch([self.train[index] for index in items], self.recipe.augment, rng)
        outputs = _run(network, batch, first_stage_only=done < self.recipe.first_stage)
        labels = as_tensors(batch.labels | {"edges": batch.text["edges"]}, network)
        return graph_losses(outputs, **labels, weights=self.recipe.losses)

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {"accuracy": 100 * float(np.mean(correctness(self.answers(network, self.val)[0], Decision())))}

    @torch.no_grad()
    def answers(self, network: nn.Module, items: Sequence[PhotoItem]) -> tuple[list[CaptionOutputs], np.ndarray]:
        """An answer for each caption, and the presence logits of the absent phrases."""
        answers: list[CaptionOutputs] = []
        absent_logits = [np.zeros(0)]
        for some in batched(items, _VAL_BATCH):
            outputs = {name: part.cpu().numpy() for name, part in _run(network, self.batcher.val_batch(some)).items()}
            absent_logits.append(outputs.pop("absent_logits", np.zeros(0)))
            answers += _split(some, outputs, self)
        return answers, np.concatenate(absent_logits)


def _run(network: nn.Module, batch: Batch, first_stage_only: bool = False) -> dict[str, Tensor]:
    device = next(network.parameters()).device
    photos = [PhotoTensors(*(tensor.to(device) for tensor in photo)) for photo in batch.photos]
    text, rescored = as_tensors(batch.text, network), [torch.tensor(one).to(device) for one in batch.rescored_logits]
    return network(photos, text, batch.phrase_counts, batch.edge_counts, first_stage_only, rescored)


def _split(items: Sequence[PhotoItem], outputs: Outputs, task: GraphTask) -> Iterator[CaptionOutputs]:
    phrases = edges = slice(0, 0)
    for item in items:
        scorer = task.scorer(item.regions())
        for caption, _ in item.captions:
            phrases = slice(phrases.stop, phrases.stop + len(caption.query.entities))
            edges = slice(edges.stop, edges.stop + len(caption.query.relations))
            caption_outputs = {
                name: part[edges if name == "edge_logits" else phrases] for name, part in outputs.items()
            }
            yield CaptionOutputs(item, caption, caption_outputs, scorer, task.is_final)
