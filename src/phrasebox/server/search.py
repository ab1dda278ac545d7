"""The routes of `serve --index`. A client names no file: it gets the index's photos by the names in its hits."""

import json
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from phrasebox.errors import PhraseboxError
from phrasebox.search.index import DEFAULT_TOP, Index
from phrasebox.search.parsing import MAX_CHARACTERS
from phrasebox.server import schemas
from phrasebox.server.guard import Lane
from phrasebox.server.routes import PREVIEW_SIDE
from phrasebox.server.schemas import image_reply, image_route
from phrasebox.values.photo import open_photo

MAX_TOP = 200


class SearchRequest(BaseModel, extra="forbid"):
    text: str = Field(max_length=MAX_CHARACTERS, examples=["two dogs but no people"], description="Or a taught class.")
    top: int = Field(DEFAULT_TOP, ge=1, le=MAX_TOP, description="The most hits to give.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least score of a hit.")


class Hit(BaseModel):
    image: str
    score: float
    grounding: schemas.Grounding  # type: ignore[valid-type]


class Hits(BaseModel):
    hits: list[Hit]
    note: str | None = Field(description="Why there are no hits, or why they have no boxes.")


def add_search_routes(router: APIRouter, index: Index, searches: Lane, photos: Lane) -> None:
    @router.post("/search", response_model=Hits)
    async def search(request: SearchRequest) -> Response:
        """The photos of the server's index of which a text is true, best first."""
        hits = await searches.run(lambda: index.search(request.text, top=request.top, threshold=request.threshold))
        # In ASCII, since a file's name need not be valid Unicode.
        reply = json.dumps({"hits": [hit.to_dict() for hit in hits], "note": hits.note})
        return Response(reply, media_type="application/json")

    @router.get("/search/photo", **image_route("jpeg"))
    async def indexed_photo(image: Annotated[str, Query(description="As a hit names it.")]) -> Response:
        """A photo of the index, upright and at most 1600 pixels a side."""

        def preview() -> Response:
            if not (path := index.path_of(image)):
                raise HTTPException(404, "the index has no such photo")
            try:
                return image_reply(open_photo(path).thumbnail(PREVIEW_SIDE), "jpeg")
            except PhraseboxError:  # Its message would tell where the server keeps its files.
                raise HTTPException(404, "the photo can no longer be read") from None

        return await photos.run(preview)
