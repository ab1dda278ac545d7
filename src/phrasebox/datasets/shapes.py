"""What people draw in LabelMe, CVAT and the tools that write VOC, and how it becomes a data set's instances."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phrasebox.datasets.example import Example, Thing, detection_example
from phrasebox.datasets.frames import UNKNOWN_FRAME
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import Box, as_box, checked_box, enclosing
from phrasebox.values.classes import ObjectClass
from phrasebox.values.masks import Mask, united

Frame = tuple[int, int]
"""The (width, height) that shapes were drawn in."""
NOTHING_BOXED = "photos with shapes but no box, which are no negatives"
_CROWD_FIELDS = ("iscrowd", "is_crowd", "difficult")
_SCORE_FIELDS = ("score", "confidence")
_YES, _UNSET = ("1", "true"), ("", "0", "0.0", "0.00", "false", "none", "unspecified", "[]", "{}")
_ELLIPSE_CORNERS = 72


@dataclass(frozen=True)
class Shape:
    label: str
    box_xyxy: Box
    mask: Mask | None = None
    group: object = None
    """Shapes of one label and one group are parts of one instance."""
    is_crowd: bool = False
    score: float | None = None


class Drawing(NamedTuple):
    """The shapes on one photo."""

    name: str
    photo: Path | None
    frame: Frame
    shapes: Sequence[Shape]


def rotated(points_xy: np.ndarray, degrees: float) -> np.ndarray:
    """(n, 2) points, turned clockwise on the screen about the origin."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points_xy @ np.array([[cos, sin], [-sin, cos]])


def rectangle(label: str, points_xy: np.ndarray) -> Shape:
    """The upright box around (n, 2) points."""
    return Shape(label, checked_box([*points_xy.min(axis=0), *points_xy.max(axis=0)]))


def polygon(label: str, rings_xy: Sequence[np.ndarray], frame: Frame) -> Shape:
    """From (n, 2) corners for each of its parts."""
    shape = rectangle(label, np.concatenate(rings_xy))
    parts = [ring.ravel().tolist() for ring in rings_xy if len(ring) > 2]
    return replace(shape, mask=Mask.of_polygons(parts, frame)) if parts and frame != UNKNOWN_FRAME else shape


def ellipse(label: str, centre_xy: Sequence[float], radii_xy: Sequence[float], degrees: float, frame: Frame) -> Shape:
    """Turned clockwise about its centre."""
    checked_box([0, 0, *radii_xy])
    axes_xy = rotated(np.diag(radii_xy), degrees)
    angles = np.linspace(0, 2 * math.pi, _ELLIPSE_CORNERS, endpoint=False)
    outline_xy = centre_xy + np.stack([np.cos(angles), np.sin(angles)], axis=1) @ axes_xy
    reach_xy = np.hypot(*axes_xy)
    box_xyxy = as_box(np.concatenate([centre_xy - reach_xy, centre_xy + reach_xy]).round(4))
    return replace(polygon(label, [outline_xy.round(2)], frame), box_xyxy=box_xyxy)


def painted(label: str, pixels: np.ndarray, corner_xy: tuple[int, int], frame: Frame) -> Shape:
    """From (height, width) bool pixels whose top left lies at `corner_xy`. What leaves the photo is cut off."""
    (left, top), (width, height) = corner_xy, frame
    window_xyxy = checked_box([left, top, left + pixels.shape[1], top + pixels.shape[0]])
    if frame == UNKNOWN_FRAME:
        return Shape(label, window_xyxy)
    inside = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    mask = Mask.of_window(inside, (max(left, 0), max(top, 0)), frame)
    return Shape(label, as_box(mask.extent) if mask.area else window_xyxy, mask)


def with_fields(shape: Shape, fields: Mapping[str, object], records: str, left_out: LeftOut) -> Shape:
    """Take a crowd's flag and a score from the fields that a tool has beside a shape, and count the others."""
    unread = {}
    for name, value in fields.items():
        text = str(value).strip().lower()
        if name.lower() in _CROWD_FIELDS and text in _YES:
            shape = replace(shape, is_crowd=True)
        elif name.lower() in _SCORE_FIELDS and (score := _as_score(text)) is not None:
            shape = replace(shape, score=score)
        else:
            unread[name] = value
    count_fields(unread, records, left_out)
    return shape


def count_fields(fields: Mapping[str, object], records: str, left_out: LeftOut, read: Collection[str] = ()) -> None:
    """Tools write every flag and attribute, so one that is off says nothing."""
    said = {name: value for name, value in fields.items() if str(value).strip().lower() not in _UNSET}
    left_out.add_fields(records, said, read)


def examples_of(
    drawings: Sequence[Drawing], listed_names: Iterable[str]
) -> tuple[tuple[Example, ...], tuple[ObjectClass, ...]]:
    """The classes are those that are listed, then any others in the order of their names."""
    used = {_composed(shape.label) for drawing in drawings for shape in drawing.shapes}
    names = dict.fromkeys([*map(_composed, listed_names), *sorted(used)])
    classes = {name: ObjectClass(name, number) for number, name in enumerate(names)}
    if drawings and not classes:
        raise PhraseboxError("no photo has an object with a box, and no classes are listed")
    examples = []
    for name, photo, frame, shapes in drawings:
        groups: dict[object, list[Shape]] = {}
        for place, shape in enumerate(shapes):
            groups.setdefault(place if shape.group is None else (shape.label, shape.group), []).append(shape)
        things = (_joined(classes[_composed(parts[0].label)], parts) for parts in groups.values())
        examples.append(detection_example(name, photo, frame, things))
    return tuple(examples), tuple(classes.values())


def _joined(kind: ObjectClass, parts: list[Shape]) -> Thing:
    masks = [part.mask for part in parts if part.mask]
    polygons = [corners for mask in masks if not isinstance(mask.shape, str) for corners in mask.shape]
    if not masks:
        mask = None
    elif any(isinstance(mask.shape, str) for mask in masks):
        mask = united(masks)
    else:
        mask = Mask.of_polygons(polygons, masks[0].size)
    box_xyxy = as_box(enclosing(np.array([part.box_xyxy for part in parts])))
    score = max((part.score for part in parts if part.score is not None), default=None)
    return Thing(kind, box_xyxy, any(part.is_crowd for part in parts), mask, score)


def _composed(name: str) -> str:
    """A Mac may store an accent apart from its letter, which makes no other class."""
    return unicodedata.normalize("NFC", name)


def _as_score(text: str) -> float | None:
    try:
        return score if 0 <= (score := float(text)) <= 1 else None
    except ValueError:
        return None
