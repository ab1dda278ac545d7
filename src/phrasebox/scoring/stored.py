"""The regions that an index keeps of a photo, and first-stage scores for the regions of many photos at once."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phrasebox.encoders.owlvit_spec import PHRASE_PRESENT, TEXT_WIDTH
from phrasebox.encoders.regions import Regions, TextMatch, regions_of
from phrasebox.language import lexicon
from phrasebox.runtime.session import Product
from phrasebox.scoring.prompts import Embed, noun_vectors
from phrasebox.scoring.views import SceneViews
from phrasebox.values.nms import NEAR_DUPLICATE, nms_indices

REGIONS = 56
FIELDS = [
    ("boxes_xyxy", "<f2", (REGIONS, 4)),
    ("logit_shift", "<f2", REGIONS),
    ("logit_scale", "<f2", REGIONS),
    ("embeddings", "i1", (REGIONS, TEXT_WIDTH)),
    ("average", "<f2", TEXT_WIDTH + 2),  # The mean embedding, shift and scale of all regions, kept or not.
]
"""Of an index's entry, so any change to them is a new format version."""
EMBEDDING_STEP = np.float32(1 / 400)  # No part of a unit embedding comes near 127 steps.
# NumPy looks a half-precision number up several times faster than it computes one.
_EMBEDDING_OF_BYTE = (np.arange(256, dtype=np.uint8).view(np.int8) * EMBEDDING_STEP).astype(np.float16)
_RUNNER_UP = 2  # What a region loses for trailing a noun's best one, so that a crowd does not push out a lone cup.
_NO_MAP = np.zeros((0, 0, 0), np.float16)
_FAINTEST_LOGIT = -5.0

CODED_REGIONS = 32  # Of each photo's regions, the likeliest.
_CODED_WIDTH = TEXT_WIDTH + 2  # An embedding, its logit's shift, and a zero to make whole pairs.
_LISTS = 64


class RegionPacker:
    """Keeps the regions that are likeliest to be things.

    The detector has no objectness, so its best logit over many nouns serves. That also finds what none of them names.
    """

    def __init__(self, nouns: Collection[str], embed: Embed, product: Product) -> None:
        all_nouns = sorted({*nouns, *lexicon.COMMON_NOUNS, *itertools.chain(*lexicon.NOUNS.values())})
        self._vectors, self._product = noun_vectors(all_nouns, embed), product

    def pack(self, views: SceneViews) -> tuple[np.ndarray, ...]:
        """The values of FIELDS, with the likeliest region first."""
        regions = _best_seen(views)
        matcher = regions.matcher()
        logits = matcher.logits_of(self._product(self._vectors, matcher.embeddings))
        objectness = (logits - _RUNNER_UP * (logits.max(axis=1, keepdims=True) - logits)).max(axis=0)
        distinct = nms_indices(regions.boxes_xyxy, objectness, NEAR_DUPLICATE, REGIONS)
        # Where NMS leaves too few, duplicates fill the places. Every Scorer suppresses them anyway.
        duplicates = np.setdiff1d(np.argsort(-objectness, kind="stable"), distinct, assume_unique=True)
        kept = np.concatenate([distinct, duplicates])[:REGIONS]
        steps = np.rint(matcher.embeddings[kept] / EMBEDDING_STEP).clip(-127, 127)
        average = np.hstack([part.mean(axis=0, dtype=np.float32) for part in matcher.arrays().values()])
        return regions.boxes_xyxy[kept], matcher.logit_shift[kept], matcher.logit_scale[kept], steps, average


def _best_seen(views: SceneViews) -> Regions:
    """The regions of all the views, in fractions of the photo. Each view gives those that no other sees far better."""
    parts = []
    for view in views.views:
        regions = regions_of(views.scene_in(view))
        boxes_xyxy = view.to_photo(regions.boxes_xyxy).clip(0, 1)
        is_kept = 2 * view.weights(boxes_xyxy) > np.max([other.weights(boxes_xyxy) for other in views.views], axis=0)
        parts.append([part[is_kept] for part in (boxes_xyxy, *regions.matcher().arrays().values())])
    boxes_xyxy, *text_match = map(np.concatenate, zip(*parts, strict=True))
    return Regions(boxes_xyxy, _NO_MAP, text_match=TextMatch(*text_match))


@dataclass(frozen=True, eq=False)
class StoredRegions(Regions):
    """The regions of one entry. They have no feature map."""

    stored_average: np.ndarray = field(kw_only=True)

    @classmethod
    def of(cls, entry: np.ndarray) -> "StoredRegions":
        boxes_xyxy, shift, scale, average = (
            entry[name].astype(np.float32) for name in ("boxes_xyxy", "logit_shift", "logit_scale", "average")
        )
        matcher = TextMatch(_EMBEDDING_OF_BYTE[entry["embeddings"].view(np.uint8)], shift, scale)
        return cls(boxes_xyxy, _NO_MAP, text_match=matcher, stored_average=average)

    @property
    def average(self) -> TextMatch:
        return TextMatch(self.stored_average[None, :-2], self.stored_average[-2:-1], self.stored_average[-1:])


@dataclass(frozen=True)
class ExactRegions:
    """The stored regions of P photos."""

    entries: np.ndarray
    product: Product

    def presence(self, vectors: np.ndarray) -> np.ndarray:
        """(Q, P): the zero-shot probability that each photo has the thing of each of (Q, E) text vectors."""
        logits = (self._cosines(vectors) + self.entries["logit_shift"]) * self.entries["logit_scale"]
        return PHRASE_PRESENT.probabilities(logits.max(axis=2, initial=_FAINTEST_LOGIT))

    def best_products(self, vector: np.ndarray) -> np.ndarray:
        """(P,): the largest product of an (E,) vector and one of each photo's embeddings."""
        return self._cosines(vector[None])[0].max(axis=1)

    def _cosines(self, vectors: np.ndarray) -> np.ndarray:
        steps = self.entries["embeddings"].astype(np.float32).reshape(-1, TEXT_WIDTH)
        return self.product(vectors * EMBEDDING_STEP, steps).reshape(len(vectors), -1, REGIONS)


class RegionCoder:
    """Product quantisation by FAISS, with four bits for each pair of numbers. It is trained on some of the entries."""

    def __init__(self, sample: np.ndarray) -> None:
        faiss, codes = faiss_on_one_thread(), f"IVF{_LISTS},PQ{_CODED_WIDTH // 2}x4fsr"
        self._index = index = faiss.index_factory(_CODED_WIDTH, codes, faiss.METRIC_INNER_PRODUCT)
        index.cp.niter, index.pq.cp.niter, index.pq.cp.max_points_per_centroid = 5, 8, 48  # FAISS's take far longer.
        index.train(coded_vectors(sample))
        self._scales: list[np.ndarray] = []

    def add(self, entries: np.ndarray) -> None:
        self._index.add(coded_vectors(entries))
        self._scales.append(entries["logit_scale"][:, :CODED_REGIONS].flatten())

    def arrays(self) -> dict[str, np.ndarray]:
        codes = faiss_on_one_thread().serialize_index(self._index)
        return {"regions": codes, "logit_scale": np.concatenate(self._scales)}


class CodedRegions:
    """As `ExactRegions`, but approximate, from a `RegionCoder`'s arrays."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._index = faiss_on_one_thread().deserialize_index(arrays["regions"])
        self._index.nprobe = _LISTS  # Words lie far from every region, so the nearest lists alone would miss much.
        self._scales = arrays["logit_scale"].astype(np.float32)
        self._photos = len(self._scales) // CODED_REGIONS
        self._least_product = _FAINTEST_LOGIT / float(np.median(self._scales))

    def presence(self, vectors: np.ndarray) -> np.ndarray:
        faiss_on_one_thread()
        queries = np.pad(np.pad(vectors, [(0, 0), (0, 1)], constant_values=1), [(0, 0), (0, 1)])
        ends, products, regions = self._index.range_search(queries.astype(np.float32), self._least_product)
        best = np.full((len(queries), self._photos), _FAINTEST_LOGIT, np.float32)
        rows = np.repeat(np.arange(len(queries)), np.diff(ends).astype(int))
        np.maximum.at(best.ravel(), rows * self._photos + regions // CODED_REGIONS, products * self._scales[regions])
        return PHRASE_PRESENT.probabilities(best)

    def best_products(self, vector: np.ndarray) -> np.ndarray:
        faiss_on_one_thread()
        best = np.full(self._photos, -np.inf, np.float32)
        (products,), (regions,) = self._index.search(np.pad(vector, (0, 2))[None], self._photos)
        np.maximum.at(best, regions // CODED_REGIONS, products)
        return best


def coded_vectors(entries: np.ndarray) -> np.ndarray:
    vectors = np.zeros((len(entries), CODED_REGIONS, _CODED_WIDTH), np.float32)
    vectors[..., :TEXT_WIDTH] = entries["embeddings"][:, :CODED_REGIONS] * EMBEDDING_STEP
    vectors[..., TEXT_WIDTH] = entries["logit_shift"][:, :CODED_REGIONS]
    return vectors.reshape(-1, _CODED_WIDTH)


def faiss_on_one_thread() -> Any:
    """The module, set for the calling thread alone. With more threads, idle ones would spin against the networks."""
    import faiss

    faiss.omp_set_num_threads(1)
    return faiss
