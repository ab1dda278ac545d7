"""The results of a labelling run, in the two shapes that the writers need: by caption, and by photo and class."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.datasets.photos import PhotoFolder
from phrasebox.errors import PhraseboxError
from phrasebox.language.mentions import describe, singular
from phrasebox.language.words import split_words
from phrasebox.values.boxes import Box, iou
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox


@dataclass(frozen=True)
class Record:
    image: str
    """The photo's name as the run's input gave it."""
    result: Grounding

    def to_dict(self) -> dict[str, Any]:
        return {"image": self.image} | self.result.to_dict()


@dataclass
class Detected:
    width: int
    height: int
    instances: list[tuple[str, ScoredBox]] = field(default_factory=list)
    """Each with its class's name."""


@dataclass(frozen=True)
class Labels:
    records: Callable[[], Iterator[Record]]
    """Reads them anew each time, so that a large run is never held whole."""
    photos: PhotoFolder
    url_prefix: str | None = None

    @cached_property
    def is_detection(self) -> bool:
        return any(phrase.class_id is not None for phrase in next(self.records()).result.phrases)

    def photo(self, image: str) -> Path:
        if path := self.photos.find(image):
            return path
        raise PhraseboxError(f"{image}: not found in {self.photos.path}; --photos names another folder")

    def by_photo(self) -> tuple[list[ObjectClass], dict[str, Detected]]:
        """The classes, and each photo's instances. A caption's phrase stands for its noun: "two goats" for "goat"."""
        ids: dict[str, int | None] = {}
        photos: dict[str, Detected] = {}
        for record in self.records():
            own = photos.setdefault(record.image, Detected(record.result.width, record.result.height))
            for phrase in record.result.phrases:
                name = phrase.text if self.is_detection else _noun(phrase)
                if self.is_detection or phrase.instances:
                    ids.setdefault(name, phrase.class_id)
                known = np.array([one.box for other, one in own.instances if other == name]).reshape(-1, 4)
                # A photo's captions name the same things again.
                own.instances += [
                    (name, one) for one in phrase.instances if not (iou(np.array(one.box), known) > 0.5).any()
                ]
        if self.is_detection:
            return [ObjectClass(name, number) for name, number in ids.items()], photos
        return [ObjectClass(name, number) for number, name in enumerate(sorted(ids))], photos


def xywh(box_xyxy: Box) -> list[float]:
    left, top, right, bottom = box_xyxy
    return [left, top, round(right - left, 4), round(bottom - top, 4)]


def json_array(items: Iterable[Any]) -> Iterator[str]:
    """The text of an array, an item to a line."""
    yield "["
    yield from (("," if number else "") + "\n" + json.dumps(item) for number, item in enumerate(items))
    yield "\n]"


def beside(out: Path, ending: str) -> Path:
    """The path of a file that goes with `out`."""
    return out.with_name(f"{out.name}.{ending}")


def unique_stem(stem: str, taken: set[str]) -> str:
    """The stem, numbered if it is in `taken`, to which it is then added. Some disks ignore letter case."""
    choices = itertools.chain([stem], (f"{stem[:200]}-{number}" for number in itertools.count(2)))
    free = next(choice for choice in choices if choice.lower() not in taken)
    taken.add(free.lower())
    return free


def _noun(phrase: Phrase) -> str:
    texts = [word.text for word in split_words(phrase.text) if word.text[0].isalnum()]
    return singular(describe(phrase.span, range(0), texts).noun) if texts else phrase.text
