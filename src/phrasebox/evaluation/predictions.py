"""Predictions in one form, whether a model just made them or another system wrote them to a file."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.photos import is_photo_or_video_name
from phrasebox.datasets.splits import are_other_splits
from phrasebox.datasets.video_frames import frame_stem
from phrasebox.errors import PhraseboxError, on_item_fault
from phrasebox.evaluation.absent import absent_phrases
from phrasebox.files import check_version, read_json_lines, reading
from phrasebox.model import Model
from phrasebox.progress import Skipped, log, progress
from phrasebox.values.classes import listed
from phrasebox.values.grounding import FORMAT_VERSION, Phrase, as_instances, read_result
from phrasebox.values.query import Span
from phrasebox.values.scene import Scene

RANKS = (1, 5, 10)


@dataclass(frozen=True)
class Guess:
    """The answer for one phrase. Boxes are fractions of the photo."""

    span: Span
    ranked_xyxy: np.ndarray
    """(n, 4): its box, then the other candidates. n is 0 where there is no box."""
    instance_xyxy: np.ndarray
    """(1, 4) for the best instance, or (0, 4)."""
    presence: float | None
    score: float | None


@dataclass(frozen=True)
class Prediction:
    example: Example
    guesses: tuple[Guess, ...] = ()
    main: int | None = None
    record: dict[str, Any] | None = None
    """As a predictions file holds it."""
    regions_xyxy: np.ndarray | None = None
    """All that the model could choose from, where that is known."""


@dataclass(frozen=True)
class Run:
    name: str
    protocol: str
    predictions: list[Prediction]
    threshold: float | None = None
    plainly_absent: tuple[tuple[str, float], ...] = ()
    """For each unrelated thing that was asked for, its photo's id and its presence."""
    plausibly_absent: tuple[tuple[str, float], ...] = ()
    """The same for look-alikes, such as a fox in a photo of a dog."""


def encoded_photos(model: Model, dataset: Dataset) -> Iterator[tuple[list[Example], Scene]]:
    """The examples and the scene of each photo that is present and readable."""
    photos, skipped = dataset.by_photo(), Skipped("photos that cannot be read")
    for examples in progress(photos, f"Evaluating {model.name}", unit="photo"):
        assert examples[0].photo is not None
        with skipped.on_fault():
            yield examples, model.encode(examples[0].photo, cache=True)
    skipped.report(is_any_left=skipped.count < len(photos), otherwise="none of the photos can be read")


def photo_ids_by_name(dataset: Dataset) -> Callable[[str], str | None]:
    """Matches a predictions file's `image`: as it is, or without folder and extension where that leaves no doubt."""
    ids = {example.photo_id for example in dataset.examples}
    by_stem = defaultdict(list)
    for photo_id in ids:
        by_stem[_stem(photo_id)].append(photo_id)

    def id_of(image: str) -> str | None:
        matches = [image] if image in ids else by_stem.get(_stem(image), [])
        if len(matches) != 1:
            return None
        # A file may hold the predictions of other splits too, and "train/1.jpg" is not "val/1.jpg".
        folders = (PureWindowsPath(name).parent.name for name in (image, matches[0]))
        return None if are_other_splits(*folders) else matches[0]

    return id_of


def _stem(name: str) -> str:
    return frame_stem(name) or PureWindowsPath(name).stem  # It reads both kinds of slash.


def run_model(model: Model, dataset: Dataset, end_to_end: bool) -> Run:
    """Ground every caption of the photos that are present, at threshold 0."""
    predictions = []
    absent: tuple[list[tuple[str, float]], ...] = ([], [])
    for examples, scene in encoded_photos(model, dataset):
        first = examples[0]
        image = first.photo_id if is_photo_or_video_name(first.photo_id) else Path(first.photo or "").name
        regions_xyxy = scene.region_boxes / ((scene.width, scene.height) * 2)
        for example in examples:
            spans = None if end_to_end or example.referring else [target.span for target in example.targets]
            predictions.append(Prediction(example))
            with on_item_fault(partial(log.warning, "%s: a caption is refused, and counts as wrong: %s", image)):
                result = model.ground(scene, example.caption, spans=spans, threshold=0, top_k=max(RANKS))
                prediction = _prediction(example, {"image": image} | result.to_dict())
                predictions[-1] = replace(prediction, regions_xyxy=regions_xyxy)
        if not first.referring:  # Expressions say too little about the rest of their photo.
            for found, texts in zip(absent, absent_phrases(examples), strict=True):
                caption, spans = listed(texts)
                phrases = model.ground(scene, caption, spans=spans, threshold=0).phrases if texts else ()
                found += [(first.photo_id, phrase.presence) for phrase in phrases]
    protocol = "through the main phrase" if dataset.examples[0].referring else "given spans"
    protocol = "end to end from plain text" if end_to_end and not dataset.examples[0].referring else protocol
    return Run(model.title, protocol, predictions, model.threshold, *map(tuple, absent))


def read_run(path: Path, dataset: Dataset) -> Run:
    """Score only the photos that the file names. On those, a caption that it lacks counts as wrong."""
    examples = {(example.photo_id, example.caption): example for example in dataset.examples}
    id_of = photo_ids_by_name(dataset)
    found: dict[tuple[str, str], Prediction] = {}
    photo_ids, unused = set(), 0
    for place, record in read_json_lines(path):
        with reading(place):
            check_version(record.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
            key = (id_of(str(record["image"])) or "", record["caption"])
            photo_ids.add(key[0])
            if key not in examples:
                unused += 1
            elif key not in found:
                found[key] = _prediction(examples[key], record)
    if not found:
        raise PhraseboxError(
            f"{path}: no line has the image and caption of an example of {dataset.name} {dataset.split}"
        )
    if unused:
        log.warning(f"{path}: {unused:,} lines match no image and caption of this split, and are left out")
    predictions = [
        replace(found.get((example.photo_id, example.caption), Prediction(example)), example=example)
        for example in dataset.examples
        if example.photo_id in photo_ids
    ]
    return Run(path.name, "predictions file", predictions)


def _prediction(example: Example, record: dict[str, Any]) -> Prediction:
    """A record without a size is in the annotation's frame."""
    has_size = "width" in record or "height" in record
    result = read_result(record if has_size else record | dict(zip(("width", "height"), example.frame, strict=True)))
    size = (result.width, result.height) * 2

    def guess(phrase: Phrase, fields: dict[str, Any]) -> Guess:
        others = [candidate.box for candidate in phrase.candidates or () if candidate.box != phrase.box]
        ranked_xyxy = np.reshape([phrase.box, *others] if phrase.box else others, (-1, 4))
        best_xyxy = as_instances(phrase.instances).best_first().boxes_xyxy if phrase.instances else ranked_xyxy
        presence, score = (_probability(fields.get(name)) for name in ("presence", "score"))
        return Guess(phrase.span, ranked_xyxy / size, best_xyxy[:1] / size, presence, score)

    return Prediction(example, tuple(map(guess, result.phrases, record["phrases"])), result.main, record)


def _probability(value: Any) -> float | None:
    """Another system's score may be on any scale. Then nothing is said of its calibration."""
    return float(value) if value is not None and 0 <= float(value) <= 1 else None
