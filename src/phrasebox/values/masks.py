"""A set of a photo's pixels, held as COCO holds it: as run lengths, or as the polygons that somebody drew.

Pixels are numbered down each column in turn. A mask's boundaries are the numbers at which its runs start and stop:
the pixels 2, 3 and 7 have the boundaries [2, 4, 7, 8] and, of 10 pixels, the run lengths [2, 2, 3, 1, 2].

pycocotools does the geometry. Its C code checks nothing, so all that it is given has been checked here.
"""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from phrasebox.errors import PhraseboxError
from phrasebox.values.outlines import rings_of
from phrasebox.values.photo import MAX_PIXELS

PixelBox = tuple[int, int, int, int]
Polygon = tuple[float, ...]
"""x, y, x, y and so on, in pixels."""
_MAX_OUTLINE_PIXELS = 5_000_000  # pycocotools takes 80 bytes for each pixel of a polygon's outline.


@dataclass(frozen=True)
class Mask:
    width: int
    height: int
    shape: str | tuple[Polygon, ...]
    """COCO's compressed run lengths, or polygons whose union it is."""

    def __post_init__(self) -> None:
        for polygon in () if isinstance(self.shape, str) else self.shape:
            # Measured from (0, 0), which also keeps each corner within a C int.
            if not sum(map(abs, map(operator.sub, polygon, (0, 0, *polygon)))) <= _MAX_OUTLINE_PIXELS:
                raise PhraseboxError(f"a polygon's outline is longer than the limit of {_MAX_OUTLINE_PIXELS:,} pixels")

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Mask":
        """From (height, width) bool."""
        return cls.of_window(pixels, (0, 0), (pixels.shape[1], pixels.shape[0]))

    @classmethod
    def of_window(cls, pixels: np.ndarray, corner: Sequence[int], size: tuple[int, int]) -> "Mask":
        """From the part of a photo of `size` (width, height) whose top left `corner` is (x, y)."""
        changes = np.diff(pixels, axis=0, prepend=False, append=False)
        rows, columns = np.divmod(np.flatnonzero(changes), max(pixels.shape[1], 1))
        return cls._of_boundaries((columns + corner[0]) * size[1] + rows + corner[1], *size)

    @classmethod
    def of_polygons(cls, polygons: Iterable[Sequence[float]], size: tuple[int, int]) -> "Mask":
        """One with fewer than three corners holds nothing, and is left out."""
        _check_size(*size)
        shape = tuple(tuple(map(float, polygon)) for polygon in polygons)
        for polygon in shape:
            if len(polygon) % 2 or not math.hypot(*polygon) <= 4 * max(size) * math.sqrt(len(polygon)):
                raise PhraseboxError("a polygon is pairs of x and y, in or near the photo")
        return cls(*size, tuple(polygon for polygon in shape if len(polygon) >= 6))

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Mask":
        """From COCO's run-length object, compressed or not."""
        (height, width), counts = map(int, fields["size"]), fields["counts"]
        _check_size(width, height)
        runs = _decompressed(counts) if isinstance(counts, str) else np.array(counts, dtype=np.int64).reshape(-1)
        if not ((runs >= 0) & (runs <= width * height)).all() or runs.sum() != width * height:
            raise PhraseboxError(f"a mask's runs do not add up to its size, {width}×{height}")
        return cls._of_boundaries(runs.cumsum()[: len(runs) // 2 * 2], width, height)

    @classmethod
    def _of_boundaries(cls, boundaries: np.ndarray, width: int, height: int) -> "Mask":
        """They may come in any order. Two at one place cancel out, since pycocotools stops at a run of length 0."""
        places, counts = np.unique(boundaries, return_counts=True)
        runs = np.diff(places[(counts % 2 == 1) & (places < width * height)], prepend=0, append=width * height)
        if len(runs) > 3 and runs.min() >= 2**24:  # pycocotools would write one byte past the end of its string.
            raise PhraseboxError("a mask's runs are all over 16 million pixels long, which is not supported")
        encoded = coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)
        return cls(width, height, encoded["counts"].decode())

    def to_dict(self) -> dict[str, Any]:
        """COCO's compressed run-length object."""
        if isinstance(self.shape, str):
            return {"size": [self.height, self.width], "counts": self.shape}
        if not self.shape:
            return self._of_boundaries(np.zeros(0, dtype=int), *self.size).to_dict()
        drawn = coco_mask.merge(coco_mask.frPyObjects(list(self.shape), self.height, self.width))
        return drawn | {"counts": drawn["counts"].decode()}

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def area(self) -> int:
        return int(coco_mask.area(self.to_dict()))

    @property
    def extent(self) -> PixelBox:
        """The smallest box around it. All zeros if it is empty."""
        left, top, width, height = map(int, coco_mask.toBbox(self.to_dict()))
        return left, top, left + width, top + height

    def share_inside(self, box_xyxy: Sequence[float]) -> float:
        """The share of its pixels that a box touches. 1 if it is empty."""
        frame = self.size * 2
        left, top, right, bottom = np.clip([*np.floor(box_xyxy[:2]), *np.ceil(box_xyxy[2:])], 0, frame).astype(int)
        # Drawing polygons is slow, and nearly all lie inside their boxes.
        if not isinstance(self.shape, str):
            corners = np.reshape([value for polygon in self.shape for value in polygon], (-1, 2)).clip(0, self.size)
            if ((corners >= (left, top)) & (corners <= (right, bottom))).all():
                return 1.0
        columns = np.arange(left, right) * self.height
        box = self._of_boundaries(np.append(columns + top, columns + bottom), *self.size)
        return float(mask_ious([self], [box], are_crowds=True)[0, 0]) if self.area else 1.0

    def boundaries(self) -> np.ndarray:
        """An even number of them, rising."""
        ends = _decompressed(self.to_dict()["counts"]).cumsum()
        return ends[: len(ends) // 2 * 2]

    def window(self, box: PixelBox) -> np.ndarray:
        """The (bottom - top, right - left) bool pixels of a box in the photo. Only its columns are decoded."""
        left, top, right, bottom = box
        start, stop = left * self.height, right * self.height
        runs = np.diff(self.boundaries().clip(start, stop), prepend=start, append=stop)
        columns = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(right - left, self.height)
        return np.ascontiguousarray(columns[:, top:bottom].T)

    def contours(self) -> list[np.ndarray]:
        """(n, 2) corners around each part and each hole, traced from its pixels."""
        extent = self.extent
        return [ring + extent[:2] for ring in rings_of(self.window(extent))] if self.area else []

    def array(self) -> np.ndarray:
        """(height, width) bool."""
        return stacked([self], self.size)[0]

    def resized(self, size: tuple[int, int]) -> "Mask":
        """The same on a photo that is stretched to `size` (width, height)."""
        if size == self.size:
            return self
        _check_size(*size)
        if isinstance(self.shape, str):
            return Mask.of(np.asarray(Image.fromarray(self.array()).resize(size, Image.Resampling.NEAREST)))
        scaled = ((np.reshape(polygon, (-1, 2)) * size / self.size).round(2) for polygon in self.shape)
        return Mask(*size, tuple(tuple(corners.ravel().tolist()) for corners in scaled))


def stacked(masks: Sequence[Mask | None], size: tuple[int, int]) -> np.ndarray:
    """(n, height, width) bool, on a photo of `size` (width, height). A missing mask is empty."""
    pixels = np.zeros((len(masks), size[1], size[0]), dtype=bool)
    for layer, mask in zip(pixels, masks, strict=True):
        if mask:
            left, top, right, bottom = extent = mask.extent
            layer[top:bottom, left:right] = mask.window(extent)
    return pixels


def united(masks: Sequence[Mask]) -> Mask:
    """Of one or more masks on one photo."""
    return Mask(*masks[0].size, coco_mask.merge([mask.to_dict() for mask in masks])["counts"].decode())


def mask_ious(first: Sequence[Mask], second: Sequence[Mask], *, are_crowds: bool = False) -> np.ndarray:
    """(len(first), len(second)), on one photo. If the second `are_crowds`, it is intersection / area of the first."""
    if not first or not second:
        return np.zeros((len(first), len(second)))
    first_runs, second_runs = ([mask.to_dict() for mask in masks] for masks in (first, second))
    return coco_mask.iou(first_runs, second_runs, [are_crowds] * len(second))


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise PhraseboxError(f"a mask has from 1 pixel to {MAX_PIXELS / 1e6:g} megapixels, not {width}×{height}")


def _decompressed(text: str) -> np.ndarray:
    """The run lengths in COCO's string. pycocotools does not give them, and reads past the end of a malformed one.

    Each character, less 48, holds five bits of a signed number, lowest first; its sixth bit says that more follow.
    From the fourth on, number i is runs[i] - runs[i - 2].
    """
    codes = np.frombuffer(text.encode(errors="replace"), dtype=np.uint8).astype(np.int64) - 48
    is_last = codes < 32
    if not text.isascii() or not len(codes) or not is_last[-1] or ((codes < 0) | (codes > 63)).any():
        raise PhraseboxError("a mask's counts are not COCO's compressed run lengths")
    starts = np.flatnonzero(np.append(True, is_last[:-1]))
    places = np.arange(len(codes)) - np.repeat(starts, np.diff(starts, append=len(codes)))
    runs = np.add.reduceat(((codes & 31) - 32 * (is_last & (codes > 15))) << 5 * places, starts)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
