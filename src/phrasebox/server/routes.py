"""The routes under /v1."""

import io
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, HTTPException, Response, UploadFile
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from PIL import Image

from phrasebox.files import parse_json
from phrasebox.grounders.masking import checked_prompts
from phrasebox.grounders.pipeline import MAX_TOP_K
from phrasebox.language.checks import MAX_CHARACTERS
from phrasebox.model import Model
from phrasebox.server import schemas
from phrasebox.server.lanes import Lane
from phrasebox.server.scenes import SceneCache
from phrasebox.server.settings import ServerSettings
from phrasebox.values.grounding import Grounding
from phrasebox.values.masks import Mask
from phrasebox.values.photo import Photo, photo_from_bytes
from phrasebox.values.scene import Scene

PREVIEW_SIDE = 1600
_PROBLEMS = {
    400: "The request cannot be parsed, or its Host is not allowed.",
    401: "The bearer token is missing or wrong.",
    403: "The Origin is not allowed.",
    404: "The scene is unknown, or has left the cache.",
    413: "The request is too large.",
    422: "The photo, the caption or an option is bad.",
    503: "The queue is full. Retry-After says when to try again.",
}
ImageFile = Annotated[UploadFile, File(description="JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP.")]


def api_routes(model: Model, settings: ServerSettings, photos: Lane, captions: Lane) -> APIRouter:
    scenes = SceneCache(settings.cache_mb * 10**6)
    router = APIRouter(
        prefix="/v1",
        responses={code: {"model": schemas.Problem, "description": text} for code, text in _PROBLEMS.items()},
        # The guard checks the token. This tells the OpenAPI document of it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if settings.token else [],
    )

    def uploaded(image: UploadFile) -> Photo:
        return photo_from_bytes(image.file.read(), "the image", settings.max_megapixels * 1e6)

    def scene_of(scene_id: str) -> Scene:
        if scene := scenes.get(scene_id):
            return scene
        raise HTTPException(404, "this scene is unknown or has left the cache; upload the photo again")

    def grounded(scene: Scene, request: schemas.GroundRequest) -> Grounding:
        return model.ground(scene, **request.model_dump())

    @router.post("/ground", response_model=schemas.Grounding)
    async def ground(
        image: ImageFile,
        caption: Annotated[str, Form(max_length=MAX_CHARACTERS)],
        spans: Annotated[str | None, Form(description="JSON, such as [[0, 6], [30, 35]].")] = None,
        threshold: Annotated[float | None, Form(ge=0, le=1)] = None,
        top_k: Annotated[int | None, Form(ge=1, le=MAX_TOP_K)] = None,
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
        scene = scene_of(scene_id)
        lane = photos if request.masks else captions  # The first mask encodes the photo once more.
        return JSONResponse((await lane.run(lambda: grounded(scene, request))).to_dict())

    @router.post("/scenes/{scene_id}/segment", response_model=schemas.Masks)
    async def segment(scene_id: str, request: schemas.SegmentRequest) -> Response:
        """A mask for each of your own boxes in an uploaded photo."""
        scene = scene_of(scene_id)
        boxes = checked_prompts(request.boxes, scene.width, scene.height)
        masks = await photos.run(lambda: [Mask.of(model.segment(scene, [box])[0]).to_dict() for box in boxes])
        return JSONResponse({"masks": masks})

    @router.post("/scenes/{scene_id}/picture", **image_reply("png"))
    async def picture(scene_id: str, request: schemas.GroundRequest) -> Response:
        """The result, drawn."""
        scene = scene_of(scene_id)
        return await photos.run(lambda: image_response(grounded(scene, request).draw(), "png"))

    @router.get("/scenes/{scene_id}/photo", **image_reply("jpeg"))
    async def preview(scene_id: str) -> Response:
        """The upright photo, at most 1600 pixels a side, in a format that every browser shows."""
        scene = scene_of(scene_id)
        return await photos.run(lambda: image_response(scene.thumbnail(PREVIEW_SIDE), "jpeg"))

    @router.delete("/scenes/{scene_id}", status_code=204)
    async def forget(scene_id: str) -> None:
        """Drop a photo from the server's memory now."""
        scene_of(scene_id)
        scenes.remove(scene_id)

    return router


def image_reply(kind: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {f"image/{kind}": {}}}}}


def image_response(image: Image.Image, kind: str) -> Response:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=90)
    return Response(buffer.getvalue(), media_type=f"image/{kind}")
