"""Approximate search, by FAISS: both kinds of vector of a thousand photos, in a fifth of their size.

Each shard learns its own codes, so none goes stale as a collection grows, and a change rebuilds one shard alone.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from phrasebox.search.entries import EMBEDDING_STEP
from phrasebox.search.store import Store
from phrasebox.vision import siglip
from phrasebox.vision.text_tower import TEXT_WIDTH

FEWEST_PHOTOS = 128
"""Fewer teach too little, and are soon read in full."""
CODED_REGIONS = 32  # Of each photo's regions, the likeliest.
_WIDTH = TEXT_WIDTH + 2  # An embedding, its logit's shift, and a zero to make whole pairs.
_LISTS = 64
# Four bits for each pair of numbers.
_REGION_CODES = f"IVF{_LISTS},PQ{_WIDTH // 2}x4fsr"
_PHOTOS_AT_ONCE = 64  # Bounds the memory of building.


def has_faiss() -> bool:
    return find_spec("faiss") is not None


def build_shard(store: Store, ids: Sequence[int]) -> bytes:
    faiss = _faiss()
    _use_one_thread()
    regions = faiss.index_factory(_WIDTH, _REGION_CODES, faiss.METRIC_INNER_PRODUCT)
    regions.cp.niter, regions.pq.cp.niter, regions.pq.cp.max_points_per_centroid = 5, 8, 48  # FAISS's take far longer.
    regions.train(region_vectors(store.entries(ids[:: len(ids) // FEWEST_PHOTOS][:FEWEST_PHOTOS])))
    gists, scales = [], []
    for first in range(0, len(ids), _PHOTOS_AT_ONCE):
        entries = store.entries(ids[first : first + _PHOTOS_AT_ONCE])
        regions.add(region_vectors(entries))
        gists.append(entries["gist"].astype(np.float32))
        scales.append(entries["logit_scale"][:, :CODED_REGIONS].flatten())
    wholes = faiss.index_factory(siglip.WIDTH, "SQfp16", faiss.METRIC_INNER_PRODUCT)
    wholes.add(np.concatenate(gists))
    parts = {"regions": faiss.serialize_index(regions), "gists": faiss.serialize_index(wholes)}
    return save(parts | {"ids": np.array(ids, np.int64), "logit_scale": np.concatenate(scales)})


class Shard:
    """A `Block`."""

    def __init__(self, content: bytes) -> None:
        parts = load(content)
        self.ids, self._logit_scale = parts["ids"], parts["logit_scale"].astype(np.float32)
        self._usual_scale = float(np.median(self._logit_scale))
        self._regions, self._gists = (_faiss().deserialize_index(parts[name]) for name in ("regions", "gists"))
        # Words lie far from every region, so the nearest lists miss much. All of them are read.
        self._regions.nprobe = _LISTS

    def gist_cosines(self, sentence: np.ndarray) -> np.ndarray:
        _use_one_thread()
        (cosines,), (places,) = self._gists.search(sentence[None], len(self.ids))
        return cosines[np.argsort(places)]

    def best_logits(self, vectors: np.ndarray, floor: float) -> np.ndarray:
        queries = np.pad(np.pad(vectors, [(0, 0), (0, 1)], constant_values=1), [(0, 0), (0, 1)])
        _use_one_thread()
        best = np.full((len(queries), len(self.ids)), floor, np.float32)
        ends, products, regions = self._regions.range_search(queries.astype(np.float32), floor / self._usual_scale)
        rows = np.repeat(np.arange(len(queries)), np.diff(ends).astype(int))
        places = rows * len(self.ids) + regions // CODED_REGIONS
        np.maximum.at(best.ravel(), places, products * self._logit_scale[regions])
        return best

    def best_products(self, vector: np.ndarray) -> np.ndarray:
        _use_one_thread()
        best = np.full(len(self.ids), -np.inf, np.float32)
        (products,), (regions,) = self._regions.search(np.pad(vector, (0, 2))[None], len(self.ids))
        np.maximum.at(best, regions // CODED_REGIONS, products)
        return best


def region_vectors(entries: np.ndarray) -> np.ndarray:
    vectors = np.zeros((len(entries), CODED_REGIONS, _WIDTH), np.float32)
    vectors[..., :TEXT_WIDTH] = entries["embeddings"][:, :CODED_REGIONS] * EMBEDDING_STEP
    vectors[..., TEXT_WIDTH] = entries["logit_shift"][:, :CODED_REGIONS]
    return vectors.reshape(-1, _WIDTH)


def _faiss() -> Any:
    import faiss

    return faiss


def _use_one_thread() -> None:
    """For the calling thread. Each call is too short to share out, and idle threads would spin against the networks."""
    _faiss().omp_set_num_threads(1)
