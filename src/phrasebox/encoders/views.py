"""Which views of a photo are worth encoding, and the layers of a scene that they give."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Generic

import numpy as np
from PIL import Image, ImageOps

from phrasebox.values.boxes import area
from phrasebox.values.instances import Instances
from phrasebox.values.photo import Photo
from phrasebox.values.scene import AnyLayer, LayerEncoder
from phrasebox.values.views import SMALL_AREA, WHOLE, View

_USUAL_SHAPE, _LONG_SHAPE = 4 / 3, 2  # Of the long side to the short one.
_OVERLAP = 1 / 3  # Of a tile's side. Two tiles that span a photo then have 60% of it each.
_STRIP_OVERLAP = 1 / 2
_CLOSER = 0.6
_TILE_PIXELS, _MOST_ALONG, _MOST_TILES = 512, 5, 25
_CROP_PERCENT, _CROP_STARTS = 33, (0, 8, 17, 25, 33, 42, 50, 58, 67)
_SQUASHED = replace(WHOLE, weight=0.01)
_PADDED_PIXELS = 768
SHARP_SIZE = (2304, 2304)
"""A photo that is decoded at this size or more has enough pixels for any view."""


def is_long(width: int, height: int) -> bool:
    return max(width, height) > _LONG_SHAPE * min(width, height)


def whole_and_strips(width: int, height: int) -> list[View]:
    """A long photo is cut into strips of the usual shape, and again into ones twice as long, until one spans it.

    The longer ones are padded, so a thing of any length is seen unsquashed. The whole photo then hardly counts.
    """
    if not is_long(width, height):
        return [WHOLE]
    long, short = max(width, height), min(width, height)
    count, views = min(round(_count(long / short / _USUAL_SHAPE, _STRIP_OVERLAP)), _MOST_TILES // 2), [_SQUASHED]
    while count:
        runs = _runs(count, _STRIP_OVERLAP)
        padding = max(0, round(((runs[0][1] * long / short / _USUAL_SHAPE) - 100) / 2))
        windows = [(start, -padding, stop, 100 + padding) for start, stop in runs]
        views += [View(one if width > height else (one[1], one[0], one[3], one[2])) for one in windows]
        count //= 2
    return views


def closer_tiles(width: int, height: int) -> list[View]:
    """Two by two, on a photo of the usual shape."""
    return _grid(width, height, *(_CLOSER * side for side in _usual_size(width, height)))


def fine_tiles(width: int, height: int) -> list[View]:
    """As close as the photo's pixels reward, and in any case closer than the whole."""
    side = max(_TILE_PIXELS, max(width, height) * _tile_share(_MOST_ALONG))
    if side >= _CLOSER * max(_usual_size(width, height)):
        return closer_tiles(width, height)
    return _grid(width, height, side, side)


def crops_around(candidates: Instances, count: int) -> list[View]:
    """Up to so many crops, each a third of the photo's side, that together hold the most score of small boxes."""
    small = candidates[area(candidates.boxes_xyxy) < SMALL_AREA]
    corners = itertools.product(_CROP_STARTS, repeat=2)
    crops = [View((left, top, left + _CROP_PERCENT, top + _CROP_PERCENT)) for left, top in corners]
    held, chosen = np.array([crop.holds(small.boxes_xyxy) * small.scores for crop in crops]), list[View]()
    while len(chosen) < count and held.any():
        chosen.append(crops[best := held.sum(axis=1).argmax()])
        held *= held[best] == 0
    return chosen


def crop_around(box_xyxy: np.ndarray, width: int, height: int, margin: float, least: float) -> View:
    """A square of `margin` times the box's side, and of at least that share of the photo's, on a grid of tenths."""
    size = np.array([width, height])
    side = max(margin * ((box_xyxy[2:] - box_xyxy[:2]) * size).max(), least * size.max())
    tenths = np.minimum(np.ceil(10 * side / size), 10)
    corner = np.clip(np.round(5 * (box_xyxy[:2] + box_xyxy[2:]) - tenths / 2), 0, 10 - tenths)
    left, top, right, bottom = (10 * np.append(corner, corner + tenths)).astype(int).tolist()
    return View((left, top, right, bottom))


def _usual_size(width: int, height: int) -> tuple[float, float]:
    """That of the photo, or of a part of a long one that has the usual shape."""
    longest = _USUAL_SHAPE * min(width, height) if is_long(width, height) else max(width, height)
    return min(width, longest), min(height, longest)


def _tile_share(count: int, overlap: float = _OVERLAP) -> float:
    """Of a side that so many overlapping tiles span."""
    return 1 / (count - (count - 1) * overlap)


def _count(span: float, overlap: float) -> float:
    """Of the tiles along a side that is `span` times as long as one."""
    return min(max((span - overlap) / (1 - overlap), 1), _MOST_TILES)


def _runs(count: int, overlap: float) -> list[tuple[int, int]]:
    """Where each of so many tiles starts and stops along a side, in percent."""
    side = round(100 * _tile_share(count, overlap))
    return [(start, start + side) for start in np.linspace(0, 100 - side, count).round().astype(int).tolist()]


def _grid(width: int, height: int, tile_width: float, tile_height: float) -> list[View]:
    """Tiles of at most about this size in pixels, or longer ones where that would make too many."""
    counts = [int(np.ceil(_count(span, _OVERLAP) - 0.1)) for span in (width / tile_width, height / tile_height)]
    runs = [_runs(min(count, _MOST_TILES // min(counts)), _OVERLAP) for count in counts]
    return [View((left, top, right, bottom)) for (left, right), (top, bottom) in itertools.product(*runs)]


def image_of(view: View, image: Image.Image) -> Image.Image:
    """It has at least one pixel. What lies outside the photo is grey."""
    corners = np.multiply(np.clip(view.window_percent, 0, 100), image.size * 2) / 100
    left, top, right, bottom = np.append(np.floor(corners[:2]), np.ceil(corners[2:])).astype(int).tolist()
    part = image.crop((left, top, right, bottom))
    if min(view.window_percent) < 0:
        size = view.sides * image.size
        padded_width, padded_height = np.ceil(size * _PADDED_PIXELS / size.max()).astype(int).tolist()
        part = ImageOps.pad(part, (padded_width, padded_height), color="grey")
    return ImageOps.mirror(part) if view.is_mirrored else part


class InView(Generic[AnyLayer]):
    """The encoder of the same layer of a view. `image` gives the decoded photo, which all its views share."""

    def __init__(self, encoder: LayerEncoder[AnyLayer], view: View, image: Callable[[], Image.Image]) -> None:
        self.name, self.restore = f"{encoder.name}-{view.name}", encoder.restore
        self._encoder, self._view, self._image = encoder, view, image

    def encode(self, photo: Photo) -> AnyLayer:
        image = image_of(self._view, self._image())
        return self._encoder.encode(Photo(photo.name, image.width, image.height, image))
