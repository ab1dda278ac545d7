"""The aligned encoder's view of a photo: a few dozen regions, each with a label."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.values.nms import nms_indices

LABELS_PER_REGION = 6


@dataclass(frozen=True)
class LabelledRegions:
    features: np.ndarray
    """(R, F) float16."""
    boxes_xyxy: np.ndarray
    """(R, 4) float32, as fractions of the photo."""
    labels: np.ndarray
    """(R,) each one's best label."""
    label_ids: np.ndarray
    """(R, K) its best labels, favouring those that fit it better than they fit the photo's other regions."""
    label_weights: np.ndarray
    """(R, K) their weights. A row sums to 1."""

    def __getitem__(self, chosen: slice | np.ndarray) -> "LabelledRegions":
        return LabelledRegions(*(getattr(self, part.name)[chosen] for part in fields(self)))


def label_regions(regions: Regions, label_queries: np.ndarray, count: int) -> LabelledRegions:
    """The `count` distinct regions that best fit any of the labels, whose (V, E) queries are given."""
    # As `Regions.logits`, but with BLAS: for hundreds of queries its speed outweighs starting its threads.
    matcher = regions.matcher()
    logits = matcher.logits_of(label_queries @ matcher.embeddings.astype(np.float32).T)
    kept = nms_indices(regions.boxes_xyxy, logits.max(axis=0), 0.7, count)
    odds = np.exp(logits[:, kept].astype(np.float64))
    strengths = (odds * odds / odds.sum(axis=1, keepdims=True)).T
    label_ids = np.argsort(-strengths, axis=1)[:, :LABELS_PER_REGION]
    weights = np.sqrt(np.take_along_axis(strengths, label_ids, axis=1))
    return LabelledRegions(
        regions[kept].features(),
        regions.boxes_xyxy[kept],
        odds.argmax(axis=0),
        label_ids,
        (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32),
    )


def stack_regions(photos: Sequence[LabelledRegions]) -> dict[str, np.ndarray]:
    """Padded to the longest, with a region_mask (B, R)."""
    counts = np.array([len(photo.boxes_xyxy) for photo in photos])
    mask = np.arange(counts.max()) < counts[:, None]
    stacked = {"region_mask": mask.astype(np.float32)}
    for part in fields(LabelledRegions):
        joined = np.concatenate([getattr(photo, part.name) for photo in photos])
        stacked[part.name] = np.zeros(mask.shape + joined.shape[1:], joined.dtype)
        stacked[part.name][mask] = joined
    return stacked
