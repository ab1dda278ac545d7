"""Whether two boxes lie as a link says: one on the other, beside it, or the very same."""

import numpy as np

from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.values.boxes import area, intersection, iou, share_inside
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_BOX, SAME_THING
from phrasebox.values.query import Constraint, Link

SIDES = {Link.LEFT: (0, 1), Link.RIGHT: (0, -1), Link.ABOVE: (1, 1), Link.BELOW: (1, -1)}
"""The axis, and the way along it from the subject to the other thing."""
_PART = 0.9  # The share of a box inside a thing's from which it is that thing, or a part of it.
# As shares of the subject's box: how far a thing may stick out, and how much of it must lie within that reach.
_WORN_REACH, _WORN_FIT = 0.05, 0.7
_NEAR_REACH, _NEAR_FIT = 0.15, 0.15
_HEAD = 0.4  # The top part of a wearer.
_TIE = 0.05  # Two subjects whose fits differ by less both get the thing.


def is_geometric(constraint: Constraint) -> bool:
    """Boxes alone decide a side, a part, and who has the shirt that says "Yale"."""
    return constraint.link in (*SIDES, Link.PART) or bool(constraint.thing.writing)


def linked(constraint: Constraint, subjects: Instances, things: Instances) -> np.ndarray:
    """(subjects, things) of booleans."""
    subjects_xyxy, things_xyxy = subjects.boxes_xyxy[:, None], things.boxes_xyxy
    overlaps = iou(subjects_xyxy, things_xyxy)
    if constraint.link is Link.IS:
        return (overlaps > SAME_THING) | (share_inside(subjects_xyxy, things_xyxy) > _PART)
    if constraint.link in SIDES:
        axis, way = SIDES[constraint.link]
        return (way * (_centres(things_xyxy) - _centres(subjects_xyxy))[..., axis] > 0) & (overlaps < SAME_THING)
    if constraint.link is Link.PART:
        return (share_inside(subjects_xyxy, things_xyxy) > _WORN_FIT) & (overlaps < SAME_BOX)
    sides = np.maximum(subjects_xyxy[..., 2:] - subjects_xyxy[..., :2], 1e-6)
    margins = np.concatenate([-sides, sides], axis=2)
    position = (_centres(things_xyxy) - subjects_xyxy[..., :2]) / sides
    if constraint.thing.is_worn:
        fit = share_inside(things_xyxy, subjects_xyxy + _WORN_REACH * margins)
        attached = fit > _WORN_FIT
    else:
        smaller = np.maximum(np.minimum(area(things_xyxy), area(subjects_xyxy)), 1e-12)
        fit = intersection(things_xyxy, subjects_xyxy + _NEAR_REACH * margins) / smaller
        attached = fit > _NEAR_FIT
    attached &= overlaps < SAME_BOX  # A man's own box scores well for the shirt that he might wear.
    if singular(constraint.thing.noun) in lexicon.HEADWEAR:
        attached &= position[..., 1] < _HEAD
    if constraint.link is Link.HAS:
        attached &= _is_owner(subjects, things, np.where(attached, fit - np.abs(position[..., 0] - 0.5), -np.inf))
    return attached


def _centres(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., :2] + boxes_xyxy[..., 2:]) / 2


def _is_owner(subjects: Instances, things: Instances, fit: np.ndarray) -> np.ndarray:
    """A thing goes to the subject that it sits on best. `fit` is (subjects, things), and -inf where they are apart.

    An unlikely subject takes nothing from a likely one. Nor does one who has another that can only be his own.
    """
    is_other = iou(subjects.boxes_xyxy[:, None], subjects.boxes_xyxy) < SAME_THING
    competing, is_attached = is_other & (subjects.scores > subjects.scores[:, None] / 2), np.isfinite(fit)
    is_his_alone = is_attached & ~np.stack([is_attached[row].any(axis=0) for row in competing])
    has_another = (is_his_alone * things.scores).max(axis=1, initial=0, keepdims=True) > things.scores / 2
    claims = np.where(has_another, -np.inf, fit)
    return fit >= np.stack([claims[row].max(axis=0, initial=-np.inf) for row in competing]) - _TIE
