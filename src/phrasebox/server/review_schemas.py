"""The bodies of the review page's requests and replies."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from phrasebox.labelling.exports import FORMATS
from phrasebox.review.jobs import Job
from phrasebox.review.lessons import LessonFigures
from phrasebox.review.photos import Confirmed
from phrasebox.review.records import ClassRecord, Counts, Decisions

MAX_ID = 2**31 - 1
MAX_PHOTOS_AT_ONCE = 200
Id = Annotated[int, Field(ge=0, le=MAX_ID)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Edit(_Request):
    revision: Id = Field(description="The photo's revision that these decisions replace.")
    decisions: Decisions


class Confirmation(_Request):
    photos: Confirmed = Field("imported", description="Which, by their name in the project's counts.")
    newest_class: Id = Field(MAX_ID, description="The number of the newest class that they count as reviewed for.")


class NewClass(_Request):
    name: str = Field(min_length=1, examples=["helmet"])
    description: str = Field("", max_length=2000, description="Other words for it, one synonym to a line.")
    threshold: float | None = Field(None, ge=0, le=1)


class ChangedClass(NewClass):
    revision: Id


class PhotoIds(_Request):
    ids: list[Id] = Field(max_length=MAX_PHOTOS_AT_ONCE)


class ExportRequest(_Request):
    format: str = Field(json_schema_extra={"enum": list(FORMATS)})
    masks: bool = False
    suggestions: bool = Field(False, description="Also the photos that are not reviewed, with the model's boxes.")
    val_share: float | None = Field(None, gt=0, lt=1)


@dataclass(frozen=True)
class ClassState(ClassRecord):
    boxes: int
    examples: int
    unusable_examples: int
    """Those in which the model sees no thing."""
    unreadable: str | None
    """Why the model cannot look for it by its words."""


@dataclass(frozen=True)
class ProjectState:
    id: str
    name: str
    counts: Counts
    generation: int
    """Changes when the suggestions go out of date."""
    classes: list[ClassState]
    lesson: LessonFigures | None
    job: Job | None
    exports: dict[int, str]
    """The folders' names, by number."""
    is_checked: bool
    """The labels have been checked, so the photos can be sorted by disagreement."""
    fault: str | None
    """What holds up the suggestions."""
    has_splits: bool
    """It started from a data set with splits, which its exports keep."""
    can_search: bool
