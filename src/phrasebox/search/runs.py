"""A run is a stretch of a video's frames that all fit a query, each of them like the next. It gives one hit."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from phrasebox.search.store import Frame, Store
from phrasebox.search.targets import Target
from phrasebox.video.names import moment_of

LIKE_FRAMES = 0.85
"""The least cosine of two like frames' image embeddings.

In eight clips at one frame a second, 66 of 71 neighbours reach it, and none of 2,383 pairs from different clips.
"""


class Run(NamedTuple):
    """A photo is a run by itself, without times."""

    logit: float
    id: int
    """Of its best frame, as `logit` is."""
    start_seconds: float | None = None
    end_seconds: float | None = None

    def rank(self) -> tuple[float, int]:
        """Higher for the better. The earlier wins a tie."""
        return self.logit, -self.id


class Runs:
    """Those of one search. A run is the same from whichever of its frames it is found, so pages of any size agree."""

    def __init__(self, store: Store, target: Target, least_logit: float) -> None:
        self._store, self._target, self._least_logit = store, target, least_logit
        self._frames = cache(store.frames)
        self._last_checked: dict[str, np.ndarray] = {}
        self.taken: set[int] = set()
        """The ids of the frames in the runs so far."""

    def around(self, photo_id: int, entry: np.ndarray, logit: float) -> Run:
        """The run of a photo that fits."""
        if not (moment := moment_of(self._store.name(photo_id))):
            return Run(logit, photo_id)
        frames = self._frames(moment.video)
        place = bisect_left(frames, (moment.seconds, photo_id))
        logits = {frames[place]: logit}
        for side in (range(place - 1, -1, -1), range(place + 1, len(frames))):
            logits.update(self._following(entry, frames, side))
        self.taken.update(frame.id for frame in logits)
        start, end = min(logits).seconds, max(logits).seconds
        return max((Run(logit, frame.id, start, end) for frame, logit in logits.items()), key=Run.rank)

    def is_repeat(self, photo_id: int, entry: np.ndarray) -> bool:
        """Whether it is like the last frame of its video of which this was asked."""
        if not (moment := moment_of(self._store.name(photo_id))):
            return False
        last, self._last_checked[moment.video] = self._last_checked.get(moment.video), entry
        return last is not None and _are_alike(last, entry)

    def _following(self, last: np.ndarray, frames: Sequence[Frame], places: range) -> Iterator[tuple[Frame, float]]:
        """With their logits, for as long as the run lasts."""
        for frame in map(frames.__getitem__, places):
            if not frame.has_entry or not _are_alike(last, entry := self._store.entries([frame.id])[0]):
                return
            if (logit := self._target.logit(entry, self._least_logit)) < self._least_logit:
                return
            yield frame, logit
            last = entry


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.dot(*(entry["image_embedding"].astype(np.float32) for entry in (first, second))) >= LIKE_FRAMES)
