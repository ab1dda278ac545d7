"""Geometry of boxes. Each is [left, top, right, bottom] along the last axis; areas have no +1."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from phrasebox.errors import PhraseboxError

Box = tuple[float, float, float, float]
_LARGEST_COORDINATE = 1e9


def as_box(values: ArrayLike) -> Box:
    left, top, right, bottom = (float(value) for value in np.asarray(values))
    return left, top, right, bottom


def checked_box(values: Sequence[float]) -> Box:
    left, top, right, bottom = box = as_box(values)
    if not all(abs(side) < _LARGEST_COORDINATE for side in box) or right < left or bottom < top:
        raise PhraseboxError(f"{list(box)} is not a box [left, top, right, bottom]")
    return box


def checked_frame(width: str | float | None, height: str | float | None) -> tuple[int, int]:
    frame = int(float(width or 0)), int(float(height or 0))
    if min(frame) < 1 or max(frame) >= _LARGEST_COORDINATE:
        raise PhraseboxError(f"the photo's size is given as {width}×{height}")
    return frame


def cxcywh_to_xyxy(boxes_cxcywh: np.ndarray) -> np.ndarray:
    centres, halves = boxes_cxcywh[..., :2], boxes_cxcywh[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def mirrored(fractions_xyxy: np.ndarray) -> np.ndarray:
    """Where boxes, given as fractions of a photo, lie in its mirror image."""
    left, top, right, bottom = np.moveaxis(fractions_xyxy, -1, 0)
    return np.stack([1 - right, top, 1 - left, bottom], axis=-1)


def area(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def sides_of(boxes_xyxy: np.ndarray) -> np.ndarray:
    """(N, 4): the width, height, width and height of boxes in fractions of a photo. None is 0."""
    return np.tile(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], np.float32(1e-4)), 2)


def intersection(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """The area that two broadcastable arrays of boxes share."""
    # One axis at a time: NumPy is slow along a last axis of two.
    width, height = (
        np.minimum(first_xyxy[..., axis + 2], second_xyxy[..., axis + 2])
        - np.maximum(first_xyxy[..., axis], second_xyxy[..., axis])
        for axis in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """Intersection over union of two broadcastable arrays of boxes."""
    shared = intersection(first_xyxy, second_xyxy)
    return shared / np.maximum(area(first_xyxy) + area(second_xyxy) - shared, 1e-12)


def share_inside(inner_xyxy: np.ndarray, outer_xyxy: np.ndarray) -> np.ndarray:
    """The share of each inner box's area that lies in the outer one."""
    return intersection(inner_xyxy, outer_xyxy) / np.maximum(area(inner_xyxy), 1e-12)


def enclosing(boxes_xyxy: np.ndarray) -> np.ndarray:
    """The smallest box around (N, 4) boxes."""
    return np.concatenate([boxes_xyxy[:, :2].min(axis=0), boxes_xyxy[:, 2:].max(axis=0)])


def around_rotated(box_xyxy: Box, degrees: float) -> Box:
    """The upright box around one that is turned about its centre, as CVAT turns it: clockwise, in pixels."""
    if not degrees:
        return box_xyxy
    left, top, right, bottom = box_xyxy
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = (right - left) * cos + (bottom - top) * sin, (right - left) * sin + (bottom - top) * cos
    around_xyxy = cxcywh_to_xyxy(np.array([(left + right) / 2, (top + bottom) / 2, width, height]))
    return checked_box(around_xyxy.round(4).tolist())
