"""The routes that take photos in, and ground captions in them."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.responses import JSONResponse

from phrasebox.files import parse_json
from phrasebox.language.checks import MAX_CHARACTERS
from phrasebox.masking import checked_prompts
from phrasebox.model import MAX_TOP_K, Model
from phrasebox.server import schemas
from phrasebox.server.guard import Lane
from phrasebox.server.scenes import ImageFile, SceneId, Scenes
from phrasebox.server.schemas import BLANK, MASKS, JsonPart, image_reply, image_route, json_part_route
from phrasebox.values.grounding import Grounding
from phrasebox.values.masks import Mask
from phrasebox.values.scene import Scene

PREVIEW_SIDE = 1600


def add_ground_routes(router: APIRouter, model: Model, scenes: Scenes, photos: Lane, captions: Lane) -> None:
    def grounded(scene: Scene, request: schemas.GroundRequest) -> Grounding:
        return model.ground(scene, **request.model_dump())

    @router.post("/ground", **json_part_route("spans"))
    async def ground(
        image: ImageFile,
        caption: Annotated[str, Form(max_length=MAX_CHARACTERS, examples=[schemas.EXAMPLE_CAPTION])],
        spans: Annotated[JsonPart, Form(description="JSON, such as [[0, 6], [30, 35]].", **BLANK)] = "",
        threshold: Annotated[float | None, Form(ge=0, le=1, **BLANK)] = None,
        top_k: Annotated[int | None, Form(ge=1, le=MAX_TOP_K, **BLANK)] = None,
        masks: Annotated[bool, Form(description=MASKS)] = False,
    ) -> Response:
        """Ground one caption in a photo. Nothing is kept."""
        pairs = parse_json(spans, "spans") if spans else None
        result = await photos.run(
            lambda: model.ground(
                scenes.read(image), caption, spans=pairs, threshold=threshold, top_k=top_k, masks=masks
            )
        )
        return JSONResponse(result.to_dict())

    @router.post("/scenes", status_code=201)
    async def upload(image: ImageFile) -> schemas.UploadedScene:
        """Encode a photo once, to ask about it many times."""
        scene_id, scene = await scenes.add(image)
        return schemas.UploadedScene(id=scene_id, width=scene.width, height=scene.height)

    @router.post("/scenes/{scene_id}/ground", response_model=schemas.Grounding)
    async def ground_in_scene(scene_id: SceneId, request: schemas.GroundRequest) -> Response:
        """Ground a caption in an uploaded photo."""
        lane = photos if request.masks else captions  # The first mask encodes the photo once more.
        return JSONResponse((await scenes.run(scene_id, lane, lambda scene: grounded(scene, request))).to_dict())

    @router.post("/scenes/{scene_id}/segment", response_model=schemas.Masks)
    async def segment(scene_id: SceneId, request: schemas.SegmentRequest) -> Response:
        """A mask for each of your own boxes in an uploaded photo."""
        scene = await scenes.get(scene_id)
        boxes = checked_prompts(request.boxes, scene.width, scene.height)
        masks = await scenes.run(
            scene_id, photos, lambda scene: [Mask.of(model.segment(scene, [box])[0]).to_dict() for box in boxes]
        )
        return JSONResponse({"masks": masks})

    @router.post("/scenes/{scene_id}/picture", **image_route("png"))
    async def picture(scene_id: SceneId, request: schemas.GroundRequest) -> Response:
        """The result, drawn."""
        return await scenes.run(scene_id, photos, lambda scene: image_reply(grounded(scene, request).draw(), "png"))

    @router.get("/scenes/{scene_id}/photo", **image_route("jpeg"))
    async def preview(scene_id: SceneId) -> Response:
        """The upright photo, at most 1600 pixels a side, in a format that every browser shows."""
        scene = await scenes.get(scene_id)
        return await photos.run(lambda: image_reply(scene.thumbnail(PREVIEW_SIDE), "jpeg"))

    @router.delete("/scenes/{scene_id}", status_code=204)
    async def forget(scene_id: SceneId) -> None:
        """Drop a photo from the server's memory now."""
        scenes.remove(scene_id)
