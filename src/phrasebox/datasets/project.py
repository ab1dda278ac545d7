"""The folder of `phrasebox review` as a data set of its reviewed photos."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from phrasebox.datasets.example import Dataset, Thing, detection_example
from phrasebox.datasets.frames import has_changed, leave_out_changed
from phrasebox.datasets.project_tables import DATABASE_FILE, connect, excluded_patterns, photo_folder
from phrasebox.datasets.splits import UNSPLIT, choose_split
from phrasebox.datasets.walk import Patterns
from phrasebox.errors import PhraseboxError
from phrasebox.files import reading
from phrasebox.progress import LeftOut
from phrasebox.sqlite import naming_faults
from phrasebox.values.boxes import checked_box, checked_frame
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox

SPLIT = "IFNULL(split, 'train')"
"""Of a photo in SQL, where the project has splits. One that was added later is for training."""


class _Review(NamedTuple):
    """The boxes of one photo, with the photo that they are for."""

    image_digest: str | None
    frame: tuple[int, int]
    newest_class: int
    things: list[Thing]


def recognises(path: Path) -> bool:
    return (path / DATABASE_FILE).is_file()


def splits(path: Path) -> list[str]:
    """Those of the data set that it started from, as far as they have reviewed photos."""
    with _opened(path) as database:
        return _splits(database)


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    """Only reviewed photos count: on the others, a thing without a box may still be there."""
    with _opened(path) as database:
        folder, available = photos or photo_folder(path, database) or path, _splits(database)
        chosen = choose_split(path, split, available) if available and split != UNSPLIT else None
        excluded = Patterns(excluded_patterns(database), folder)
        rows = database.execute("SELECT id, name, number FROM classes ORDER BY id").fetchall()
        statement = f"SELECT id, name FROM photos WHERE ?1 IS NULL OR {SPLIT} = ?1 ORDER BY name"
        names = database.execute(statement, [chosen]).fetchall()
        with reading(path / DATABASE_FILE):
            classes = {class_id: ObjectClass(name, class_id) for class_id, name, _ in rows}
            present, earlier = _present_reviews(database, classes), _earlier_reviews(database, classes)
    # A class that has no box anywhere does not make a photo unchecked.
    boxed = {thing.category.id for review in present.values() for thing in review.things}
    numbers = {class_id: number for class_id, _, number in rows if class_id in boxed}
    examples, left_out = [], LeftOut()
    for photo_id, stored_name in names:
        name = os.fsdecode(stored_name)
        if (photo_id not in present and photo_id not in earlier) or excluded.fit(folder / name):
            continue
        photo = folder / name if (folder / name).is_file() else None
        returned = (
            one for one in earlier.get(photo_id, ()) if photo and not has_changed(photo, one.image_digest, one.frame)
        )
        if not (review := next(returned, present.get(photo_id))):
            continue
        if not review.image_digest and has_changed(photo, None, review.frame):  # Version 1 knows only its size.
            leave_out_changed([name], left_out)
            continue
        unchecked = frozenset(class_id for class_id, number in numbers.items() if number > review.newest_class)
        example = detection_example(name, photo, review.frame, review.things)
        examples.append(replace(example, image_digest=review.image_digest, unchecked=unchecked))
    if not examples or not rows:
        what = "class" if examples else "reviewed photo"
        raise PhraseboxError(f"{path}: " + (f"left out all: {left_out}" if left_out.counts else f"has no {what} yet"))
    name = path.absolute().name
    return Dataset(name, chosen or split or UNSPLIT, tuple(examples), folder, tuple(classes.values()), left_out)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with naming_faults(path / DATABASE_FILE), closing(connect(path, to_write=False)) as database:
        database.execute("BEGIN")  # One moment's state, while the page goes on saving.
        yield database


def _splits(database: sqlite3.Connection) -> list[str]:
    is_split = "EXISTS (SELECT 1 FROM photos WHERE split NOT NULL)"
    rows = database.execute(f"SELECT DISTINCT {SPLIT} FROM photos WHERE is_reviewed AND {is_split} ORDER BY 1")
    return [name for (name,) in rows]


def _present_reviews(database: sqlite3.Connection, classes: Mapping[int, ObjectClass]) -> dict[int, _Review]:
    things = defaultdict(list)
    for table, is_crowd in (("boxes", False), ("crowds", True)):
        rows = database.execute(f"SELECT photo_id, class_id, x0, y0, x1, y1 FROM {table} ORDER BY rowid")
        for photo_id, class_id, *box_xyxy in rows:
            things[photo_id].append(Thing(classes[class_id], ScoredBox(checked_box(box_xyxy), 1.0), is_crowd))
    rows = database.execute("SELECT id, image_digest, width, height, newest_class FROM photos WHERE is_reviewed")
    return {
        photo_id: _Review(digest, checked_frame(width, height), int(newest_class), things[photo_id])
        for photo_id, digest, width, height, newest_class in rows
    }


def _earlier_reviews(database: sqlite3.Connection, classes: Mapping[int, ObjectClass]) -> dict[int, list[_Review]]:
    """Of photos that were replaced, and may have returned since the project was last open."""
    reviews = defaultdict(list)
    for photo_id, digest, width, height, stored in database.execute("SELECT * FROM set_aside"):
        if (decisions := json.loads(stored))["is_reviewed"]:
            things = [
                Thing(classes[one["class_id"]], ScoredBox(checked_box(one["box"]), 1.0), key == "crowds")
                for key in ("boxes", "crowds")
                for one in decisions[key]
            ]
            reviews[photo_id].append(_Review(digest, checked_frame(width, height), decisions["newest_class"], things))
    return reviews
