"""What the tools return. Names and values are those of the Python results, with fewer fields."""

import base64
import io

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent
from PIL import Image
from pydantic import BaseModel, Field

from phrasebox.values.boxes import Box

PICTURE_SIDE = 1200


class Instance(BaseModel, from_attributes=True):
    box: Box = Field(description="Left, top, right and bottom, in pixels of the upright photo.")
    score: float


class Phrase(BaseModel, from_attributes=True):
    text: str
    presence: float = Field(description="The probability that the thing is in the photo.")
    instances: list[Instance] = Field(description="Best first. Empty if the thing was not found.")
    excluded: bool = Field(False, description="The text rules it out, so it has no box, though it may be there.")
    unchecked: tuple[str, ...] = Field((), description="Words that were not checked against the photo.")


class Relation(BaseModel, from_attributes=True):
    subject: int = Field(description="An index into phrases, as object is.")
    predicate: str
    object: int
    score: float | None = Field(None, description="The probability that it holds, if both things were found.")


class Detection(BaseModel, from_attributes=True):
    width: int
    height: int
    phrases: list[Phrase]


class Grounding(Detection):
    main: int | None = Field(None, description="The index of the phrase that the caption is about.")
    relations: list[Relation] = []
    match: float | None = Field(None, description="The probability that the whole caption is true of the photo.")


class Hit(BaseModel):
    photo: str = Field(description="A photo's path, or a frame's, such as 'clip.mp4#t=1.5'.")
    video: str | None = Field(None, description="The path of a frame's video.")
    seconds: float | None = Field(None, description="The frame's time in its video.")
    start_seconds: float | None = Field(None, description="That of the first in its run of like frames.")
    end_seconds: float | None = Field(None, description="That of the last. A run has one hit.")
    score: float
    grounding: Detection = Field(description="The evidence.")


class Hits(BaseModel):
    hits: list[Hit] = Field(description="Best first.")
    note: str | None = None


class Listing(BaseModel):
    names: list[str] = Field(description="Subfolders, which end in a slash, and then photos and videos.")
    total: int = Field(description="Of all pages.")


def reply(result: BaseModel, picture: Image.Image | None = None) -> CallToolResult:
    """Fields at their defaults are left out. The text repeats the result, for clients that read only that."""
    content: list[ContentBlock] = [TextContent(text=result.model_dump_json(exclude_defaults=True))]
    if picture:
        picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        picture.save(file := io.BytesIO(), "JPEG", quality=80)
        content.append(ImageContent(data=base64.b64encode(file.getvalue()).decode(), mime_type="image/jpeg"))
    return CallToolResult(content=content, structured_content=result.model_dump(mode="json", exclude_defaults=True))
