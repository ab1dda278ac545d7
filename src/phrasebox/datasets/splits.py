"""The names of a data set's splits, which each tool spells in its own way."""

from collections.abc import Collection
from pathlib import Path

from phrasebox.datasets.example import MissingSplit

UNSPLIT = "all"
USUAL_SPLITS = ("train", "val", "test")
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test", "default": UNSPLIT}


def usual_name(split: str) -> str:
    """Gives "val" for "Validation", "valid" and "val2017"."""
    name = split.lower().rstrip("0123456789")
    return _SPELLINGS.get(name, name)


def are_other_splits(first: str, second: str) -> bool:
    """Whether two folders' names are those of different splits, which often number their photos alike."""
    names = {usual_name(first), usual_name(second)}
    return len(names) == 2 and names <= set(USUAL_SPLITS)


def choose_split(path: Path, wanted: str | None, available: Collection[str]) -> str:
    """The one of `available` that is meant. Without a wish it is val, or else the only one."""
    if wanted in available:
        return str(wanted)
    if len(available) == 1 and (wanted is None or "default" in available):  # CVAT's name for all of the photos.
        return next(iter(available))
    name = (wanted or "val").lower()
    name = _SPELLINGS.get(name, name)
    same = [split for split in available if name in (split.lower(), usual_name(split))]
    if matches := same or [split for split in available if split.startswith(f"{name}_")]:
        return max(matches)  # Of train2014 and train2017, the later.
    raise MissingSplit(f"{path}: no split {wanted or 'val'!r}: it has {', '.join(sorted(available)) or 'none'}")
