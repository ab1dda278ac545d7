"""The application: the API, the page, and the guards around them."""

import json
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from phrasebox import __version__
from phrasebox.errors import PhraseboxError
from phrasebox.files import ASSETS
from phrasebox.model import Model
from phrasebox.server import schemas
from phrasebox.server.detect import add_detect_routes
from phrasebox.server.guard import Guard, Lane
from phrasebox.server.routes import add_ground_routes
from phrasebox.server.scenes import Scenes
from phrasebox.server.settings import ServerSettings

if TYPE_CHECKING:
    from phrasebox.search.index import Index

_PAGE = Path(__file__).parent / "page"
_PROBLEMS = {404: "The scene or the photo is unknown, or is gone.", 422: "The photo, the words or an option is bad."}


def create_app(model: Model, settings: ServerSettings, index: "Index | None" = None) -> FastAPI:
    # One encoding takes all the cores, so a second worker would only slow both. A second worker for captions keeps
    # one very long caption from holding up the rest.
    photos = Lane("photos", workers=1, places=settings.queue, max_body_bytes=settings.max_upload_mb * 1e6)
    captions = Lane("captions", workers=2, places=8 * settings.queue, max_body_bytes=0.25e6)
    searches = Lane("searches", workers=2, places=settings.queue, max_body_bytes=0.25e6)
    previews = Lane("previews", workers=2, places=32, max_body_bytes=0)

    def lane_of(path: str) -> Lane:
        if path.startswith("/v1/search"):
            return searches if path == "/v1/search" else previews
        if path.startswith(("/v1/classes", "/v1/label-studio/")):
            return photos if path.endswith("/predict") else captions
        return captions if path.startswith("/v1/scenes/") and not path.endswith(("/picture", "/photo")) else photos

    app = guarded_app(schemas.Health.of(model, has_index=index is not None), settings, lane_of, "ground/index.html")
    router, scenes = schemas.v1_router(settings, _PROBLEMS), Scenes(model, settings, photos)
    add_ground_routes(router, model, scenes, photos, captions)
    add_detect_routes(router, model, scenes, photos, captions)
    if index is not None:
        from phrasebox.server.search import add_search_routes

        add_search_routes(router, index, scenes, searches, previews, is_public=not settings.token)
        _add_page(app, "/search", "search/index.html")
    if settings.label_studio:
        from phrasebox.server.studio_routes import add_studio_routes

        add_studio_routes(router, model, settings, photos, captions)
    app.include_router(router)
    app.mount("/examples", StaticFiles(directory=ASSETS / "examples"))
    return app


def _add_page(app: FastAPI, path: str, file: str) -> None:
    app.add_api_route(path, lambda: FileResponse(_PAGE / file), include_in_schema=False)


def guarded_app(
    state: schemas.Health, settings: ServerSettings, lane_of: Callable[[str], Lane], front_page: str
) -> FastAPI:
    """Without /v1's routes. `lane_of` gives the queue for each of their paths."""
    app = FastAPIOffline(title="phrasebox", version=__version__, redoc_url=None, redirect_slashes=False)
    app.add_exception_handler(PhraseboxError, refuse)
    app.add_exception_handler(RequestValidationError, refuse)

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers while the server is up, whatever its queues hold. It needs no token."""
        return state

    _add_page(app, "/", front_page)
    mimetypes.add_type("text/javascript", ".js")  # Windows may list another type, which browsers refuse for modules.
    app.mount("/page", StaticFiles(directory=_PAGE))

    app.add_middleware(Guard, settings=settings, lane_of=lane_of)
    # Outermost, so that a web app can read the guard's refusals too.
    app.add_middleware(
        CORSMiddleware,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["Authorization"],
        expose_headers=["Retry-After"],
    )
    return app


async def refuse(_request: Request, error: Exception, status: int = 422) -> Response:
    """Every refusal is one line under "detail". FastAPI's own would echo the input, which may be a whole photo."""
    detail = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc'][1:] or first['loc']))}: {first['msg']}"
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")
