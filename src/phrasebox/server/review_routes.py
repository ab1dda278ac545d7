"""The application of `phrasebox review`, behind the same guards as `serve`. Photos go by id, and never by path."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse

from phrasebox.errors import SetupError
from phrasebox.language.checks import MAX_CHARACTERS
from phrasebox.review import checking, exports, lessons
from phrasebox.review.classes import as_object_class
from phrasebox.review.jobs import Job
from phrasebox.review.photos import Order
from phrasebox.review.records import Conflict, PhotoRecord, Unknown, printable
from phrasebox.review.session import Session
from phrasebox.server import review_schemas as schemas
from phrasebox.server.app import guarded_app, refuse
from phrasebox.server.guard import Lane
from phrasebox.server.schemas import Health, image_reply, image_route, v1_router
from phrasebox.server.settings import ServerSettings

_PROBLEMS = {
    404: "Nothing has that id.",
    409: "It would overwrite a change from another tab, or a job is under way.",
    410: "The server now has another project open.",
    422: "A box, a name or an option is bad, or the photo cannot be read.",
    507: "The project cannot be written, or the machine is not ready.",
}
Id = Annotated[int, Path(ge=0, le=schemas.MAX_ID)]


def _routes(session: Session, settings: ServerSettings, edits: Lane, images: Lane, searches: Lane) -> APIRouter:
    photos, classes, ahead = session.project.photos, session.project.classes, session.ahead

    async def check_project(project: Annotated[str | None, Query(description="The project's id.")] = None) -> None:
        # A tab may outlive its server, and the next server on that port numbers other photos in the same way.
        if project not in (None, session.project.id):
            raise HTTPException(410, "the server now has another project open; start it on this one again, or reload")

    router = v1_router(settings, _PROBLEMS)
    router.dependencies.append(Depends(check_project))

    @router.get("/project")
    async def state() -> schemas.ProjectState:
        """The classes, the counts, the last lesson and the latest job."""
        return await edits.run(lambda: _state_of(session))

    @router.get("/photos")
    async def listed(
        class_id: Annotated[int | None, Query(ge=0, le=schemas.MAX_ID)] = None,
        reviewed: bool | None = None,
        order: Order = "name",
    ) -> list[int]:
        """The photos' ids. A class counts where it has a box or a suggestion. Reviewed means for every class."""
        return await edits.run(lambda: photos.ids(class_id, reviewed, order))

    @router.get("/search")
    async def search(text: Annotated[str, Query(min_length=1, max_length=MAX_CHARACTERS)]) -> list[int]:
        """The ids of the photos that fit a sentence, best first. It needs an index."""
        return await searches.run(lambda: session.found(text))

    @router.post("/records")
    async def records(wanted: schemas.PhotoIds) -> list[PhotoRecord]:
        """Several photos as they are stored, without waiting for the model."""
        return await edits.run(lambda: list(map(photos.checked_record, wanted.ids)))

    @router.put("/photos/{photo_id}")
    async def decide(photo_id: Id, edit: schemas.Edit) -> PhotoRecord:
        """Replace the decisions on a photo. They are on the disk when the reply comes."""
        return await edits.run(lambda: photos.decide(photo_id, edit.revision, edit.decisions))

    @router.post("/photos/{photo_id}/restart", status_code=204)
    async def start_again(photo_id: Id) -> None:
        """Go on with the photo that has replaced this one. The old one's decisions are set aside until it returns."""
        await edits.run(lambda: photos.files.start_again(photo_id))

    @router.post("/confirm", status_code=204)
    async def confirm(request: schemas.Confirmation) -> None:
        """Mark many photos as reviewed, with the boxes that they have."""
        await edits.run(lambda: photos.confirm(request.photos, request.newest_class))

    @router.post("/photos/{photo_id}/suggestions")
    async def suggest(photo_id: Id) -> PhotoRecord:
        """The photo, once its suggestions are up to date."""
        return await searches.run(lambda: session.with_suggestions(photo_id))

    @router.get("/photos/{photo_id}/image", **image_route("jpeg"))
    async def image(photo_id: Id, side: Annotated[int, Query(ge=16, le=8192)] = 2048) -> Response:
        """The upright photo, at most `side` pixels a side."""
        return await images.run(lambda: image_reply(photos.files.open(photo_id).thumbnail(side), "jpeg"))

    @router.put("/upcoming", status_code=204)
    async def upcoming(wanted: schemas.PhotoIds) -> None:
        """Have these photos encoded next."""
        ahead.start_from(wanted.ids)

    @router.post("/classes", status_code=201)
    async def add_class(category: schemas.NewClass) -> int:
        """Gives the new class's id."""
        return await edits.run(lambda: classes.add(category.name, category.description, category.threshold))

    @router.put("/classes/{class_id}", status_code=204)
    async def change_class(class_id: Id, category: schemas.ChangedClass) -> None:
        """Its boxes stay with it."""
        await edits.run(lambda: classes.change(class_id, **category.model_dump()))

    @router.delete("/classes/{class_id}", status_code=204)
    async def remove_class(class_id: Id) -> None:
        """Only a class without boxes can go."""
        await edits.run(lambda: classes.remove(class_id))

    @router.post("/teach", status_code=202)
    async def teach() -> Job:
        """Start to learn from the reviewed photos. /v1/project tells how the job goes."""
        return await edits.run(session.teach)

    @router.post("/check", status_code=202)
    async def check_labels() -> Job:
        """Start to look for wrong and missing boxes on the labelled photos."""
        return await edits.run(session.check_labels)

    @router.post("/exports", status_code=202)
    async def export(request: schemas.ExportRequest) -> Job:
        """Start to write a new folder in the project's `exports`."""
        return await edits.run(lambda: session.export(exports.ExportOptions(**request.model_dump())))

    @router.get("/exports/{number}", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
    async def download(number: Id) -> Response:
        """An export as a ZIP file."""
        return StreamingResponse(exports.zipped(session.project, number), media_type="application/zip")

    @router.delete("/job", status_code=204)
    async def stop() -> None:
        """Stop the job, unless it has changed something already."""
        session.jobs.stop()

    return router


def _state_of(session: Session) -> schemas.ProjectState:
    project, job = session.project, session.jobs.latest  # First, so that a job that is done comes with its outcome.
    box_counts = project.classes.box_counts()
    classes = [
        schemas.ClassState(
            **asdict(record),
            boxes=box_counts.get(record.id, 0),
            examples=project.classes.example_count(record.id),
            unusable_examples=session.suggester.unusable_counts.get(record.id, 0),
            unreadable=session.suggester.unreadable(as_object_class(record)),
        )
        for record in project.classes.all()
    ]
    return schemas.ProjectState(
        id=project.id,
        name=printable(project.folder.resolve().name),
        counts=project.photos.counts(),
        generation=project.database.generation,
        classes=classes,
        lesson=lessons.last_lesson(project),
        job=job,
        exports={number: printable(folder.name) for number, folder in exports.export_folders(project).items()},
        is_checked=checking.is_checked(project),
        fault=session.ahead.fault,
        has_splits=project.photos.has_splits,
        can_search=session.search is not None,
    )


def create_review_app(session: Session, settings: ServerSettings) -> FastAPI:
    # Each kind of work has its own queue, so that an edit never waits for the model or for a large photo.
    edits = Lane("edits", workers=2, places=64, max_body_bytes=4e6)
    images = Lane("images", workers=2, places=32, max_body_bytes=0)
    searches = Lane("searches", workers=2, places=16, max_body_bytes=1e3)

    def lane_of(path: str) -> Lane:
        return images if path.endswith("/image") else searches if path.endswith(("/suggestions", "/search")) else edits

    app = guarded_app(
        Health.of(session.suggester.model, has_index=session.search is not None), settings, lane_of, "review/index.html"
    )
    for error, status in ((Unknown, 404), (Conflict, 409), (SetupError, 507)):
        app.add_exception_handler(error, partial(refuse, status=status))
    app.include_router(_routes(session, settings, edits, images, searches))
    return app
