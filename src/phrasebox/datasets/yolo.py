"""Ultralytics' YOLO: `data.yaml`, with `images/` and `labels/`."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.copies import copy_photos
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.splits import USUAL_SPLITS, choose_split, usual_name
from phrasebox.datasets.yolo_labels import Entry, entries_at, read_entries
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_yaml, reading
from phrasebox.progress import counted, log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.outlines import bridged, rings_of

_SETTINGS_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_NO_SPLITS = ("path", "names", "nc", "kpt_shape", "flip_idx", "download", "channels")


def recognises(path: Path) -> bool:
    return _settings_file(path) is not None


def splits(path: Path) -> list[str]:
    file, settings = _settings(path)
    return [split for split in _named_splits(settings) if _entries(file, settings, split)]


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    file, settings = _settings(path)
    with reading(file):
        names = settings["names"]
        if isinstance(names, str):
            raise PhraseboxError("names must be a list, or a mapping of indices to names")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        classes = [ObjectClass(class_name(name), int(index)) for index, name in pairs]
        keypoint_numbers = math.prod(map(int, settings.get("kpt_shape") or [0]))
    entries = _entries(file, settings, split) if split in _named_splits(settings) else []
    chosen = str(split) if entries else choose_split(file, split, splits(path))
    entries = entries or _entries(file, settings, chosen)
    return read_entries(file.parent, split or chosen, entries, classes, photos, keypoint_numbers)


def _settings_file(path: Path) -> Path | None:
    if path.suffix.lower() in (".yaml", ".yml"):
        return path
    return next((path / name for name in _SETTINGS_FILES if (path / name).is_file()), None)


def _settings(path: Path) -> tuple[Path, dict[str, Any]]:
    file = _settings_file(path) or path
    settings = read_yaml(file)
    if not isinstance(settings, dict):
        raise PhraseboxError(f"{file}: {'expected the keys names, train and val' if settings else 'the file is empty'}")
    return file, settings


def _named_splits(settings: dict[str, Any]) -> list[str]:
    """CVAT names a split as the user did. Other keys hold no folder or list, or one that is not there."""
    return [
        key
        for key, value in settings.items()
        if value and key not in _NO_SPLITS and (isinstance(value, str) or usual_name(key) in USUAL_SPLITS)
    ]


def _entries(file: Path, settings: dict[str, Any], split: str) -> list[Entry]:
    with reading(file):
        places = settings[split] if isinstance(settings[split], list) else [settings[split]]
        base = (settings.get("path") or ".").replace("\\", "/")
        return [
            entry
            for place in places
            for entry in entries_at(file.parent / base, place) or entries_at(file.parent, place)
        ]


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    indices = {kind.name: index for index, kind in enumerate(sorted(classes, key=lambda kind: kind.id or 0))}
    parts = labels.by_split(photos)
    for split, images in parts.items():
        (out / "labels" / split).mkdir(parents=True)
        for image, copy in copy_photos(labels, images, out / "images" / split):
            photo, lines = photos[image], []
            for name, one in photo.instances:
                if len(numbers := _numbers(one, (photo.width, photo.height), labels.has_masks)):
                    lines.append(f"{indices[name]} {' '.join(f'{number:.6f}' for number in numbers)}\n")
            (out / "labels" / split / f"{copy.stem}.txt").write_text("".join(lines))
    folders = {split: f"images/{split}" for split in parts} if labels.splits else {"train": "images", "val": "images"}
    settings = folders | {"names": {index: name for name, index in indices.items()}}
    (out / "data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    if labels.has_masks:
        masks = [one.compact_mask for photo in photos.values() for _, one in photo.instances]
        if boxes := masks.count(None):
            log.warning(f"{counted(boxes, 'box has', 'boxes have')} no mask, and became rectangles; --masks makes them")
        if empty := sum(not mask.area for mask in masks if mask):
            log.warning(f"{counted(empty, 'mask is', 'masks are')} empty, and left out: YOLO has no empty polygon")


def _numbers(one: ScoredBox, size: tuple[int, int], as_polygon: bool) -> np.ndarray:
    """What follows the class on its line. Ultralytics misreads a box among polygons, so all are one or the other."""
    # It also drops a whole photo for one corner that leaves it.
    fractions = ((_corners(one) if as_polygon else np.reshape(one.box, (2, 2))) / size).clip(0, 1)
    return fractions.ravel() if as_polygon else np.append(fractions.mean(axis=0), fractions[1] - fractions[0])


def _corners(one: ScoredBox) -> np.ndarray:
    """(n, 2) in pixels. n is 0 for an empty mask."""
    if (mask := one.compact_mask) is None:
        return np.array(one.box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    if not mask.area:
        return np.zeros((0, 2))
    if not isinstance(mask.shape, str) and len(mask.shape) == 1:
        return np.reshape(mask.shape[0], (-1, 2))
    extent = mask.extent
    return bridged(rings_of(mask.window(extent))) + extent[:2]
