"""SAM 2.1 tiny: a mask for each box, from one encoding of the photo."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from phrasebox.runtime.hub import HubModel
from phrasebox.runtime.prepared import Pretrained
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import Box
from phrasebox.values.masks import Mask
from phrasebox.values.photo import Photo
from phrasebox.values.scene import Layers

SAM = HubModel(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    {"model.safetensors": "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"},
)
_CELL = 16
_TRAINED_CELLS = 64
"""SAM was trained on 64 × 64 cells. A smaller input is placed in the middle of those, so a cell keeps its size."""
_CONTEXT_CELLS = 8
"""The decoder sees this far around a box, or a quarter of the box if that is more."""
_LOGITS_PER_CELL = 4
_INSIDE = -0.5
"""The least logit of a mask's pixel. At SAM's own 0, enlarging the coarse logits wears away rims and thin parts.

On COCO's training photos this gains a point of IoU. -1 gains a little more, but fills holes, as COCO's polygons do.
"""
_SMALL_CELLS = 1.5
"""A thing with less area than a square of this side is encoded again, in a crop."""
_CROP_ZOOM, _LEAST_CROP_PIXELS = 3, 48
"""A crop's side is so many times the thing's longer side, and at least so many pixels of the photo."""


class Speed(NamedTuple):
    size: tuple[int, int]
    """The long and the short side in pixels. Multiples of 224 fill the tower's windows, so nothing is padded."""
    crop_size: int
    """The side of a small thing's crop. Even `fast` needs one, or a tiny thing in a large photo loses its shape."""
    int8: bool


SPEEDS = {
    "accurate": Speed((1024, 1024), 224, int8=False),
    "balanced": Speed((896, 672), 224, int8=True),
    "fast": Speed((448, 448), 128, int8=True),
}


@dataclass(frozen=True)
class Embedding:
    """The tower's three maps, each (rows, columns, channels) by cell."""

    maps: Mapping[str, np.ndarray]

    @property
    def grid(self) -> np.ndarray:
        """(columns, rows)."""
        return np.array(self.maps["coarse"].shape[1::-1])

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(self.maps)


class Sam:
    restore = staticmethod(Embedding)

    def __init__(self, speed: str, compute: Compute) -> None:
        self._size, self._crop_size, int8 = SPEEDS[speed]
        tower = Pretrained("sam-image", SAM, "int8" if int8 and not compute.on_gpu else "fp32")
        self.name = f"{tower.name}-{self._size[0]}x{self._size[1]}"
        self._tower = tower.session(compute)
        self._decoder = Pretrained("sam-mask", SAM).session(compute)

    def encode(self, photo: Photo) -> Embedding:
        return Embedding(self._tower.run(pixels=photo.pixels(self._input_size(photo))))

    def masks(self, layers: Layers, boxes: Iterable[Box]) -> Iterator[Mask]:
        """The thing in each box of the photo, in pixels. Nothing outside its box belongs to it."""
        photo = layers.pixels()
        size, decoded = (photo.width, photo.height), cache(photo.decode)
        for box in boxes:
            corners = np.reshape(box, (2, 2)).clip(0, size)
            if (np.diff(corners.round(), axis=0) <= 0).any():
                yield Mask.of_polygons([], size)
            elif (crop := self._crop_around(corners, photo)) is None:
                yield self._mask(layers.get(self), np.array([(0, 0), size]), corners, size)
            else:
                pixels = decoded().resize((self._crop_size,) * 2, Image.Resampling.BICUBIC, tuple(crop.ravel()))
                yield self._mask(Embedding(self._tower.run(pixels=np.asarray(pixels))), crop, corners, size)

    def logits(self, embedding: Embedding, corners: np.ndarray, window: np.ndarray) -> np.ndarray:
        """(4 rows, 4 columns) over a window of whole cells. It and the box are (2, 2) corners, (x, y) in cells."""
        (left, top), (right, bottom) = window
        centres = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1) + 0.5
        return self._decoder.run(
            **{name: part[top:bottom, left:right] for name, part in embedding.maps.items()},
            centres=((centres - embedding.grid / 2) / _TRAINED_CELLS + 0.5).astype(np.float32),
            corners=((corners + 0.5 / _CELL - embedding.grid / 2) / _TRAINED_CELLS + 0.5).astype(np.float32),
        )["logits"]

    def _input_size(self, photo: Photo) -> tuple[int, int]:
        long, short = self._size
        return (long, short) if photo.width >= photo.height else (short, long)

    def _crop_around(self, corners: np.ndarray, photo: Photo) -> np.ndarray | None:
        """Its corners in pixels. None unless the thing is small, and a crop would show it larger."""
        size, sides = np.array([photo.width, photo.height]), corners[1] - corners[0]
        scale = self._input_size(photo) / size
        crop_sides = np.minimum(max(_CROP_ZOOM * sides.max(), _LEAST_CROP_PIXELS), size)
        if (sides * scale / _CELL).prod() >= _SMALL_CELLS**2 or (self._crop_size / crop_sides <= scale).any():
            return None
        start = (corners.mean(axis=0) - crop_sides / 2).clip(0, size - crop_sides)
        return np.array([start, np.minimum(start + crop_sides, size)])

    def _mask(self, embedding: Embedding, view: np.ndarray, corners: np.ndarray, size: tuple[int, int]) -> Mask:
        """`view` is the part of the photo that the embedding shows. It and the box are (2, 2) corners in pixels."""
        low, high = whole_pixels = corners.round().astype(int)
        asked, kept = (np.array([corners, whole_pixels]) - view[0]) * embedding.grid / (view[1] - view[0])
        margin = np.maximum((asked[1] - asked[0]) / 4, _CONTEXT_CELLS)
        window = np.floor(asked + np.array([-margin, margin + 1])).clip(0, embedding.grid).astype(int)
        logits = _without_pinholes(self.logits(embedding, asked, window))
        shown = ((kept - window[0]) * _LOGITS_PER_CELL).clip(0, logits.shape[::-1])
        resized = Image.fromarray(logits).resize(tuple(high - low), Image.Resampling.BILINEAR, tuple(shown.ravel()))
        return Mask.of_window(np.asarray(resized) > _INSIDE, low, size)


def _without_pinholes(logits: np.ndarray) -> np.ndarray:
    """Where SAM is unsure, its logits form a chequerboard. Closing by 2 × 2 fills that, and keeps wider holes."""
    logits = np.pad(logits, 1, mode="edge")
    for pick in (np.maximum, np.minimum):
        logits = pick(logits[1:], logits[:-1])
        logits = pick(logits[:, 1:], logits[:, :-1])
    return logits
