"""The shapes in a file of LabelMe, read and written."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.labels import Detected
from phrasebox.datasets.shapes import Frame, Shape, with_fields
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.masks import Mask
from phrasebox.values.outlines import bridged
from phrasebox.values.photo import open_photo

NO_CLASSES = ("__ignore__", "_background_")
_KEYS = ("label", "points", "shape_type", "group_id", "flags", "mask", "direction", "line_color", "fill_color")
_RECTANGLES = ("rectangle", "oriented_rectangle", "rotation")  # The last is X-AnyLabeling's.


def read_shapes(drawn: list[dict[str, Any]], frame: Frame, left_out: LeftOut) -> list[Shape]:
    shapes, labels_by_group = [], defaultdict(set)
    for fields in drawn:
        label, kind = class_name(fields["label"]), (fields.get("shape_type") or "polygon").strip().lower()
        if label in NO_CLASSES:
            left_out.add(f"shapes labelled {label}")
        elif shape := _shape(label, kind, fields, frame):
            others = {key: value for key, value in fields.items() if key not in _KEYS} | (fields.get("flags") or {})
            shapes.append(replace(with_fields(shape, others, "shapes", left_out), group=fields.get("group_id")))
            labels_by_group[shapes[-1].group].add(label)
        else:
            left_out.add(f"shapes of the type {kind!r}, which give no box", repr(label))
    mixed = [group for group, labels in labels_by_group.items() if group is not None and len(labels) > 1]
    left_out.add("groups that link shapes of different classes", count=len(mixed))
    return shapes


def _shape(label: str, kind: str, fields: dict[str, Any], frame: Frame) -> Shape | None:
    if kind not in (*_RECTANGLES, "polygon", "circle", "mask"):
        return None
    points_xy = np.array(fields["points"], dtype=float)
    if points_xy.shape[1:] != (2,) or len(points_xy) < 2 or not (np.abs(points_xy) < 1e9).all():
        raise PhraseboxError(f"the {kind} {label!r} needs two or more points [x, y]")
    if kind == "polygon":
        return Shape.polygon(label, [points_xy], frame)
    if kind == "circle":
        radius = float(np.hypot(*(points_xy[1] - points_xy[0])))
        return Shape.ellipse(label, points_xy[0], (radius, radius), 0, frame)
    if kind == "mask" and fields.get("mask"):
        pixels = np.asarray(open_photo(io.BytesIO(base64.b64decode(fields["mask"]))).decode()).max(axis=2) > 0
        left, top = points_xy.min(axis=0)
        return Shape.painted(label, pixels, (int(left), int(top)), frame)
    return Shape.rectangle(label, points_xy)


def shapes_of(photo: Detected) -> Iterator[dict[str, Any]]:
    """A mask is written as polygons, which LabelMe can edit, and its parts share a group."""
    things = [(*one, False) for one in photo.instances] + [(*one, True) for one in photo.crowds]
    for number, (name, one, is_crowd) in enumerate(things, start=1):
        rings_xy = _rings(one.compact_mask) if one.compact_mask else []
        for points_xy in rings_xy or [np.reshape(one.box, (2, 2))]:
            yield {
                "label": name,
                "points": points_xy.astype(float).tolist(),
                "group_id": number if len(rings_xy) > 1 else None,
                "description": "",
                "shape_type": "polygon" if rings_xy else "rectangle",
                "flags": {"iscrowd": True} if is_crowd else {},
                "mask": None,
            } | ({} if one.score == 1 else {"score": one.score})


def _rings(mask: Mask) -> list[np.ndarray]:
    """(n, 2) corners for each part. A polygon has no holes, so a mask with any is bridged into one."""
    if not isinstance(mask.shape, str):
        return [np.reshape(corners, (-1, 2)) for corners in mask.shape]
    rings_xy = mask.contours()
    return [bridged(rings_xy)] if any(map(_is_hole, rings_xy)) else rings_xy


def _is_hole(ring_xy: np.ndarray) -> bool:
    """`rings_of` walks a hole anticlockwise, which makes its signed area negative."""
    xs, ys = ring_xy.T
    return bool(xs @ np.roll(ys, -1) < ys @ np.roll(xs, -1))
