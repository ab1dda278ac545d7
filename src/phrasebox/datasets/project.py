"""A review project as it is stored: its database's tables in each format version, and its reviewed photos."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from phrasebox import sqlite
from phrasebox.datasets.example import Dataset, Thing, detection_example
from phrasebox.datasets.frames import has_changed, leave_out_changed
from phrasebox.datasets.splits import UNSPLIT, choose_split
from phrasebox.datasets.video_frames import file_of
from phrasebox.datasets.walk import Patterns
from phrasebox.errors import PhraseboxError
from phrasebox.files import reading
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import checked_box, checked_frame
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox

SPLIT = "IFNULL(split, 'train')"
"""Of a photo in SQL, where the project has splits. One that was added later is for training."""
FORMAT_VERSION = 3
DATABASE_FILE = "review.sqlite"
_SCHEMA = sqlite.Schema("a review project", FORMAT_VERSION, ("settings", "classes", "photos", "boxes", "dismissed"))
# What a person decides and what a model suggests lie in different tables, so the one cannot overwrite the other.
# Boxes are in pixels of the upright photo. Names of files are bytes, since not all of them are UTF-8.
_VERSION_1 = """
CREATE TABLE settings (key TEXT PRIMARY KEY, value);
CREATE TABLE classes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, description TEXT NOT NULL, threshold REAL,
    revision INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE photos (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, file_bytes INTEGER NOT NULL, width INTEGER, height INTEGER,
    is_missing INTEGER NOT NULL DEFAULT 0, is_reviewed INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL DEFAULT 0,
    generation INTEGER NOT NULL DEFAULT -1, usefulness REAL, fault TEXT
);
CREATE TABLE boxes (
    photo_id INTEGER NOT NULL, class_id INTEGER NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL,
    origin TEXT NOT NULL, is_example INTEGER NOT NULL
);
CREATE TABLE dismissed (photo_id INTEGER NOT NULL, class_id INTEGER NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL);
CREATE TABLE suggestions (
    photo_id INTEGER NOT NULL, class_id INTEGER NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL,
    score REAL NOT NULL, is_open INTEGER NOT NULL
);
CREATE INDEX boxes_by_photo ON boxes (photo_id);
CREATE INDEX boxes_by_class ON boxes (class_id, photo_id);
CREATE INDEX examples ON boxes (class_id) WHERE is_example;
CREATE INDEX dismissed_by_photo ON dismissed (photo_id);
CREATE INDEX suggestions_by_photo ON suggestions (photo_id);
CREATE INDEX suggestions_by_class ON suggestions (class_id, photo_id) WHERE is_open;
"""
_VERSION_2 = """
-- Classes are numbered as they are added. A reviewed photo says nothing of those after its newest_class.
ALTER TABLE classes ADD number INTEGER NOT NULL DEFAULT 0;
ALTER TABLE photos ADD newest_class INTEGER;
-- The photo that the decisions are for, and the size and times of its file when that was last compared.
ALTER TABLE photos ADD image_digest TEXT;
ALTER TABLE photos ADD file_stamp TEXT;
ALTER TABLE photos ADD is_replaced INTEGER NOT NULL DEFAULT 0;
-- The decisions, as JSON, on the photos that once had this one's name.
CREATE TABLE set_aside (
    photo_id INTEGER NOT NULL, image_digest TEXT, width INTEGER, height INTEGER, decisions TEXT NOT NULL
);
CREATE INDEX set_aside_by_photo ON set_aside (photo_id);
-- A photo came with people's 'labels', or with a model's 'suggestions', which are kept apart from our model's.
ALTER TABLE photos ADD came_with TEXT;
ALTER TABLE photos ADD split TEXT;
ALTER TABLE classes ADD is_as_imported INTEGER NOT NULL DEFAULT 0;
CREATE TABLE imported_suggestions (
    photo_id INTEGER NOT NULL, class_id INTEGER NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL, score REAL NOT NULL
);
CREATE INDEX imported_suggestions_by_photo ON imported_suggestions (photo_id);
CREATE TABLE crowds (photo_id INTEGER NOT NULL, class_id INTEGER NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL);
CREATE INDEX crowds_by_photo ON crowds (photo_id);
-- Each class as a file of classes last gave it. Its examples' photos may lie anywhere, so they are kept here.
CREATE TABLE given_classes (
    name TEXT PRIMARY KEY, class_id INTEGER NOT NULL, description TEXT NOT NULL, threshold REAL, has_examples INTEGER
);
CREATE TABLE given_examples (
    class_id INTEGER NOT NULL, digest TEXT NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL, is_counter INTEGER NOT NULL
);
CREATE TABLE example_photos (digest TEXT PRIMARY KEY, content BLOB NOT NULL);

UPDATE photos SET newest_class = 0 WHERE is_reviewed;
UPDATE photos SET came_with = 'labels', generation = -1
    WHERE id IN (SELECT photo_id FROM boxes WHERE origin = 'imported');
-- In version 1, imported suggestions are those without a usefulness.
UPDATE photos SET came_with = 'suggestions'
    WHERE came_with IS NULL AND usefulness IS NULL AND id IN (SELECT photo_id FROM suggestions);
INSERT INTO imported_suggestions SELECT photo_id, class_id, x0, y0, x1, y1, score FROM suggestions
    WHERE photo_id IN (SELECT id FROM photos WHERE came_with = 'suggestions');
UPDATE classes SET is_as_imported = id IN (SELECT class_id FROM imported_suggestions);
"""
_VERSION_3 = """
-- From the last check of the labels. Without a model_class_id, no label is there and one of class_id may be missing.
CREATE TABLE disagreements (
    photo_id INTEGER NOT NULL, class_id INTEGER NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL,
    score REAL NOT NULL, model_class_id INTEGER, is_open INTEGER NOT NULL
);
CREATE INDEX disagreements_by_photo ON disagreements (photo_id);
"""
_MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)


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
        photo = folder / name if file_of(folder / name).is_file() else None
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
    with sqlite.naming_faults(path / DATABASE_FILE), closing(connect(path, to_write=False)) as database:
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


def connect(folder: Path, *, to_write: bool) -> sqlite3.Connection:
    """In the present format. A writer's commit is on the disk when it returns. A reader changes no file."""
    with ExitStack() as on_failure:
        database = on_failure.enter_context(closing(sqlite.connect(folder / DATABASE_FILE, _SCHEMA, to_write=to_write)))
        if to_write:
            database.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        if (found := sqlite.stored_version(database)) < FORMAT_VERSION:
            if not to_write:
                with closing(database) as stored:
                    stored.backup(database := on_failure.enter_context(closing(sqlite3.connect(":memory:"))))
            sqlite.migrate(database, _SCHEMA, "".join(_MIGRATIONS[found:]))
        on_failure.pop_all()
    return database


def excluded_patterns(database: sqlite3.Connection) -> list[str]:
    """Those of `--exclude`."""
    stored = database.execute("SELECT value FROM settings WHERE key = 'exclude'").fetchone()
    return json.loads(stored[0]) if stored else []


def photo_folder(folder: Path, database: sqlite3.Connection) -> Path | None:
    """Where the photos were when the project was last open, or where they are now if both were moved together."""
    places = dict(database.execute("SELECT key, value FROM settings WHERE key IN ('photos', 'relative_photos')"))
    if not places:
        return None
    with reading(f"{folder / DATABASE_FILE}: damaged"):
        absolute = Path(os.fsdecode(places["photos"]))
        moved = (folder / os.fsdecode(places["relative_photos"])).resolve()
    return moved if not absolute.is_dir() and moved.is_dir() else absolute
