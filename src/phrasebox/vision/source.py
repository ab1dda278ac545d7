"""The interface of a region source, and the input that they all take."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from PIL import Image

from phrasebox.values.photo import Photo
from phrasebox.values.scene import Regions


class RegionSource(Protocol):
    @property
    def name(self) -> str:
        """Differs between any two sources whose regions differ. It is safe as a folder name."""

    @property
    def side(self) -> int:
        """Of the square input, in pixels."""

    def encode(self, photo: Photo) -> Regions: ...

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), E) vectors for `Regions.logits`."""


def square_pixels(photo: Photo, side: int) -> np.ndarray:
    """The photo squashed to (side, side, 3) uint8."""
    # A little under `side` is allowed, so that a phone's 4032×3024 can be decoded at a quarter of its size.
    image = photo.decode(min_side=side * 15 // 16)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3))
