"""Queries with known answers: captions of Flickr photos, and conditions whose truth follows from COCO's boxes."""

import itertools
import json
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phrasebox.datasets.example import Dataset
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.labelling.rows import Input, Row
from phrasebox.language.inflection import plural
from phrasebox.search.indexing import index_photos
from phrasebox.search.worker import IndexSettings
from phrasebox.values.boxes import area

KINDS = ("a thing", "A and B", "A but no B", "a count", "A left of B")
DEPTH = 20
_NUMBERS = {2: "two", 3: "three", 4: "four"}
_LEAST_ANSWERS = 3
_QUERIES_OF_A_KIND = 40


@dataclass(frozen=True)
class Case:
    kind: str
    text: str
    answers: frozenset[Path]


def indexed(photos: Sequence[Path], out: Path) -> Path:
    """The index of just these photos. A second call finds it finished."""
    folder = PhotoFolder(Path(os.path.commonpath(photos)), [])
    rows = (Row(str(photo), folder.name_of(photo)) for photo in photos)
    index_photos(Input(rows, folder), out, IndexSettings("balanced"), ray=None, overwrite=False)
    return out


def caption_cases(samples: Path, splits: Sequence[str], number: int = 0) -> tuple[list[Path], list[Case]]:
    """The photos, and one of the five captions of each."""
    examples = [
        examples[number] for split in splits for examples in read_dataset(samples / "flickr30k", split).by_photo()
    ]
    cases = [Case("caption", example.caption, frozenset([example.photo])) for example in examples]
    return [example.photo for example in examples], cases


def foreign_cases(samples: Path) -> list[Case]:
    rows = map(json.loads, (samples / "multi30k/captions.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        Case(language, row[code], frozenset([samples / "flickr30k/images" / row["image"]]))
        for row in rows
        for code, language in (("de", "German"), ("fr", "French"))
    ]


def condition_cases(dataset: Dataset) -> tuple[list[Path], list[Case]]:
    """The photos of detection data, and up to 40 queries of each kind, drawn from those with three answers or more."""
    examples = [examples[0] for examples in dataset.by_photo()]
    centres: dict[str, dict[Path, list[float]]] = defaultdict(dict)
    for example in examples:
        for target in example.targets:
            across = [left + right for left, _, right, _ in target.boxes_xyxy]
            centres[example.caption[slice(*target.span)]][example.photo] = across

    found: dict[str, dict[str, set[Path]]] = defaultdict(dict)
    for name, photos in sorted(centres.items()):
        found["a thing"][one(name)] = set(photos)
        for count, word in _NUMBERS.items():
            found["a count"][f"{word} {plural(name)}"] = {photo for photo in photos if len(photos[photo]) == count}
    for first, second in itertools.permutations(sorted(centres), 2):
        both = centres[first].keys() & centres[second].keys()
        if first < second:
            found["A and B"][f"{one(first)} and {one(second)}"] = both
        if len(both) >= max(_LEAST_ANSWERS, len(centres[first]) / 4):  # Or the negation would hardly matter.
            found["A but no B"][f"{one(first)} but no {second}"] = centres[first].keys() - both
        found["A left of B"][f"{one(first)} to the left of {one(second)}"] = {
            photo for photo in both if min(centres[first][photo]) < max(centres[second][photo])
        }
    cases = []
    for kind in KINDS:
        fit = [
            Case(kind, text, frozenset(answers))
            for text, answers in found[kind].items()
            if _LEAST_ANSWERS <= len(answers) <= len(examples) / 2
        ]
        cases += random.Random(0).sample(fit, min(len(fit), _QUERIES_OF_A_KIND))
    absent = [Case("absent", one(name), frozenset()) for name in _ELSEWHERE if name not in centres]
    return [example.photo for example in examples], cases + absent


def one(name: str) -> str:
    return name if name in ("skis", "scissors") else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def subjects_of(dataset: Dataset) -> dict[str, int]:
    """By each photo's file name, the class of its largest thing. Photos of people are left out: half of all are."""
    people, subjects = {one.id for one in dataset.classes if one.name == "person"}, {}
    for example in dataset.examples:
        sizes = {one.class_id: area(np.array(one.boxes_xyxy)).max() for one in example.targets if one.boxes_xyxy}
        if example.photo and sizes and (largest := max(sizes, key=sizes.get)) not in people:
            subjects[example.photo.name] = largest
    return subjects


def average_precision(ranked: Sequence[Path], answers: frozenset[Path]) -> float:
    """Over the first 20."""
    places = [place for place, photo in enumerate(ranked[:DEPTH], start=1) if photo in answers]
    return sum(found / place for found, place in enumerate(places, start=1)) / min(DEPTH, len(answers))


# Things that photos of people's daily life hardly ever show.
_ELSEWHERE = """penguin,submarine,volcano,octopus,astronaut,harp,kangaroo,lighthouse,microscope,igloo,crocodile,
    space shuttle,windmill,gorilla,chess board,jellyfish,typewriter,hot air balloon,panda,accordion""".split(",")
_ELSEWHERE = [name.strip() for name in _ELSEWHERE]
