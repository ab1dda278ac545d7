"""The frames that a job over photos takes from a video among them."""

import math
from numbers import Real
from pathlib import Path

from phrasebox.errors import PhraseboxError, has_extra, how_to_install
from phrasebox.progress import LeftOut
from phrasebox.video.names import frame_name


def check_every(every: object) -> None:
    if every is not None and not (isinstance(every, Real) and 0 < float(every) < math.inf):
        raise PhraseboxError(f"--every must be a number of seconds above 0, not {every!r}")


def frames_of(video: Path, every: float | None, left_out: LeftOut) -> list[Path]:
    """Paths such as clip.mp4#t=1.5, which `open_photo` takes. A video that gives none is counted, with the reason."""
    if not has_extra("video"):
        left_out.add(f"videos; {how_to_install('video', 'taking their frames with --every')}", video.name)
    elif every is None:
        left_out.add("videos, whose frames --every SECONDS would take", video.name)
    else:
        from phrasebox.video.reading import Video

        with left_out.on_fault("videos that cannot be read"):
            return [Path(frame_name(video, seconds)) for seconds in Video(video).times(every)]
    return []
