"""Where one shot of a video ends and the next begins."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

import cv2
import numpy as np

Item = TypeVar("Item")
_SIZE, _SHIFT = (64, 48), (8, 6)  # (x, y) in pixels. The camera may move by an eighth of the frame.
_NOISE = 8  # Levels of 255 added to the contrast, or two flat frames would differ without bound.
# Neighbouring frames of busy scenes differ by up to 0.45, and 95% of unrelated photos by more than 0.69.
_ALWAYS_A_CUT = 0.65
# A cut within one scene differs less, but stands out from the frames around it.
_LEAST_CUT, _STANDS_OUT = 0.2, 2
_FRAMES_BEFORE = 10  # Enough to see past the repeated frames of a video whose rate was raised.


def with_cuts(frames: Iterable[tuple[Item, np.ndarray]]) -> Iterator[tuple[Item, bool]]:
    """For each item and its (height, width, 3) pixels, the item and whether it starts a shot. It reads one ahead."""
    before: deque[float] = deque(maxlen=_FRAMES_BEFORE)
    for (item, change), ahead in with_next(_with_changes(frames)):
        following = ahead[1] if ahead else 0
        yield item, change >= min(_ALWAYS_A_CUT, max(_LEAST_CUT, _STANDS_OUT * max([following, *before])))
        before.append(change if change < _ALWAYS_A_CUT else 0)


def with_next(items: Iterable[Item]) -> Iterator[tuple[Item, Item | None]]:
    """The last one comes with None."""
    remaining = iter(items)
    item = next(remaining, None)
    while item is not None:
        yield item, (item := next(remaining, None))


def _with_changes(frames: Iterable[tuple[Item, np.ndarray]]) -> Iterator[tuple[Item, float]]:
    last = None
    for item, pixels in frames:
        small = cv2.resize(pixels, _SIZE, interpolation=cv2.INTER_AREA)
        yield item, np.inf if last is None else _change(last, small)
        last = small


def _change(before: np.ndarray, after: np.ndarray) -> float:
    """The root mean square difference at the best shift, over the two frames' contrast."""
    middle = after[_SHIFT[1] : -_SHIFT[1], _SHIFT[0] : -_SHIFT[0]]
    squares = max(0.0, float(cv2.matchTemplate(before, middle, cv2.TM_SQDIFF).min()))
    contrast = np.sqrt(sum(np.square(cv2.meanStdDev(frame)[1]).mean() for frame in (before, after)))
    return float(np.sqrt(squares / middle.size) / (contrast + _NOISE))
