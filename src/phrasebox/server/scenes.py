"""Uploaded scenes, kept in a bounded amount of memory."""

import secrets
import threading

from cachetools import LRUCache

from phrasebox.values.scene import Scene


class SceneCache:
    """The least recently used go first. The newest always stays, even if it alone is over the bound."""

    def __init__(self, max_bytes: int) -> None:
        self._scenes: LRUCache[str, tuple[Scene, int]] = LRUCache(
            max_bytes, lambda entry: min(entry[0].nbytes + entry[1], max_bytes)
        )
        self._lock = threading.Lock()

    def add(self, scene: Scene, photo_bytes: int) -> str:
        """Returns the scene's id. Knowing it is the only way to the photo, so it is random and not a hash."""
        scene_id = secrets.token_urlsafe(24)
        with self._lock:
            self._scenes[scene_id] = scene, photo_bytes
        return scene_id

    def get(self, scene_id: str) -> Scene | None:
        with self._lock:
            entry = self._scenes.get(scene_id)
        return entry[0] if entry else None

    def recount(self, scene_id: str) -> None:
        """After work that may have added a layer to the scene, as its first mask does."""
        with self._lock:
            if entry := self._scenes.pop(scene_id, None):
                self._scenes[scene_id] = entry

    def remove(self, scene_id: str) -> None:
        with self._lock:
            self._scenes.pop(scene_id, None)
