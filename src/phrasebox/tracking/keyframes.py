"""Which frames the detector sees. The others are kept only as thumbnails, for optical flow."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from phrasebox.tracking.cuts import with_cuts, with_next
from phrasebox.video.reading import Frame

_THUMBNAIL_PIXELS = 480 * 270


class Thumbnail(NamedTuple):
    number: int
    """The frame's index in the video."""
    seconds: float
    pixels: np.ndarray
    """(height, width, 3) RGB."""


class Interval(NamedTuple):
    """The frames after one keyframe, up to and including the next."""

    thumbnails: list[Thumbnail]
    keyframe: Image.Image
    ends_shot: bool


def intervals(frames: Iterable[Frame], size: tuple[int, int], per_second: float) -> Iterator[Interval]:
    """The first and the last frame of each shot are keyframes too. `size` is the frames' (width, height)."""
    scale = min(1, math.sqrt(_THUMBNAIL_PIXELS / math.prod(size)))
    small = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    shown = (
        (frame, Thumbnail(number, frame.seconds, np.asarray(frame.thumbnail(small))))
        for number, frame in enumerate(frames)
    )
    marked = with_cuts((pair, pair[1].pixels) for pair in shown)
    waiting, last_tick = [], 0
    for ((frame, thumbnail), starts_shot), ahead in with_next(marked):
        ends_shot = ahead is None or ahead[1]
        waiting.append(thumbnail)
        tick = math.floor((frame.seconds + 0.001) * per_second)  # Some files round their times to the millisecond.
        if starts_shot or ends_shot or tick > last_tick:
            yield Interval(waiting, frame.image(), ends_shot)
            waiting, last_tick = [], tick
