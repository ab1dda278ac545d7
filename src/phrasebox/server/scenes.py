"""Uploaded scenes, kept in a bounded amount of memory."""

import secrets
import threading
from collections import OrderedDict

from phrasebox.values.scene import Scene


class SceneCache:
    """The least recently used go first. The newest always stays, even if it alone is over the bound."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = max_bytes
        self._scenes: OrderedDict[str, tuple[Scene, int]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, scene: Scene, photo_bytes: int) -> str:
        """Returns the scene's id. Knowing it is the only way to the photo, so it is random and not a hash."""
        scene_id = secrets.token_urlsafe(24)
        size = photo_bytes + sum(array.nbytes for array in scene._regions.arrays().values())
        with self._lock:
            self._scenes[scene_id] = scene, size
            total = sum(own for _, own in self._scenes.values())
            while total > self._max_bytes and len(self._scenes) > 1:
                total -= self._scenes.popitem(last=False)[1][1]
        return scene_id

    def get(self, scene_id: str) -> Scene | None:
        with self._lock:
            if scene_id not in self._scenes:
                return None
            self._scenes.move_to_end(scene_id)
            return self._scenes[scene_id][0]

    def remove(self, scene_id: str) -> None:
        with self._lock:
            self._scenes.pop(scene_id, None)
