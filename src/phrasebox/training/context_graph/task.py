"""Train the context graph network on prepared photos, and choose on val what is left to choose."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn

from phrasebox.evaluation.statistics import balanced_weights, fit_logistic
from phrasebox.grounders.choice import Outputs, choose_candidates
from phrasebox.grounders.decoder import Decoder
from phrasebox.grounders.graph import KIND, Decision, decide
from phrasebox.grounders.grounder import Estimate, sigmoid
from phrasebox.networks.context_graph.losses import LossWeights, graph_losses
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.proposals import PhotoTensors
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.training.checkpoint import data_digest, round_to_stored
from phrasebox.training.context_graph.data import Batch, Batcher, Caption, PhotoItem
from phrasebox.training.loop import Schedule, as_tensors, fit
from phrasebox.values.boxes import enclosing, iou
from phrasebox.values.query import Query

_BETAS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_KEPT_AT_THRESHOLD = 0.95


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
        LossWeights(regression=0.1, node=1, edge=1, growth=0, joint=False),
        # A batch holds all five captions of each photo, so five photos are nearest to the paper's 24 pairs.
        Schedule(60_000, 5, 5e-2, weight_decay=1e-4, optimiser="sgd", drops=(1 / 3, 2 / 3), validations=12),
        epochs=None,
        first_stage=1 / 6,
        augment=False,
        resnet_side=800,
    ),
}


@dataclass(frozen=True)
class CaptionOutputs:
    """The network's outputs for one val caption."""

    item: PhotoItem
    caption: Caption
    outputs: Outputs

    def estimates(self, decision: Decision, decoder: Decoder) -> list[Estimate]:
        """As the finished model will give them."""

        def ground(query: Query, top_k: int) -> list[Estimate]:
            return decide(self.outputs, query, decision, top_k, decoder.rules)

        return decoder.decode(self.caption.query, ground, self.item.regions, top_k=1)


@dataclass
class GraphTask:
    train: Sequence[PhotoItem]
    val: Sequence[PhotoItem]
    batcher: Batcher
    recipe: GraphRecipe
    decoder: Decoder

    @property
    def size(self) -> int:
        return len(self.train)

    def fit(self, out: Path, seed: int) -> tuple[ContextGraph, Decision]:
        torch.manual_seed(seed)
        network = ContextGraph(self.recipe.architecture)
        self.train_network(network, out, seed, {})
        return network, calibrate(*self.answers(network, self.val), self.decoder)

    def train_network(self, network: ContextGraph, out: Path, seed: int, facts: Mapping[str, str]) -> None:
        recipe, schedule = self.recipe, self.recipe.schedule
        if recipe.epochs is not None:
            batch_size = schedule.batch_size * PartialState().num_processes
            schedule = replace(schedule, steps=math.ceil(recipe.epochs * self.size / batch_size))
        sources = sorted({item.source.name for item in self.train})
        captions = (caption for item in self.train for caption, _ in item.captions)
        data = data_digest((one.query.caption, [boxes.tobytes() for boxes in one.boxes_xyxy]) for one in captions)
        run = {"method": KIND, "sources": sources, "data": data, **facts, **asdict(recipe)}
        fit(network, self, schedule, out, seed=seed, run=run)
        round_to_stored(network)

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        batch = self.batcher.training_batch([self.train[index] for index in items], self.recipe.augment, rng)
        outputs = _run(network, batch, first_stage_only=done < self.recipe.first_stage)
        labels = as_tensors(batch.labels | {"edges": batch.text["edges"]}, network)
        return graph_losses(outputs, **labels, weights=self.recipe.losses)

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {
            "accuracy": 100 * float(np.mean(correctness(self.answers(network, self.val)[0], Decision(), self.decoder)))
        }

    @torch.no_grad()
    def answers(self, network: nn.Module, items: Sequence[PhotoItem]) -> tuple[list[CaptionOutputs], np.ndarray]:
        """An answer for each caption, and the presence logits of the plainly absent phrases."""
        answers: list[CaptionOutputs] = []
        absent_logits = [np.zeros(0)]
        for first in range(0, len(items), 8):
            some = items[first : first + 8]
            outputs = {name: part.cpu().numpy() for name, part in _run(network, self.batcher.val_batch(some)).items()}
            absent_logits.append(outputs.pop("absent_logits", np.zeros(0)))
            answers += _split(some, outputs)
        return answers, np.concatenate(absent_logits)


def correctness(answers: Sequence[CaptionOutputs], decision: Decision, decoder: Decoder) -> list[bool]:
    """For each labelled phrase in turn, whether the grounder's box is right."""
    return [fits for fits, _ in judged(answers, decision, decoder)]


def judged(answers: Sequence[CaptionOutputs], decision: Decision, decoder: Decoder) -> Iterator[tuple[bool, float]]:
    """Each labelled phrase's correctness and presence."""
    for answer in answers:
        estimates = answer.estimates(decision, decoder)
        for estimate, truth in zip(estimates, answer.caption.boxes_xyxy, strict=True):
            if len(truth):
                yield bool(iou(estimate.candidates.boxes_xyxy[0], enclosing(truth)) >= 0.5), estimate.presence


def labelled_photo_ids(answers: Sequence[CaptionOutputs]) -> list[str]:
    """The photo of each entry of `correctness`."""
    return [answer.item.photo_id for answer in answers for truth in answer.caption.boxes_xyxy if len(truth)]


def _run(network: nn.Module, batch: Batch, first_stage_only: bool = False) -> dict[str, Tensor]:
    device = next(network.parameters()).device
    photos = [PhotoTensors(*(tensor.to(device) for tensor in photo)) for photo in batch.photos]
    return network(photos, as_tensors(batch.text, network), batch.phrase_counts, batch.edge_counts, first_stage_only)


def _split(items: Sequence[PhotoItem], outputs: Outputs) -> Iterator[CaptionOutputs]:
    phrases = edges = slice(0, 0)
    for item in items:
        for caption, _ in item.captions:
            phrases = slice(phrases.stop, phrases.stop + len(caption.query.mentions))
            edges = slice(edges.stop, edges.stop + len(caption.query.relations))
            caption_outputs = {
                name: part[edges if name == "edge_logits" else phrases] for name, part in outputs.items()
            }
            yield CaptionOutputs(item, caption, caption_outputs)


def calibrate(answers: list[CaptionOutputs], absent_logits: np.ndarray, decoder: Decoder) -> Decision:
    betas = _BETAS if "edge_logits" in answers[0].outputs else _BETAS[:1]
    results = {beta: correctness(answers, Decision(beta), decoder) for beta in betas}
    beta = max(results, key=lambda value: sum(results[value]))
    labelled = np.array([len(truth) > 0 for answer in answers for truth in answer.caption.boxes_xyxy])
    right_logits = [
        logits[choice]
        for answer in answers
        for logits, choice in zip(
            answer.outputs["right_logits"],
            choose_candidates(answer.outputs, answer.caption.query, beta, decoder.rules),
            strict=True,
        )
    ]
    slope, intercept = fit_logistic(np.array(right_logits)[labelled], np.array(results[beta]))
    decision = Decision(beta, score_slope=slope, score_intercept=intercept)
    if not len(absent_logits):
        return decision
    present_logits = np.concatenate([answer.outputs["presence_logits"] for answer in answers])[labelled]
    is_present = np.arange(len(present_logits) + len(absent_logits)) < len(present_logits)
    logits = np.concatenate([present_logits, absent_logits])
    slope, intercept = fit_logistic(logits, is_present, balanced_weights(is_present))
    threshold = round(float(np.quantile(sigmoid(slope * present_logits + intercept), 1 - _KEPT_AT_THRESHOLD)), 2)
    return replace(decision, threshold=threshold, presence_slope=slope, presence_intercept=intercept)
