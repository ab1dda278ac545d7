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
from phrasebox.values.views import WHOLE, View

_USUAL_SHAPE, _LONG_SHAPE = 4 / 3, 2  # Of the long side to the short one.
_OVERLAP = 1 / 3  # Of a tile's side. Two tiles that span a photo then have 60% of it each.
_CLOSER = 0.6
_TILE_PIXELS, _MOST_ALONG, _MOST_TILES = 512, 5, 25
_CROP_PERCENT, _CROP_STARTS = 33, (0, 8, 17, 25, 33, 42, 50, 58, 67)
_SMALL = 0.1  # Of the photo's side.
SHARP_SIZE = (2304, 2304)
"""A photo that is decoded at this size or more has enough pixels for any view."""


def is_long(width: int, height: int) -> bool:
    return max(width, height) > _LONG_SHAPE * min(width, height)


def whole_and_strips(width: int, height: int) -> list[View]:
    """A long photo is cut into tiles of the usual shape. The whole of it is squashed, but shows what spans them."""
    if not is_long(width, height):
        return [WHOLE]
    squash = max(width, height) / min(width, height) / _USUAL_SHAPE
    return [replace(WHOLE, weight=squash**-2), *_grid(width, height, *_usual_size(width, height))]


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
    small = candidates[area(candidates.boxes_xyxy) < _SMALL**2]
    corners = itertools.product(_CROP_STARTS, repeat=2)
    crops = [View((left, top, left + _CROP_PERCENT, top + _CROP_PERCENT)) for left, top in corners]
    held, chosen = np.array([crop.holds(small.boxes_xyxy) * small.scores for crop in crops]), []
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
    """That of the photo, or of a strip of a long one."""
    longest = _USUAL_SHAPE * min(width, height) if is_long(width, height) else max(width, height)
    return min(width, longest), min(height, longest)


def _tile_share(count: int) -> float:
    """Of a side that so many overlapping tiles span."""
    return 1 / (count - (count - 1) * _OVERLAP)


def _grid(width: int, height: int, tile_width: float, tile_height: float) -> list[View]:
    """Tiles of about this size in pixels, or longer ones where that would make too many."""
    spans = (width / tile_width, height / tile_height)
    counts = [max(1, round((span - _OVERLAP) / (1 - _OVERLAP))) for span in spans]
    runs = []
    for count in (min(count, _MOST_TILES // min(counts)) for count in counts):
        side = round(100 * _tile_share(count))
        runs.append([(start, start + side) for start in np.linspace(0, 100 - side, count).round().astype(int).tolist()])
    return [View((left, top, right, bottom)) for (left, right), (top, bottom) in itertools.product(*runs)]


def image_of(view: View, image: Image.Image) -> Image.Image:
    """It has at least one pixel."""
    corners = view.window_xyxy.astype(np.float64).round(2) * (image.size * 2)
    left, top, right, bottom = np.append(np.floor(corners[:2]), np.ceil(corners[2:])).astype(int).tolist()
    part = image.crop((left, top, right, bottom))
    return ImageOps.mirror(part) if view.is_mirrored else part


class InView(Generic[AnyLayer]):
    """The encoder of the same layer of a view. `image` gives the decoded photo, which all its views share."""

    def __init__(self, encoder: LayerEncoder[AnyLayer], view: View, image: Callable[[], Image.Image]) -> None:
        self.name, self.restore = f"{encoder.name}-{view.name}", encoder.restore
        self._encoder, self._view, self._image = encoder, view, image

    def encode(self, photo: Photo) -> AnyLayer:
        image = image_of(self._view, self._image())
        return self._encoder.encode(Photo(photo.name, image.width, image.height, image))
