"""The state of a labelling run, in a folder beside its output: the settings, and the results in SQLite.

A photo's results are committed together, so a kill or a full disk loses nothing that was finished. SQLite also sorts
the rows by photo on disk, so that each photo is encoded once wherever its rows stand, in constant memory.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from phrasebox.datasets.frames import has_changed
from phrasebox.datasets.labels import Record
from phrasebox.datasets.photos import RUN_SETTINGS_FILE, AmbiguousPhoto, PhotoFolder, found_elsewhere, mistaken_names
from phrasebox.datasets.results import parse_record
from phrasebox.datasets.video_frames import file_of, time_key
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes, read_stored, reading, write_json
from phrasebox.labelling.rows import Row
from phrasebox.labelling.worker import DoneRow, LabelSettings, PendingPhoto, PendingRow
from phrasebox.outputs import check_ours, locked
from phrasebox.progress import progress
from phrasebox.sqlite import Schema, opened

FORMAT_VERSION = 1
JOURNAL_FILE = "journal.sqlite"
_SCHEMA = Schema("a run's journal", FORMAT_VERSION, ("results", "rows", "outputs"))
# Text that users wrote is kept as JSON, which can hold any string that Python can.
_TABLES = """
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, line TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rows (
    number INTEGER PRIMARY KEY, key TEXT, photo TEXT, question TEXT, place TEXT, fault TEXT
);
CREATE INDEX IF NOT EXISTS rows_by_key ON rows (key);
CREATE INDEX IF NOT EXISTS rows_by_photo ON rows (photo);
CREATE TABLE IF NOT EXISTS outputs (digest TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS checksums (key TEXT PRIMARY KEY, crc32 INTEGER);
"""
# For one call of `take_rows`: the photo that each finished row had, and the names that lead to each photo.
_SCRATCH_TABLES = """
CREATE TEMP TABLE finished (question TEXT PRIMARY KEY, photo TEXT);
CREATE TEMP TABLE names (photo TEXT, image TEXT, is_elsewhere INTEGER, PRIMARY KEY (photo, image));
"""
_PENDING = "FROM rows WHERE fault IS NULL AND NOT EXISTS (SELECT 1 FROM results WHERE results.key = rows.key)"


class RunFile(msgspec.Struct, omit_defaults=True):
    """A run's settings.json."""

    format_version: int
    settings: dict[str, Any]
    photos: str = ""
    example_photos: dict[str, str] = {}


@contextmanager
def open_journal(folder: Path, only_to_read: bool = False) -> Iterator["Journal"]:
    """It is locked against other processes until it is closed."""
    path = folder / JOURNAL_FILE
    with ExitStack() as stack:
        if not only_to_read:
            check_ours(folder, _is_run)
            stack.enter_context(locked(path))
        advice = f"delete {folder} to start again"
        db = opened(path, _SCHEMA, _TABLES, to_write=not only_to_read, if_damaged=advice, exclusive=True, timeout=0)
        yield Journal(folder, stack.enter_context(db))


def _is_run(folder: Path) -> bool:
    """Another program's journal.sqlite passes here, and is refused when it is opened."""
    settings = folder / RUN_SETTINGS_FILE
    return (folder / JOURNAL_FILE).is_file() or (settings.is_file() and b'"format_version"' in read_bytes(settings))


class Journal:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        # A video's frames are read in the order of time, since each step back costs a seek.
        database.create_function("time_key", 1, lambda photo: json.dumps(time_key(json.loads(photo) or "")))

    def identity(self) -> dict[str, Any] | None:
        """The settings with which its results were made. None if it has no results."""
        if not self._database.execute("SELECT 1 FROM results").fetchone():
            return None
        return read_stored(self.folder / RUN_SETTINGS_FILE, RunFile, FORMAT_VERSION).settings

    def begin(self, settings: LabelSettings, photos: PhotoFolder, afresh: bool) -> None:
        if afresh:
            with self._database:
                self._database.execute("DELETE FROM results")
        stored = RunFile(FORMAT_VERSION, settings.identity(), str(photos.path.resolve()), settings.example_photos())
        write_json(self.folder / RUN_SETTINGS_FILE, msgspec.to_builtins(stored))

    def damaged_keys(self) -> list[str]:
        """Of the results that are no longer as they were written. One without a checksum has at least to parse."""
        has_checksums = self._database.execute("SELECT 1 FROM sqlite_master WHERE name = 'checksums'").fetchone()
        checksum = "(SELECT crc32 FROM checksums WHERE checksums.key = results.key)" if has_checksums else "NULL"
        results = self._database.execute(f"SELECT key, CAST(line AS BLOB), {checksum} FROM results")
        return [key for key, line, crc32 in results if not _is_sound(line, crc32)]

    def changed_keys(self) -> list[str]:
        """After `take_rows`: of the results whose photo has changed, though its file has the same size and time."""
        select = "SELECT photo, key, line FROM rows JOIN results USING (key) ORDER BY time_key(photo)"
        rows = self._database.execute(select)
        is_changed = lru_cache(maxsize=1)(has_changed)
        return [
            key
            for photo, key, line in progress(rows, "Checking photos", unit="row")
            if is_changed(Path(json.loads(photo)), json.loads(line).get("image_digest"))
        ]

    def drop(self, keys: list[str]) -> None:
        with self._database:
            self._database.executemany("DELETE FROM results WHERE key = ?", ([key] for key in keys))

    def take_rows(self, rows: Iterable[Row], photos: PhotoFolder, once_each: bool) -> int:
        """Replace the rows of an earlier call. Results stay for those whose photo and text are unchanged."""
        count, run = 0, self._database.execute
        self._database.executescript(_SCRATCH_TABLES)
        with self._database:
            run("INSERT OR IGNORE INTO finished SELECT question, photo FROM rows JOIN results USING (key)")
            run("DELETE FROM rows")
            for row in rows:
                question = json.dumps([row.image, row.caption, row.spans])
                key, photo, fault = self._locate(row, question, photos)
                if not (once_each and run("SELECT 1 FROM rows WHERE key = ?", [key]).fetchone()):
                    about = [json.dumps(photo), question, json.dumps(row.place), fault and json.dumps(fault)]
                    run("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", [count, key, *about])
                    count += 1
            self._fail_mistaken_rows()
        return count

    def photos_found_elsewhere(self) -> str | None:
        """After `take_rows`: words for the summary, if there are any such."""
        count, photo, image = self._database.execute(
            "SELECT COUNT(DISTINCT photo), MIN(photo), image FROM names WHERE is_elsewhere"
        ).fetchone()
        return found_elsewhere(count, json.loads(photo), json.loads(image)) if count else None

    def _locate(self, row: Row, question: str, photos: PhotoFolder) -> tuple[str, str | None, str | None]:
        """The row's key, which changes with its photo's size and time, its photo's path, and its fault."""
        try:
            if row.fault or not row.image.strip():
                raise PhraseboxError(row.fault or "the row names no photo")
            path = None if row.lacks_photo else self._find(row.image, question, photos)
            if path is None:
                raise PhraseboxError(f"{row.image}: no such photo in {photos.path}")
            status = file_of(path).stat()
        except (PhraseboxError, OSError) as error:
            return question if row.image else row.place.encode("ascii", "replace").decode(), None, str(error)
        photo = str(path.resolve())
        values = [json.dumps(photo), json.dumps(row.image), photos.is_elsewhere(row.image, path)]
        self._database.execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", values)
        key = hashlib.sha256(f"{question} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()[:32]
        return key, photo, None

    def _find(self, image: str, question: str, photos: PhotoFolder) -> Path | None:
        """A finished row keeps its photo, even if a second file of that name has turned up since."""
        try:
            return photos.find(image)
        except AmbiguousPhoto:
            earlier = self._database.execute("SELECT photo FROM finished WHERE question = ?", [question]).fetchone()
            if not earlier:
                raise
        with reading(self.folder / JOURNAL_FILE):
            return Path(json.loads(earlier[0]))

    def _fail_mistaken_rows(self) -> None:
        """Where "a/1.jpg" and "b/1.jpg" were both found as one file, fail the rows whose name does not fit it best."""
        run = self._database.execute
        shared = "SELECT photo FROM names GROUP BY photo HAVING COUNT(*) > 1 AND MAX(is_elsewhere)"
        names = run(f"SELECT photo, image, is_elsewhere FROM names WHERE photo IN ({shared}) ORDER BY photo").fetchall()
        for photo, group in groupby(names, key=lambda name: name[0]):
            path, is_elsewhere = Path(json.loads(photo)), {json.loads(image): moved for _, image, moved in group}
            mistaken = {image for image in mistaken_names(is_elsewhere, path) if is_elsewhere[image]}
            for number, question in run("SELECT number, question FROM rows WHERE photo = ?", [photo]).fetchall():
                if (image := json.loads(question)[0]) in mistaken:
                    fault = f"{image}: no such photo; {path} has its name, but fits another row as well or better"
                    run("UPDATE rows SET fault = ? WHERE number = ?", [json.dumps(fault), number])
                    run("DELETE FROM names WHERE photo = ? AND image = ?", [photo, json.dumps(image)])

    def photo_counts(self) -> tuple[int, int]:
        """Those still to do, and all."""
        (pending,), (total,) = (
            self._database.execute(f"SELECT COUNT(DISTINCT photo) {rows}").fetchone()
            for rows in (_PENDING, "FROM rows WHERE fault IS NULL")
        )
        return pending, total

    def tasks(self) -> Iterator[PendingPhoto]:
        """No statement stays open while results are kept, or the write-ahead log would grow without end."""
        run = self._database.execute
        run("DROP TABLE IF EXISTS queue")
        run(f"CREATE TEMP TABLE queue AS SELECT DISTINCT photo {_PENDING} ORDER BY time_key(photo)")
        for place in range(1, run("SELECT COUNT(*) FROM queue").fetchone()[0] + 1):
            (photo,) = run("SELECT photo FROM queue WHERE rowid = ?", [place]).fetchone()
            rows = run(f"SELECT DISTINCT key, question {_PENDING} AND photo = ?", [photo])
            yield PendingPhoto(json.loads(photo), [PendingRow(key, *json.loads(question)) for key, question in rows])

    def keep(self, answers: list[DoneRow]) -> None:
        with self._database:
            for answer in answers:
                if answer.line:
                    self._database.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", [answer.key, answer.line])
                    checksum = zlib.crc32(answer.line.encode())
                    self._database.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", [answer.key, checksum])
                else:
                    self._database.execute(
                        "UPDATE rows SET fault = ? WHERE key = ?", [json.dumps(answer.fault), answer.key]
                    )

    def records(self) -> Iterator[Record]:
        """The results, in the order of the input."""
        statement = "SELECT line FROM rows CROSS JOIN results USING (key) WHERE fault IS NULL ORDER BY number"
        return (parse_record(json.loads(line)) for (line,) in self._database.execute(statement))

    def failures(self) -> Iterator[dict[str, Any]]:
        for row in self._database.execute(
            "SELECT place, question, fault FROM rows WHERE fault IS NOT NULL ORDER BY number"
        ):
            place, (image, caption, _), fault = map(json.loads, row)
            yield {"row": place, "image": image, "caption": caption, "error": fault}

    def remember_output(self, digest: str) -> None:
        with self._database:
            self._database.execute("INSERT OR IGNORE INTO outputs VALUES (?)", [digest])

    def wrote(self, digest: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM outputs WHERE digest = ?", [digest]).fetchone())


def _is_sound(line: bytes, crc32: int | None) -> bool:
    if crc32 is not None:
        return zlib.crc32(line) == crc32
    try:
        with reading("a result"):
            parse_record(json.loads(line))
    except PhraseboxError:
        return False
    return True
