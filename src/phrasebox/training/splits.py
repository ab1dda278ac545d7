"""A data set's training part and its val part, which is held out by photo where it has none."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from phrasebox.datasets.example import Dataset, Example, MissingSplit
from phrasebox.datasets.formats import find_dataset, read_dataset
from phrasebox.errors import PhraseboxError
from phrasebox.progress import log

Item = TypeVar("Item")
_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 500


def val_part(train: Dataset, path: Path, split: str | None, photos: Path | None) -> Dataset:
    """The data set's own val split, unless it has none or that is just the training photos again."""
    try:
        val = read_dataset(path, split or "val", photos)
    except MissingSplit:
        if split:
            raise
        return held_out(train)
    return val if _photos(train) - _photos(val) else held_out(train)


def boxed_val(path: Path, split: str | None, photos: Path | None) -> Dataset | None:
    """The val split of a folder of captions, if it has one with boxed phrases."""
    try:
        val = find_dataset(path, split or "val", photos) if path.is_dir() else None
    except MissingSplit:
        if split:
            raise
        return None
    return val if val and has_box(val.examples) else None


def has_box(examples: Iterable[Example]) -> bool:
    return any(target.boxes_xyxy for example in examples for target in example.targets)


def spread(items: list[Item], most: int | None) -> list[Item]:
    """At most that many of the items, evenly spaced."""
    return items[:: max(1, len(items) // most)][:most] if most else items


def held_out(dataset: Dataset) -> Dataset:
    """Chosen by a hash of each photo's name, so that a photo stays on its side as more are labelled."""
    photos = sorted(
        dataset.by_photo(), key=lambda own: hashlib.sha256(own[0].photo_id.encode(errors="replace")).digest()
    )
    boxed, empty = ([own for own in photos if has_box(own) == wanted] for wanted in (True, False))
    if len(boxed) < 2:
        raise PhraseboxError(
            f"{dataset.name}: training needs two photos with boxes, one to learn from and one to check"
        )
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(photos))
    chosen = boxed[: max(1, round(share * len(boxed)))] + empty[: round(share * len(empty))]
    log.info(f"{dataset.name} has no val split, so {len(chosen):,} of its {len(photos):,} photos are held out")
    return replace(dataset, split="held out", examples=tuple(example for own in chosen for example in own))


def without(dataset: Dataset, val: Dataset) -> Dataset:
    taken = _photos(val)
    kept = tuple(example for example in dataset.examples if not example.photo or example.photo.absolute() not in taken)
    if not any(example.photo for example in kept):
        dataset.by_photo()  # Photos that are missing have a message of their own.
        raise PhraseboxError(f"{dataset.name}: every training photo is in val too")
    return replace(dataset, examples=kept)


def _photos(dataset: Dataset) -> set[Path]:
    return {example.photo.absolute() for example in dataset.examples if example.photo}
