"""YOLO: `images/` and `labels/`, with `data.yaml` or with `classes.txt`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from phrasebox.datasets.class_lists import class_entries, read_yaml
from phrasebox.datasets.example import Dataset, Example, MissingSplit, Thing, checked_box, detection_example
from phrasebox.datasets.labels import Labels, unique_stem
from phrasebox.datasets.photos import photos_under
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_text, reading
from phrasebox.values.boxes import cxcywh_to_xyxy
from phrasebox.values.classes import ObjectClass, checked_classes
from phrasebox.values.photo import open_photo

_SETTINGS_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt")


def settings_file(path: Path) -> Path | None:
    if path.suffix.lower() in (".yaml", ".yml"):
        return path
    found = next((path / name for name in _SETTINGS_FILES if (path / name).is_file()), None)
    return None if found and found.suffix == ".txt" and not (path / "labels").is_dir() else found


def read(file: Path, split: str, photos: Path | None) -> Dataset:
    root = file.parent
    settings: dict[str, Any]
    if file.suffix == ".txt":
        settings = {"names": [line.strip() for line in read_text(file).splitlines() if line.strip()], split: "images"}
    else:
        settings = read_yaml(file)
    with reading(file):
        if not settings:
            raise PhraseboxError("the file is empty")
        classes = {kind.id: kind for kind in checked_classes(class_entries(settings["names"]))}
        places = settings.get(split) or []
        paths = [
            path
            for place in (places if isinstance(places, list) else [places])
            for path in _listed(root, settings, place)
        ]
    if not paths:
        raise MissingSplit(f"{file}: no split {split!r}, or none of its photos is there")
    if not any(_label_file(path).is_file() for path in paths):
        raise PhraseboxError(f"{file}: no photo of {split!r} has a file of labels, such as {_label_file(paths[0])}")
    examples = tuple(_example(path, os.path.relpath(path, root).replace(os.sep, "/"), classes) for path in paths)
    return Dataset(root.absolute().name, split, examples, root, tuple(classes.values()))


def _listed(root: Path, settings: dict[str, Any], place: str) -> Iterator[Path]:
    """A split is a folder, or a file that lists photos. Roboflow writes "../" before its folders."""
    place = place.replace("\\", "/")
    choices = [root / str(settings.get("path") or "") / place, root / place, root / place.removeprefix("../")]
    path = next((choice for choice in choices if choice.exists()), choices[0])
    if path.is_file():
        yield from (path.parent / line.strip() for line in read_text(path).splitlines() if line.strip())
    else:
        yield from photos_under(path)


def _label_file(photo: Path) -> Path:
    before, found, after = photo.absolute().as_posix().rpartition("/images/")
    return (Path(f"{before}/labels/{after}") if found else photo).with_suffix(".txt")


def _example(photo: Path, name: str, classes: dict[int | None, ObjectClass]) -> Example:
    try:
        opened = open_photo(photo)
    except PhraseboxError:
        return Example(name, None, (1, 1), "", ())
    frame, file, things = (opened.width, opened.height), _label_file(photo), []
    for number, line in enumerate(read_text(file).splitlines() if file.exists() else (), start=1):
        if line.strip():
            with reading(f"{file}, line {number}"):
                index, *values = map(float, line.split())
                if index not in classes:
                    raise PhraseboxError(f"no class has the index {index:g}")
                things.append(Thing(classes[int(index)], checked_box(_fractions(values) * (frame * 2))))
    return detection_example(name, photo, frame, things)


def _fractions(values: list[float]) -> np.ndarray:
    """From a box, which a confidence may follow, or from a polygon."""
    if len(values) < 4 or not all(-0.1 <= value <= 1.1 for value in values):
        raise PhraseboxError("expected a class index, then centre x, centre y, width and height from 0 to 1")
    if len(values) < 6:
        return cxcywh_to_xyxy(np.array(values[:4]))
    corners = np.reshape(values, (-1, 2))
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    indices = {kind.name: index for index, kind in enumerate(sorted(classes, key=lambda kind: kind.id or 0))}
    for name in ("images", "labels"):
        (out / name).mkdir()
    stems: set[str] = set()
    for image, own in photos.items():
        source = labels.photo(image)
        stem = unique_stem(source.stem, stems)
        try:
            os.link(source.resolve(), out / "images" / f"{stem}{source.suffix.lower()}")
        except OSError:  # Another disk, or one without links.
            shutil.copyfile(source, out / "images" / f"{stem}{source.suffix.lower()}")
        lines = []
        for name, one in own.instances:
            low, high = np.reshape(one.box, (2, 2)) / (own.width, own.height)
            lines.append(f"{indices[name]} {' '.join(f'{value:.6f}' for value in (*(low + high) / 2, *high - low))}\n")
        (out / "labels" / f"{stem}.txt").write_text("".join(lines))
    settings = {"train": "images", "val": "images", "names": {index: name for name, index in indices.items()}}
    (out / "data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
