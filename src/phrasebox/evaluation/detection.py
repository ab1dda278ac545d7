"""Evaluation on detection data: the detections of a model or of a file, and their figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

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
    for number, own in enumerate(read_json(path)):
        with reading(f"{path}, record {number}"):
            if own["image_id"] not in photo_ids or own["category_id"] not in names:
                raise PhraseboxError(f"{dataset.name} lacks image {own['image_id']} or category {own['category_id']}")
            row = [*box_from_xywh(own["bbox"]), float(own["score"])]
            rows[photo_ids[own["image_id"]]][names[own["category_id"]]].append(row)
    return Detections(
        path.name, {key: {name: _instances_of_rows(part) for name, part in own.items()} for key, own in rows.items()}
    )


def summarise_detections(dataset: Dataset, run: Detections, baseline: Detections | None) -> dict[str, Any]:
    """The figures of `phrasebox evaluate --json`. With a baseline, both are scored on the photos that both have."""
    shared = run.photos.keys() & (baseline or run).photos.keys()
    examples = [example for example in dataset.examples if example.photo_id in shared]
    things = sum(len(target.boxes_xyxy) for example in examples for target in example.targets)
    if not things:
        raise PhraseboxError("none of these photos has an annotated box")
    own = _resampled(dataset, examples, run)
    summary = {
        "format_version": 1,
        "model": run.name,
        "dataset": dataset.name,
        "split": dataset.split,
        "protocol": "COCO average precision, IoU 0.5 to 0.95, threshold 0",
        "photos": len(examples),
        "photos_in_split": dataset.photo_count,
        "things": things,
        **_figures(own, things),
    }
    if baseline:
        theirs = _resampled(dataset, examples, baseline)
        gain = _figure((own.mean - theirs.mean).mean(axis=1), things)
        summary["baseline"] = {"model": baseline.name, **_figures(theirs, things), "gain": gain}
    return summary


@dataclass(frozen=True)
class _Resampled:
    """Precisions of shape (draws, 10). The first draw is the photos as they are."""

    mean: np.ndarray
    classes: dict[str, tuple[np.ndarray, Matches]]


def _resampled(dataset: Dataset, examples: Sequence[Example], run: Detections) -> _Resampled:
    count = len(examples)
    draws = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, np.ones(count) / count, _RESAMPLES)])
    found = [run.photos[example.photo_id] for example in examples]
    matches = {kind.name: match_class(kind, examples, found) for kind in dataset.classes}
    classes = {
        name: (np.array([own.precisions(weights) for weights in draws]), own)
        for name, own in matches.items()
        if own.things.any()
    }
    return _Resampled(np.ma.masked_invalid([own for own, _ in classes.values()]).mean(axis=0).filled(np.nan), classes)


def _figures(own: _Resampled, things: int) -> dict[str, Any]:
    return {
        "ap": _figure(own.mean.mean(axis=1), things),
        "ap50": _figure(own.mean[:, 0], things),
        "ap75": _figure(own.mean[:, 5], things),
        "categories": {
            name: _figure(part.mean(axis=1), int(matches.things.sum())) for name, (part, matches) in own.classes.items()
        },
    }


def _figure(draws: np.ndarray, count: int) -> Figure:
    value, low, high = (round(100 * float(share), 4) for share in (draws[0], *np.nanpercentile(draws, [2.5, 97.5])))
    return Figure(value, low, high, count)


def _found(result: Grounding, example: Example) -> Found:
    scale = np.divide(example.frame, (result.width, result.height))
    return {
        phrase.text.lower(): as_instances(phrase.instances).scaled(*scale)
        for phrase in result.phrases
        if phrase.instances
    }


def _instances_of_rows(rows: list[list[float]]) -> Instances:
    table = np.array(rows)
    return Instances(table[:, :4], table[:, 4])
