"""A bounded memory of recent results."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Memo(Generic[Key, Value]):
    """Like `functools.lru_cache`, but the misses of one call are computed together. Safe between threads."""

    def __init__(self, compute: Callable[[list[Key]], Iterable[Value]], size: int) -> None:
        self._compute = compute
        self._size = size
        self._recent: OrderedDict[Key, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, keys: Sequence[Key]) -> list[Value]:
        with self._lock:
            known = {key: self._recent[key] for key in keys if key in self._recent}
        if missing := [key for key in dict.fromkeys(keys) if key not in known]:
            known.update(zip(missing, self._compute(missing), strict=True))
        with self._lock:
            for key, value in known.items():
                self._recent[key] = value
                self._recent.move_to_end(key)
            while len(self._recent) > self._size:
                self._recent.popitem(last=False)
        return [known[key] for key in keys]
