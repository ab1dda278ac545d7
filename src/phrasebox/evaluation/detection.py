"""Evaluation on detection data: the detections of a model or of a file, and their figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.datasets.class_names import with_stand_ins
from phrasebox.datasets.example import Dataset, Example, box_from_xywh
from phrasebox.datasets.formats import first_line
from phrasebox.datasets.labels import Record
from phrasebox.datasets.results import read_records
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.average_precision import Found, Matches, match_class
from phrasebox.evaluation.predictions import encoded_photos, photo_ids_by_name
from phrasebox.evaluation.statistics import Figure
from phrasebox.files import read_json, reading
from phrasebox.model import Model
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, as_instances
from phrasebox.values.instances import Instances

_RESAMPLES = 200


@dataclass(frozen=True)
class Detections:
    name: str
    photos: dict[str, Found]
    """By the photo's id."""
    records: list[Record] = field(default_factory=list)


def detect_dataset(model: Model, dataset: Dataset, tile: bool = False) -> Detections:
    photos, records = {}, []
    for (example, *_), scene in encoded_photos(model, dataset):
        records.append(Record(example.photo_id, model.detect(scene, dataset.classes, threshold=0, tile=tile)))
        photos[example.photo_id] = _found(records[-1].result, example)
    return Detections(model.name, photos, records)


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
    names = {kind.id: kind.name.lower() for kind in dataset.classes}
    rows: dict[str, dict[str, list[list[float]]]] = {photo_id: defaultdict(list) for photo_id in examples}
    for number, fields in enumerate(read_json(path)):
        with reading(f"{path}, record {number}"):
            if fields["image_id"] not in photo_ids or fields["category_id"] not in names:
                raise PhraseboxError(
                    f"{dataset.name} lacks image {fields['image_id']} or category {fields['category_id']}"
                )
            row = [*box_from_xywh(fields["bbox"]), float(fields["score"])]
            rows[photo_ids[fields["image_id"]]][names[fields["category_id"]]].append(row)
    return Detections(
        path.name,
        {key: {name: _instances_of_rows(part) for name, part in by_name.items()} for key, by_name in rows.items()},
    )


def summarise_detections(
    dataset: Dataset, run: Detections, baseline: Detections | None, threshold: float | None = None
) -> dict[str, Any]:
    """The figures of `phrasebox evaluate --json`. With a baseline, both are scored on the photos that both have."""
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
        **_figures(resampled, things, threshold),
    }
    if baseline:
        theirs = _resampled(dataset, examples, baseline)
        gain = _figure((resampled.mean - theirs.mean).mean(axis=1), things)
        summary["baseline"] = {"model": baseline.name, **_figures(theirs, things, threshold), "gain": gain}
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


def _resampled(dataset: Dataset, examples: Sequence[Example], run: Detections) -> _Resampled:
    count = len(examples)
    draws = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, np.ones(count) / count, _RESAMPLES)])
    found = [run.photos[example.photo_id] for example in examples]
    matches = {kind.name: match_class(kind, examples, found) for kind in dataset.classes}
    precisions = {
        name: np.array([of_class.precisions(weights) for weights in draws])
        for name, of_class in matches.items()
        if of_class.things.any()
    }
    mean = np.ma.masked_invalid(list(precisions.values())).mean(axis=0).filled(np.nan)
    return _Resampled(draws, matches, precisions, mean)


def _figures(resampled: _Resampled, things: int, threshold: float | None) -> dict[str, Any]:
    figures = {
        "ap": _figure(resampled.mean.mean(axis=1), things),
        "ap50": _figure(resampled.mean[:, 0], things),
        "ap75": _figure(resampled.mean[:, 5], things),
        "categories": {
            name: _figure(precisions.mean(axis=1), int(resampled.matches[name].things.sum()))
            for name, precisions in resampled.precisions.items()
        },
    }
    if threshold is None:
        return figures
    classes = {name: _at_threshold(one, resampled.draws, threshold) for name, one in resampled.matches.items()}
    shown = {name: of_class for name, of_class in classes.items() if of_class["precision"] or of_class["recall"]}
    return figures | {"threshold": threshold, "at_threshold": shown}


def _at_threshold(matches: Matches, draws: np.ndarray, threshold: float) -> dict[str, Any]:
    """Precision is None where nothing was found, and recall where there is nothing to find."""
    right, wrong = matches.counts(threshold)

    def share_of(totals: np.ndarray) -> Figure | None:
        with np.errstate(invalid="ignore"):
            return _figure((draws @ right) / (draws @ totals), int(totals.sum())) if totals.any() else None

    found = right + wrong
    return {"found": int(found.sum()), "precision": share_of(found), "recall": share_of(matches.things)}


def _figure(draws: np.ndarray, count: int) -> Figure:
    value, low, high = (round(100 * float(share), 4) for share in (draws[0], *np.nanpercentile(draws, [2.5, 97.5])))
    return Figure(value, low, high, count)


def _found(result: Grounding, example: Example) -> Found:
    scale = np.divide(example.frame, (result.width, result.height))
    classes = (
        with_stand_ins(ObjectClass(phrase.text, phrase.class_id) for phrase in result.phrases) if result.phrases else ()
    )
    return {
        kind.name.lower(): as_instances(phrase.instances).scaled(*scale)
        for kind, phrase in zip(classes, result.phrases, strict=True)
        if phrase.instances
    }


def _instances_of_rows(rows: list[list[float]]) -> Instances:
    table = np.array(rows)
    return Instances(table[:, :4], table[:, 4])
