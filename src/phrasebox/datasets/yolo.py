"""Ultralytics' YOLO: `data.yaml`, with `images/` and `labels/`."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.images import by_folder_name, copy_photos
from phrasebox.datasets.labels import Labels, names_in_id_order
from phrasebox.datasets.splits import USUAL_SPLITS, choose_split, usual_name
from phrasebox.datasets.walk import inside
from phrasebox.datasets.yolo_labels import (
    MISSING_PLACES,
    Entry,
    count_unlisted,
    entries_at,
    entries_by_folder,
    label_folders,
    read_entries,
)
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_yaml, reading
from phrasebox.progress import LeftOut, counted, log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.outlines import bridged

_SETTINGS_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_SUFFIXES = (".yaml", ".yml")
_NO_SPLITS = ("path", "names", "nc", "kpt_shape", "flip_idx", "download", "channels", "masks_dir")


def recognises(path: Path) -> bool:
    return bool(_settings_files(path))


def splits(path: Path) -> list[str]:
    return list(_parts(*_settings(path)))


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    file, settings = _settings(path)
    with reading(file):
        names = settings["names"]
        if isinstance(names, str):
            raise PhraseboxError("names must be a list, or a mapping of indices to names")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        classes = [ObjectClass(class_name(name), int(index)) for index, name in pairs]
        keypoint_numbers = math.prod(map(int, settings.get("kpt_shape") or [0]))
    # Listing the other splits too would make a small val as slow as a large train.
    entries = [one for place in _places(settings).get(split or "val", []) for one in _entries(file, settings, place)]
    parts = {split or "val": entries} if entries else _parts(file, settings)
    chosen = choose_split(file, split, parts)
    return read_entries(file.parent, split or chosen, parts[chosen], classes, photos, keypoint_numbers)


def count_outside_splits(path: Path, left_out: LeftOut) -> None:
    file, settings = _settings(path)
    root, listed = _root(file, settings), []
    for split, places in _places(settings).items():
        for place in places:
            listed += (entries := _entries(file, settings, place))
            is_path = usual_name(split) in USUAL_SPLITS or "images" in place.lower() or place.lower().endswith(".txt")
            if is_path and not entries:
                left_out.add(MISSING_PLACES, f"{split}: {place}")
    count_unlisted(root, listed or [entry for part in entries_by_folder(root).values() for entry in part], left_out)


def _settings_files(path: Path) -> list[Path]:
    """The one of a usual name, or else each that describes a data set."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _SUFFIXES else []
    if (usual := inside(path, *_SETTINGS_FILES)).is_file():
        return [usual]
    return sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES and _is_settings(file))


def _is_settings(file: Path) -> bool:
    """Names alone may be the `--classes` of a plain folder of photos."""
    try:
        settings = read_yaml(file)
    except PhraseboxError:
        return False
    if not isinstance(settings, dict) or "names" not in settings:
        return False
    return any(usual_name(key) in USUAL_SPLITS for key in settings) or bool(label_folders(file.parent))


def _settings(path: Path) -> tuple[Path, dict[str, Any]]:
    file, *others = _settings_files(path)
    if others:
        raise PhraseboxError(f"{path}: {file.name} and {others[0].name} each describe a data set; give one of them")
    settings = read_yaml(file)
    if not isinstance(settings, dict):
        raise PhraseboxError(f"{file}: {'expected the keys names, train and val' if settings else 'the file is empty'}")
    return file, settings


def _places(settings: dict[str, Any]) -> dict[str, list[str]]:
    """The folders and lists of each split. CVAT names a split as the user did, so any key may be one."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in settings.items()}
    places = {key: [one for one in values if one and isinstance(one, str)] for key, values in lists.items()}
    return {key: values for key, values in places.items() if key not in _NO_SPLITS}


def _parts(file: Path, settings: dict[str, Any]) -> dict[str, list[Entry]]:
    """The splits that the file names and that are there. Without any, those that the folders show."""
    named = {
        split: [entry for place in places for entry in _entries(file, settings, place)]
        for split, places in _places(settings).items()
    }
    return {split: entries for split, entries in named.items() if entries} or entries_by_folder(_root(file, settings))


def _root(file: Path, settings: dict[str, Any]) -> Path:
    """`path` is often a folder on its author's machine."""
    with reading(file):
        root = file.parent / (settings.get("path") or ".").replace("\\", "/")
    return root if os.path.isdir(root) else file.parent  # noqa: PTH112 (it never raises)


def _entries(file: Path, settings: dict[str, Any], place: str) -> list[Entry]:
    root = _root(file, settings)
    with reading(file):
        return entries_at(root, place) or entries_at(file.parent, place)


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    indices = {name: index for index, name in enumerate(names_in_id_order(classes))}
    parts = by_folder_name(labels, photos, reserved=_NO_SPLITS)
    for split, images in parts.items():
        (out / "labels" / split).mkdir(parents=True)
        for image, copy in copy_photos(labels, images, out / "images" / split):
            photo, lines = photos[image], []
            for name, one in photo.instances:
                if len(numbers := _numbers(one, (photo.width, photo.height), labels.has_masks)):
                    lines.append(f"{indices[name]} {' '.join(f'{number:.6f}' for number in numbers)}\n")
            (out / "labels" / split / f"{copy.stem}.txt").write_text("".join(lines))
    # Ultralytics names a missing val and stops. With an empty one it would validate on test.
    folders = {split or "train": f"images/{split}".rstrip("/") for split in parts}
    settings = folders | {"names": {index: name for name, index in indices.items()}}
    (out / "data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    if lacking := [split for split in ("train", "val") if split not in folders]:
        message = f"data.yaml has no {lacking[-1]} split, which Ultralytics needs to train"
        log.warning(message, extra={"option": "--val-share 0.2 makes one"})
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
    return bridged(mask.contours())
