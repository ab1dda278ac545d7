"""Progress bars and notices. Both go to stderr, so that stdout holds only data."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from phrasebox.errors import PhraseboxError, SetupError

log = logging.getLogger("phrasebox")


def progress(items: Iterable[Any] | None, what: str, *, unit: str, total: int | None = None, initial: int = 0) -> Any:
    """A tqdm bar that stays hidden for quick jobs, and updates seldom when it writes to a file."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, what, total, initial=initial, unit=unit, delay=1, mininterval=interval, maxinterval=60)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


class Skipped:
    """The items of a long job that are left out for a fault of their own, to be reported once at its end."""

    def __init__(self, what: str) -> None:
        self.count = 0
        self._what, self._first = what, ""

    @contextmanager
    def on_fault(self, place: str = "") -> Iterator[None]:
        """Leave the block at a PhraseboxError, and count it. `place` names the item where the error does not."""
        try:
            yield
        except SetupError:
            raise  # Every other item would meet it too.
        except PhraseboxError as error:
            self.count += 1
            self._first = self._first or f". The first: {f'{place}: ' if place else ''}{error}"

    def report(self, *, is_any_left: bool, otherwise: str) -> None:
        """Warn of what was skipped, or fail with the message `otherwise` if that was everything."""
        if not is_any_left:
            raise PhraseboxError(otherwise + self._first)
        if self.count:
            log.warning(f"Skipped {self.count:,} {self._what}{self._first}")
