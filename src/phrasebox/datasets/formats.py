"""Recognise a data set from its files, and read one split of it."""

import json
from pathlib import Path
from typing import Any

from phrasebox.datasets import coco, flickr, label_studio, mdetr, odvg, refcoco, results, yolo
from phrasebox.datasets.example import Dataset
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json, read_lines

_KNOWN = (
    "Flickr30k Entities (Sentences/, Annotations/ and {split}.txt, or annotations.zip), RefCOCO (refs(unc).p and "
    "instances.json), YOLO (data.yaml), a COCO folder, or one file: COCO, MDETR, Label Studio, ODVG or our JSONL"
)


def read_dataset(path: Path, split: str, photos: Path | None = None) -> Dataset:
    """`photos` is the folder of the photos, where they are not in the format's usual place. A file is one split."""
    dataset = find_dataset(path, split, photos)
    if dataset is None:
        raise PhraseboxError(f"{path}: not a known data set. Expected {_KNOWN.format(split=split)}")
    return dataset


def find_dataset(path: Path, split: str, photos: Path | None = None) -> Dataset | None:
    """As `read_dataset`, but None for what is in no known format."""
    if not path.exists():
        raise PhraseboxError(f"{path}: no such file or folder")
    dataset: Dataset | None = None
    if reader := next((reader for reader in (flickr, refcoco) if reader.recognises(path)), None):
        dataset = reader.read(path, split, photos)
    elif settings := yolo.settings_file(path):
        dataset = yolo.read(settings, split, photos)
    elif path.is_file():
        dataset = _read_file(path, "all", photos)
    elif coco.is_folder(path):
        dataset = _read_file(coco.file_in(path, split), split, photos)
    if dataset and not dataset.examples:
        raise PhraseboxError(f"{path}: split {dataset.split!r} is empty")
    return dataset


def first_line(path: Path) -> tuple[str, Any]:
    """The first line of a file that is not blank, and its value if it is JSON by itself."""
    line = next((line.strip() for line in read_lines(path) if line.strip()), "")
    try:
        return line, json.loads(line)
    except (ValueError, RecursionError):
        return line, None


def _read_file(path: Path, split: str, photos: Path | None) -> Dataset | None:
    line, content = first_line(path)
    if not line:
        raise PhraseboxError(f"{path}: the file is empty")
    if content is None and path.suffix.lower() == ".json":
        content = read_json(path)
    if isinstance(content, list):
        return label_studio.read(path, content, split, photos) if _first_has(content, "data") else None
    if not isinstance(content, dict):
        return None
    if "phrases" in content:
        return results.read(path, split, photos)
    if "grounding" in content or "detection" in content:
        return odvg.read(path, split, photos)
    if _first_has(content.get("images"), "caption"):
        return mdetr.read(path, content, split, photos)
    if _first_has(content.get("annotations"), "caption"):
        return coco.read_captions(path, content, split, photos)
    return coco.read(path, content, split, photos) if "images" in content else None


def _first_has(entries: Any, key: str) -> bool:
    return isinstance(entries, list) and any(isinstance(entry, dict) and key in entry for entry in entries[:1])
