"""The routes under /v1."""

import secrets
from collections.abc import Callable
from typing import Annotated, Any

from cachetools import LRUCache
from fastapi import APIRouter, File, Form, HTTPException, Response, UploadFile
from fastapi.responses import JSONResponse

from phrasebox.files import parse_json
from phrasebox.language.checks import MAX_CHARACTERS
from phrasebox.masking import checked_prompts
from phrasebox.model import MAX_TOP_K, Model
from phrasebox.server import schemas
from phrasebox.server.guard import Lane, Result
from phrasebox.server.schemas import image_reply, image_route, v1_router
from phrasebox.server.settings import ServerSettings
from phrasebox.values.grounding import Grounding
from phrasebox.values.masks import Mask
from phrasebox.values.photo import Photo, photo_from_bytes
from phrasebox.values.scene import Scene

PREVIEW_SIDE = 1600
_PROBLEMS = {404: "The scene is unknown, or has left the cache.", 422: "The photo, the caption or an option is bad."}
_BLANK: dict[str, Any] = {"examples": [""]}  # Or /docs makes up a value for the field, and sends that.
ImageFile = Annotated[UploadFile, File(description="JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP.")]


def api_routes(model: Model, settings: ServerSettings, photos: Lane, captions: Lane) -> APIRouter:
    scenes = SceneCache(settings.cache_mb * 10**6)
    router = v1_router(settings, _PROBLEMS)

    def uploaded(image: UploadFile) -> Photo:
        return photo_from_bytes(image.file.read(), "the image", settings.max_megapixels * 1e6)

    def scene_of(scene_id: str) -> Scene:
        if scene := scenes.get(scene_id):
            return scene
        raise HTTPException(404, "this scene is unknown or has left the cache; upload the photo again")

    async def with_scene(scene_id: str, lane: Lane, job: Callable[[Scene], Result]) -> Result:
        scene = scene_of(scene_id)
        try:
            return await lane.run(lambda: job(scene))
        finally:
            scenes.recount(scene_id)

    def grounded(scene: Scene, request: schemas.GroundRequest) -> Grounding:
        return model.ground(scene, **request.model_dump())

    @router.post("/ground", response_model=schemas.Grounding)
    async def ground(
        image: ImageFile,
        caption: Annotated[str, Form(max_length=MAX_CHARACTERS, examples=[schemas.EXAMPLE_CAPTION])],
        spans: Annotated[str | None, Form(description="JSON, such as [[0, 6], [30, 35]].", **_BLANK)] = None,
        threshold: Annotated[float | None, Form(ge=0, le=1, **_BLANK)] = None,
        top_k: Annotated[int | None, Form(ge=1, le=MAX_TOP_K, **_BLANK)] = None,
        masks: Annotated[bool, Form(description="Adds a mask to each instance.")] = False,
    ) -> Response:
        """Ground one caption in a photo. Nothing is kept."""
        pairs = parse_json(spans, "spans") if spans else None
        result = await photos.run(
            lambda: model.ground(uploaded(image), caption, spans=pairs, threshold=threshold, top_k=top_k, masks=masks)
        )
        return JSONResponse(result.to_dict())

    @router.post("/scenes", status_code=201)
    async def upload(image: ImageFile) -> schemas.UploadedScene:
        """Encode a photo once, to ask about it many times."""
        scene = await photos.run(lambda: model.encode(uploaded(image)))
        return schemas.UploadedScene(id=scenes.add(scene, image.size or 0), width=scene.width, height=scene.height)

    @router.post("/scenes/{scene_id}/ground", response_model=schemas.Grounding)
    async def ground_in_scene(scene_id: str, request: schemas.GroundRequest) -> Response:
        """Ground a caption in an uploaded photo."""
        lane = photos if request.masks else captions  # The first mask encodes the photo once more.
        return JSONResponse((await with_scene(scene_id, lane, lambda scene: grounded(scene, request))).to_dict())

    @router.post("/scenes/{scene_id}/segment", response_model=schemas.Masks)
    async def segment(scene_id: str, request: schemas.SegmentRequest) -> Response:
        """A mask for each of your own boxes in an uploaded photo."""
        scene = scene_of(scene_id)
        boxes = checked_prompts(request.boxes, scene.width, scene.height)
        masks = await with_scene(
            scene_id, photos, lambda scene: [Mask.of(model.segment(scene, [box])[0]).to_dict() for box in boxes]
        )
        return JSONResponse({"masks": masks})

    @router.post("/scenes/{scene_id}/picture", **image_route("png"))
    async def picture(scene_id: str, request: schemas.GroundRequest) -> Response:
        """The result, drawn."""
        return await with_scene(scene_id, photos, lambda scene: image_reply(grounded(scene, request).draw(), "png"))

    @router.get("/scenes/{scene_id}/photo", **image_route("jpeg"))
    async def preview(scene_id: str) -> Response:
        """The upright photo, at most 1600 pixels a side, in a format that every browser shows."""
        scene = scene_of(scene_id)
        return await photos.run(lambda: image_reply(scene.thumbnail(PREVIEW_SIDE), "jpeg"))

    @router.delete("/scenes/{scene_id}", status_code=204)
    async def forget(scene_id: str) -> None:
        """Drop a photo from the server's memory now."""
        scene_of(scene_id)
        scenes.remove(scene_id)

    return router


class SceneCache:
    """An LRU cache of uploads, for the event loop's thread alone. The newest stays, even if it is over the bound."""

    def __init__(self, max_bytes: int) -> None:
        self._scenes: LRUCache[str, tuple[Scene, int]] = LRUCache(
            max_bytes, lambda entry: min(entry[0].nbytes + entry[1], max_bytes)
        )

    def add(self, scene: Scene, photo_bytes: int) -> str:
        """Returns the scene's id. Knowing it is the only way to the photo, so it is random and not a hash."""
        scene_id = secrets.token_urlsafe(24)
        self._scenes[scene_id] = scene, photo_bytes
        return scene_id

    def get(self, scene_id: str) -> Scene | None:
        entry = self._scenes.get(scene_id)
        return entry[0] if entry else None

    def recount(self, scene_id: str) -> None:
        """After work that may have added a layer to the scene, as its first mask does."""
        if entry := self._scenes.pop(scene_id, None):
            self._scenes[scene_id] = entry

    def remove(self, scene_id: str) -> None:
        self._scenes.pop(scene_id, None)
