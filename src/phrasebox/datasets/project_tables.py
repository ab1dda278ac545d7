"""The database of a review project: its tables in each format version, and opening it."""

import json
import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from phrasebox import sqlite

FORMAT_VERSION = 2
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
_MIGRATIONS = (_VERSION_1, _VERSION_2)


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
    absolute = Path(os.fsdecode(places["photos"]))
    moved = (folder / os.fsdecode(places["relative_photos"])).resolve()
    return moved if not absolute.is_dir() and moved.is_dir() else absolute
