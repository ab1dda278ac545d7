"""The bodies of requests and replies, as the OpenAPI document shows them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from phrasebox.grounders.pipeline import MAX_TOP_K
from phrasebox.language.checks import MAX_CHARACTERS, MAX_PHRASES

Box = Annotated[list[float], Field(min_length=4, max_length=4, description="left, top, right, bottom, in pixels")]
Span = Annotated[list[StrictInt], Field(min_length=2, max_length=2, description="code points, end excluded")]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    caption: str = Field(min_length=1, max_length=MAX_CHARACTERS, examples=["a spoon on a saucer"])
    spans: list[Span] | None = Field(None, max_length=MAX_PHRASES, description="The phrases to ground.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least presence that gets a box.")
    top_k: int | None = Field(None, ge=1, le=MAX_TOP_K, description="Adds ranked candidates to each phrase.")


class ScoredBox(BaseModel):
    box: Box
    score: float


class Phrase(BaseModel):
    text: str
    span: Span
    type: str
    presence: float
    score: float
    box: Box | None
    instances: list[ScoredBox]
    candidates: list[ScoredBox] = Field([], description="Only with top_k.")


class Relation(BaseModel):
    subject: int
    predicate: str
    object: int


class Grounding(BaseModel):
    format_version: int
    model: str
    width: int
    height: int
    caption: str
    main: int | None
    phrases: list[Phrase]
    relations: list[Relation]


class UploadedScene(BaseModel):
    id: str
    width: int
    height: int


class Health(BaseModel):
    status: str
    version: str
    model: str
    threshold: float


class Problem(BaseModel):
    detail: str
