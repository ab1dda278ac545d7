"""The routes of `serve --index`. A client names no file: it gets the index's photos by the names in its hits."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from phrasebox.errors import PhraseboxError
from phrasebox.search.index import DEFAULT_TOP, Index, SearchQuery
from phrasebox.search.parsing import MAX_CHARACTERS
from phrasebox.server import schemas
from phrasebox.server.guard import Lane
from phrasebox.server.routes import PREVIEW_SIDE
from phrasebox.server.scenes import Scenes
from phrasebox.server.schemas import image_reply, image_route
from phrasebox.values.boxes import Box
from phrasebox.values.classes import ObjectClass
from phrasebox.values.photo import Photo, open_photo
from phrasebox.values.scene import Scene

MAX_TOP = 200


class SearchRequest(BaseModel, extra="forbid"):
    # At a threshold of 0 the example has hits in any index.
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "a person", "top": 5, "threshold": 0}]})

    text: str | None = Field(None, max_length=MAX_CHARACTERS, description="A sentence, or a taught class.")
    image: str | None = Field(None, description="Find photos like this one of the index, as a hit names it.")
    scene: str | None = Field(None, description="Find photos like this upload.")
    box: Box | None = Field(None, description="With image or scene: look for the thing in this box, in pixels.")
    top: int = Field(DEFAULT_TOP, ge=1, le=MAX_TOP, description="The most hits to give.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least score of a hit. 0 gives the nearest.")

    @model_validator(mode="after")
    def _asks_for_one_thing(self) -> Self:
        if [self.text, self.image, self.scene].count(None) != 2 or (self.box and self.text is not None):
            raise PhraseboxError("give one of text, image and scene; a box goes with image or scene")
        return self


class Hit(BaseModel):
    image: str = Field(description="A photo's name, or a frame's, such as \"clip.mp4#t=1.5\".")
    video: str | None = Field(description="A frame's video. Null for a photo, as the three times are.")
    seconds: float | None = Field(description="The frame's time in its video.")
    start_seconds: float | None = Field(description="That of the first in its run of like frames, which has one hit.")
    end_seconds: float | None = Field(description="That of the last.")
    score: float
    grounding: schemas.Grounding  # type: ignore[valid-type]


class Hits(BaseModel):
    hits: list[Hit]
    note: str | None = Field(description="Why there are no hits, or why they have no boxes.")


def add_search_routes(
    router: APIRouter, index: Index, scenes: Scenes, searches: Lane, previews: Lane, *, is_public: bool
) -> None:
    """The OpenAPI document needs no token, so only with `is_public` does its example name a photo."""
    first_name = index.first_name() if is_public else None
    examples: Any = {"first": {"value": first_name}} if first_name and first_name.isprintable() else None

    def indexed(image: str) -> Photo:
        if not (path := index.path_of(image)):
            raise HTTPException(404, "the index has no such photo")
        with _as_unreadable():
            return replace(open_photo(path), name="the photo")

    def query_of(request: SearchRequest, scene: Scene | None) -> SearchQuery:
        if request.text is not None:
            return request.text
        photo = scene or indexed(request.image or "")
        return ObjectClass("example", examples=[(photo, request.box)]) if request.box else photo

    @router.post("/search", response_model=Hits)
    async def search(request: SearchRequest) -> Response:
        """The photos of the server's index of which a text is true, or that are like a photo or a box. Best first."""
        scene = None if request.scene is None else await scenes.get(request.scene)
        hits = await searches.run(
            lambda: index.search(query_of(request, scene), top=request.top, threshold=request.threshold)
        )
        # In ASCII, since a file's name need not be valid Unicode.
        reply = json.dumps({"hits": [hit.to_dict() for hit in hits], "note": hits.note})
        return Response(reply, media_type="application/json")

    @router.get("/search/photo", **image_route("jpeg"))
    async def indexed_photo(
        request: Request,
        image: Annotated[str, Query(description="As a hit names it.", openapi_examples=examples)],
        side: Annotated[int, Query(ge=16, le=PREVIEW_SIDE)] = PREVIEW_SIDE,
    ) -> Response:
        """A photo of the index, upright and at most `side` pixels a side."""
        # Starlette replaces the bytes of a name that is not UTF-8.
        image = dict(parse_qsl(request.url.query, errors="surrogateescape")).get("image", image)

        def preview() -> Response:
            with _as_unreadable():
                return image_reply(indexed(image).thumbnail(side), "jpeg")

        return await previews.run(preview)


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except PhraseboxError:  # Its message would tell where the server keeps its files.
        raise HTTPException(404, "the photo can no longer be read") from None
