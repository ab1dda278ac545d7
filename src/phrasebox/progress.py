"""Progress bars and notices. Both go to stderr, so that stdout holds only data."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

log = logging.getLogger("phrasebox")


def progress(items: Iterable[Any] | None, what: str, *, unit: str, total: int | None = None, initial: int = 0) -> Any:
    """A tqdm bar that stays hidden for quick jobs, and updates seldom when it writes to a file."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, what, total, initial=initial, unit=unit, delay=1, mininterval=interval, maxinterval=60)
