"""Settling a result in which somebody corrected only one of a phrase's `box`, its `instances` and their masks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import enclosing
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox, as_instances, box_around

STALE_MASKS = "masks that no longer lie in their boxes"
_ROUNDING_PIXELS = 0.2
# Tools differ by a pixel in where a box ends, and people draw a little over it.
_MASK_SLACK_XYXY, _LEAST_INSIDE = np.array([-1, -1, 1, 1]), 0.9


def without_stale_mask(one: ScoredBox, image: str, left_out: LeftOut) -> ScoredBox:
    """A mask that sticks out of its box was left behind when the box was corrected. A looser box keeps its mask."""
    if one.compact_mask and one.compact_mask.share_inside((one.box + _MASK_SLACK_XYXY).tolist()) < _LEAST_INSIDE:
        left_out.add(STALE_MASKS, image)
        return replace(one, compact_mask=None)
    return one


def reconciled(result: Grounding, written: Sequence[Mapping[str, Any]]) -> tuple[Grounding, list[str]]:
    """The result with each `box` and its `instances` in agreement, and the conflicts. `written` is from the file."""
    phrases, conflicts = [], []
    for phrase, fields in zip(result.phrases, written, strict=True):
        if phrase.box is None and fields.get("instances"):
            raise PhraseboxError(
                f"{phrase.text!r} has instances, but its box is null: give the box around them, or empty the list"
            )
        if _is_consistent(phrase):
            phrases.append(phrase)
            continue
        assert phrase.box is not None
        if phrase.class_id is None and len(phrase.instances) < 2:
            phrases.append(replace(phrase, instances=(ScoredBox(phrase.box, phrase.score),)))
            conflicts.append(f"the box of {phrase.text!r} conflicts with its instances, and the box counts")
        elif len(phrase.instances) == 1 and not _holds_instances(phrase):
            raise PhraseboxError(
                f"the box of {phrase.text!r} conflicts with its one instance: give both the same place"
            )
        else:
            phrases.append(replace(phrase, box=box_around(phrase.instances)))
            conflicts.append(f"the box of {phrase.text!r} conflicts with its instances, and the instances count")
    return replace(result, phrases=tuple(phrases)), conflicts


def _is_consistent(phrase: Phrase) -> bool:
    """As a model leaves it: `box` is the one around the instances, or for a caption's plural may be larger."""
    if phrase.box is None or not phrase.instances:
        return phrase.box is None
    around_xyxy = enclosing(as_instances(phrase.instances).boxes_xyxy)
    if np.abs(around_xyxy - phrase.box).max() <= _ROUNDING_PIXELS:
        return True
    # A single thing's instance has the phrase's own score.
    is_plural = len(phrase.instances) > 1 or phrase.instances[0].score != phrase.score
    return phrase.class_id is None and is_plural and _holds_instances(phrase)


def _holds_instances(phrase: Phrase) -> bool:
    margins = (as_instances(phrase.instances).boxes_xyxy - np.array(phrase.box)) * [1, 1, -1, -1]
    return bool((margins >= -_ROUNDING_PIXELS).all())
