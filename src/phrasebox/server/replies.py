"""What the routes of `serve` and of `review` have in common."""

import io
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Depends, Response
from fastapi.security import HTTPBearer
from PIL import Image

from phrasebox.server import schemas
from phrasebox.server.settings import ServerSettings

_GUARD_PROBLEMS = {
    400: "The request cannot be parsed, or its Host is not allowed.",
    401: "The bearer token is missing or wrong.",
    403: "The Origin is not allowed.",
    413: "The request is too large.",
    503: "The queue is full. Retry-After says when to try again.",
}


def v1_router(settings: ServerSettings, problems: Mapping[int, str]) -> APIRouter:
    """`problems` describes the refusals that its routes add to the guard's."""
    described = sorted({**_GUARD_PROBLEMS, **problems}.items())
    return APIRouter(
        prefix="/v1",
        responses={code: {"model": schemas.Problem, "description": text} for code, text in described},
        # The guard checks the token. This tells the OpenAPI document of it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if settings.token else [],
    )


def image_route(kind: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {f"image/{kind}": {}}}}}


def image_reply(image: Image.Image, kind: str) -> Response:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=90)
    return Response(buffer.getvalue(), media_type=f"image/{kind}")
