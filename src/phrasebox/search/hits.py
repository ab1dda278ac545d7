"""The result of a search."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.search.files import differs
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo, open_photo
from phrasebox.video.names import frame_name, moment_of


@dataclass(frozen=True)
class Hit:
    image: str
    """The photo's name, from the folder that was indexed. A video's frame is named as in "clip.mp4#t=1.5"."""
    path: Path
    """Its file, which for a frame is the video. It may have gone since it was indexed."""
    score: float
    """From 0 to 1: how well the photo fits. It does not depend on the index's other photos."""
    grounding: Grounding
    """The evidence. It has no phrases for a text in another language."""
    _digest: str | None = field(default=None, repr=False, compare=False)
    _: KW_ONLY
    start_seconds: float | None = None
    """The time of the first frame in the run of like frames of which this is the best. None for a photo."""
    end_seconds: float | None = None
    """That of the last."""

    @property
    def video(self) -> str | None:
        """The name of a frame's video, from the folder that was indexed. None for a photo."""
        return moment.video if (moment := moment_of(self.image)) else None

    @property
    def seconds(self) -> float | None:
        """A frame's time in its video. None for a photo."""
        return moment.seconds if (moment := moment_of(self.image)) else None

    @property
    def photo(self) -> Path:
        """What `ground`, `detect` and `search` take for it: `path`, with a frame's time."""
        return self.path if self.seconds is None else Path(frame_name(self.path, self.seconds))

    def to_dict(self) -> dict[str, Any]:
        moment = {name: getattr(self, name) for name in ("video", "seconds", "start_seconds", "end_seconds")}
        return {"image": self.image, **moment, "score": self.score, "grounding": self.grounding.to_dict()}

    def draw(self) -> Image.Image:
        """The photo with its boxes. This reads the photo's file."""
        return replace(self.grounding, _photo=photo_of(self)).draw()


def photo_of(hit: Hit) -> Photo:
    photo = open_photo(hit.photo)
    if (photo.width, photo.height) != (hit.grounding.width, hit.grounding.height) or differs(hit.photo, hit._digest):  # noqa: SLF001
        raise PhraseboxError(f"{hit.path}: has changed since it was indexed; run `phrasebox index` again")
    return photo


class Hits(list[Hit]):
    """A list, best first. `note` says why it is empty or has no boxes, or that photos have changed. Else it is None."""

    def __init__(self, hits: Iterable[Hit] = (), note: str | None = None) -> None:
        super().__init__(hits)
        self.note = note
