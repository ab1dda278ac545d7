"""Predictions in one form, whether a model just made them or another system wrote them to a file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from phrasebox.datasets.example import Dataset, Example, checked_box, checked_frame
from phrasebox.datasets.photos import is_photo_name
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.absent import absent_phrases
from phrasebox.files import read_json_lines, reading
from phrasebox.grounders.pipeline import Pipeline
from phrasebox.language.checks import checked_spans
from phrasebox.progress import log, progress
from phrasebox.values.classes import listed
from phrasebox.values.grounding import FORMAT_VERSION
from phrasebox.values.photo import Photo, open_photo
from phrasebox.values.phrase_graph import Span
from phrasebox.values.scene import Regions
from phrasebox.vision.store import SceneStore

RANKS = (1, 5, 10)


@dataclass(frozen=True)
class Guess:
    """For one phrase. Boxes are fractions of the photo."""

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
    """A photo's id and the presence of an absent phrase in it."""
    plausibly_absent: tuple[tuple[str, float], ...] = ()


def encoded_photos(pipeline: Pipeline, dataset: Dataset) -> Iterator[tuple[list[Example], Photo, Regions]]:
    """Each photo that is present and readable, with its examples."""
    store, photos, faults = SceneStore(), dataset.by_photo(), []
    for examples in progress(photos, f"Evaluating {pipeline.grounder.name}", unit="photo"):
        try:
            photo = open_photo(examples[0].photo)
            regions = store.regions(pipeline.grounder.source, photo)
        except PhraseboxError as error:
            faults.append(error)
            continue
        yield examples, photo, regions
    if len(faults) == len(photos):
        raise PhraseboxError(f"none of the photos can be read. The first: {faults[0]}")
    if faults:
        log.warning(f"Skipped {len(faults):,} photos that cannot be read. The first: {faults[0]}")


def photo_ids_by_name(dataset: Dataset) -> Callable[[str], str | None]:
    """Matches a predictions file's `image`: as it is, or without folder and extension where that leaves no doubt."""
    ids = {example.photo_id for example in dataset.examples}
    by_stem = defaultdict(list)
    for photo_id in ids:
        by_stem[PureWindowsPath(photo_id).stem].append(photo_id)  # It reads both kinds of slash.

    def id_of(image: str) -> str | None:
        matches = [image] if image in ids else by_stem.get(PureWindowsPath(image).stem, [])
        return matches[0] if len(matches) == 1 else None

    return id_of


def run_model(pipeline: Pipeline, dataset: Dataset, end_to_end: bool) -> Run:
    """Ground every caption of the photos that are present, at threshold 0."""
    grounder, predictions = pipeline.grounder, []
    absent: tuple[list[tuple[str, float]], ...] = ([], [])
    for examples, photo, regions in encoded_photos(pipeline, dataset):
        image = examples[0].photo_id if is_photo_name(examples[0].photo_id) else Path(photo.name).name
        for example in examples:
            spans = None if end_to_end or example.referring else [target.span for target in example.targets]
            try:
                graph = pipeline.parse(example.caption, spans)
            except PhraseboxError as error:
                log.warning(f"{image}: a caption is refused, and counts as wrong: {error}")
                predictions.append(Prediction(example))
                continue
            record = {"image": image} | pipeline.ground(photo, regions, graph, 0, max(RANKS)).to_dict()
            predictions.append(replace(_prediction(example, record), regions_xyxy=np.array(regions.boxes_xyxy)))
        if not examples[0].referring:  # Expressions say too little about the rest of their photo.
            for found, texts in zip(absent, absent_phrases(examples), strict=True):
                phrases = (
                    pipeline.ground(photo, regions, pipeline.parse(*listed(texts)), 0, None).phrases if texts else ()
                )
                found += [(examples[0].photo_id, phrase.presence) for phrase in phrases]
    protocol = "through the main phrase" if dataset.examples[0].referring else "given spans"
    protocol = "end to end from plain text" if end_to_end and not dataset.examples[0].referring else protocol
    return Run(grounder.name, protocol, predictions, grounder.threshold, *map(tuple, absent))


def read_run(path: Path, dataset: Dataset) -> Run:
    """Score only the photos that the file names. On those, a caption that it lacks counts as wrong."""
    examples = {(example.photo_id, example.caption): example for example in dataset.examples}
    id_of = photo_ids_by_name(dataset)
    found: dict[tuple[str, str], Prediction] = {}
    photo_ids, unused = set(), 0
    for place, record in read_json_lines(path):
        with reading(place):
            if record.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
                raise PhraseboxError(f"format version {record['format_version']!r} needs a newer phrasebox")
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
    has_size = "width" in record or "height" in record
    size = checked_frame(record["width"], record["height"]) if has_size else example.frame

    def fractions(boxes: Iterable[Any]) -> np.ndarray:
        return np.array([checked_box(box) for box in boxes]).reshape(-1, 4) / (size * 2)

    guesses = []
    for phrase in record["phrases"]:
        own = [] if phrase["box"] is None else [phrase["box"]]
        ranked = own + [other["box"] for other in phrase.get("candidates") or [] if other["box"] != phrase["box"]]
        instances = sorted(phrase.get("instances") or [], key=lambda instance: -float(instance.get("score", 0)))
        (span,) = checked_spans(example.caption, [phrase["span"]])
        best = [instance["box"] for instance in instances[:1]] or ranked[:1]
        presence, score = (_probability(phrase.get(name)) for name in ("presence", "score"))
        guesses.append(Guess(span, fractions(ranked), fractions(best), presence, score))
    main = record.get("main", 0 if guesses else None)
    if main is not None and main not in range(len(guesses)):
        raise PhraseboxError(f"main is {main!r}, which is not the index of a phrase")
    return Prediction(example, tuple(guesses), None if main is None else int(main), record)


def _probability(value: Any) -> float | None:
    """Another system's score may be on any scale. Then nothing is said of its calibration."""
    return float(value) if value is not None and 0 <= float(value) <= 1 else None
