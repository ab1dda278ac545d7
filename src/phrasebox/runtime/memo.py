"""A bounded memory of recent results."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from cachetools import LRUCache

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Memo(Generic[Key, Value]):
    """Like `functools.lru_cache`, but the misses of one call are computed together. Safe between threads."""

    def __init__(self, compute: Callable[[list[Key]], Iterable[Value]], size: int) -> None:
        self._compute = compute
        self._recent: LRUCache[Key, Value] = LRUCache(size)
        self._lock = threading.Lock()

    def get(self, keys: Sequence[Key]) -> list[Value]:
        with self._lock:
            known = {key: self._recent[key] for key in keys if key in self._recent}
        if missing := [key for key in dict.fromkeys(keys) if key not in known]:
            new = dict(zip(missing, self._compute(missing), strict=True))
            with self._lock:
                self._recent.update(new)
            known |= new
        return [known[key] for key in keys]
