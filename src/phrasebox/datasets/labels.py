"""A run's results or a data set's annotations, as the writers need them: by caption, or by photo and class."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.datasets.photos import PhotoFolder, record_folder
from phrasebox.datasets.video_frames import FRAME_FIELDS, frame_fields
from phrasebox.errors import PhraseboxError
from phrasebox.language.entities import describe, singular
from phrasebox.language.words import split_words
from phrasebox.values.boxes import Box, iou
from phrasebox.values.classes import ObjectClass, listed
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox, box_around, instances_in
from phrasebox.values.photo import Photo, open_photo
from phrasebox.values.query import Span

PHOTO_FIELDS = ("image_digest", "split", *FRAME_FIELDS)
DESCRIPTIONS = ("Written by phrasebox", "Model-labelled with phrasebox")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


@dataclass(frozen=True)
class Record:
    image: str
    """The photo's name as the run's input gave it."""
    result: Grounding
    image_digest: str | None = None
    """Of the photo that the result was made on."""

    def to_dict(self) -> dict[str, Any]:
        digest = {"image_digest": self.image_digest} if self.image_digest else {}
        return {"image": self.image} | frame_fields(self.image) | digest | self.result.to_dict()


@dataclass
class Detected:
    width: int
    height: int
    instances: list[tuple[str, ScoredBox]] = field(default_factory=list)
    """Each with its class's name. A score of 1 marks a box without a model's score, such as a person's."""
    crowds: list[tuple[str, ScoredBox]] = field(default_factory=list)
    image_digest: str | None = None


@dataclass(frozen=True)
class Labels:
    records: Callable[[], Iterator[Record]]
    """Reads them anew each time, so that a large run is never held whole."""
    photos: PhotoFolder
    url_prefix: str | None = None
    splits: Mapping[str, str] = field(default_factory=dict)
    """The split of each image, or of none."""
    crowds: Mapping[str, list[tuple[str, ScoredBox]]] = field(default_factory=dict)
    """By image, a data set's crowd regions (COCO's iscrowd), each with its class's name."""
    names_folder: bool = False
    """Each line of JSONL is to name the photos' folder, since no run has recorded it."""
    destination: Path | None = None
    """Where the output will lie in the end. A writer is given a path in a staging folder."""
    classes: Sequence[ObjectClass] = ()
    """A data set's. With these, a record lists only the classes that its photo holds."""
    image_ids: Mapping[str, int | str | None] = field(default_factory=dict)
    """By image, the id that its COCO file gave it."""
    val_apart: bool = False
    """Val is to have a COCO file of its own."""
    are_photos_checked: bool = False
    """The records of changed photos have been left out already."""
    changed: Collection[str] = ()
    """The images whose records were left out, since their photos have changed."""
    copied_from: Mapping[str, str] = field(default_factory=dict)
    """By image, the name of the frame that it is a copy of."""

    @cached_property
    def is_detection(self) -> bool:
        return bool(self.classes) or any(phrase.class_id is not None for phrase in next(self.records()).result.phrases)

    @cached_property
    def has_masks(self) -> bool:
        return any(one.compact_mask for record in self.records() for one in instances_in(record.result))

    @cached_property
    def has_scores(self) -> bool:
        """Whether any box has a model's score. Every other box has 1."""
        return any(one.score != 1 for record in self.records() for one in instances_in(record.result))

    @cached_property
    def has_frames(self) -> bool:
        return any(frame_fields(record.image) for record in self.records())

    def complete_records(self) -> Iterator[Record]:
        """The records with a phrase for every class, as `detect` gives them."""
        for record in self.records():
            if self.classes:
                marked = {phrase.text: phrase.instances for phrase in record.result.phrases}
                frame = record.result.width, record.result.height
                yield replace(record, result=result_of_classes(frame, self.classes, marked))
            else:
                yield record

    @property
    def description(self) -> str:
        """For a COCO file."""
        return DESCRIPTIONS[bool(next(self.records()).result.model)]

    @cached_property
    def root(self) -> Path:
        """The folder to which written photo names are relative: the photos' own, or the nearest that holds them all."""
        folders = {path.parent for path in self._named_in_full.values()}
        try:
            return Path(os.path.commonpath([self.photos.path.resolve(), *folders]))
        except ValueError:  # They lie on several drives.
            return self.photos.path.resolve()

    @cached_property
    def folder_fields(self) -> dict[str, str]:
        """What a file that names photos records of their folder."""
        return record_folder(self.root, self.destination)

    def name_of(self, image: str) -> str:
        """The name of its photo in `root`, so that no file tells an absolute path."""
        if self._named_in_full:
            path = self._named_in_full.get(image) or self.photos.path.resolve() / image
            return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()
        return image

    @cached_property
    def _named_in_full(self) -> dict[str, Path]:
        """The photos that an absolute path names."""
        found = ((one.image, self.photos.find(one.image)) for one in self.records() if Path(one.image).is_absolute())
        named = {image: self.photos.name_of(path) for image, path in found if path}
        return {image: self.photos.path.resolve() / name for image, name in named.items()}

    def photo_fields(self, image: str, image_digest: str | None) -> dict[str, Any]:
        """What a file says of a photo beside its name and size. A single split is the whole file, and needs no name."""
        split = self.splits.get(image) if self._has_several_splits else None
        fields = {"image_digest": image_digest, "split": split}
        return frame_fields(self.copied_from.get(image, "")) | {name: value for name, value in fields.items() if value}

    @cached_property
    def _has_several_splits(self) -> bool:
        return len(set(self.splits.values())) > 1 and not self.val_apart

    def json_lines(self, objects: Iterable[dict[str, Any]]) -> Iterator[str]:
        folder = self.folder_fields if self.names_folder else {}
        return (json.dumps(fields | folder) + "\n" for fields in objects)

    def by_split(self, images: Iterable[str]) -> dict[str, list[str]]:
        """Where there are no splits, all images are under ""."""
        parts: dict[str, list[str]] = {}
        for image in images:
            parts.setdefault(self.splits.get(image, ""), []).append(image)
        return dict(sorted(parts.items()))

    def photo(self, image: str) -> Path:
        if path := self.photos.find(image):
            return path
        raise PhraseboxError(f"{image}: not found in {self.photos.path}; --photos names another folder")

    def open_photo(self, image: str, size: tuple[int, int]) -> Photo:
        """`size` is the (width, height) that its labels are for."""
        photo = open_photo(self.photo(image))
        if (photo.width, photo.height) != size:
            raise PhraseboxError(f"{photo.name}: is not of the size {size[0]}×{size[1]} that its result is for")
        return photo

    def by_photo(self) -> tuple[list[ObjectClass], dict[str, Detected]]:
        """The classes, and each photo's instances. A caption's phrase stands for its noun: "two goats" for "goat"."""
        ids = {category.name: category.id for category in self.classes}
        photos: dict[str, Detected] = {}
        for record in self.records():
            size, crowds = (record.result.width, record.result.height), self.crowds.get(record.image, [])
            photo = photos.setdefault(record.image, Detected(*size, [], crowds, record.image_digest))
            for phrase in record.result.phrases:
                name = phrase.text if self.is_detection else _noun(phrase)
                if self.is_detection or phrase.instances:
                    ids.setdefault(name, phrase.class_id)
                # A photo's captions name the same things again.
                known_xyxy = [one.box for other, one in photo.instances if other == name] if phrase.instances else []
                photo.instances += [
                    (name, one)
                    for one in phrase.instances
                    if not known_xyxy or iou(np.array(one.box), np.array(known_xyxy)).max() <= 0.5
                ]
        if self.is_detection:
            return [ObjectClass(name, number) for name, number in ids.items()], photos
        return [ObjectClass(name, number) for number, name in enumerate(sorted(ids))], photos


def result_of_classes(
    frame: tuple[int, int], classes: Sequence[ObjectClass], marked: Mapping[str, tuple[ScoredBox, ...]]
) -> Grounding:
    """`marked` holds the instances by their class's name."""
    caption, spans = listed(category.name for category in classes)
    phrases = (
        marked_phrase(caption, span, "", marked.get(category.name, ()), category.id)
        for category, span in zip(classes, spans, strict=True)
    )
    return Grounding("", *frame, caption, 0 if classes else None, tuple(phrases), ())


def marked_phrase(
    caption: str, span: Span, category: str, instances: tuple[ScoredBox, ...], class_id: int | None
) -> Phrase:
    around = box_around(instances)
    score = max((one.score for one in instances), default=1.0)
    return Phrase(caption[slice(*span)], span, category, float(bool(around)), score, around, instances, None, class_id)


def names_in_id_order(classes: Iterable[ObjectClass]) -> list[str]:
    return [one.name for one in sorted(classes, key=lambda one: one.id or 0)]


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


class UniqueStems:
    """Stems for files in one folder, which differ even on a disk that ignores letter case."""

    def __init__(self) -> None:
        self._last_numbers: dict[str, int] = {}

    def take(self, stem: str) -> str:
        """The stem, or if that is taken "stem-2", "stem-3" and so on. Windows keeps names such as "con" for devices."""
        stem = f"{stem}_" if _WINDOWS_DEVICE.fullmatch(stem) else stem
        free, number = stem, self._last_numbers.get(stem.lower(), 1)
        while free.lower() in self._last_numbers:
            number += 1
            free = f"{stem[:200]}-{number}"
        self._last_numbers |= {free.lower(): 1, stem.lower(): number}
        return free


def _noun(phrase: Phrase) -> str:
    texts = [word.text for word in split_words(phrase.text) if word.text[0].isalnum()]
    return singular(describe(phrase.span, range(0), texts).noun) if texts else phrase.text
