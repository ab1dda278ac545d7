"""The result of grounding a caption in a photo."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from phrasebox.errors import PhraseboxError, SetupError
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
    class_id: int | None = None
    """In a result of `detect`, the id of the class that this phrase names."""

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
        if self.class_id is not None:
            fields["class_id"] = self.class_id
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
    _photo: Photo | None = field(default=None, repr=False, compare=False)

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

        if self._photo is None:
            raise PhraseboxError("this result has no photo to draw on")
        return draw_grounding(self, self._photo)

    def to_supervision(self) -> Any:
        """The instances as `supervision.Detections`. `class_id` is the class's, or else the phrase's index."""
        try:
            from supervision import Detections
        except ImportError:
            raise SetupError("to_supervision needs supervision: run pip install supervision") from None
        rows = [(index, phrase, one) for index, phrase in enumerate(self.phrases) for one in phrase.instances]
        return Detections(
            xyxy=np.array([one.box for _, _, one in rows]).reshape(-1, 4),
            confidence=np.array([one.score for _, _, one in rows]),
            class_id=np.array([index if own.class_id is None else own.class_id for index, own, _ in rows], dtype=int),
            data={"class_name": np.array([phrase.text for _, phrase, _ in rows], dtype=str)},
        )

    def _repr_png_(self) -> bytes:
        """A notebook shows the picture."""
        buffer = io.BytesIO()
        self.draw().save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
