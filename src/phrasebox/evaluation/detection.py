"""Evaluation on detection data: the detections of a model or of a file, and their figures."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.datasets.class_names import with_stand_ins
from phrasebox.datasets.coco import box_of, mask_of
from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.formats import first_line
from phrasebox.datasets.labels import Record
from phrasebox.datasets.results import read_records
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.average_precision import Found, Matches, match_class
from phrasebox.evaluation.predictions import encoded_photos, photo_ids_by_name
from phrasebox.evaluation.statistics import Figure
from phrasebox.files import read_json, reading
from phrasebox.model import Model
from phrasebox.progress import log
from phrasebox.values.classes import THRESHOLD, ObjectClass
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox, as_instances, instances_in, with_instances
from phrasebox.values.scene import Scene

_RESAMPLES = 200
MASKS_PER_PHOTO = 100
"""As detectors are scored on COCO."""


@dataclass(frozen=True)
class Detections:
    name: str
    photos: dict[str, Found]
    """By the photo's id."""
    records: list[Record] = field(default_factory=list)
    thresholds: dict[str, float] = field(default_factory=dict)
    """Of the classes that a model was taught, by their names in lower case."""


def detect_dataset(model: Model, dataset: Dataset, tile: bool = False, masks: bool = False) -> Detections:
    photos, records = {}, []
    for (example, *_), scene in encoded_photos(model, dataset):
        result = model.detect(scene, dataset.classes, threshold=0, tile=tile)
        records.append(Record(example.photo_id, _with_best_masked(model, scene, result) if masks else result))
        photos[example.photo_id] = _found(records[-1].result, example)
    thresholds = {one.name.lower(): one.threshold for one in model.classes if one.threshold is not None}
    return Detections(model.title, photos, records, thresholds)


def _with_best_masked(model: Model, scene: Scene, result: Grounding) -> Grounding:
    """At threshold 0 a photo has far more instances than are worth a mask."""
    best = set(heapq.nlargest(MASKS_PER_PHOTO, instances_in(result), key=lambda one: one.score))
    few = Phrase("", (0, 0), "", 1, 1, None, tuple(best))
    masked = dict(zip(best, instances_in(model.add_masks(scene, replace(result, phrases=(few,)))), strict=True))
    return with_instances(result, lambda one: masked.get(one, one))


def has_masks(examples: Iterable[Example]) -> bool:
    """Whether every annotated thing has one."""
    targets = (target for example in examples for target in example.targets)
    return all(sum(map(bool, target.masks)) == len(target.boxes_xyxy) for target in targets)


def read_detections(path: Path, dataset: Dataset) -> Detections:
    """Our JSONL covers the photos that it names. A COCO results file covers all, as it does for pycocotools."""
    examples = {example.photo_id: example for example in dataset.examples}
    if not first_line(path)[0].startswith("["):
        id_of = photo_ids_by_name(dataset)
        named = ((id_of(record.image), record.result) for record in read_records(path))
        photos = {photo_id: _found(result, examples[photo_id]) for photo_id, result in named if photo_id}
        if not photos:
            raise PhraseboxError(f"{path}: no line names a photo of {dataset.name}")
        return Detections(path.name, photos)
    photo_ids = {example.image_id: example.photo_id for example in dataset.examples if example.image_id is not None}
    names = {(category.id or 0) + dataset.category_id_offset: category.name.lower() for category in dataset.classes}
    rows: dict[str, dict[str, list[ScoredBox]]] = {photo_id: defaultdict(list) for photo_id in examples}
    for number, fields in enumerate(read_json(path)):
        with reading(f"{path}, record {number}"):
            if fields["image_id"] not in photo_ids or fields["category_id"] not in names:
                raise PhraseboxError(
                    f"{dataset.name} lacks image {fields['image_id']} or category {fields['category_id']}"
                )
            photo_id = photo_ids[fields["image_id"]]
            mask = mask_of(fields, examples[photo_id].frame)
            row = ScoredBox(box_of(fields, mask), float(fields["score"]), compact_mask=mask)
            rows[photo_id][names[fields["category_id"]]].append(row)
    return Detections(
        path.name, {key: {name: as_instances(part) for name, part in by_name.items()} for key, by_name in rows.items()}
    )


def summarise_detections(
    dataset: Dataset, run: Detections, baseline: Detections | None, threshold: float | None = None
) -> dict[str, Any]:
    """The figures of `phrasebox evaluate --json`. With a baseline, both are scored on the photos that both have.

    Without a `threshold`, each is measured at those that `detect` would use.
    """
    shared = run.photos.keys() & (baseline or run).photos.keys()
    examples = [example for example in dataset.examples if example.photo_id in shared]
    things = sum(len(target.boxes_xyxy) for example in examples for target in example.targets)
    if not things:
        raise PhraseboxError("none of these photos has an annotated box")
    resampled = _resampled(dataset, examples, run)
    summary = {
        "format_version": 1,
        "model": run.name,
        "dataset": dataset.name,
        "split": dataset.split,
        "protocol": "COCO average precision, IoU 0.5 to 0.95, threshold 0",
        "photos": len(examples),
        "photos_in_split": dataset.photo_count,
        "things": things,
        **_figures(resampled, things),
        **_threshold_figures(resampled, run, threshold),
        **_mask_figures(dataset, examples, run, things),
    }
    if baseline:
        theirs = _resampled(dataset, examples, baseline)
        gain = _figure((resampled.mean - theirs.mean).mean(axis=1), things)
        summary["baseline"] = {"model": baseline.name, **_figures(theirs, things), "gain": gain}
        summary["baseline"] |= _threshold_figures(theirs, baseline, threshold)
        summary["baseline"] |= _mask_figures(dataset, examples, baseline, things)
    return summary


@dataclass(frozen=True)
class _Resampled:
    draws: np.ndarray
    """(draws, photos): how often each photo is drawn. The first draw is the photos as they are."""
    matches: dict[str, Matches]
    precisions: dict[str, np.ndarray]
    """(draws, 10) average precisions, for each class that has something to find."""
    mean: np.ndarray
    """(draws, 10), over those classes."""


def _resampled(dataset: Dataset, examples: Sequence[Example], run: Detections, by_masks: bool = False) -> _Resampled:
    count = len(examples)
    draws = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, np.ones(count) / count, _RESAMPLES)])
    found = [run.photos[example.photo_id] for example in examples]
    matches = {category.name: match_class(category, examples, found, by_masks) for category in dataset.classes}
    precisions = {
        name: np.array([of_class.precisions(weights) for weights in draws])
        for name, of_class in matches.items()
        if of_class.things.any()
    }
    mean = np.ma.masked_invalid(list(precisions.values())).mean(axis=0).filled(np.nan)
    return _Resampled(draws, matches, precisions, mean)


def _figures(resampled: _Resampled, things: int) -> dict[str, Any]:
    return {
        "ap": _figure(resampled.mean.mean(axis=1), things),
        "ap50": _figure(resampled.mean[:, 0], things),
        "ap75": _figure(resampled.mean[:, 5], things),
        "categories": {
            name: _figure(precisions.mean(axis=1), int(resampled.matches[name].things.sum()))
            for name, precisions in resampled.precisions.items()
        },
    }


def _threshold_figures(resampled: _Resampled, run: Detections, asked: float | None) -> dict[str, Any]:
    """`threshold` is None where the classes differ in it."""
    thresholds = {
        name: run.thresholds.get(name.lower(), THRESHOLD) if asked is None else asked for name in resampled.matches
    }
    classes = {name: _at_threshold(one, resampled.draws, thresholds[name]) for name, one in resampled.matches.items()}
    shown = {name: of_class for name, of_class in classes.items() if of_class["precision"] or of_class["recall"]}
    distinct = set(thresholds.values())
    return {"threshold": distinct.pop() if len(distinct) == 1 else None, "at_threshold": shown}


def _mask_figures(dataset: Dataset, examples: Sequence[Example], run: Detections, things: int) -> dict[str, Any]:
    """Empty unless both the detections and the data set have masks."""
    if not any(found.masks for by_name in run.photos.values() for found in by_name.values()):
        return {}
    if not has_masks(examples):
        log.warning(f"{dataset.name}: not every thing has a mask, so there is no mask AP")
        return {}
    figures = _figures(_resampled(dataset, examples, run, by_masks=True), things)
    return {f"mask_{name}": figure for name, figure in figures.items()}


def _at_threshold(matches: Matches, draws: np.ndarray, threshold: float) -> dict[str, Any]:
    """Precision is None where nothing was found, and recall where there is nothing to find."""
    right, wrong = matches.counts(threshold)

    def share_of(totals: np.ndarray) -> Figure | None:
        with np.errstate(invalid="ignore"):
            return _figure((draws @ right) / (draws @ totals), int(totals.sum())) if totals.any() else None

    found = right + wrong
    return {
        "found": int(found.sum()),
        "precision": share_of(found),
        "recall": share_of(matches.things),
        "threshold": threshold,
    }


def _figure(draws: np.ndarray, count: int) -> Figure:
    value, low, high = (round(100 * float(share), 4) for share in (draws[0], *np.nanpercentile(draws, [2.5, 97.5])))
    return Figure(value, low, high, count)


def _found(result: Grounding, example: Example) -> Found:
    scale = np.divide(example.frame, (result.width, result.height))
    result = with_instances(
        result, lambda one: replace(one, compact_mask=one.compact_mask and one.compact_mask.resized(example.frame))
    )
    classes = (
        with_stand_ins(ObjectClass(phrase.text, phrase.class_id) for phrase in result.phrases) if result.phrases else ()
    )
    return {
        category.name.lower(): as_instances(phrase.instances).scaled(*scale)
        for category, phrase in zip(classes, result.phrases, strict=True)
        if phrase.instances
    }
