"""What the encoders make of a photo, before any text is seen."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.values.photo import Photo


class Layer(Protocol):
    """What one encoder makes of a photo."""

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it holds, as it is stored."""


AnyLayer = TypeVar("AnyLayer", bound=Layer, covariant=True)


class LayerEncoder(Protocol[AnyLayer]):
    @property
    def name(self) -> str:
        """Differs between any two encoders whose layers differ. It is safe as a folder name."""

    def encode(self, photo: Photo) -> AnyLayer: ...

    def restore(self, arrays: Mapping[str, np.ndarray]) -> AnyLayer:
        """The layer whose `arrays` these are."""


LookUp = Callable[[LayerEncoder[Any], Photo], Any]
"""Gives an encoder's layer of a photo, from a store if that has it."""


class Layers:
    """A scene's layers by their encoders' names. Each is computed once, when it is first needed, on any thread."""

    def __init__(self, photo: Photo | None, known: Mapping[str, Layer], look_up: LookUp | None = None) -> None:
        self.photo, self.known = photo, dict(known)
        self._look_up = look_up
        self._lock = threading.Lock()

    def get(self, encoder: LayerEncoder[AnyLayer]) -> AnyLayer:
        if encoder.name not in self.known:
            with self._lock:
                if encoder.name not in self.known:
                    photo = self.pixels()
                    self.known[encoder.name] = self._look_up(encoder, photo) if self._look_up else encoder.encode(photo)
        return self.known[encoder.name]  # type: ignore[return-value]

    def pixels(self) -> Photo:
        if self.photo is None:
            raise PhraseboxError("this needs the photo's pixels, and the scene was made from stored regions alone")
        return self.photo

    def __reduce__(self) -> tuple[type["Layers"], tuple[Photo | None, dict[str, Layer]]]:
        """A copy, as for another process, gets a lock of its own."""
        return Layers, (self.photo, self.known)


@dataclass(frozen=True, eq=False)
class Scene:
    """An encoded photo, from `Model.encode`. Any number of captions can be grounded in it."""

    encoder: str
    """Names the encoder of its regions, and that encoder's settings."""
    _size: tuple[int, int] = field(repr=False)
    _layers: Layers = field(repr=False)

    @property
    def width(self) -> int:
        return self._size[0]

    @property
    def height(self) -> int:
        return self._size[1]

    @property
    def nbytes(self) -> int:
        """The memory that its layers take so far, without the photo."""
        return sum(array.nbytes for layer in list(self._layers.known.values()) for array in layer.arrays().values())

    @property
    def region_boxes(self) -> np.ndarray:
        """(R, 4) [left, top, right, bottom] in pixels: the places in which a model looks for things."""
        boxes_xyxy = self._layers.known[self.encoder].arrays()["boxes_xyxy"]
        return boxes_xyxy * np.array([self.width, self.height] * 2, dtype=np.float64)

    def thumbnail(self, max_side: int) -> Image.Image:
        """The upright photo, no larger than this many pixels a side."""
        return self._layers.pixels().thumbnail(max_side)


# Every method of Scene is part of the public interface, so what only the core needs stands apart.


def scene_of(photo: Photo, encoder: str, regions: Layer, look_up: LookUp | None = None) -> Scene:
    return Scene(encoder, (photo.width, photo.height), Layers(photo, {encoder: regions}, look_up))


def scene_without_pixels(width: int, height: int, encoder: str, regions: Layer) -> Scene:
    return Scene(encoder, (width, height), Layers(None, {encoder: regions}))


def layers_of(scene: Scene) -> Layers:
    return scene._layers
