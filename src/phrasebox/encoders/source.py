"""The interface of a region source."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.values.photo import Photo
from phrasebox.values.scene import LayerEncoder

SPEEDS = ("accurate", "balanced", "fast")
FURTHER_SPEED = "balanced"
"""That of all views but the first at `accurate`."""


class RegionSource(LayerEncoder[Regions], Protocol):
    @property
    def reads_text(self) -> bool:
        """Whether its regions can be scored against words."""

    def input_size(self, photo: Photo) -> tuple[int, int]:
        """The (width, height) at which the photo is encoded. A photo of that size keeps it."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), E) vectors for `Regions.logits`. E is 0 for a source that reads no text."""

    def is_word(self, text: str) -> bool:
        """Whether it is a common word to the source."""
