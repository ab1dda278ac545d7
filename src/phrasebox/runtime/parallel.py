"""Work on several photos at once, in threads of one process. They share the networks, which run outside the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple, TypeVar

from phrasebox.runtime.session import Compute

Item = TypeVar("Item")
Done = TypeVar("Done")
# Each photo in hand takes memory, and the part of its work that is Python's runs on one core at a time.
_MOST_AT_ONCE = 8
_IN_LINE = 2
"""Items that wait for a thread, so that one slow item does not leave the others idle."""


class CoreShares(NamedTuple):
    photos_at_once: int
    threads: int
    """To open the networks with."""


def share_cores(threads: int | None, photo_count: int | None = None) -> CoreShares:
    """One photo for each core, which is quicker than all cores on one photo. Spare cores go to the networks' pool.

    `threads` is the user's limit, if there is one.
    """
    cores = Compute.choose("cpu", threads).threads or os.cpu_count() or 1
    at_once = min(cores, photo_count or cores, _MOST_AT_ONCE)
    # A network's threads are its caller and a pool, which all of its callers share.
    return CoreShares(at_once, cores - at_once + 1)


def ahead(items: Iterable[Item], work: Callable[[Item], Done], at_once: int = 3) -> Generator[Future[Done]]:
    """A future for each item, in order. A thread pool works a few items ahead; only the caller reads `items`.

    When the caller stops, work that has not begun is dropped.
    """
    waiting: deque[Future[Done]] = deque()
    pool = ThreadPoolExecutor(at_once)
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > at_once + _IN_LINE:
                yield waiting.popleft()
        yield from waiting
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def side_by_side(items: Iterable[Item], work: Callable[[Item], Done], at_once: int) -> Iterator[Done]:
    """Like `map`, on so many threads."""
    with closing(ahead(items, work, at_once)) as started:
        yield from (future.result() for future in started)
