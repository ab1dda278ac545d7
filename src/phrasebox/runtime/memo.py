"""LRU caches of what the networks have computed."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Generic, TypeVar

import numpy as np
from cachetools import LRUCache, cached

from phrasebox.runtime.session import Session

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Arrays = dict[str, np.ndarray]
_PHOTOS = 8  # As many as `label` works on at once.


def once(open_it: Callable[[], Value]) -> Callable[[], Value]:
    """Opens something at the first call. A second thread waits for that one, where `cache` would open another."""
    opened, lock = cache(open_it), threading.Lock()

    def get() -> Value:
        with lock:
            return opened()

    return get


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


class InStages:
    """A network whose first stage sees only the photo. That stage's outputs are cached by the `id` of its inputs."""

    def __init__(self, first: Session, second: Session) -> None:
        self._first, self._second = first, second

        # The inputs are kept with the outputs, so that no other arrays can get their ids.
        @cached(LRUCache(_PHOTOS), key=lambda photo: tuple(map(id, photo.values())), lock=threading.Lock())
        def run_first(photo: Arrays) -> tuple[Arrays, Arrays]:
            return photo, first.run(**photo)

        self._run_first = run_first

    def run(self, **inputs: np.ndarray) -> Arrays:
        _, outputs = self._run_first({name: inputs[name] for name in self._first.input_names})
        return self._second.run(**inputs, **outputs)
