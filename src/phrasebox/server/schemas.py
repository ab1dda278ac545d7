"""The bodies of requests and replies, as the OpenAPI document shows them."""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, create_model

from phrasebox.grounders.pipeline import MAX_TOP_K
from phrasebox.language.checks import MAX_CHARACTERS, MAX_PHRASES
from phrasebox.values import grounding

Span = Annotated[list[StrictInt], Field(min_length=2, max_length=2, description="code points, end excluded")]


class GroundRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    caption: str = Field(min_length=1, max_length=MAX_CHARACTERS, examples=["a spoon on a saucer"])
    spans: list[Span] | None = Field(None, max_length=MAX_PHRASES, description="The phrases to ground.")
    threshold: float | None = Field(None, ge=0, le=1, description="The least presence that gets a box.")
    top_k: int | None = Field(None, ge=1, le=MAX_TOP_K, description="Adds ranked candidates to each phrase.")


# The reply's fields are the result's own, so the two cannot drift apart.
_RESULT_FIELDS: dict[str, Any] = {
    part.name: (part.type, ...) for part in fields(grounding.Grounding) if not part.name.startswith("_")
}
Grounding = create_model("Grounding", format_version=(int, ...), **_RESULT_FIELDS)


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
