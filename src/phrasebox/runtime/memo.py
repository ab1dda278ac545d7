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


class InStages:
    """A network with early stages that each see only some inputs, such as the photo's, and a last one that sees all."""

    def __init__(self, *stages: Session) -> None:
        self._early, self._last = [(stage, _remembering(stage)) for stage in stages[:-1]], stages[-1]

    def run(self, **inputs: np.ndarray) -> Arrays:
        for stage, run in self._early:
            inputs |= run({name: inputs[name] for name in stage.input_names})[1]
        return self._last.run(**inputs)


def _remembering(stage: Session) -> Callable[[Arrays], tuple[Arrays, Arrays]]:
    """Outputs are cached by the `id` of the inputs, which are kept with them so that no other arrays get those ids."""

    @cached(LRUCache(REMEMBERED_RUNS), key=lambda inputs: tuple(map(id, inputs.values())), lock=threading.Lock())
    def run(inputs: Arrays) -> tuple[Arrays, Arrays]:
        return inputs, stage.run(**inputs)

    return run
