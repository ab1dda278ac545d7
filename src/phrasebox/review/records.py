"""What a project holds about a class and about a photo. Boxes are in pixels of the upright photo."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.values.boxes import Box, as_box, iou
from phrasebox.values.nms import SAME_THING

Origin = Literal["drawn", "accepted", "imported"]
# An IoU above SAME_THING, since a worker and a vest overlap more than two workers do.
_SAME_THING_OF_OTHER_CLASS = 0.6


class Unknown(PhraseboxError):
    """Nothing has that id."""


class Conflict(PhraseboxError):
    """The request would overwrite what its sender has not seen."""


@dataclass(frozen=True)
class Counts:
    photos: int
    reviewed: int
    waiting: int
    """Those whose suggestions are out of date."""
    imported: int
    """Those that came with people's labels, and are not reviewed."""
    unchecked: int
    """Those that were reviewed before a class was added."""
    labelled: int
    """Those that came with people's labels, or are reviewed."""
    disputed: int
    """Those with a disagreement that is worth showing."""
    revisions: int
    """Of all photos together. It rises with each edit, from whichever tab."""


@dataclass(frozen=True)
class ClassRecord:
    id: int
    name: str
    description: str
    """Other words for it, one synonym to a line."""
    threshold: float | None
    revision: int
    number: int
    """Counts the classes as they are added."""


@dataclass(frozen=True)
class ClassBox:
    class_id: int
    box: Box


@dataclass(frozen=True)
class KeptBox(ClassBox):
    origin: Origin = "drawn"
    """A suggestion that a person moved or gave another class counts as drawn."""
    is_example: bool = False
    """The model looks for more like it."""


@dataclass(frozen=True)
class Suggestion(ClassBox):
    score: float


@dataclass(frozen=True)
class Disagreement(ClassBox):
    """A label that may be wrong, or one that may be missing."""

    score: float
    """The probability that the labels are at fault."""
    model_class_id: int | None = None
    """For a label, the class that the model prefers, or its own if the model sees nothing. None for a missing one."""


@dataclass(frozen=True)
class Decisions:
    """All that a person has said of one photo."""

    boxes: tuple[KeptBox, ...] = ()
    dismissed: tuple[ClassBox, ...] = ()
    """Suggestions that are not to come back."""
    is_reviewed: bool = False
    """`boxes` are all that there is to find, of the classes up to `newest_class`."""
    newest_class: int | None = None
    """The `number` of the newest class at its review. An edit that leaves it out means the newest that there is."""
    crowds: tuple[ClassBox, ...] = ()
    """From a data set: areas in which a detection counts neither for nor against."""

    @classmethod
    def from_json(cls, text: str) -> "Decisions":
        return msgspec.json.decode(text, type=cls)

    @property
    def examples(self) -> set[ClassBox]:
        return {ClassBox(one.class_id, one.box) for one in self.boxes if one.is_example}

    def leaves_open(self, suggestions: Sequence[Suggestion], unchecked: Collection[int]) -> list[bool]:
        """For each, whether the person has yet to decide on it. `unchecked` classes came after the review."""
        pairs = zip(suggestions, self._settles(suggestions), strict=True)
        return [not decided and (not self.is_reviewed or one.class_id in unchecked) for one, decided in pairs]

    def leaves_disputed(self, disagreements: Sequence[Disagreement]) -> list[bool]:
        """For each, whether it still stands. A label is settled once it is changed, or its doubt is dismissed."""
        untouched = {ClassBox(one.class_id, one.box) for one in self.boxes}.difference(self.dismissed)
        return [
            not decided if one.model_class_id is None else ClassBox(one.class_id, one.box) in untouched
            for one, decided in zip(disagreements, self._settles(disagreements), strict=True)
        ]

    def _settles(self, proposed: Sequence[ClassBox]) -> np.ndarray:
        """(len(proposed),) bool. A thing that a person has boxed is not suggested as something else."""
        is_same = same_things(proposed, [*self.boxes, *self.dismissed])
        return np.hstack([is_same, overlaps(proposed, self.boxes) > _SAME_THING_OF_OTHER_CLASS]).sum(axis=1) > 0


@dataclass(frozen=True)
class SetAside:
    """The decisions on a photo whose file has been replaced, and that photo's size."""

    width: int
    height: int
    decisions: Decisions


@dataclass(frozen=True)
class PhotoRecord:
    id: int
    name: str
    title: str
    """The name as the page shows it."""
    width: int | None
    height: int | None
    fault: str | None
    """Why it cannot be reviewed, if it cannot."""
    is_replaced: bool
    """The fault is that its file now holds another photo than the one that `decisions` are for."""
    file_stamp: str | None
    """Changes when its file does."""
    revision: int
    """Counts the saves of `decisions`."""
    decisions: Decisions
    suggestions: tuple[Suggestion, ...]
    """Those that `decisions` leave open."""
    decided_suggestions: tuple[Suggestion, ...]
    """The others, which an undo may open again."""
    disagreements: tuple[Disagreement, ...]
    """Those that are worth showing, whether or not `decisions` have settled them."""
    is_fresh: bool
    """The suggestions come from the present classes, examples and model."""
    set_aside: SetAside | None


def printable(value: object) -> str:
    """Text that JSON and SQLite can hold, though it may name a file whose name is not UTF-8."""
    return str(value).encode(errors="replace").decode()


def inside(box_xyxy: Box, width: int, height: int) -> Box | None:
    """The part of a box that lies on the photo, if it has any area."""
    left, top, right, bottom = clipped = as_box(np.clip(box_xyxy, 0, [width, height] * 2))
    return clipped if left < right and top < bottom else None


def same_things(first: Sequence[ClassBox], second: Sequence[ClassBox]) -> np.ndarray:
    """(len(first), len(second)) bool: the pairs that have one class and nearly one place."""
    same_class = np.equal.outer([one.class_id for one in first], [one.class_id for one in second])
    return same_class & (overlaps(first, second) > SAME_THING)


def overlaps(first: Sequence[ClassBox], second: Sequence[ClassBox]) -> np.ndarray:
    """(len(first), len(second)): the IoU of each pair."""
    first_xyxy, second_xyxy = (np.reshape([one.box for one in part], (-1, 4)) for part in (first, second))
    return iou(first_xyxy[:, None], second_xyxy)
