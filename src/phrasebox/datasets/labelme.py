"""LabelMe: a JSON file of shapes for each photo, as a rule beside it."""

import base64
import hashlib
import io
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.frames import UNKNOWN_FRAME, frame_of
from phrasebox.datasets.images import by_folder_name, copy_photos
from phrasebox.datasets.labels import Detected, Labels, names_in_id_order
from phrasebox.datasets.photos import PhotoFolder, folded, is_photo_name, photos_under
from phrasebox.datasets.shapes import NOTHING_BOXED, Drawing, Frame, Shape, count_fields, dataset_of, with_fields
from phrasebox.datasets.splits import UNSPLIT, by_split_folder, choose_split
from phrasebox.datasets.walk import EXPORT_MARK, files_under, inside
from phrasebox.errors import PhraseboxError
from phrasebox.files import (
    cache_folder,
    checked_text,
    read_bytes,
    read_json,
    read_text,
    reading,
    write_bytes,
    write_json,
    write_lines,
)
from phrasebox.progress import LeftOut, counted, log
from phrasebox.values.masks import Mask
from phrasebox.values.outlines import bridged
from phrasebox.values.photo import open_photo

_VERSION = "5.4.1"
"""Of a LabelMe that writes the same keys."""
_LABELS_FILE = "labels.txt"
_PHOTO_KEYS = (
    "version",
    "shapes",
    "flags",
    "imagePath",
    "imageData",
    "imageHeight",
    "imageWidth",
    "lineColor",
    "fillColor",
)
_NO_CLASSES = ("__ignore__", "_background_")
_SHAPE_KEYS = ("label", "points", "shape_type", "group_id", "flags", "mask", "direction", "line_color", "fill_color")
_RECTANGLES = ("rectangle", "oriented_rectangle", "rotation")  # The last is X-AnyLabeling's.


def is_label_file(file: Path) -> bool:
    """It looks only for LabelMe's keys, so that a damaged file is still recognised, and its fault reported."""
    content = read_bytes(file).replace(b"\0", b"") if file.is_file() else b""
    return b'"shapes"' in content and (b'"imagePath"' in content or b'"shape_type"' in content)


def recognises(path: Path) -> bool:
    return path.is_dir() and any(map(is_label_file, files_under(path, ".json")))


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    """`path` is a folder, or one photo's file."""
    root, parts = path if path.is_dir() else path.parent, splits(path)
    chosen = choose_split(path, split, parts)
    folder, left_out, drawings = PhotoFolder(photos, [root]), LeftOut(), dict[object, Drawing]()
    unpacked = cache_folder() / "labelme-photos" / hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]
    for file in parts[chosen]:
        content = read_json(file)
        with reading(file):
            name, photo = _photo_of(file.relative_to(root), _named_photo(content), folder)
            if not photo and content.get("imageData"):
                write_bytes(photo := unpacked / name, base64.b64decode(content["imageData"]))
            frame = frame_of(content.get("imageWidth"), content.get("imageHeight"), photo)
            drawing = Drawing(name, photo, frame, _read_shapes(content["shapes"], frame, left_out))
            count_fields(content | (content.get("flags") or {}), "photos", left_out, _PHOTO_KEYS)
        if content["shapes"] and not drawing.shapes:
            left_out.add(NOTHING_BOXED, name)
        elif drawings.setdefault(photo or name, drawing) is not drawing:
            left_out.add("further JSON files for one photo", file.relative_to(root))
    if count := sum(bool(one.photo and one.photo.is_relative_to(unpacked)) for one in drawings.values()):
        log.info(f"{counted(count, 'photo is', 'photos are')} only in the JSON, and unpacked to {unpacked}")
    names = _listed_names(root)
    if not names and not any(one.shapes for one in drawings.values()):  # Take them from the other splits.
        names = sorted({label for files in parts.values() for file in files for label in _labels_in(file)})
    photo_folder = unpacked if count == len(drawings) else folder.path
    with reading(path):
        return dataset_of(path, split or chosen, list(drawings.values()), names, photo_folder, left_out)


def count_outside_splits(path: Path, left_out: LeftOut) -> None:
    files = {file for files in splits(path).values() for file in files}
    for file in files_under(path, ".json"):
        if file not in files:
            left_out.add("JSON files that are not LabelMe's", file.relative_to(path))
    photos = {photo.resolve(): photo for photo in photos_under(path)}
    folder = PhotoFolder(None, [path])
    for file in sorted(files):
        with suppress(PhraseboxError), reading(file):  # Reading its split names the fault.
            _, photo = _photo_of(file.relative_to(path), _named_photo(read_json(file)), folder)
            photos.pop(photo.resolve() if photo else file, None)
    for photo in photos.values():
        left_out.add("photos without a JSON file", photo.relative_to(path))


def splits(path: Path) -> dict[str, list[Path]]:
    if path.is_file():
        return {UNSPLIT: [path]}
    placed = ((file.relative_to(path), file) for file in files_under(path, ".json") if is_label_file(file))
    return by_split_folder(placed, is_split=(path / EXPORT_MARK).is_file())


def _named_photo(content: dict[str, Any]) -> PurePosixPath:
    return PurePosixPath(checked_text(content.get("imagePath") or "", "imagePath").replace("\\", "/"))


def _photo_of(file: Path, named: PurePosixPath, folder: PhotoFolder) -> tuple[str, Path | None]:
    """The photo's name and path. `file` is the JSON file's relative path, and `named` starts at its folder."""
    beside = file.with_suffix(named.suffix if is_photo_name(named.name) else ".jpg").as_posix()
    is_absolute = bool(PureWindowsPath(named).anchor)
    as_named = str(named) if is_absolute else os.path.normpath(file.parent / named).replace(os.sep, "/")
    # imagePath is left behind when a photo and its file are renamed, and may then be another photo's name.
    is_renamed = folded(named.stem) != folded(file.stem)
    for name in (beside, as_named) if is_renamed else (as_named, beside):
        if os.path.isfile(folder.path / name):  # noqa: PTH113 (it never raises)
            return name, Path(os.path.normpath(folder.path / name))
    if photo := folder.find(stem := file.with_suffix("").as_posix()):
        return stem + photo.suffix, photo
    photo = folder.find(as_named) if named.name else None
    return as_named if photo else beside, photo


def _listed_names(root: Path) -> list[str]:
    """The list for LabelMe's `--labels`, which has the classes without a shape too."""
    file = inside(root, _LABELS_FILE)
    names = map(str.strip, read_text(file).split("\n")) if file.is_file() else ()
    return [name for name in names if name and name not in _NO_CLASSES]


def _labels_in(file: Path) -> list[str]:
    content = read_json(file)
    with reading(file):
        return [shape.label for shape in _read_shapes(content["shapes"], UNKNOWN_FRAME, LeftOut())]


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    for split, images in by_folder_name(labels, photos).items():
        for image, copy in copy_photos(labels, images, out / split):
            photo = photos[image]
            content = {"version": _VERSION, "flags": {}, "shapes": list(_shapes_of(photo)), "imagePath": copy.name}
            sizes = {"imageData": None, "imageHeight": photo.height, "imageWidth": photo.width}
            write_json(copy.with_suffix(".json"), content | sizes)
    write_lines(out / _LABELS_FILE, (f"{name}\n" for name in names_in_id_order(classes) if len(name.splitlines()) == 1))


def _read_shapes(drawn: list[dict[str, Any]], frame: Frame, left_out: LeftOut) -> list[Shape]:
    shapes, labels_by_group = [], defaultdict(set)
    for fields in drawn:
        label, form = class_name(fields["label"]), (fields.get("shape_type") or "polygon").strip().lower()
        if label in _NO_CLASSES:
            left_out.add(f"shapes labelled {label}")
        elif shape := _shape(label, form, fields, frame):
            others = {key: value for key, value in fields.items() if key not in _SHAPE_KEYS}
            others |= fields.get("flags") or {}
            shapes.append(replace(with_fields(shape, others, "shapes", left_out), group=fields.get("group_id")))
            labels_by_group[shapes[-1].group].add(label)
        else:
            left_out.add(f"shapes of the type {form!r}, which give no box", repr(label))
    mixed = [group for group, labels in labels_by_group.items() if group is not None and len(labels) > 1]
    left_out.add("groups that link shapes of different classes", count=len(mixed))
    return shapes


def _shape(label: str, form: str, fields: dict[str, Any], frame: Frame) -> Shape | None:
    if form not in (*_RECTANGLES, "polygon", "circle", "mask"):
        return None
    points_xy = np.array(fields["points"], dtype=float)
    if points_xy.shape[1:] != (2,) or len(points_xy) < 2 or not (np.abs(points_xy) < 1e9).all():
        raise PhraseboxError(f"the {form} {label!r} needs two or more points [x, y]")
    if form == "polygon":
        return Shape.polygon(label, [points_xy], frame)
    if form == "circle":
        radius = float(np.hypot(*(points_xy[1] - points_xy[0])))
        return Shape.ellipse(label, points_xy[0], (radius, radius), 0, frame)
    if form == "mask" and fields.get("mask"):
        pixels = np.asarray(open_photo(io.BytesIO(base64.b64decode(fields["mask"]))).decode()).max(axis=2) > 0
        left, top = points_xy.min(axis=0)
        return Shape.painted(label, pixels, (int(left), int(top)), frame)
    return Shape.rectangle(label, points_xy)


def _shapes_of(photo: Detected) -> Iterator[dict[str, Any]]:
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
