"""Requests and replies: their bodies, and how the OpenAPI document shows them."""

import io
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi.security import HTTPBearer
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, create_model
from starlette.datastructures import UploadFile

from phrasebox import __version__
from phrasebox.language.checks import MAX_CHARACTERS, MAX_PHRASES
from phrasebox.model import MAX_TOP_K, Model
from phrasebox.server.settings import ServerSettings
from phrasebox.values import grounding
from phrasebox.values.boxes import Box
from phrasebox.values.classes import THRESHOLD

MAX_BOXES = 100
EXAMPLE_CAPTION = "a spoon on a saucer"
MASKS = "Adds a mask to each instance."
BLANK: dict[str, Any] = {"examples": [""]}
"""For a form's field. Without it, /docs makes up a value and sends that."""
Span = Annotated[list[StrictInt], Field(min_length=2, max_length=2, description="code points, end excluded")]
_GUARD_PROBLEMS = {
    400: "The request cannot be parsed, or its Host is not allowed.",
    401: "The bearer token is missing or wrong.",
    403: "The Origin is not allowed.",
    413: "The request is too large.",
    503: "The queue is full. Retry-After says when to try again.",
}


class GroundRequest(BaseModel, extra="forbid"):
    # /docs sends the example as it stands. Without one, it makes up a value for every field.
    model_config = ConfigDict(json_schema_extra={"examples": [{"caption": EXAMPLE_CAPTION}]})

    caption: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    spans: list[Span] | None = Field(None, max_length=MAX_PHRASES, description="The phrases to ground.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least presence that gets a box.")
    top_k: int | None = Field(None, ge=1, le=MAX_TOP_K, description="Adds ranked candidates to each phrase.")
    masks: bool = Field(False, description=MASKS)


class SegmentRequest(BaseModel, extra="forbid"):
    boxes: list[Box] = Field(
        max_length=MAX_BOXES, description="[left, top, right, bottom] in pixels.", examples=[[[10, 10, 200, 150]]]
    )


class RunLengths(BaseModel):
    """A mask as COCO's compressed run lengths."""

    size: tuple[int, int] = Field(description="height, width")
    counts: str


class Masks(BaseModel):
    masks: list[RunLengths]


class Instance(BaseModel):
    box: Box
    score: float
    mask: RunLengths | None = None


# The reply's fields are the result's own, so the two cannot drift apart.
def _fields_of(kind: type, **changed: Any) -> dict[str, Any]:
    shown = (part for part in fields(kind) if not part.name.startswith("_"))
    return {
        part.name: (changed.get(part.name, part.type), ... if part.default is MISSING else part.default)
        for part in shown
    }


Phrase: Any = create_model(
    "Phrase", **_fields_of(grounding.Phrase, instances=list[Instance], candidates=list[Instance] | None)
)
Grounding = create_model(
    "Grounding", format_version=(int, ...), **_fields_of(grounding.Grounding, phrases=list[Phrase])
)


class UploadedScene(BaseModel):
    id: str
    width: int
    height: int


class Health(BaseModel):
    status: str
    version: str
    model: str
    threshold: float = Field(description="The default of the routes that ground.")
    class_threshold: float = Field(description="The default of those that detect, for untaught classes.")
    is_taught: bool = Field(description="The model detects classes of its own.")
    has_index: bool

    @classmethod
    def of(cls, model: Model, has_index: bool = False) -> "Health":
        return cls(
            status="ok",
            version=__version__,
            model=model.name,
            threshold=model.threshold,
            class_threshold=THRESHOLD,
            is_taught=bool(model.classes),
            has_index=has_index,
        )


class Problem(BaseModel):
    detail: str


def v1_router(settings: ServerSettings, problems: Mapping[int, str]) -> APIRouter:
    """`problems` describes the refusals that its routes add to the guard's."""
    described = sorted({**_GUARD_PROBLEMS, **problems}.items())
    return APIRouter(
        prefix="/v1",
        responses={code: {"model": Problem, "description": text} for code, text in described},
        # The guard checks the token. This tells the OpenAPI document of it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if settings.token else [],
    )


def _as_text(part: object) -> object:
    return part.file.read().decode("utf-8-sig") if isinstance(part, UploadFile) else part


JsonPart = Annotated[str, BeforeValidator(_as_text)]
"""A form's field that holds JSON. It may also come as a file, which is how /docs sends it."""


def json_part_route(name: str) -> dict[str, Any]:
    """Without this, /docs would send the items of a list with commas between them."""
    form = {"multipart/form-data": {"encoding": {name: {"contentType": "application/json"}}}}
    return {"response_model": Grounding, "openapi_extra": {"requestBody": {"content": form}}}


def image_route(kind: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {f"image/{kind}": {}}}}}


def image_reply(image: Image.Image, kind: str) -> Response:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=90)
    return Response(buffer.getvalue(), media_type=f"image/{kind}")
