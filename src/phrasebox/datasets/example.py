"""One caption of one photo, with its annotated phrases."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import Box, checked_box, enclosing
from phrasebox.values.classes import ObjectClass, listed
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.instances import Instances
from phrasebox.values.masks import Mask
from phrasebox.values.query import Span


@dataclass(frozen=True)
class Target:
    span: Span
    types: tuple[str, ...]
    boxes_xyxy: tuple[Box, ...]
    """In the annotation's frame. Empty for a phrase that nobody drew a box for."""
    absent: bool = False
    """The annotation says that the thing is not there. Without this, a phrase with no box is merely unlabelled."""
    class_id: int | None = None
    crowds_xyxy: tuple[Box, ...] = ()
    """Areas full of the class, in which a detection counts neither for nor against."""
    masks: tuple[Mask | None, ...] = ()
    """In the annotation's frame: one for each box, or none at all."""
    crowd_masks: tuple[Mask | None, ...] = ()
    scores: tuple[float, ...] = ()
    """One for each box, or none at all. A box that came without a model's score has 1."""
    crowd_scores: tuple[float, ...] = ()

    @property
    def instances(self) -> Instances:
        return Instances.of(self.boxes_xyxy, self.scores or None, self.masks)

    @property
    def crowds(self) -> Instances:
        return Instances.of(self.crowds_xyxy, self.crowd_scores or None, self.crowd_masks)

    def moved(self, move_box: Callable[[Box], Box], move_mask: Callable[[Mask], Mask]) -> "Target":
        """The same in another frame."""
        return replace(
            self,
            boxes_xyxy=tuple(map(move_box, self.boxes_xyxy)),
            crowds_xyxy=tuple(map(move_box, self.crowds_xyxy)),
            masks=tuple(mask and move_mask(mask) for mask in self.masks),
            crowd_masks=tuple(mask and move_mask(mask) for mask in self.crowd_masks),
        )

    @property
    def merged_xyxy(self) -> np.ndarray:
        return enclosing(self.instances.boxes_xyxy)


@dataclass(frozen=True)
class Example:
    photo_id: str
    photo: Path | None
    """None when the file is missing."""
    frame: tuple[int, int]
    """The (width, height) that the boxes were drawn in. The file may be a resized copy."""
    caption: str
    targets: tuple[Target, ...]
    referring: bool = False
    """The whole caption refers to one thing, its only target."""
    image_id: int | str | None = None
    """In a COCO file, the id by which a results file names the photo."""
    image_digest: str | None = None
    """Of the photo that the boxes were made on, where phrasebox stored them."""
    unchecked: Set[int] = frozenset()
    """The ids of the classes that nobody has looked for, or not in full, on this photo. It may hold unboxed ones."""
    split: str | None = None
    """Its own, in a file that holds several."""

    def fractions(self, boxes_xyxy: np.ndarray | Sequence[Box]) -> np.ndarray:
        return np.asarray(boxes_xyxy, dtype=np.float32) / np.array(self.frame * 2, dtype=np.float32)


@dataclass(frozen=True)
class Dataset:
    name: str
    split: str
    examples: tuple[Example, ...]
    photo_folder: Path
    """Where the photos were looked for."""
    classes: tuple[ObjectClass, ...] = ()
    """With any, this is detection data: each example lists the classes that its photo holds, and it has no others."""
    left_out: LeftOut = field(default_factory=LeftOut, compare=False)
    """What its reader met and did not take."""
    is_federated: bool = False
    """By design, as in LVIS, each photo was checked for only some of the classes."""
    category_id_offset: int = 0
    """In a COCO file, what a class's id is raised by as a `category_id`."""

    def by_photo(self) -> list[list[Example]]:
        """The examples of each photo that is present."""
        photos: dict[str, list[Example]] = {}
        for example in self.examples:
            if example.photo:
                photos.setdefault(example.photo_id, []).append(example)
        if not photos:
            raise PhraseboxError(
                f"{self.photo_folder}: none of the photos of {self.name} {self.split} is here, such as "
                f"{self.examples[0].photo_id}; --photos names another folder"
            )
        return list(photos.values())

    @property
    def photo_count(self) -> int:
        return len({example.photo_id for example in self.examples})


class MissingSplit(PhraseboxError):
    """The data set is sound, but has no split of that name."""


class Thing(NamedTuple):
    """One annotated instance in detection data."""

    category: ObjectClass
    instance: ScoredBox
    """Its score is 1 unless the file gives a model's."""
    is_crowd: bool = False


def detection_example(name: str, photo: Path | None, frame: tuple[int, int], things: Iterable[Thing]) -> Example:
    by_class: dict[ObjectClass, tuple[list[ScoredBox], list[ScoredBox]]] = defaultdict(lambda: ([], []))
    for thing in things:
        by_class[thing.category][thing.is_crowd].append(thing.instance)
    caption, spans = listed(category.name for category in by_class)
    targets = []
    for span, (category, (singles, crowds)) in zip(spans, by_class.items(), strict=True):
        boxes_xyxy, masks, scores = _as_columns(crowds)
        target = replace(phrase_target(span, singles), class_id=category.id)
        targets.append(replace(target, crowds_xyxy=boxes_xyxy, crowd_masks=masks, crowd_scores=scores))
    return Example(name, photo, frame, caption, tuple(targets))


def phrase_target(span: Span, marks: Sequence[ScoredBox], types: tuple[str, ...] = (), absent: bool = False) -> Target:
    boxes_xyxy, masks, scores = _as_columns(marks)
    return Target(span, types, boxes_xyxy, absent, masks=masks, scores=scores)


def _as_columns(marks: Sequence[ScoredBox]) -> tuple[tuple[Box, ...], tuple[Mask | None, ...], tuple[float, ...]]:
    """Boxes, masks and scores. The masks are empty if there are none, and the scores if all are 1."""
    masks, scores = tuple(one.compact_mask for one in marks), tuple(one.score for one in marks)
    return tuple(one.box for one in marks), masks if any(masks) else (), scores if set(scores) - {1} else ()


def box_from_xywh(values: Sequence[float]) -> Box:
    left, top, width, height = map(float, values)
    return checked_box([left, top, left + width, top + height])
