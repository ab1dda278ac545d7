"""Look through a folder, without what is hidden, deleted, excluded or phrasebox's own."""

import os
from collections.abc import Iterator
from pathlib import Path

from phrasebox.datasets.exclusions import EXCLUDED, Patterns, is_bin_or_thumbnails
from phrasebox.progress import LeftOut

RUN_SETTINGS_FILE = "settings.json"
EXPORT_MARK = ".phrasebox-export"
"""A file in each folder that phrasebox fills with copies of photos. An export's holds its digest."""


def walk(
    folder: Path, depth: int = 100, exclude: Patterns | None = None, left_out: LeftOut | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names. Hidden files, our outputs and cyclic links are skipped unreported."""
    patterns, account = exclude or Patterns((), folder), left_out or LeftOut()

    def is_wanted(path: Path) -> bool:
        if is_excluded := patterns.fit(path):
            account.add(EXCLUDED, path.relative_to(folder))
        return not is_excluded

    def is_entered(path: Path) -> bool:
        if is_bin := is_bin_or_thumbnails(path):
            account.add("bins and thumbnail folders", path.relative_to(folder))
        return is_wanted(path) and not is_bin

    def count(error: OSError) -> None:
        account.add("folders that cannot be read", error.filename)

    for parent, folders, names in os.walk(folder, onerror=count, followlinks=True):
        here = Path(parent)
        if EXPORT_MARK in names and here != folder:
            folders.clear()
            continue
        runs = [name for name in folders if name.endswith(".run") and exists(here / name / RUN_SETTINGS_FILE)]
        ours = {*runs, *(name.removesuffix(".run") for name in runs)}  # Older outputs have no mark.
        below = sorted(name for name in folders if not name.startswith((".", "__MACOSX")) and name not in ours)
        if below and len(here.relative_to(folder).parts) >= depth:
            below = []
        above = {path.resolve() for path in (here, *here.parents)} if below else set()
        folders[:] = [name for name in below if (here / name).resolve() not in above and is_entered(here / name)]
        kept = [name for name in sorted(names) if not name.startswith(".") and name not in ours]
        yield here, [name for name in kept if is_wanted(here / name)] if patterns else kept


def files_under(folder: Path, suffix: str) -> Iterator[Path]:
    """Those with a suffix such as ".xml" in any letter case, from the folders in which photos would be sought."""
    for here, names in walk(folder):
        yield from (here / name for name in names if name.lower().endswith(suffix))


def inside(folder: Path, *names: str) -> Path:
    """The first of these files or folders that is there, in any letter case. Without any, where the first would be."""
    for name in names:
        if exists(folder / name):
            return folder / name
        any_case = "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in name)
        if exists(folder) and (found := min(folder.glob(any_case), default=None)):
            return found
    return folder / names[0]


def folders_in(folder: Path) -> list[Path]:
    """Those directly inside in which photos would be sought."""
    return [here for here, _ in walk(folder, depth=1) if here != folder]


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (it never raises)
