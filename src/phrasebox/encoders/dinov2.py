"""DINOv2 as a scene's layer of fine detail: a feature for each small patch, which tells like things apart."""

from functools import cached_property

import numpy as np

from phrasebox.encoders.regions import FeatureMap
from phrasebox.runtime.hub import DINOV2
from phrasebox.runtime.memo import once
from phrasebox.runtime.prepared import Pretrained
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import Photo

_PATCH = 14
_PATCHES = {"accurate": 768, "balanced": 768, "fast": 192}  # With more, it would take longer than OWL-ViT does.
_LONGEST = 2  # A photo of a longer shape is squashed to this one.


class Dinov2:
    """Its weights are downloaded and opened when the first photo needs them."""

    restore = staticmethod(FeatureMap.from_arrays)

    def __init__(self, speed: str, compute: Compute) -> None:
        self._pretrained = Pretrained(
            "dinov2-image", DINOV2, "fp32" if compute.on_gpu or speed == "accurate" else "int8"
        )
        self._tower, self._patches = once(lambda: self._pretrained.session(compute)), _PATCHES[speed]

    @cached_property
    def name(self) -> str:
        return f"{self._pretrained.name}-{self._patches}"

    def encode(self, photo: Photo) -> FeatureMap:
        shape = np.clip(photo.width / photo.height, 1 / _LONGEST, _LONGEST)
        columns, rows = round((self._patches * shape) ** 0.5), round((self._patches / shape) ** 0.5)
        features = self._tower().run(pixels=photo.pixels((_PATCH * columns, _PATCH * rows)))["features"]
        return FeatureMap(features.astype(np.float16).reshape(rows, columns, -1))
