"""Recognise a data set from its files."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from phrasebox.datasets import (
    coco,
    cvat,
    darknet,
    flickr,
    label_studio,
    labelme,
    mdetr,
    odvg,
    project,
    refcoco,
    results,
    voc,
    yolo,
)
from phrasebox.datasets.coco_fields import first_has
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.photos import PhotoFolder, photos_under
from phrasebox.datasets.splits import UNSPLIT, USUAL_SPLITS, choose_split, usual_name
from phrasebox.datasets.walk import folders_in
from phrasebox.datasets.yolo_labels import is_box_line
from phrasebox.errors import PhraseboxError
from phrasebox.files import is_binary, read_bytes, read_json, read_lines
from phrasebox.progress import LeftOut

_MOST_NESTED = 2


@dataclass(frozen=True)
class Layout:
    """The files of a data set in some format."""

    read: Callable[[str | None, Path | None], Dataset | None]
    """From a split and the photos' folder. None for a file that turns out to be in no known format."""
    splits: Callable[[], Collection[str]] = list
    """Empty where it is not split."""
    count_outside_splits: Callable[[LeftOut], None] = lambda _: None
    """Counts the files that belong to no split, which reading a split never meets."""


def first_line(path: Path) -> tuple[str, Any]:
    """The first line of a file that is not blank, and its value if it is JSON by itself."""
    line = next((line.strip() for line in read_lines(path) if line.strip()), "")
    try:
        return line, json.loads(line)
    except (ValueError, RecursionError):
        return line, None


def layout_of(path: Path, depth: int = 0) -> Layout | None:
    if not path.exists():
        raise PhraseboxError(f"{path}: no such file or folder")
    if layout := dedicated_layout(path):
        return layout
    if module := next((module for module in (darknet, cvat) if module.recognises(path)), None):
        return _of_module(module, path)
    if path.is_file():
        return Layout(lambda _, photos: _read_file(path, UNSPLIT, photos))
    if _has_captions(path):
        return None
    if voc.recognises(path):
        return _of_module(voc, path)
    files = [file for file in path.glob("[!.]*.json") if file.is_file()]
    if len(files) == 1 and not labelme.is_label_file(files[0]):
        # In a folder that was not named, it is more often some program's settings.
        is_meant = depth == 0 or usual_name(path.name) in USUAL_SPLITS
        if b'"annotations"' in read_bytes(files[0]) or (is_meant and not labelme.recognises(path)):
            return Layout(lambda split, photos: _read_file(files[0], split or UNSPLIT, photos))
    if labelme.recognises(path):
        return _of_module(labelme, path)
    return _of_folders(path, depth) if depth < _MOST_NESTED else None


def _of_folders(path: Path, depth: int) -> Layout | None:
    """Roboflow and FiftyOne make each split a data set in its own folder, and an archive wraps the whole in one."""
    layouts = {folder: layout_of(folder, depth + 1) for folder in folders_in(path)}
    parts = {folder.name: layout for folder, layout in layouts.items() if layout}
    if not parts:
        return None

    def count_outside_splits(left_out: LeftOut) -> None:
        for photo in photos_under(path):
            if photo.relative_to(path).parts[0] not in parts:
                left_out.add("photos that are in no split", photo.relative_to(path))
        for layout in parts.values():
            layout.count_outside_splits(left_out)

    name, first = next(iter(parts.items()))
    is_wrapper = len(parts) == 1 and usual_name(name) not in USUAL_SPLITS
    return replace(first if is_wrapper else _of_parts(path, parts), count_outside_splits=count_outside_splits)


def dedicated_layout(path: Path) -> Layout | None:
    """The formats whose folder a tool lays out, so that it cannot be a plain folder of photos."""
    if module := next((module for module in (project, flickr, refcoco, yolo) if module.recognises(path)), None):
        return _of_module(module, path)
    if darknet.has_label_folder(path):
        return _of_module(darknet, path)
    files = coco.files_in(path) if path.is_dir() else {}
    parts = {name: Layout(partial(_read_file, file)) for name, file in files.items()}
    return _of_parts(path, parts) if parts else None


def _of_module(module: Any, path: Path) -> Layout:
    layout = Layout(partial(module.read, path), partial(module.splits, path))
    count = getattr(module, "count_outside_splits", None)
    return replace(layout, count_outside_splits=partial(count, path)) if count else layout


def _of_parts(path: Path, parts: dict[str, Layout]) -> Layout:
    def read(split: str | None, photos: Path | None) -> Dataset | None:
        chosen = choose_split(path, split, parts)
        if len(own_splits := parts[chosen].splits()) > 1:
            raise PhraseboxError(f"{path / chosen}: has splits of its own ({', '.join(own_splits)}); give that folder")
        dataset = parts[chosen].read(None, photos)
        return dataset and replace(dataset, split=split or usual_name(chosen))

    return Layout(read, lambda: sorted(parts))


def _has_captions(folder: Path) -> bool:
    """Whether a photo has words in a text file beside it."""
    for file in filter(Path.is_file, (photo.with_suffix(".txt") for photo in photos_under(folder))):
        line = file.read_text(encoding="utf-8-sig", errors="replace").strip().partition("\n")[0]
        if line and not is_box_line(line):
            return True
    return False


def _read_file(path: Path, split: str | None, photos: Path | None) -> Dataset | None:
    if is_binary(path):
        return None
    (line, content), split = first_line(path), split or UNSPLIT
    if not line:
        raise PhraseboxError(f"{path}: the file is empty")
    if content is None and (path.suffix.lower() == ".json" or (line[0] in "{[" and line[-1] in "{[")):
        content = read_json(path)
    if isinstance(content, list):
        tasks = content if first_has(content, "data") else label_studio.tasks_of_json_min(content)
        return label_studio.read(path, tasks, split, photos) if tasks else None
    if not isinstance(content, dict):
        return None
    if content.keys() >= {"shapes", "imagePath"}:
        return labelme.read(path, split, photos)
    if content.keys() & {"phrases", "grounding", "detection"}:
        folder = PhotoFolder.of_file(path, photos, fields=content)
        return (results if "phrases" in content else odvg).read(path, split, folder)
    if first_has(content.get("images"), "caption"):
        return mdetr.read(path, content, split, photos)
    if first_has(content.get("annotations"), "caption"):
        return coco.read_captions(path, content, split, photos)
    return coco.read(path, content, split, photos) if "images" in content else None
