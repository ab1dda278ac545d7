"""The frames that wait for their tracks to end. A parked car's lasts for the whole video, so they wait on disk."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from phrasebox.tracking.keyframes import Thumbnail
from phrasebox.tracking.track import Position

_SCHEMA = """
CREATE TABLE frames (number INTEGER PRIMARY KEY, seconds REAL);
CREATE TABLE positions (number INTEGER, track INTEGER, boxes BLOB, PRIMARY KEY (number, track)) WITHOUT ROWID;
CREATE TABLE tracks (key INTEGER PRIMARY KEY, track_id INTEGER, start REAL, end REAL, scores TEXT);
"""


class Sighting(NamedTuple):
    """A thing in one frame. Boxes are in fractions of the frame."""

    box_xyxy: np.ndarray
    bounds_xyxy: np.ndarray
    track_id: int
    scores: dict[int, float]
    """By the index of each of its classes. Empty, with a `track_id` of 0, where it is only to be hidden."""
    is_first: bool
    """The first in which its track is reported."""


class SettledFrame(NamedTuple):
    number: int
    seconds: float
    sightings: list[Sighting]


class Backlog:
    def __init__(self) -> None:
        # With no name, SQLite keeps 2 MB in memory and the rest in a temporary file, which a kill removes too.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._last_id = 0

    def close(self) -> None:
        self._database.close()

    def add_frames(self, frames: Iterable[Thumbnail]) -> None:
        self._database.executemany("INSERT INTO frames VALUES (?, ?)", (frame[:2] for frame in frames))

    def add_positions(self, key: int, positions: Iterable[Position]) -> None:
        rows = ((one.number, key, np.array([one.box_xyxy, one.bounds_xyxy], np.float64).tobytes()) for one in positions)
        self._database.executemany("INSERT INTO positions VALUES (?, ?, ?)", rows)

    def keep_track(self, key: int, seconds: tuple[float, float], scores: dict[int, float]) -> None:
        """It is reported between those times, with those classes. A track that is not kept leaves no sighting."""
        row = key, *seconds, json.dumps(list(scores.items()))
        self._database.execute("INSERT INTO tracks VALUES (?, NULL, ?, ?, ?)", row)

    def take(self, before: float) -> Iterator[SettledFrame]:
        """Each frame with a number under `before`, which leaves the backlog."""
        for number, seconds in self._database.execute("SELECT * FROM frames WHERE number < ? ORDER BY 1", [before]):
            yield SettledFrame(number, seconds, list(self._sightings(number, seconds)))
        for table in ("frames", "positions"):
            self._database.execute(f"DELETE FROM {table} WHERE number < ?", [before])
        self._database.commit()

    def _sightings(self, number: int, seconds: float) -> Iterator[Sighting]:
        rows = self._database.execute(
            "SELECT key, boxes, track_id, scores, ? BETWEEN start AND end"
            " FROM positions JOIN tracks ON key = track WHERE number = ? ORDER BY key",
            [seconds, number],
        )
        for key, boxes, track_id, stored_scores, is_reported in rows.fetchall():
            box_xyxy, bounds_xyxy = np.frombuffer(boxes).reshape(2, 4).clip(0, 1)
            scores = dict(json.loads(stored_scores)) if is_reported and all(box_xyxy[:2] < box_xyxy[2:]) else {}
            is_first = bool(scores) and track_id is None
            if is_first:  # Ids count up from 1 in the order in which things appear.
                track_id = self._last_id = self._last_id + 1
                self._database.execute("UPDATE tracks SET track_id = ? WHERE key = ?", [track_id, key])
            yield Sighting(box_xyxy, bounds_xyxy, track_id if scores else 0, scores, is_first)
