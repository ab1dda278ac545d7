"""DINOv2 as a scene's layer of fine detail: a feature for each small patch, which tells like things apart."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from phrasebox.runtime.hub import DINOV2
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session
from phrasebox.values.photo import Photo

_PATCH = 14
_PATCHES = {"accurate": 768, "balanced": 768, "fast": 192}  # With more, it would take longer than OWL-ViT does.
_LONGEST = 2  # A photo of a longer shape is squashed to this one.


@dataclass(frozen=True, eq=False)
class Detail:
    feature_map: np.ndarray
    """(rows, columns, 384) float16, stretched over the whole photo."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {"feature_map": self.feature_map}


class Dinov2:
    """Its weights are downloaded and opened when the first photo needs them."""

    def __init__(self, speed: str, compute: Compute) -> None:
        precision: Literal["fp32", "int8"] = "fp32" if compute.on_gpu or speed == "accurate" else "int8"
        self._pretrained = Pretrained("dinov2-image", DINOV2, precision)
        self._patches, self._compute = _PATCHES[speed], compute
        self._session: Session | None = None
        self._lock = threading.Lock()

    @cached_property
    def name(self) -> str:
        return f"{self._pretrained.name}-{self._patches}"

    def _tower(self) -> Session:
        with self._lock:
            self._session = self._session or Session(self._pretrained.folder() / GRAPH_FILE, self._compute)
            return self._session

    def encode(self, photo: Photo) -> Detail:
        shape = np.clip(photo.width / photo.height, 1 / _LONGEST, _LONGEST)
        columns, rows = round((self._patches * shape) ** 0.5), round((self._patches / shape) ** 0.5)
        features = self._tower().run(pixels=photo.pixels((_PATCH * columns, _PATCH * rows)))["features"]
        return Detail(features.astype(np.float16).reshape(rows, columns, -1))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Detail:
        return Detail(arrays["feature_map"])
