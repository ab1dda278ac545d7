"""Section 2.1: read each phrase's region off a layer's states, and measure it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phrasebox.datasets.example import Dataset, Example
from phrasebox.encoders.labelled import LabelledRegions
from phrasebox.errors import PhraseboxError
from phrasebox.grounding.aligned import mixed_estimates
from phrasebox.language.parser import parse_spans
from phrasebox.progress import Skipped
from phrasebox.runtime.batches import batched
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.training.aligned.model import MICRO_BATCH, Aligned
from phrasebox.training.splits import has_box, spread
from phrasebox.values.boxes import iou
from phrasebox.values.photo import open_photo
from phrasebox.values.query import Query

MIXES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Case:
    """A caption with the phrases that are asked about. A referring expression is one phrase, as in the paper."""

    photo_id: str
    photo: Path | None
    query: Query
    truth_xyxy: np.ndarray
    """(N, 4) merged boxes as fractions, or (0, 4) where there are none."""
    annotated_xyxy: np.ndarray
    """The distinct merged boxes of all of the photo's captions."""


def boxed_cases(dataset: Dataset, model: Aligned, max_photos: int | None = None) -> list[Case]:
    photos: dict[str, list[Example]] = {}
    for example in dataset.examples:
        if has_box([example]) and (example.photo or not model.supply.source):
            photos.setdefault(example.photo_id, []).append(example)
    if not photos:
        raise PhraseboxError(
            f"{dataset.name} ({dataset.split}): no photo with a boxed phrase is in {dataset.photo_folder}"
        )
    cases, skipped = [], Skipped("captions")
    for examples in spread([photos[name] for name in sorted(photos)], max_photos):
        boxed = [[target for target in example.targets if target.boxes_xyxy] for example in examples]
        truths = [examples[0].fractions(np.array([target.merged_xyxy for target in targets])) for targets in boxed]
        annotated = np.unique(np.vstack(truths), axis=0)
        for example, targets, truth in zip(examples, boxed, truths, strict=True):
            with skipped.on_fault(example.photo_id):
                query = parse_spans(example.caption, [target.span for target in targets])
                cases.append(Case(example.photo_id, example.photo, query, truth, annotated))
    skipped.report(is_any_left=bool(cases), otherwise=f"{dataset.name} ({dataset.split}): no caption can be read")
    return model.supply.readable(cases)


def photo_ids(cases: Sequence[Case]) -> list[str]:
    """The photo of each phrase."""
    return [case.photo_id for case in cases for _ in case.query.entities]


def batch_of(model: Aligned, cases: Sequence[Case], annotated: bool = False) -> dict[str, Tensor]:
    text, owners = model.reader.phrases([case.query for case in cases])
    photos = [
        _candidates(model.supply.regions(case), case) if annotated else model.supply.regions(case) for case in cases
    ]
    return model.tensors(text, [photos[owner] for owner in owners])


def overlaps_of(batch: dict[str, Tensor], cases: Sequence[Case]) -> np.ndarray:
    """(N, R): each region's IoU with the phrase's true box."""
    return iou(
        batch["boxes_xyxy"][batch["rows"]].cpu().numpy(), np.vstack([case.truth_xyxy for case in cases])[:, None]
    )


@torch.no_grad()
def right_by_layer(model: Aligned, cases: Sequence[Case], annotated: bool = False) -> np.ndarray:
    """(layers, phrases): whether the best region fits. With `annotated`, the candidates are the annotated boxes."""
    right = []
    for some in batched(cases, MICRO_BATCH):
        batch = batch_of(model, some, annotated)
        overlaps, best = overlaps_of(batch, some), model.network.scores(batch).argmax(2).cpu().numpy()
        right.append(overlaps[np.arange(len(overlaps)), best] >= 0.5)
    return np.hstack(right)


@torch.no_grad()
def recognised_by_layer(model: Aligned, cases: Sequence[Case]) -> np.ndarray:
    """(layers, phrases): whether a phrase finds a closer region in its own photo than in another. It needs no box."""
    others = [cases[(number + len(cases) // 2) % len(cases)] for number in range(len(cases))]
    swapped = [
        replace(case, photo_id=other.photo_id, photo=other.photo) for case, other in zip(cases, others, strict=True)
    ]

    def closest(some: Sequence[Case]) -> np.ndarray:
        batch = batch_of(model, some)
        padding = 2 * (batch["region_mask"][batch["rows"]] - 1)
        layers = model.network.phrase_states(batch)
        cosines = [
            functional.cosine_similarity(regions, phrases[:, None], dim=2) + padding for phrases, regions in layers
        ]
        return torch.stack(cosines).amax(2).cpu().numpy()

    true_photo, other_photo = (np.hstack(list(map(closest, batched(part, MICRO_BATCH)))) for part in (cases, swapped))
    return true_photo > other_photo


def has_boxes(cases: Sequence[Case]) -> bool:
    return len(cases[0].truth_xyxy) > 0


def outcomes_by_layer(model: Aligned, val: Sequence[Case]) -> np.ndarray:
    """(layers, phrases), by accuracy if val has boxes, and else by `recognised_by_layer`."""
    return (right_by_layer if has_boxes(val) else recognised_by_layer)(model, val)


@torch.no_grad()
def right_by_mix(model: Aligned, cases: Sequence[Case], layer: int) -> np.ndarray:
    """(len(MIXES), phrases): whether the grounder's box fits. The first row is `similarity`'s."""
    source, right = model.supply.source, []
    assert source is not None
    for case in cases:
        scorer, chosen = ZeroShotScorer(source, source.encode(open_photo(case.photo))), model.supply.regions(case)
        scores = model.network.scores(batch_of(model, [case]), layer)[-1].cpu().numpy()
        estimates = [mixed_estimates(scorer, case.query, chosen.boxes_xyxy, scores, mix, 1) for mix in MIXES]
        boxes_xyxy = np.array([[estimate.candidates.boxes_xyxy[0] for estimate in row] for row in estimates])
        right.append(iou(boxes_xyxy, case.truth_xyxy) >= 0.5)
    return np.hstack(right)


def _candidates(detected: LabelledRegions, case: Case) -> LabelledRegions:
    """The annotated boxes, each with the features of the detected region that it overlaps most."""
    nearest = iou(case.annotated_xyxy[:, None], detected.boxes_xyxy).argmax(axis=1)
    return replace(detected[nearest], boxes_xyxy=case.annotated_xyxy)
