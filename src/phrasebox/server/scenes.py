"""The photos that clients have uploaded, by id."""

import secrets
from collections.abc import Callable
from typing import Annotated

from cachetools import LRUCache
from fastapi import File, HTTPException, Path, UploadFile

from phrasebox.files import example_photos
from phrasebox.model import Model
from phrasebox.server.guard import Lane, Result
from phrasebox.server.settings import ServerSettings
from phrasebox.values.photo import Photo, photo_from_bytes
from phrasebox.values.scene import Scene

_EXAMPLES = example_photos()
ImageFile = Annotated[UploadFile, File(description="JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP.")]
SceneId = Annotated[
    str,
    Path(
        description=f"From an upload, or one of {', '.join(_EXAMPLES)}.",
        openapi_examples={"coffee": {"value": "example:coffee"}},
    ),
]


class Scenes:
    """An LRU cache, for the event loop's thread alone. The newest stays, even if it is over the bound."""

    def __init__(self, model: Model, settings: ServerSettings, photos: Lane) -> None:
        self._model, self._photos, self._max_pixels = model, photos, settings.max_megapixels * 1e6
        max_bytes = settings.cache_mb * 10**6
        self._scenes: LRUCache[str, tuple[Scene, int]] = LRUCache(
            max_bytes, lambda entry: min(entry[0].nbytes + entry[1], max_bytes)
        )

    def read(self, image: UploadFile) -> Photo:
        """Any thread may call this one."""
        return photo_from_bytes(image.file.read(), "the image", self._max_pixels)

    async def add(self, image: UploadFile) -> tuple[str, Scene]:
        """With the scene's id. Knowing it is the only way to the photo, so it is random and not a hash."""
        scene = await self._photos.run(lambda: self._model.encode(self.read(image)))
        scene_id = secrets.token_urlsafe(24)
        self._scenes[scene_id] = scene, image.size or 0
        return scene_id, scene

    async def get(self, scene_id: str) -> Scene:
        self._check_known(scene_id)
        if scene_id not in self._scenes:
            path = _EXAMPLES[scene_id]
            self._scenes[scene_id] = await self._photos.run(lambda: self._model.encode(path)), path.stat().st_size
        return self._scenes[scene_id][0]

    async def run(self, scene_id: str, lane: Lane, job: Callable[[Scene], Result]) -> Result:
        """Its size is counted again afterwards, since a job may add a layer to it, as its first mask does."""
        scene = await self.get(scene_id)
        try:
            return await lane.run(lambda: job(scene))
        finally:
            if entry := self._scenes.pop(scene_id, None):
                self._scenes[scene_id] = entry

    def remove(self, scene_id: str) -> None:
        self._check_known(scene_id)
        self._scenes.pop(scene_id, None)

    def _check_known(self, scene_id: str) -> None:
        if scene_id not in self._scenes and scene_id not in _EXAMPLES:
            raise HTTPException(404, "this scene is unknown or has left the cache; upload the photo again")
