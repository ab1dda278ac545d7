"""The application of `phrasebox review`, behind the same guards as that of `serve`."""

from functools import partial

from fastapi import FastAPI

from phrasebox.errors import SetupError
from phrasebox.review.records import Conflict, Unknown
from phrasebox.review.session import Session
from phrasebox.server.app import guarded_app, refuse
from phrasebox.server.lanes import Lane
from phrasebox.server.review_routes import review_routes
from phrasebox.server.settings import ServerSettings


def create_review_app(session: Session, settings: ServerSettings) -> FastAPI:
    # Each kind of work has its own queue, so that an edit never waits for the model or for a large photo.
    edits = Lane("edits", workers=2, places=64, max_body_bytes=4e6)
    images = Lane("images", workers=2, places=32, max_body_bytes=0)
    searches = Lane("searches", workers=2, places=16, max_body_bytes=1e3)

    def lane_of(path: str) -> Lane:
        return images if path.endswith("/image") else searches if path.endswith(("/suggestions", "/search")) else edits

    app = guarded_app(session.suggester.model, settings, lane_of, "review/index.html")
    for kind, status in ((Unknown, 404), (Conflict, 409), (SetupError, 507)):
        app.add_exception_handler(kind, partial(refuse, status=status))
    app.include_router(review_routes(session, settings, edits, images, searches))
    return app
