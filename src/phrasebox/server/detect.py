"""The routes that detect. An example is a box on the photo itself or on another upload, and never on a file."""

from collections.abc import Callable, Mapping
from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError, field_validator

from phrasebox.files import parse_json
from phrasebox.model import Model
from phrasebox.server import schemas
from phrasebox.server.guard import Lane
from phrasebox.server.scenes import ImageFile, SceneId, Scenes
from phrasebox.server.schemas import BLANK, MASKS, JsonPart, image_reply, image_route, json_part_route
from phrasebox.values.boxes import Box
from phrasebox.values.classes import MAX_CLASSES, MAX_EXAMPLES, ObjectClass
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo
from phrasebox.values.scene import Scene

_CLASSES = "Names, or objects with a name and more. A taught model needs none."
_THRESHOLD = "The least score of an instance. By default 0.25, or as taught."
_TILE = "Also look at tiles, for small things."


class Example(BaseModel, extra="forbid"):
    box: Box
    scene: str | None = Field(None, description="The id of the scene that it is in, if that is another.")


class NamedClass(BaseModel, extra="forbid"):
    name: str
    id: StrictInt | None = None
    synonyms: list[str] = []
    threshold: float | None = None


class Category(NamedClass):
    examples: list[Example] = Field([], max_length=MAX_EXAMPLES)
    counter_examples: list[Example] = Field([], max_length=MAX_EXAMPLES)


class DetectRequest(BaseModel, extra="forbid"):
    model_config = ConfigDict(json_schema_extra={"examples": [{"classes": ["cup", "spoon"]}]})

    classes: list[Category] | None = Field(None, max_length=MAX_CLASSES, description=_CLASSES)
    threshold: float | None = Field(None, ge=0, le=1, description=_THRESHOLD)
    tile: bool = Field(False, description=_TILE)
    masks: bool = Field(False, description=MASKS)

    # A union would give one complaint for each of its kinds.
    @field_validator("classes", mode="before", json_schema_input_type=list[str | Category] | None)
    @classmethod
    def _with_names_as_objects(cls, classes: object) -> object:
        return (
            [{"name": one} if isinstance(one, str) else one for one in classes]
            if isinstance(classes, list)
            else classes
        )

    @property
    def examples(self) -> list[Example]:
        return [example for one in self.classes or () for example in (*one.examples, *one.counter_examples)]


def add_detect_routes(router: APIRouter, model: Model, scenes: Scenes, photos: Lane, captions: Lane) -> None:
    async def detector(request: DetectRequest) -> Callable[[Photo | Scene], Grounding]:
        """The examples' scenes are looked up here, on the event loop's thread."""
        others = {one.scene: await scenes.get(one.scene) for one in request.examples if one.scene is not None}

        def detect(photo: Photo | Scene) -> Grounding:
            scene = model.encode(photo)
            classes = (
                None if request.classes is None else [_object_class(one, scene, others) for one in request.classes]
            )
            return model.detect(scene, classes, threshold=request.threshold, tile=request.tile, masks=request.masks)

        return detect

    @router.get("/classes")
    async def taught_classes() -> list[NamedClass]:
        """What the model was taught, if anything. Any of them may be sent back in `classes`."""
        return [NamedClass.model_validate(one, from_attributes=True) for one in model.classes]

    @router.post("/detect", **json_part_route("classes"))
    async def detect(
        image: ImageFile,
        classes: Annotated[JsonPart, Form(description=f"JSON. {_CLASSES}", examples=['["cup", "spoon"]'])] = "",
        threshold: Annotated[float | None, Form(ge=0, le=1, description=_THRESHOLD, **BLANK)] = None,
        tile: Annotated[bool, Form(description=_TILE)] = False,
        masks: Annotated[bool, Form(description=MASKS)] = False,
    ) -> Response:
        """Find every instance of each class in a photo. The photo is not kept."""
        listed = parse_json(classes, "classes") if classes else None
        try:
            request = DetectRequest(classes=listed, threshold=threshold, tile=tile, masks=masks)
        except ValidationError as error:
            raise RequestValidationError([one | {"loc": ("body", *one["loc"])} for one in error.errors()]) from None
        job = await detector(request)
        return JSONResponse((await photos.run(lambda: job(scenes.read(image)))).to_dict())

    @router.post("/scenes/{scene_id}/detect", response_model=schemas.Grounding)
    async def detect_in_scene(scene_id: SceneId, request: DetectRequest) -> Response:
        """Find every instance of each class in an uploaded photo."""
        encodes_more = request.masks or request.tile or request.examples or model.classes
        result = await scenes.run(scene_id, photos if encodes_more else captions, await detector(request))
        return JSONResponse(result.to_dict())

    @router.post("/scenes/{scene_id}/detect/picture", **image_route("png"))
    async def picture_of_instances(scene_id: SceneId, request: DetectRequest) -> Response:
        """The result, drawn."""
        job = await detector(request)
        return await scenes.run(scene_id, photos, lambda scene: image_reply(job(scene).draw(), "png"))


def _object_class(category: Category, own: Scene, others: Mapping[str, Scene]) -> ObjectClass:
    like, unlike = (
        [(own if one.scene is None else others[one.scene], one.box) for one in examples]
        for examples in (category.examples, category.counter_examples)
    )
    return ObjectClass(
        category.name, category.id, category.synonyms, category.threshold, examples=like, counter_examples=unlike
    )
