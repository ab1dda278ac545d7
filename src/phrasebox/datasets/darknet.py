"""YOLO labels whose class names are in a text file: Darknet's, CVAT's "YOLO 1.1", labelImg's and Label Studio's."""

from pathlib import Path

from phrasebox.datasets.example import Dataset
from phrasebox.datasets.photos import CLASSES_FILE
from phrasebox.datasets.splits import UNSPLIT, choose_split
from phrasebox.datasets.walk import files_under, inside
from phrasebox.datasets.yolo_labels import (
    MISSING_PLACES,
    Entry,
    count_unlisted,
    entries_at,
    entries_by_folder,
    is_box_line,
    read_entries,
)
from phrasebox.files import read_text
from phrasebox.progress import LeftOut, log
from phrasebox.values.classes import ObjectClass

_NAMES_FILES = (CLASSES_FILE, f"labels/{CLASSES_FILE}", "*.names", "*.labels")


def has_label_folder(path: Path) -> bool:
    return inside(path, CLASSES_FILE).is_file() and inside(path, "labels").is_dir()


def recognises(path: Path) -> bool:
    """A file of names alone may be the `--classes` of a plain folder of photos, so there have to be labels too."""
    root = _root(path)
    if not root.is_dir() or not _names_file(root).is_file():
        return False
    if inside(root, "labels").is_dir() or any(entries_at(root, place) for place in _lists(root).values()):
        return True
    return any(map(_starts_with_box, filter(Path.is_file, files_under(root, ".txt"))))


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    root = _root(path)
    file = _names_file(root)
    lines = read_text(file).strip().split("\n")
    names = [line.strip() for line in lines if line.strip()]
    if len(names) < len(lines):
        log.warning(f"{file}: its blank lines are not counted in the classes' indices")
    numbered = [name.split(maxsplit=1) for name in names]
    if all(len(words) == 2 and words[0].rstrip(":") == str(index) for index, words in enumerate(numbered)):
        names = [name for _, name in numbered]
    parts = splits(root) or {UNSPLIT: []}
    chosen = choose_split(root, split, parts)
    classes = [ObjectClass(name, index) for index, name in enumerate(names)]
    return read_entries(root, split if split and chosen == UNSPLIT else chosen, parts[chosen], classes, photos)


def count_outside_splits(path: Path, left_out: LeftOut) -> None:
    root = _root(path)
    parts = splits(root)
    for split, place in _lists(root).items():
        if split not in parts:
            left_out.add(MISSING_PLACES, f"{split} = {place}")
    count_unlisted(root, [entry for entries in parts.values() for entry in entries], left_out)


def _root(path: Path) -> Path:
    return path.parent if path.suffix.lower() == ".data" else path


def _names_file(root: Path) -> Path:
    return inside(root, *_NAMES_FILES)


def splits(path: Path) -> dict[str, list[Entry]]:
    root = _root(path)
    listed = {split: entries for split, place in _lists(root).items() if (entries := entries_at(root, place))}
    return listed or entries_by_folder(root)


def _lists(root: Path) -> dict[str, str]:
    """By split, the files that list its photos, as `obj.data` names them."""
    file = inside(root, "*.data")
    lines = [line.partition("=") for line in read_text(file).splitlines()] if file.is_file() else []
    lists = {key.strip(): value.strip() for key, _, value in lines if value.strip().lower().endswith(".txt")}
    return {split: place for split, place in lists.items() if split != "names" and not split.startswith("#")}


def _starts_with_box(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        return is_box_line(lines.readline())
