"""The result of grounding a caption in a photo."""

from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from phrasebox.values.boxes import Box
from phrasebox.values.photo import Photo
from phrasebox.values.phrase_graph import Relation, Span

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ScoredBox:
    box: Box
    """[left, top, right, bottom] in pixels of the upright photo."""
    score: float

    def to_dict(self) -> dict[str, Any]:
        return {"box": list(self.box), "score": self.score}


@dataclass(frozen=True)
class Phrase:
    text: str
    span: Span
    """Code points of the caption, end excluded."""
    type: str
    presence: float
    """The probability that the thing is in the photo."""
    score: float
    """The probability that the box is right, if the thing is there."""
    box: Box | None
    """Around all that the phrase refers to. None when `presence` is below the threshold."""
    instances: tuple[ScoredBox, ...]
    """The single things inside `box`, best first."""
    candidates: tuple[ScoredBox, ...] | None = None
    """Choices for `box`, best first, whatever the threshold. None unless `top_k` was given."""

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "text": self.text,
            "span": list(self.span),
            "type": self.type,
            "presence": self.presence,
            "score": self.score,
            "box": list(self.box) if self.box else None,
            "instances": [instance.to_dict() for instance in self.instances],
        }
        if self.candidates is not None:
            fields["candidates"] = [candidate.to_dict() for candidate in self.candidates]
        return fields


@dataclass(frozen=True)
class Grounding:
    model: str
    width: int
    height: int
    caption: str
    main: int | None
    """The index of the phrase that the caption is about. None when there are no phrases."""
    phrases: tuple[Phrase, ...]
    relations: tuple[Relation, ...]
    _photo: Photo = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "model": self.model,
            "width": self.width,
            "height": self.height,
            "caption": self.caption,
            "main": self.main,
            "phrases": [phrase.to_dict() for phrase in self.phrases],
            "relations": [
                {"subject": relation.subject, "predicate": relation.predicate, "object": relation.object}
                for relation in self.relations
            ],
        }

    def draw(self) -> Image.Image:
        """The photo with its boxes and relations, above the caption in matching colours."""
        from phrasebox.drawing.picture import draw_grounding

        return draw_grounding(self, self._photo)
