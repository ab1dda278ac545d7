"""What an index keeps of one photo: SigLIP 2's vector, and the few dozen regions most likely to be things."""

from dataclasses import dataclass, field

import numpy as np

from phrasebox.values.boxes import suppress_overlaps
from phrasebox.values.regions import Regions, TextMatch
from phrasebox.vision import siglip
from phrasebox.vision.text_tower import TEXT_WIDTH

REGIONS = 56
ENTRY = np.dtype(
    [
        ("size", "<u4", 2),  # Width and height of the upright photo.
        ("gist", "<f2", siglip.WIDTH),
        ("boxes_xyxy", "<f2", (REGIONS, 4)),
        ("logit_shift", "<f2", REGIONS),
        ("logit_scale", "<f2", REGIONS),
        ("embeddings", "i1", (REGIONS, TEXT_WIDTH)),
        ("average", "<f2", TEXT_WIDTH + 2),  # The mean embedding, shift and scale of all regions, kept or not.
    ]
)
"""The stored layout, so any change to it is a new format version. Arrays of this type hold many photos."""
EMBEDDING_STEP = np.float32(1 / 400)  # No part of a unit embedding comes near 127 steps.
_SAME = 0.7  # The IoU from which two regions are one.
_RUNNER_UP = 2  # What a region loses for trailing a noun's best one, so that a crowd does not push out a lone cup.
_NO_MAP = np.zeros((0, 0, 0), np.float16)


def entry_of(size: tuple[int, int], gist: np.ndarray, regions: Regions, noun_logits: np.ndarray) -> np.ndarray:
    """`noun_logits` (nouns, R) rank the regions, and the entry has them in that order."""
    thing_logits = (noun_logits - _RUNNER_UP * (noun_logits.max(axis=1, keepdims=True) - noun_logits)).max(axis=0)
    distinct = suppress_overlaps(regions.boxes_xyxy, thing_logits, _SAME, REGIONS)
    # Where too few are distinct, repeats fill the places. Every reader suppresses overlaps anyway.
    repeats = np.setdiff1d(np.argsort(-thing_logits, kind="stable"), distinct, assume_unique=True)
    kept, matcher = np.concatenate([distinct, repeats])[:REGIONS], regions.matcher()
    steps = np.rint(matcher.embeddings[kept] / EMBEDDING_STEP).clip(-127, 127)
    parts = regions.boxes_xyxy, matcher.logit_shift, matcher.logit_scale
    average = np.hstack([part.mean(axis=0, dtype=np.float32) for part in matcher.arrays().values()])
    return np.array((size, gist, *(part[kept] for part in parts), steps, average), ENTRY)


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


# NumPy looks a half-precision number up several times faster than it computes one.
_EMBEDDING_OF_BYTE = (np.arange(256, dtype=np.uint8).view(np.int8) * EMBEDDING_STEP).astype(np.float16)
