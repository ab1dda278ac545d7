"""The names of the photos, and of the frames of videos, that a project shows."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from phrasebox.datasets.photos import photos_and_frames_under
from phrasebox.datasets.walk import EXCLUDED, Patterns
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut, progress
from phrasebox.review.database import Database
from phrasebox.video.names import moment_of
from phrasebox.video.sampling import frames_of


def listed_names(database: Database, folder: Path, exclude: Sequence[str]) -> Iterator[str]:
    """Some may be gone, or come twice."""
    if not database.setting("is_whole_folder"):
        yield from _stored_names(database, folder, exclude)
        return
    worked_on = _frames_worked_on(database, folder, exclude)
    yield from worked_on
    every, video, left_out = database.setting("every"), database.setting("video"), LeftOut()
    if video:
        paths = iter(frames_of(folder / os.fsdecode(video), every, left_out))
    else:
        paths = photos_and_frames_under(folder, exclude, left_out, every)
    is_empty = not worked_on
    for path in progress(paths, "Listing", unit="photo"):
        is_empty = False
        yield path.relative_to(folder).as_posix()
    if is_empty and left_out.counts and not database.setting("photos"):
        raise PhraseboxError(f"{folder}: holds no photos; left out: {left_out}")
    left_out.warn(folder)


def _frames_worked_on(database: Database, folder: Path, exclude: Sequence[str]) -> list[str]:
    """They stay, whichever frames --every now takes."""
    patterns, names = Patterns(exclude, folder), database.column("SELECT name FROM photos WHERE revision")
    return [name for name in map(os.fsdecode, names) if moment_of(name) and not patterns.fit(folder / name)]


def _stored_names(database: Database, folder: Path, exclude: Sequence[str]) -> Iterator[str]:
    patterns, left_out = Patterns(exclude, folder), LeftOut()
    for name in map(os.fsdecode, database.column("SELECT name FROM photos")):
        if patterns.fit(folder / name):
            left_out.add(EXCLUDED, name)
        else:
            yield name
    patterns.warn_of_unused()
    left_out.warn(folder)
