"""A data set's training part and its val part, which is held out by photo where it has none."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from phrasebox.datasets.example import Dataset, Example, MissingSplit
from phrasebox.datasets.formats import find_dataset, read_dataset
from phrasebox.errors import PhraseboxError
from phrasebox.progress import log

Item = TypeVar("Item")
_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 500


@dataclass(frozen=True)
class Splits:
    """The options that say which part of the data is trained on, and which part is val."""

    train: str = "train"
    val: str | None = None
    val_dataset: Path | None = None
    """A separate data set to take val from."""
    photos: Path | None = None

    def read_train(self, path: Path) -> Dataset:
        return read_dataset(path, self.train, self.photos)

    def read_val(self, train: Dataset, path: Path) -> Dataset:
        """For `train`, which was read from `path`. Photos are held out if there is no val, or it is `train` again."""
        val = self._val(path, read_dataset)
        return val if val and (self.val_dataset or _photos(train) - _photos(val)) else _held_out_val(train)

    def read_boxed_val(self, path: Path) -> Dataset | None:
        """For captions: the separate val, or their folder's val split if it has one with boxed phrases."""
        val = self._val(path, find_dataset) if self.val_dataset or path.is_dir() else None
        return val if val and (self.val_dataset or has_box(val.examples)) else None

    def _val(self, path: Path, read: Callable[[Path, str, Path | None], Dataset | None]) -> Dataset | None:
        """A val that the user named must be there."""
        if self.val_dataset:
            return read_dataset(self.val_dataset, self.val or "val", self.photos)
        with suppress(*([] if self.val else [MissingSplit])):
            return read(path, self.val or "val", self.photos)
        return None


def has_box(examples: Iterable[Example]) -> bool:
    return any(target.boxes_xyxy for example in examples for target in example.targets)


def spread(items: list[Item], most: int | None) -> list[Item]:
    """At most that many of the items, evenly spaced."""
    if not most or most >= len(items):
        return items
    return [items[number * len(items) // most] for number in range(most)]


def hold_out(
    items: Sequence[Item], *, most: int, every: int = 1, photo_of: Callable[[Item], Hashable] = attrgetter("photo_id")
) -> tuple[list[Item], list[Item]]:
    """Split items by photo into train and val, both in their given order.

    Val takes every nth photo from the first, until it has `most`. A checkpoint records a digest of its training
    items, so a caller that changes these numbers or the items' order cannot resume earlier runs.
    """
    photos = list(dict.fromkeys(map(photo_of, items)))
    held = set(photos[::every][:most])
    return [item for item in items if photo_of(item) not in held], [item for item in items if photo_of(item) in held]


def _held_out_val(dataset: Dataset) -> Dataset:
    """Chosen by a hash of each photo's name, so that a photo stays in train or in val as more are labelled."""
    photos = sorted(
        dataset.by_photo(), key=lambda examples: hashlib.sha256(examples[0].photo_id.encode(errors="replace")).digest()
    )
    boxed, empty = ([examples for examples in photos if has_box(examples) == wanted] for wanted in (True, False))
    if len(boxed) < 2:
        raise PhraseboxError(
            f"{dataset.name}: training needs two photos with boxes, one to learn from and one to check"
        )
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(photos))
    chosen = []
    for part, count in ((boxed, max(1, round(share * len(boxed)))), (empty, round(share * len(empty)))):
        chosen += hold_out(part, most=count, photo_of=lambda examples: examples[0].photo_id)[1]
    log.info(f"{dataset.name} has no val split, so {len(chosen):,} of its {len(photos):,} photos are held out")
    return replace(dataset, split="held out", examples=tuple(example for examples in chosen for example in examples))


def without(dataset: Dataset, val: Dataset) -> Dataset:
    taken = _photos(val)
    kept = tuple(example for example in dataset.examples if not example.photo or example.photo.absolute() not in taken)
    if not any(example.photo for example in kept):
        dataset.by_photo()  # Raises a more exact error if the cause is that the photos are missing.
        raise PhraseboxError(f"{dataset.name}: every training photo is in val too")
    return replace(dataset, examples=kept)


def _photos(dataset: Dataset) -> set[Path]:
    return {example.photo.absolute() for example in dataset.examples if example.photo}
