"""The interface of a region source."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from phrasebox.values.photo import Photo
from phrasebox.values.scene import Regions


class RegionSource(Protocol):
    @property
    def name(self) -> str:
        """Differs between any two sources whose regions differ. It is safe as a folder name."""

    def input_size(self, photo: Photo) -> tuple[int, int]:
        """The (width, height) at which the photo is encoded. A photo of that size keeps it."""

    def encode(self, photo: Photo) -> Regions: ...

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), E) vectors for `Regions.logits`."""
