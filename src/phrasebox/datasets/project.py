"""The folder of `phrasebox review`: its database, and its reviewed photos as a data set."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from phrasebox.datasets.example import Dataset, Thing, detection_example
from phrasebox.datasets.splits import UNSPLIT
from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.files import reading
from phrasebox.values.boxes import checked_box, checked_frame
from phrasebox.values.classes import ObjectClass

FORMAT_VERSION = 1
DATABASE_FILE = "review.sqlite"
# What a person decides and what a model suggests lie in different tables, so the one cannot overwrite the other.
# Boxes are in pixels of the upright photo. Names of files are bytes, since not all of them are UTF-8.
_TABLES = """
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


def recognises(path: Path) -> bool:
    return (path / DATABASE_FILE).is_file()


def splits(path: Path) -> list[str]:
    return []


def connect(folder: Path, *, to_write: bool) -> sqlite3.Connection:
    """A writer's commit is on the disk when it returns, and holds up no reader."""
    path = folder / DATABASE_FILE
    # SQLite writes beside a database even to read it, unless it is told that the file cannot change.
    is_frozen = not to_write and not os.access(folder, os.W_OK) and not Path(f"{path}-wal").exists()
    database = sqlite3.connect(
        path.absolute().as_uri() + ("?immutable=1" if is_frozen else ""), uri=True, check_same_thread=False
    )
    try:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT_VERSION:
            raise PhraseboxError(f"{path}: format version {found} needs a newer phrasebox")
        if to_write:
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            if not found:
                database.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def naming_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_BUSY")):
            raise SetupError(f"{folder}: cannot be written ({error}); is the disk full or read-only?") from None
        raise PhraseboxError(f"{folder / DATABASE_FILE}: damaged ({error})") from None


def photo_folder(folder: Path, database: sqlite3.Connection) -> Path | None:
    """Where the photos were when the project was last open, or where they are now if both were moved together."""
    places = dict(database.execute("SELECT key, value FROM settings WHERE key IN ('photos', 'relative_photos')"))
    if not places:
        return None
    absolute = Path(os.fsdecode(places["photos"]))
    moved = (folder / os.fsdecode(places["relative_photos"])).resolve()
    return moved if not absolute.is_dir() and moved.is_dir() else absolute


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    """Only reviewed photos count: on the others, a thing without a box may still be there."""
    with naming_faults(path), closing(connect(path, to_write=False)) as database:
        database.execute("BEGIN")  # One moment's state, while the page goes on saving.
        folder = photos or photo_folder(path, database) or path
        kinds = database.execute("SELECT id, name FROM classes ORDER BY id").fetchall()
        boxes = database.execute("SELECT photo_id, class_id, x0, y0, x1, y1 FROM boxes ORDER BY rowid").fetchall()
        reviewed = database.execute("SELECT id, name, width, height FROM photos WHERE is_reviewed").fetchall()
    if not reviewed or not kinds:
        raise PhraseboxError(f"{path}: has no {'class' if reviewed else 'reviewed photo'} yet")
    with reading(path / DATABASE_FILE):
        classes = {number: ObjectClass(name, number) for number, name in kinds}
        things, examples = defaultdict(list), []
        for photo_id, class_id, *box_xyxy in boxes:
            things[photo_id].append(Thing(classes[class_id], checked_box(box_xyxy)))
        for photo_id, stored_name, width, height in sorted(reviewed, key=lambda row: row[1]):
            name = os.fsdecode(stored_name)
            photo = folder / name if (folder / name).is_file() else None
            examples.append(detection_example(name, photo, checked_frame(width, height), things[photo_id]))
    return Dataset(path.absolute().name, split or UNSPLIT, tuple(examples), folder, tuple(classes.values()))
