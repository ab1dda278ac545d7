"""The result of a search."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.search.listing import differs
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo, open_photo


@dataclass(frozen=True)
class Hit:
    image: str
    """The photo's name, from the folder that was indexed."""
    path: Path
    """Its file. It may have gone since it was indexed."""
    score: float
    """From 0 to 1: how well the photo fits. It does not depend on the index's other photos."""
    grounding: Grounding
    """The evidence. It has no phrases for a text in another language."""
    _digest: str | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {"image": self.image, "score": self.score, "grounding": self.grounding.to_dict()}

    def draw(self) -> Image.Image:
        """The photo with its boxes. This reads the photo's file."""
        return replace(self.grounding, _photo=photo_of(self)).draw()


def photo_of(hit: Hit) -> Photo:
    photo = open_photo(hit.path)
    if (photo.width, photo.height) != (hit.grounding.width, hit.grounding.height) or differs(hit.path, hit._digest):  # noqa: SLF001
        raise PhraseboxError(f"{hit.path}: has changed since it was indexed; run `phrasebox index` again")
    return photo


class Hits(list[Hit]):
    """A list, best first. `note` says why it is empty or has no boxes, or that photos have changed. Else it is None."""

    def __init__(self, hits: Iterable[Hit] = (), note: str | None = None) -> None:
        super().__init__(hits)
        self.note = note
