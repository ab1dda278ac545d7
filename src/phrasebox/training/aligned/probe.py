"""`phrasebox probe`: how well each layer of an encoder grounds phrases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.datasets.example import Dataset
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.networks.context_graph.losses import soft_labels
from phrasebox.runtime.batches import batched
from phrasebox.training.aligned.extraction import (
    Case,
    batch_of,
    boxed_cases,
    overlaps_of,
    photo_ids,
    right_by_layer,
)
from phrasebox.training.aligned.model import MICRO_BATCH, Aligned, Inputs, open_to_measure
from phrasebox.training.splits import without

_EPOCHS = 20
_MAX_CAPTIONS = 1500
_LINEAR_PHOTOS = 300


@dataclass(frozen=True)
class Probed:
    probes: list[dict[str, Any]]
    """`probe_layers` of each model."""
    best_layers: list[tuple[Aligned, int]]
    """Each model, with its best layer among detected regions."""
    example: Case
    photo_count: int


def probe_models(
    names: Sequence[str], inputs: Inputs, dataset: Dataset, linear: Dataset | None, max_photos: int | None, example: int
) -> Probed:
    """`linear` is the linear probe's training data. `example` is the number, from 1, of the heat map's caption."""
    train = without(linear, dataset) if linear else None
    probes, best_layers = [], []
    for name in names:
        model = open_to_measure(name, inputs, [row.caption for row in dataset.examples])
        # A supervised model is probed by extraction too, without its head.
        model.network.layout = replace(model.network.layout, supervised=False)
        cases = boxed_cases(dataset, model, max_photos)
        if example > len(cases):
            raise PhraseboxError(f"--example is {example:,}, and there are {len(cases):,} captions")
        train_cases = boxed_cases(train, model, max_photos or _LINEAR_PHOTOS) if train else None
        probes.append(probe_layers(model, cases, train_cases))
        best_layers.append((model, int(np.argmax([figure.value for figure in probes[-1]["detected_regions"]]))))
    return Probed(probes, best_layers, cases[example - 1], len({case.photo_id for case in cases}))


def probe_layers(model: Aligned, cases: Sequence[Case], train: Sequence[Case] | None) -> dict[str, Any]:
    ids = photo_ids(cases)
    detected, annotated = (
        [mean_with_interval(row, ids) for row in right_by_layer(model, cases, is_annotated)]
        for is_annotated in (False, True)
    )
    linear = mean_with_interval(linear_probe(model, train, cases), ids) if train else None
    return {"model": model.name, "detected_regions": detected, "annotated_boxes": annotated, "linear_probe": linear}


def linear_probe(model: Aligned, train: Sequence[Case], cases: Sequence[Case]) -> np.ndarray:
    """Whether each phrase is right by a linear classifier on the frozen last layer.

    It reads a region's state, and that state times the phrase's, since a caption may have several phrases.
    """
    frozen_batches = [_frozen(model, some) for some in batched(train[:: 1 + len(train) // _MAX_CAPTIONS], MICRO_BATCH)]
    classifier = nn.Linear(2 * model.network.layout.width, 1, bias=False)
    nn.init.zeros_(classifier.weight)
    optimiser = torch.optim.AdamW(classifier.parameters(), lr=3e-3, weight_decay=0.1)
    for index in np.random.default_rng(0).permutation(_EPOCHS * len(frozen_batches)) % len(frozen_batches):
        inputs, padding, overlaps = frozen_batches[index]
        functional.cross_entropy(classifier(inputs.float())[..., 0] + padding, soft_labels(overlaps)).backward()
        optimiser.step()
        optimiser.zero_grad()
    right = []
    for inputs, padding, overlaps in (_frozen(model, some) for some in batched(cases, MICRO_BATCH)):
        best = (classifier(inputs.float())[..., 0] + padding).argmax(1, keepdim=True)
        right.append(overlaps.gather(1, best)[:, 0].numpy() >= 0.5)
    return np.concatenate(right)


@torch.no_grad()
def _frozen(model: Aligned, cases: Sequence[Case]) -> tuple[Tensor, Tensor, Tensor]:
    batch = batch_of(model, cases)
    phrases, regions = model.network.phrase_states(batch)[-1]
    padding = (batch["region_mask"][batch["rows"]] - 1) * 1e9
    return (
        torch.cat([regions, regions * phrases[:, None]], dim=2).half().cpu(),
        padding.cpu(),
        torch.tensor(overlaps_of(batch, cases)),
    )


@torch.no_grad()
def word_region_cosines(model: Aligned, case: Case, layer: int) -> np.ndarray:
    """(words, R) for the caption's first sentence."""
    words = case.query.texts(case.query.passages[0])[:40]
    states = model.network.states(model.tensors(model.reader.sequences([words]), [model.supply.regions(case)]), layer)[
        -1
    ]
    pieces, regions = (part[0] for part in states.values())
    means = torch.stack(
        [word_pieces.mean(0) for word_pieces in pieces[1:-1].split([len(model.reader.pieces(word)) for word in words])]
    )
    return functional.cosine_similarity(means[:, None], regions[None], dim=2).cpu().numpy()
