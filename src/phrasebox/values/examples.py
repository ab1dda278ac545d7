"""Example boxes, which show a class where its name would not do."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.values.boxes import Box, as_box
from phrasebox.values.photo import Photo, open_photo
from phrasebox.values.scene import Scene, layers_of

MAX_EXAMPLES = 200
_SLACK = 0.02  # The share of a photo's side by which a box that was drawn by hand may stand out.


class ExampleBox(NamedTuple):
    source: Photo | Scene
    box_xyxy: Box
    """In pixels of the upright photo."""

    @property
    def photo(self) -> Photo:
        return layers_of(self.source).pixels() if isinstance(self.source, Scene) else self.source


def checked_examples(pairs: Any, what: str) -> tuple[ExampleBox, ...]:
    """With their photos opened. `what` names them in an error: "examples of 'cell'"."""
    if isinstance(pairs, str | bytes) or not isinstance(pairs, Iterable):
        raise PhraseboxError(f"the {what} are a list of (photo, box) pairs, not {type(pairs).__name__}")
    examples = []
    for number, pair in enumerate(pairs, start=1):
        if number > MAX_EXAMPLES:
            raise PhraseboxError(f"there are over {MAX_EXAMPLES} {what}; with so many, use `teach`")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise PhraseboxError(f"the {what} are a list of (photo, box) pairs, and number {number} is no pair")
        try:
            source = pair[0] if isinstance(pair[0], Scene) else open_photo(pair[0])
            examples.append(ExampleBox(source, box_inside(pair[1], source.width, source.height)))
        except PhraseboxError as error:
            raise PhraseboxError(f"the {what}, number {number}: {error}") from None
    return tuple(examples)


def box_inside(values: Any, width: int, height: int) -> Box:
    """The part of a box that lies in the photo."""
    try:
        box_xyxy = np.array(as_box(values))
    except (TypeError, ValueError, OverflowError):
        raise PhraseboxError(f"a box is four numbers [left, top, right, bottom], not {values!r:.60}") from None
    named, size = f"the box [{', '.join(f'{side:g}' for side in box_xyxy)}]", np.array([width, height] * 2)
    if not (box_xyxy[2:] - box_xyxy[:2] >= 1).all():
        raise PhraseboxError(f"{named} has no area; a box is [left, top, right, bottom], in pixels")
    inside = box_xyxy.clip(0, size)
    if (np.abs(box_xyxy - inside) > _SLACK * size).any() or (inside[2:] - inside[:2] < 1).any():
        raise PhraseboxError(f"{named} lies outside its photo of {width}×{height} pixels")
    return as_box(inside)
