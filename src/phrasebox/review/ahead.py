"""Encode photos and suggest boxes in the background, first on those that the person is about to open."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.review.records import Unknown, printable
from phrasebox.review.suggester import Suggester

# Only this many photos ahead go to the scene store, about 3 GB. More would evict those that are needed next.
_STORED_AHEAD = 2000
_SECONDS_AFTER_FAULT = 5


class Ahead:
    def __init__(self, suggester: Suggester) -> None:
        self._suggester, self._photos = suggester, suggester.project.photos
        self._changed = threading.Condition()
        self._upcoming: Sequence[int] = ()
        self._wanted: deque[int] = deque()
        self._last_id, self._distance, self._pauses = 0, 0, 0
        self._has_work, self._is_stopping = True, False
        self.fault: str | None = None
        """What keeps it from working, such as a full disk."""
        suggester.project.database.on_outdated = self.start_from

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, name="ahead")
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._is_stopping = True
                self._changed.notify()
            thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the cores to something that a person waits for, and then see what that has changed."""
        with self._changed:
            self._pauses += 1
        try:
            yield
        finally:
            with self._changed:
                self._pauses -= 1
                self.start_from()

    def start_from(self, upcoming: Sequence[int] | None = None) -> None:
        """These photos next, and then those that follow the last of them. By default, the same as before."""
        with self._changed:
            self._upcoming = self._upcoming if upcoming is None else upcoming
            self._wanted, self._distance, self._has_work = deque(self._upcoming), 0, True
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopping or (self._has_work and not self._pauses))
                if self._is_stopping:
                    return
                self._has_work, self._distance = False, self._distance + 1
                wanted, is_near = self._wanted.popleft() if self._wanted else None, self._distance <= _STORED_AHEAD
            if self._take_turn(wanted, is_near):
                with self._changed:
                    self._has_work = True

    def _take_turn(self, wanted: int | None, is_near: bool) -> bool:
        """Returns whether there may be more to do."""
        try:
            photo_id = self._photos.next_waiting(self._last_id) if wanted is None else wanted
            if photo_id is None or not (is_near or self._suggester.project.classes.all()):
                return False
            self._suggester.refresh(photo_id, cache=is_near)
            self._last_id = photo_id
            self.fault = None
        except Unknown:
            pass
        except Exception as error:  # This thread has to outlive whatever the model or the disk does.
            if printable(error) != self.fault:
                log.warning(f"Suggestions are held up: {error}", exc_info=not isinstance(error, PhraseboxError))
            self.fault = printable(error)
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopping, _SECONDS_AFTER_FAULT)
        return True
