"""A run of photos, all scored at once against a vector: exactly from their entries, or roughly by FAISS."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from phrasebox.runtime.session import Product
from phrasebox.search.entries import EMBEDDING_STEP, REGIONS
from phrasebox.vision.text_tower import TEXT_WIDTH


class Block(Protocol):
    ids: np.ndarray

    def gist_cosines(self, sentence: np.ndarray) -> np.ndarray:
        """(photos,), for a (768,) vector of SigLIP 2."""

    def best_logits(self, vectors: np.ndarray, floor: float) -> np.ndarray:
        """(Q, photos): the detector's logit at each photo's best region for (Q, 512) vectors, or the negative floor."""

    def best_products(self, vector: np.ndarray) -> np.ndarray:
        """(photos,): the largest product of a (512,) vector and one of each photo's embeddings."""


class EntryBlock:
    def __init__(self, ids: Sequence[int], entries: np.ndarray, product: Product) -> None:
        self.ids, self._entries, self._product = np.array(ids, np.int64), entries, product

    def gist_cosines(self, sentence: np.ndarray) -> np.ndarray:
        return self._product(sentence[None], self._entries["gist"])[0]

    def best_logits(self, vectors: np.ndarray, floor: float) -> np.ndarray:
        logits = (self._cosines(vectors) + self._entries["logit_shift"]) * self._entries["logit_scale"]
        return logits.max(axis=2, initial=floor)

    def best_products(self, vector: np.ndarray) -> np.ndarray:
        return self._cosines(vector[None])[0].max(axis=1)

    def _cosines(self, vectors: np.ndarray) -> np.ndarray:
        steps = self._entries["embeddings"].astype(np.float32).reshape(-1, TEXT_WIDTH)
        return self._product(vectors * EMBEDDING_STEP, steps).reshape(len(vectors), -1, REGIONS)
