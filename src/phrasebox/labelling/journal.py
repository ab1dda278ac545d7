"""The state of a labelling run, in a folder beside its output: the settings, and the results in SQLite.

A photo's results are committed together, so a kill or a full disk loses nothing that was finished. SQLite also sorts
the rows by photo on disk, so that each photo is encoded once wherever its rows stand, in constant memory.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from phrasebox.datasets.photos import RUN_SETTINGS_FILE, PhotoFolder
from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.files import read_json, reading, write_json
from phrasebox.labelling.rows import Row
from phrasebox.labelling.worker import DoneRow, PendingPhoto, PendingRow

FORMAT_VERSION = 1
JOURNAL_FILE = "journal.sqlite"
# Text that users wrote is kept as JSON, which can hold any string that Python can.
_TABLES = """
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, line TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rows (
    number INTEGER PRIMARY KEY, key TEXT, photo TEXT, question TEXT, place TEXT, fault TEXT
);
CREATE INDEX IF NOT EXISTS rows_by_key ON rows (key);
CREATE INDEX IF NOT EXISTS rows_by_photo ON rows (photo);
CREATE TABLE IF NOT EXISTS outputs (digest TEXT PRIMARY KEY);
"""
_PENDING = "FROM rows WHERE fault IS NULL AND NOT EXISTS (SELECT 1 FROM results WHERE results.key = rows.key)"


@contextmanager
def open_journal(folder: Path) -> Iterator["Journal"]:
    """It is locked against other processes until it is closed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / JOURNAL_FILE
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
            )
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > FORMAT_VERSION:
                raise PhraseboxError(f"{path}: format version {found} needs a newer phrasebox")
            database.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
            yield Journal(folder, database)
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            raise PhraseboxError(f"{folder}: another phrasebox is at work on this run") from None
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise SetupError(f"{path}: cannot be written ({error}); make room, and the same command resumes") from None
        raise PhraseboxError(f"{path}: damaged ({error}); delete {folder} to start again") from None


class Journal:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database

    def begin(self, identity: dict[str, Any], photos: PhotoFolder, afresh: bool) -> None:
        """Refuse to add to the results of other settings, unless those are to be dropped."""
        path = self.folder / RUN_SETTINGS_FILE
        if afresh:
            with self._database:
                self._database.execute("DELETE FROM results")
        if self._database.execute("SELECT 1 FROM results").fetchone():
            before = read_json(path)
            with reading(path):
                changed = [key for key in identity if identity[key] != before["settings"].get(key)]
            if changed:
                raise PhraseboxError(
                    f"{self.folder}: holds results that differ in {', '.join(changed)}; repeat that run's command, "
                    "choose another --out, or start again with --overwrite"
                )
        write_json(path, {"format_version": FORMAT_VERSION, "photos": str(photos.path.resolve()), "settings": identity})

    def take_rows(self, rows: Iterable[Row], photos: PhotoFolder, once_each: bool) -> int:
        """Replace the rows of an earlier call. Results stay for those whose photo and text are unchanged."""
        count = 0
        with self._database:
            self._database.execute("DELETE FROM rows")
            for row in rows:
                question = json.dumps([row.image, row.caption, row.spans])
                key, photo, fault = _locate(row, question, photos)
                if not (once_each and self._database.execute("SELECT 1 FROM rows WHERE key = ?", [key]).fetchone()):
                    values = [
                        count,
                        key,
                        json.dumps(photo),
                        question,
                        json.dumps(row.place),
                        fault and json.dumps(fault),
                    ]
                    self._database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", values)
                    count += 1
        return count

    def photo_counts(self) -> tuple[int, int]:
        """Those still to do, and all."""
        (pending,), (total,) = (
            self._database.execute(f"SELECT COUNT(DISTINCT photo) {rows}").fetchone()
            for rows in (_PENDING, "FROM rows WHERE fault IS NULL")
        )
        return pending, total

    def tasks(self) -> Iterator[PendingPhoto]:
        photo = ""
        while found := self._database.execute(
            f"SELECT photo {_PENDING} AND photo > ? ORDER BY photo LIMIT 1", [photo]
        ).fetchone():
            (photo,) = found
            rows = self._database.execute(f"SELECT DISTINCT key, question {_PENDING} AND photo = ?", [photo])
            yield PendingPhoto(json.loads(photo), [PendingRow(key, *json.loads(question)) for key, question in rows])

    def keep(self, answers: list[DoneRow]) -> None:
        with self._database:
            for answer in answers:
                if answer.line:
                    self._database.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", [answer.key, answer.line])
                else:
                    self._database.execute(
                        "UPDATE rows SET fault = ? WHERE key = ?", [json.dumps(answer.fault), answer.key]
                    )

    def lines(self) -> Iterator[str]:
        """The results, in the order of the input."""
        return (
            line
            for (line,) in self._database.execute(
                "SELECT line FROM rows CROSS JOIN results USING (key) ORDER BY number"
            )
        )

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


def _locate(row: Row, question: str, photos: PhotoFolder) -> tuple[str, str | None, str | None]:
    """The row's key, which changes with its photo's size and time, its photo's path, and its fault."""
    try:
        if row.fault or not row.image.strip():
            raise PhraseboxError(row.fault or "the row names no photo")
        path = photos.find(row.image)
        if path is None:
            raise PhraseboxError(f"{row.image}: no such photo in {photos.path}")
        status = path.stat()
    except (PhraseboxError, OSError) as error:
        return question if row.image else row.place.encode("ascii", "replace").decode(), None, str(error)
    return (
        hashlib.sha256(f"{question} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()[:32],
        str(path.resolve()),
        None,
    )
