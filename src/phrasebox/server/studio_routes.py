"""The routes of a Label Studio ML backend."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from functools import lru_cache, partial
from statistics import fmean
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from phrasebox.errors import PhraseboxError
from phrasebox.model import Model
from phrasebox.progress import log
from phrasebox.server.guard import Lane
from phrasebox.server.settings import ServerSettings
from phrasebox.server.studio_client import StudioClient
from phrasebox.server.studio_config import LabelConfig, read_config
from phrasebox.values.photo import photo_from_bytes

# Label Studio waits 100 seconds for a batch, and then drops all of it.
_SECONDS_FOR_BATCH = 60
_EXAMPLE = (
    '<View><Image name="image" value="$image"/>'
    '<RectangleLabels name="label" toName="image"><Label value="car"/></RectangleLabels></View>'
)
# Expat lets entities grow a text a hundredfold at most, so this length also bounds what it unpacks to.
Config = Annotated[str, Field(max_length=250_000, description="The labelling configuration.", examples=[_EXAMPLE])]


class SetupRequest(BaseModel):
    """Its `hostname` and `access_token` are ignored: only the server's owner says where photos come from."""

    label_config: Config = Field(alias="schema")


class Task(BaseModel):
    id: int = Field(ge=0)
    data: dict[str, Any] = Field(examples=[{"image": "/static/samples/sample.jpg"}])


class PredictRequest(BaseModel):
    label_config: Config
    tasks: list[Task]


class Prediction(BaseModel):
    model_version: str
    score: float = Field(description="The mean of its regions' scores, or 0.")
    result: list[dict[str, Any]]


class Failure(BaseModel):
    """Label Studio logs it and stores nothing, so it asks again. An empty prediction would say "nothing is there"."""

    error: str


class Predictions(BaseModel):
    results: list[Prediction | Failure] = Field(description="One for each task, in order.")


def add_studio_routes(router: APIRouter, model: Model, settings: ServerSettings, photos: Lane, captions: Lane) -> None:
    assert settings.label_studio and settings.label_studio_token
    address, token, version = settings.label_studio, settings.label_studio_token, _version_of(model)
    config_of = lru_cache(32)(partial(read_config, model=model))  # Label Studio sends it twice for every batch.

    async def checked_config(xml: str) -> LabelConfig:
        with _logged_refusal(422):
            return await captions.run(lambda: config_of(xml))

    def prediction(content: bytes, config: LabelConfig) -> Prediction:
        photo = photo_from_bytes(content, "its photo", settings.max_megapixels * 1e6)
        regions = config.regions(model.detect(photo, config.classes, masks=config.needs_masks))
        score = fmean([region["score"] for region in regions] or [0])
        return Prediction(model_version=version, score=score, result=regions)

    async def outcome(task: Task, config: LabelConfig, studio: StudioClient) -> Prediction | Failure:
        try:
            content = await studio.photo(config.photo_in(task.data), task.id)
            return await photos.run(lambda: prediction(content, config))
        except PhraseboxError as error:
            log.warning(f"Label Studio: task {task.id} gets no prediction: {error}")
            return Failure(error=f"task {task.id}: {error}")

    @router.get("/label-studio/health")
    async def studio_health() -> dict[str, str]:
        """Label Studio's check of the address and the password."""
        return {"status": "UP"}

    @router.post("/label-studio/setup")
    async def studio_setup(request: SetupRequest) -> dict[str, str]:
        """Check that a project has something to look for."""
        await checked_config(request.label_config)
        return {"model_version": version}

    @router.post("/label-studio/predict")
    async def studio_predict(request: PredictRequest) -> Predictions:
        """Detect the project's labels in each task's photo. Other clients' photos take turns with a batch's."""
        deadline, results = time.monotonic() + _SECONDS_FOR_BATCH, []
        config = await checked_config(request.label_config)
        async with aclosing(StudioClient(address, settings.max_upload_mb * 1e6)) as studio:
            with _logged_refusal(502):
                await studio.sign_in(token)
            for task in request.tasks:
                results.append(await outcome(task, config, studio))
                if time.monotonic() > deadline:
                    break
        if left := len(request.tasks) - len(results):
            log.warning(f"Label Studio: time ran out with {left:,} of the tasks left; retrieve predictions again")
        return Predictions(results=results + [Failure(error="time ran out; retrieve predictions again")] * left)


@contextmanager
def _logged_refusal(status: int) -> Iterator[None]:
    """Label Studio shows only the status of a refusal, and sends its user to the backend's log for the cause."""
    try:
        yield
    except PhraseboxError as error:
        log.warning(f"Label Studio: {error}")
        raise HTTPException(status, str(error)) from None


def _version_of(model: Model) -> str:
    """Label Studio never asks twice for one version's prediction, so a model that is taught again needs a new one."""
    if not (folder := model.few_shot.folder):
        return f"phrasebox {model.title}"
    return f"phrasebox {model.title} {hashlib.sha256(json.dumps(folder.header).encode()).hexdigest()[:8]}"
