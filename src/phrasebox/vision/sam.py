"""SAM 2.1 tiny: a mask for each box, from one encoding of the photo."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from phrasebox.runtime.hub import HubModel
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session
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
_SHARPNESS = 10


class Speed(NamedTuple):
    sizes: tuple[tuple[int, int], ...]
    """The long and the short side in pixels. Multiples of 224 fill the tower's windows, so nothing is padded."""
    int8: bool


SPEEDS = {
    "accurate": Speed(((1024, 1024),), int8=False),
    "balanced": Speed(((896, 672),), int8=True),
    "fast": Speed(((448, 448),), int8=True),
}


@dataclass(frozen=True)
class Embedding:
    """The tower's three maps, each (rows, columns, channels) by cell."""

    maps: Mapping[str, np.ndarray]

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(self.maps)


class Sam:
    restore = staticmethod(Embedding)

    def __init__(self, speed: str, compute: Compute) -> None:
        (self._size,), int8 = SPEEDS[speed]
        tower = Pretrained("sam-image", SAM, "int8" if int8 and not compute.on_gpu else "fp32")
        self.name = f"{tower.name}-{self._size[0]}x{self._size[1]}"
        self._tower = Session(tower.folder() / GRAPH_FILE, compute)
        self._decoder = Session(Pretrained("sam-mask", SAM).folder() / GRAPH_FILE, compute)

    def encode(self, photo: Photo) -> Embedding:
        long, short = self._size
        size = (long, short) if photo.width >= photo.height else (short, long)
        return Embedding(self._tower.run(pixels=photo.pixels(size)))

    def mask(self, layers: Layers, box: Box) -> Mask:
        """The thing in a box of the photo, in pixels. Nothing outside the box belongs to it."""
        photo = layers.pixels()
        size = photo.width, photo.height
        corners = np.reshape(box, (2, 2)).clip(0, size)
        low, high = corners.round().astype(int)
        if (high <= low).any():
            return Mask.of_polygons([], size)
        embedding = layers.get(self)
        cells_per_pixel = np.divide(embedding.maps["coarse"].shape[1::-1], size)
        logits, origin = self._logits(embedding, corners * cells_per_pixel)
        shown = ((np.array([low, high]) * cells_per_pixel - origin) * 4).clip(0, logits.shape[::-1])
        resized = Image.fromarray(logits).resize(tuple(high - low), Image.Resampling.BILINEAR, tuple(shown.ravel()))
        return Mask.of_window(np.asarray(resized) > 0, low, size)

    def _logits(self, embedding: Embedding, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid = np.array(embedding.maps["coarse"].shape[1::-1])
        margin = np.maximum((corners[1] - corners[0]) / 4, _CONTEXT_CELLS)
        (left, top), (right, bottom) = np.floor(corners + np.array([-margin, margin + 1])).clip(0, grid).astype(int)
        centres = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1) + 0.5
        outputs = self._decoder.run(
            **{name: part[top:bottom, left:right] for name, part in embedding.maps.items()},
            centres=((centres - grid / 2) / _TRAINED_CELLS + 0.5).astype(np.float32),
            corners=((corners + 0.5 / _CELL - grid / 2) / _TRAINED_CELLS + 0.5).astype(np.float32),
        )
        return outputs["logits"][0], np.array([left, top])
