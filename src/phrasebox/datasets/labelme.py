"""LabelMe: a JSON file of shapes for each photo, as a rule beside it."""

import base64
import hashlib
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from phrasebox.datasets.copies import by_folder_name, copy_photos
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.frames import UNKNOWN_FRAME, frame_of
from phrasebox.datasets.labelme_shapes import NO_CLASSES, read_shapes, shapes_of
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.photos import PhotoFolder, folded, is_photo_name, photos_under
from phrasebox.datasets.shapes import NOTHING_BOXED, Drawing, count_fields, dataset_of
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

_VERSION = "5.4.1"
"""Of a LabelMe that writes the same keys."""
_LABELS_FILE = "labels.txt"
_KEYS = ("version", "shapes", "flags", "imagePath", "imageData", "imageHeight", "imageWidth", "lineColor", "fillColor")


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
            drawing = Drawing(name, photo, frame, read_shapes(content["shapes"], frame, left_out))
            count_fields(content | (content.get("flags") or {}), "photos", left_out, _KEYS)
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
    return [name for name in names if name and name not in NO_CLASSES]


def _labels_in(file: Path) -> list[str]:
    content = read_json(file)
    with reading(file):
        return [shape.label for shape in read_shapes(content["shapes"], UNKNOWN_FRAME, LeftOut())]


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    for split, images in by_folder_name(labels, photos).items():
        for image, copy in copy_photos(labels, images, out / split):
            photo = photos[image]
            content = {"version": _VERSION, "flags": {}, "shapes": list(shapes_of(photo)), "imagePath": copy.name}
            sizes = {"imageData": None, "imageHeight": photo.height, "imageWidth": photo.width}
            write_json(copy.with_suffix(".json"), content | sizes)
    names = (kind.name for kind in sorted(classes, key=lambda kind: kind.id or 0))
    write_lines(out / _LABELS_FILE, (f"{name}\n" for name in names if len(name.splitlines()) == 1))
