"""What a project holds about a class and about a photo. Boxes are in pixels of the upright photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.values.boxes import Box, as_box, iou

Origin = Literal["drawn", "accepted", "imported"]
_SAME_THING = 0.5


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


@dataclass(frozen=True)
class ClassRecord:
    id: int
    name: str
    description: str
    """Other words for it, one wording to a line."""
    threshold: float | None
    revision: int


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
class Decisions:
    """All that a person has said of one photo."""

    boxes: tuple[KeptBox, ...] = ()
    dismissed: tuple[ClassBox, ...] = ()
    """Suggestions that are not to come back."""
    is_reviewed: bool = False
    """`boxes` are all that there is to find."""

    def leaves_open(self, suggestions: Sequence[Suggestion]) -> list[bool]:
        """For each suggestion, whether the person has yet to decide on it."""
        decided = [*self.boxes, *self.dismissed]
        if self.is_reviewed or not decided or not suggestions:
            return [not self.is_reviewed] * len(suggestions)
        return [not row.any() for row in same_things(suggestions, decided)]


@dataclass(frozen=True)
class PhotoRecord:
    id: int
    name: str
    width: int | None
    height: int | None
    fault: str | None
    """Why it cannot be reviewed, if it cannot."""
    revision: int
    """Counts the saves of `decisions`."""
    decisions: Decisions
    suggestions: tuple[Suggestion, ...]
    """Those that `decisions` leave open."""
    is_fresh: bool
    """The suggestions come from the present classes, examples and model."""


def printable(value: object) -> str:
    """Text that JSON and SQLite can hold, though it may name a file whose name is not UTF-8."""
    return str(value).encode(errors="replace").decode()


def inside(box_xyxy: Box, width: int, height: int) -> Box | None:
    """The part of a box that lies on the photo, if it has any area."""
    left, top, right, bottom = clipped = as_box(np.clip(box_xyxy, 0, [width, height] * 2))
    return clipped if left < right and top < bottom else None


def same_things(first: Sequence[ClassBox], second: Sequence[ClassBox]) -> np.ndarray:
    """(len(first), len(second)) bool: the pairs that have one class and nearly one place."""
    first_xyxy, second_xyxy = (np.reshape([one.box for one in part], (-1, 4)) for part in (first, second))
    same_class = np.equal.outer([one.class_id for one in first], [one.class_id for one in second])
    return same_class & (iou(first_xyxy[:, None], second_xyxy) > _SAME_THING)
