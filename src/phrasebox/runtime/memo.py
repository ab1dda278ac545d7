"""LRU caches of what the networks have computed."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Generic, TypeVar

import numpy as np
from cachetools import LRUCache

from phrasebox.runtime.session import Session

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Arrays = dict[str, np.ndarray]
REMEMBERED_RUNS = 8
"""Of an early stage: as many photos as `label` works on at once."""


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


class Recent(Generic[Key, Value]):
    """An LRU cache that is given its function at each call, so that its owner is in no cycle. Safe between threads."""

    def __init__(self, size: int) -> None:
        self._recent: LRUCache[Key, Value] = LRUCache(size)
        self._lock = threading.Lock()

    def get(self, key: Key, compute: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._recent:
                return self._recent[key]
        value = compute()
        with self._lock:
            return self._recent.setdefault(key, value)


class InStages:
    """A network with early stages that each see only some inputs, such as the photo's, and a last one that sees all.

    An early stage's outputs are cached by the `id` of its inputs.
    """

    def __init__(self, *stages: Session) -> None:
        *self._early, self._last = stages
        self._runs = {stage: Recent[tuple[int, ...], tuple[Arrays, Arrays]](REMEMBERED_RUNS) for stage in self._early}

    def run(self, **inputs: np.ndarray) -> Arrays:
        for stage in self._early:
            inputs |= self._run_once(stage, {name: inputs[name] for name in stage.input_names})
        return self._last.run(**inputs)

    def _run_once(self, stage: Session, inputs: Arrays) -> Arrays:
        # The inputs are kept with the outputs, so that no other arrays can get their ids.
        return self._runs[stage].get(tuple(map(id, inputs.values())), lambda: (inputs, stage.run(**inputs)))[1]
