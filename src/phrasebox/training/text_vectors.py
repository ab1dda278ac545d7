"""A source's text vectors, all remembered, since its frozen text tower would otherwise rerun in every epoch."""

from collections.abc import Sequence

import numpy as np

from phrasebox.encoders.source import RegionSource
from phrasebox.progress import progress
from phrasebox.runtime.batches import batched

_TEXTS_PER_BATCH = 480


class TextVectors:
    def __init__(self, source: RegionSource) -> None:
        self._source = source
        self._vectors: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), E)."""
        # In sorted order neighbours share their first words, which the tower computes once.
        new = sorted({text for text in texts if text not in self._vectors})
        batches = batched(new, _TEXTS_PER_BATCH)
        for batch in progress(batches, "Reading phrases", unit="batch") if len(batches) > 1 else batches:
            self._vectors.update(zip(batch, self._source.embed(batch), strict=True))
        return np.array([self._vectors[text] for text in texts])
