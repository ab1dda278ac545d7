"""What people draw in LabelMe, CVAT and the tools that write VOC, and how it becomes a data set's instances."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.example import Dataset, Thing, detection_example
from phrasebox.datasets.frames import UNKNOWN_FRAME, made_upright
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import Box, as_box, checked_box, enclosing
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.masks import Mask, united

Frame = tuple[int, int]
"""The (width, height) that shapes were drawn in."""
NOTHING_BOXED = "photos with shapes but no box, which are no negatives"
_CROWD_FIELDS = ("iscrowd", "is_crowd", "difficult")
_SCORE_FIELDS = ("score", "confidence")
_YES, _UNSET = ("1", "true"), ("", "0", "0.0", "0.00", "false", "none", "unspecified", "[]", "{}")
_ANGLES = np.linspace(0, 2 * math.pi, 72, endpoint=False)
UNIT_CIRCLE_XY = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


@dataclass(frozen=True)
class Shape:
    label: str
    box_xyxy: Box
    mask: Mask | None = None
    group: object = None
    """Shapes of one label and one group are parts of one instance."""
    is_crowd: bool = False
    score: float | None = None

    @classmethod
    def rectangle(cls, label: str, points_xy: np.ndarray) -> "Shape":
        """The upright box around (n, 2) points."""
        return cls(label, checked_box([*points_xy.min(axis=0), *points_xy.max(axis=0)]))

    @classmethod
    def polygon(cls, label: str, rings_xy: Sequence[np.ndarray], frame: Frame) -> "Shape":
        """From (n, 2) corners for each of its parts."""
        shape = cls.rectangle(label, np.concatenate(rings_xy))
        parts = [ring.ravel().tolist() for ring in rings_xy if len(ring) > 2]
        return replace(shape, mask=Mask.of_polygons(parts, frame)) if parts and frame != UNKNOWN_FRAME else shape

    @classmethod
    def ellipse(
        cls, label: str, centre_xy: Sequence[float], radii_xy: Sequence[float], degrees: float, frame: Frame
    ) -> "Shape":
        """Turned clockwise about its centre."""
        checked_box([0, 0, *radii_xy])
        axes_xy = rotated(np.diag(radii_xy), degrees)
        outline_xy = centre_xy + UNIT_CIRCLE_XY @ axes_xy
        reach_xy = np.hypot(*axes_xy)
        box_xyxy = as_box(np.concatenate([centre_xy - reach_xy, centre_xy + reach_xy]).round(4))
        return replace(cls.polygon(label, [outline_xy.round(2)], frame), box_xyxy=box_xyxy)

    @classmethod
    def painted(cls, label: str, pixels: np.ndarray, corner_xy: tuple[int, int], frame: Frame) -> "Shape":
        """From (height, width) bool pixels whose top left lies at `corner_xy`. What leaves the photo is cut off."""
        (left, top), (width, height) = corner_xy, frame
        window_xyxy = checked_box([left, top, left + pixels.shape[1], top + pixels.shape[0]])
        if frame == UNKNOWN_FRAME:
            return cls(label, window_xyxy)
        inside = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        mask = Mask.of_window(inside, (max(left, 0), max(top, 0)), frame)
        return cls(label, as_box(mask.extent) if mask.area else window_xyxy, mask)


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


def dataset_of(
    path: Path, split: str, drawings: Sequence[Drawing], listed_names: Iterable[str], photos: Path, left_out: LeftOut
) -> Dataset:
    """On upright photos. The classes are those that are listed, then any others in the order of their names."""
    used = {class_name(shape.label) for drawing in drawings for shape in drawing.shapes}
    names = dict.fromkeys([*map(class_name, listed_names), *sorted(used)])
    classes = {name: ObjectClass(name, number) for number, name in enumerate(names)}
    if drawings and not classes:
        raise PhraseboxError("no photo has an object with a box, and no classes are listed")
    examples = []
    for name, photo, frame, shapes in drawings:
        groups: dict[object, list[Shape]] = {}
        for place, shape in enumerate(shapes):
            groups.setdefault(place if shape.group is None else (shape.label, shape.group), []).append(shape)
        things = (_joined(classes[class_name(parts[0].label)], parts) for parts in groups.values())
        examples.append(detection_example(name, photo, frame, things))
    name = path.absolute().name
    return made_upright(Dataset(name, split, tuple(examples), photos, tuple(classes.values()), left_out))


def _joined(category: ObjectClass, parts: list[Shape]) -> Thing:
    masks = [part.mask for part in parts if part.mask]
    polygons = [corners for mask in masks if not isinstance(mask.shape, str) for corners in mask.shape]
    if not masks:
        mask = None
    elif any(isinstance(mask.shape, str) for mask in masks):
        mask = united(masks)
    else:
        mask = Mask.of_polygons(polygons, masks[0].size)
    box_xyxy = as_box(enclosing(np.array([part.box_xyxy for part in parts])))
    score = max((part.score for part in parts if part.score is not None), default=1.0)
    return Thing(category, ScoredBox(box_xyxy, score, compact_mask=mask), any(part.is_crowd for part in parts))


def _as_score(text: str) -> float | None:
    try:
        return score if 0 <= (score := float(text)) <= 1 else None
    except ValueError:
        return None
