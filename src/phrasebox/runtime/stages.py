"""A network in two stages, of which the first sees only the photo."""

import threading

import numpy as np
from cachetools import LRUCache

from phrasebox.runtime.session import Session

Arrays = dict[str, np.ndarray]
_PHOTOS = 8  # As many as `label` works on at once.


class InStages:
    """It remembers the first stage's outputs for the last few photos, which it knows by their very arrays."""

    def __init__(self, first: Session, second: Session) -> None:
        self._first, self._second = first, second
        self._recent: LRUCache[tuple[int, ...], tuple[Arrays, Arrays]] = LRUCache(_PHOTOS)
        self._lock = threading.Lock()

    def run(self, **inputs: np.ndarray) -> Arrays:
        photo = {name: inputs[name] for name in self._first.input_names}
        key = tuple(map(id, photo.values()))
        with self._lock:
            known = self._recent.get(key)
        if known is None:
            known = photo, self._first.run(**photo)  # While the arrays are held, no others can get their ids.
            with self._lock:
                self._recent[key] = known
        return self._second.run(**inputs, **known[1])
