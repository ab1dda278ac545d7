"""One project's database, shared by the threads of one process."""

import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from phrasebox.datasets.project import DATABASE_FILE, connect
from phrasebox.datasets.video_frames import time_key
from phrasebox.review.records import Unknown
from phrasebox.sqlite import naming_faults

_NUMBER = re.compile(rb"\d+")


def _natural_key(name: bytes) -> bytes:
    """Sorts frame2 before frame10, and "a" before "B"."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), _time_key(name).lower())


def _time_key(name: bytes) -> bytes:
    return os.fsencode(time_key(os.fsdecode(name))) if b"#" in name else name


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with naming_faults(folder / DATABASE_FILE):
            self._connection = connect(folder, to_write=True)
        self._connection.create_function("natural_key", 1, _natural_key, deterministic=True)
        self._connection.create_function("time_key", 1, _time_key, deterministic=True)
        self._lock, self._depth = threading.RLock(), 0
        self.on_outdated: Callable[[], None] = lambda: None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of it is on the disk when the outermost one ends, or none of it is. Threads take turns."""
        with self._lock, naming_faults(self.folder / DATABASE_FILE):
            self._depth += 1
            try:
                if self._depth > 1:
                    yield self._connection
                else:
                    with self._connection:
                        yield self._connection
            finally:
                self._depth -= 1

    @contextmanager
    def edit(self) -> Iterator[sqlite3.Connection]:
        """A transaction for what a person has done. It is checkpointed, so the main file alone is a full backup."""
        with self._lock:
            with self.transaction() as connection:
                yield connection
            if not self._depth:
                self.run("PRAGMA wal_checkpoint(FULL)")

    def run(self, statement: str, *values: object) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(statement, values).fetchall()

    def column(self, statement: str, *values: object) -> list[Any]:
        return [value for (value,) in self.run(statement, *values)]

    def photo(self, photo_id: int, columns: str) -> tuple:
        if rows := self.run(f"SELECT {columns} FROM photos WHERE id = ? AND NOT is_missing", photo_id):
            return rows[0]
        raise Unknown(f"no photo has the id {photo_id}")

    def setting(self, key: str) -> Any:
        return next(iter(self.column("SELECT value FROM settings WHERE key = ?", key)), None)

    def keep_setting(self, key: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    @property
    def generation(self) -> int:
        """Counts the changes to classes, examples and the model. Suggestions of an earlier one are out of date."""
        return self.setting("generation") or 0

    def outdate_suggestions(self) -> None:
        with self.transaction():
            self.keep_setting("generation", self.generation + 1)
        self.on_outdated()

    def close(self) -> None:
        with self._lock:
            self._connection.close()
