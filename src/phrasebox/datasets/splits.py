"""The names of a data set's splits, which each tool spells in its own way."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, TypeVar

from phrasebox.datasets.example import Dataset, MissingSplit
from phrasebox.errors import PhraseboxError

UNSPLIT = "all"
USUAL_SPLITS = ("train", "val", "test")
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test", "default": UNSPLIT}
Item = TypeVar("Item")
_NAME = re.compile(r"\w[\w .+()-]{0,99}")  # It may become a folder's name.


def usual_name(split: str) -> str:
    """Gives "val" for "Validation", "valid" and "val2017". Any other name is only put in lower case."""
    name = _without_year(split)
    name = _SPELLINGS.get(name, name)
    return name if name in (*USUAL_SPLITS, UNSPLIT) else split.lower()


def are_other_splits(first: str, second: str) -> bool:
    """Whether two folders' names are those of different splits, which often number their photos alike."""
    names = {usual_name(first), usual_name(second)}
    return len(names) == 2 and names <= set(USUAL_SPLITS)


def choose_split(path: Path, wanted: str | None, available: Collection[str]) -> str:
    """The one of `available` that `wanted` means. With None it is val, or else the only one."""
    if wanted in available:
        return str(wanted)
    # "default" is CVAT's name for all of the photos.
    if len(available) == 1 and (wanted is None or "default" in available or UNSPLIT in available):
        return next(iter(available))
    name = (wanted or "val").lower()
    name = _SPELLINGS.get(name, name)
    same = [split for split in available if name in (split.lower(), usual_name(split), _without_year(split))]
    if matches := same or [split for split in available if split.startswith(f"{name}_")]:
        return max(matches)  # Of train2014 and train2017, the later.
    raise MissingSplit(f"{path}: no split {wanted or 'val'!r}: it has {', '.join(sorted(available)) or 'none'}")


def by_split_folder(placed: Iterable[tuple[PurePath, Item]], *, is_split: bool = False) -> dict[str, list[Item]]:
    """Items by the split that the folders of their relative paths name.

    Folders are splits only if one has a usual name, or `is_split` says so. `images/night` is then one beside
    `images/train`, and `night/images` beside `train/images`.
    """
    placed = list(placed)
    depths = [
        next((depth for depth, name in enumerate(path.parent.parts) if usual_name(name) in USUAL_SPLITS), None)
        for path, _ in placed
    ]
    common_depth = 0 if is_split else min((depth for depth in depths if depth is not None), default=None)
    parts: dict[str, list[Item]] = {}
    for (path, item), own_depth in zip(placed, depths, strict=True):
        depth = common_depth if own_depth is None else own_depth
        names = () if depth is None else path.parent.parts[depth:]
        parts.setdefault(names[0] if names else UNSPLIT, []).append(item)
    return parts


def _without_year(split: str) -> str:
    return split.lower().rstrip("0123456789")


def split_in(fields: Mapping[str, Any]) -> str | None:
    """A file that holds several splits names each photo's under `split`."""
    split = fields.get("split")
    if split in (None, ""):
        return None
    if not (isinstance(split, str) and _NAME.fullmatch(split)):
        raise PhraseboxError(f"a split has a plain name such as train, not {split!r:.40}")
    return split


def of_split(path: Path, dataset: Dataset, split: str | None) -> Dataset:
    """Without a `split` it is val, or the only one. A data set whose photos name no split stays whole."""
    if not any(example.split for example in dataset.examples):
        return dataset
    chosen = choose_split(path, split, {example.split or UNSPLIT for example in dataset.examples})
    examples = tuple(example for example in dataset.examples if (example.split or UNSPLIT) == chosen)
    return replace(dataset, split=split or chosen, examples=examples)
