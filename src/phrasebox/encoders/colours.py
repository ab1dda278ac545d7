"""A scene's layer of plain colour, which the encoders' features blur: a red washer is much like a blue one to them."""

import numpy as np

from phrasebox.encoders.regions import FeatureMap
from phrasebox.values.photo import Photo

_SIDE = 96


class Colours:
    name = f"colours-{_SIDE}"
    restore = staticmethod(FeatureMap.from_arrays)

    def encode(self, photo: Photo) -> FeatureMap:
        """RGB from 0 to 1."""
        return FeatureMap((photo.pixels((_SIDE, _SIDE)) / 255).astype(np.float16))
