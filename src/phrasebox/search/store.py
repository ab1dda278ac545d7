"""An index on disk: one SQLite database, which one process may write while any number read.

A photo's entry is committed whole, so a kill loses nothing that was finished. No text of a query ever comes here.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from phrasebox.datasets.video_frames import file_of
from phrasebox.encoders import siglip
from phrasebox.encoders.source import SPEEDS
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import reading
from phrasebox.runtime.hub import OWLVIT, SIGLIP
from phrasebox.scoring import stored
from phrasebox.sqlite import Schema, opened
from phrasebox.video.names import moment_of

FORMAT_VERSION = 2
"""Version 1 has no frames, and lacks the table of videos, which only a writer needs."""
DATABASE_FILE = "index.sqlite"
SCHEMA = Schema("an index", FORMAT_VERSION, ("about", "photos", "entries", "shards"))
SHARD_PHOTOS = 1024
"""Shard n covers the ids from n times this on. A change to any of its photos drops it."""
ENTRY = np.dtype([("size", "<u4", 2), ("image_embedding", "<f2", siglip.WIDTH), *stored.FIELDS])
"""What is kept of one photo, so any change to it is a new format version. The size is its upright width and height."""
# Text that users wrote is kept as JSON, which can hold any string that Python can.
_TABLES = """
CREATE TABLE IF NOT EXISTS about (only INTEGER PRIMARY KEY, settings TEXT);
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY, name TEXT UNIQUE, size INTEGER, modified INTEGER, digest TEXT
);
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, crc32 INTEGER, content BLOB);
CREATE TABLE IF NOT EXISTS shards (id INTEGER PRIMARY KEY, crc32 INTEGER, content BLOB);
CREATE TABLE IF NOT EXISTS videos (name TEXT PRIMARY KEY, size INTEGER, modified INTEGER, digest TEXT, every REAL);
"""
# Vectors of the same weights can be compared, whichever device or arithmetic made them.
ENCODERS = {"gist": SIGLIP.pinned_name, "regions": OWLVIT.pinned_name}


class File(NamedTuple):
    """A photo's row, or a frame's. It has an entry just if it has a digest."""

    id: int
    size: int
    modified: int
    """With `size`, the file's stamp when it was last listed."""
    digest: str | None


class Frame(NamedTuple):
    seconds: float
    id: int
    has_entry: bool


class VideoFile(NamedTuple):
    """A video as it was when its frames were listed among the photos."""

    size: int
    modified: int
    digest: str | None
    every: float


@contextmanager
def open_store(folder: Path, *, to_write: bool = False, immutable: bool = False) -> Iterator["Store"]:
    """A reader sees the index as it was at this moment, whatever is written meanwhile, unless it is `immutable`."""
    path = folder / DATABASE_FILE
    if not (to_write or os.path.isfile(path)):  # noqa: PTH113 (it never raises)
        raise PhraseboxError(f"{folder}: not an index; make one with `phrasebox index PHOTOS --out INDEX`")
    advice = "`phrasebox index --overwrite` makes it again"
    with opened(path, SCHEMA, _TABLES, to_write=to_write, immutable=immutable, if_damaged=advice) as database:
        yield Store(folder, database)


class Store:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self.database = folder, database

    def settings(self) -> dict[str, Any]:
        """Empty until indexing has begun."""
        run = self.database.execute
        has_table = run("SELECT 1 FROM sqlite_master WHERE name = 'about'").fetchone()
        row = has_table and run("SELECT settings FROM about").fetchone()
        with reading(f"{self.folder}: damaged"):
            return dict(json.loads(row[0])) if row else {}

    def count(self) -> int:
        """Of the photos that have an entry."""
        return self.database.execute("SELECT COUNT(digest) FROM photos").fetchone()[0]

    def file(self, name: str) -> File | None:
        select = "SELECT id, size, modified, digest FROM photos WHERE name = ?"
        row = self.database.execute(select, [json.dumps(name)]).fetchone()
        return File(*row) if row else None

    def frames(self, video: str) -> list[Frame]:
        """In the order of time."""
        start = json.dumps(f"{video}#t=")[:-1]
        select = "SELECT id, digest IS NOT NULL FROM photos WHERE name > ? AND name < ?"
        rows = self.database.execute(select, [start, f"{start}~"]).fetchall()
        moments = ((moment_of(self.name(row[0])), row) for row in rows)
        return sorted(Frame(moment.seconds, *row) for moment, row in moments if moment and moment.video == video)

    def has_entry(self, name: str) -> bool:
        return bool((known := self.file(name)) and known.digest)

    def name(self, photo_id: int) -> str:
        row = self.database.execute("SELECT name FROM photos WHERE id = ?", [photo_id]).fetchone()
        with reading(f"{self.folder}: damaged"):
            return str(json.loads(row[0]))

    def names(self) -> Iterator[str]:
        """Of the photos that have an entry."""
        return (self.name(photo_id) for shard in self.shard_numbers() for photo_id in self.ids(shard))

    def first_name(self) -> str | None:
        """Of the photos that have an entry."""
        return next((self.name(ids[0]) for ids in map(self.ids, self.shard_numbers()) if ids), None)

    def shard_numbers(self) -> range:
        """Of all that hold a photo, built or not."""
        (last,) = self.database.execute("SELECT COALESCE(MAX(id), -1) FROM photos").fetchone()
        return range(last // SHARD_PHOTOS + 1)

    def ids(self, shard: int) -> list[int]:
        """Of the photos that have an entry."""
        select = "SELECT id FROM photos WHERE id >= ? AND id < ? AND digest IS NOT NULL ORDER BY id"
        return [row[0] for row in self.database.execute(select, [shard * SHARD_PHOTOS, (shard + 1) * SHARD_PHOTOS])]

    def entries(self, ids: Sequence[int]) -> np.ndarray:
        return np.frombuffer(b"".join(self._content("entries", photo_id) for photo_id in ids), ENTRY)

    def shard_checksums(self) -> dict[int, int]:
        return dict(self.database.execute("SELECT id, crc32 FROM shards"))

    def shard(self, number: int) -> bytes:
        return self._content("shards", number)

    def _content(self, table: str, key: int) -> bytes:
        row = self.database.execute(f"SELECT crc32, content FROM {table} WHERE id = ?", [key]).fetchone()
        if not (row and _is_sound(*row)):
            raise PhraseboxError(f"{self.folder}: damaged; run `phrasebox index` on its photos again to mend it")
        return row[1]

    # The rest writes. Each caller makes its own transaction, with `with store.database`.

    def set_settings(self, settings: dict[str, Any]) -> None:
        self.database.execute("INSERT OR REPLACE INTO about VALUES (0, ?)", [json.dumps(settings)])

    def set_file(self, name: str, size: int, modified: int) -> int:
        """Add the photo, or note its file's new stamp. Returns its id."""
        upsert = """INSERT INTO photos (id, name, size, modified)
            VALUES ((SELECT COALESCE(MAX(id) + 1, 0) FROM photos), ?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET size = excluded.size, modified = excluded.modified"""
        self.database.execute(upsert, [json.dumps(name), size, modified])
        return self.database.execute("SELECT id FROM photos WHERE name = ?", [json.dumps(name)]).fetchone()[0]

    def take_videos(self) -> dict[str, VideoFile]:
        """By their names. They leave the index until `keep_video` puts them back; their frames stay."""
        rows = self.database.execute("SELECT * FROM videos").fetchall()
        self.database.execute("DELETE FROM videos")
        with reading(f"{self.folder}: damaged"):
            return {json.loads(name): VideoFile(*row) for name, *row in rows}

    def keep_video(self, name: str, video: VideoFile) -> None:
        self.database.execute("INSERT OR REPLACE INTO videos VALUES (?, ?, ?, ?, ?)", [json.dumps(name), *video])

    def pending(self) -> Iterator[tuple[int, str]]:
        """The id and name of each photo without an entry. Entries may be added meanwhile."""
        select, after = "SELECT id FROM photos WHERE id > ? AND digest IS NULL ORDER BY id LIMIT 1", -1
        while row := self.database.execute(select, [after]).fetchone():
            (after,) = row
            yield after, self.name(after)

    def keep(self, photo_id: int, entry: bytes, digest: str) -> None:
        self.database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", [photo_id, zlib.crc32(entry), entry])
        self.database.execute("UPDATE photos SET digest = ? WHERE id = ?", [digest, photo_id])
        self.drop_shard(photo_id // SHARD_PHOTOS)

    def forget(self, ids: Iterable[int]) -> None:
        """Drop these photos' entries, which makes them pending."""
        for photo_id in ids:
            if self.database.execute("DELETE FROM entries WHERE id = ?", [photo_id]).rowcount:
                self.drop_shard(photo_id // SHARD_PHOTOS)
            self.database.execute("UPDATE photos SET digest = NULL WHERE id = ?", [photo_id])

    def remove(self, ids: Sequence[int]) -> None:
        self.forget(ids)
        self.database.executemany("DELETE FROM photos WHERE id = ?", ([photo_id] for photo_id in ids))

    def keep_shard(self, number: int, content: bytes) -> None:
        self.database.execute("INSERT OR REPLACE INTO shards VALUES (?, ?, ?)", [number, zlib.crc32(content), content])

    def drop_shard(self, number: int) -> None:
        self.database.execute("DELETE FROM shards WHERE id = ?", [number])

    def drop_damaged(self) -> int:
        """Returns the number of photos whose entries are no longer as they were written."""
        run = self.database.execute
        for number in [key for key, *row in run("SELECT id, crc32, content FROM shards") if not _is_sound(*row)]:
            self.drop_shard(number)
        entries = run("SELECT id, crc32, content FROM photos LEFT JOIN entries USING (id) WHERE digest IS NOT NULL")
        damaged = [key for key, *row in entries if not _is_sound(*row)]
        self.forget(damaged)
        return len(damaged)


def _is_sound(crc32: object, content: object) -> bool:
    return isinstance(content, bytes) and zlib.crc32(content) == crc32


def settings_for(index: Path, photos: Path, speed: str) -> dict[str, Any]:
    places = [str(photos.resolve())]
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        places.insert(0, Path(os.path.relpath(photos.resolve(), index.resolve())).as_posix())
    return {"encoders": ENCODERS, "speed": speed, "photos": places}


def checked_speed(store: Store) -> str:
    """The speed at which the index was made. One that is empty, or from other encoders, is refused."""
    if not (settings := store.settings()):
        raise PhraseboxError(f"{store.folder}: holds no photos; run `phrasebox index` on them")
    with reading(store.folder):
        if settings["encoders"] != ENCODERS:
            raise PhraseboxError(
                f"made with other encoders ({', '.join(settings['encoders'].values())}); "
                "`phrasebox index --overwrite` makes it again"
            )
        check_choice("speed", settings["speed"], SPEEDS)
    return settings["speed"]


def photo_places(store: Store) -> list[Path]:
    """Where the photos lay as seen from the index, in case both were moved; and where they were."""
    with reading(store.folder):
        return [(store.folder.resolve() / place).resolve() for place in store.settings()["photos"]]


def photo_folder(store: Store) -> Path:
    places = photo_places(store)
    with reading(store.folder):
        first = store.first_name() or ""
        return next((place for place in places if os.path.exists(file_of(place / first))), places[0])  # noqa: PTH110
