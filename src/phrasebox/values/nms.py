"""Non-maximum suppression (NMS): one box for each thing, out of many that overlap."""

import numpy as np

from phrasebox.values.boxes import area, intersection, iou
from phrasebox.values.instances import Instances

# The IoUs from which two boxes show one thing; are nearly interchangeable; and are one box.
SAME_THING, NEAR_DUPLICATE, SAME_BOX = 0.5, 0.7, 0.85
MAX_INSTANCES = 100
_NESTED = 0.85  # The share of the smaller box that lies inside the larger.
_SAME_THING_IF_NESTED, _NESTED_DECAY = 0.3, 0.5
_LEAST_BLOCK, _PAIRS_AT_ONCE = 32, 16384  # NMS compares a block of the best boxes with all that are left.


def nms_indices(boxes_xyxy: np.ndarray, scores: np.ndarray, max_iou: float, limit: int) -> np.ndarray:
    """The indices of at most `limit` boxes, best first."""
    remaining, kept = (-scores).argsort(kind="stable"), np.empty(0, np.int64)
    while len(remaining) and len(kept) < limit:
        count = min(max(_LEAST_BLOCK, _PAIRS_AT_ONCE // len(remaining)), limit - len(kept))
        remaining_xyxy = np.asfortranarray(boxes_xyxy[remaining])  # NumPy is quicker along contiguous columns.
        is_apart = iou(remaining_xyxy[:count, None], remaining_xyxy) <= max_iou
        np.fill_diagonal(is_apart, True)
        is_left = np.ones(len(remaining), dtype=bool)
        for position in np.flatnonzero(~is_apart.all(axis=1)).tolist():
            if is_left[position]:
                is_left &= is_apart[position]
        kept = np.concatenate([kept, remaining[:count][is_left[:count]]])
        remaining = remaining[count:][is_left[count:]]
    return kept


def nms(found: Instances, max_iou: float, limit: int | None = None) -> Instances:
    return found[nms_indices(found.boxes_xyxy, found.scores, max_iou, limit or len(found))]


def soft_nms(found: Instances, min_score: float, decays: np.ndarray | None = None) -> Instances:
    """Soft-NMS with `decay`. It gives the instances that end with `min_score` or more, and the best one in any case.

    `decays` (N, N) is `decay` of each pair, for a caller who uses the same boxes many times.
    """
    rows, scores = np.arange(len(found)), found.scores.astype(np.float64)
    kept: dict[int, float] = {}
    while len(rows):
        best = rows[scores.argmax()]
        kept[best] = max(scores.max(), 0)
        scores *= decay(found.boxes_xyxy[best], found.boxes_xyxy[rows]) if decays is None else decays[best, rows]
        is_left = (scores >= max(min_score, 1e-12)) & (rows != best)
        rows, scores = rows[is_left], scores[is_left]
    return found[np.fromiter(kept, np.int64)].with_scores(np.fromiter(kept.values(), np.float64))


def decay(better_xyxy: np.ndarray, others_xyxy: np.ndarray) -> np.ndarray:
    """The factor on a box's score once a better box is kept: 0 for a duplicate, and 1 for a separate thing.

    A box inside or around the better one may be a part or a group of it, or a thing of its own, so it gets a half.
    """
    shared, areas = intersection(better_xyxy, others_xyxy), (area(better_xyxy) + 1e-12, area(others_xyxy) + 1e-12)
    is_nested = shared > _NESTED * np.minimum(*areas)
    is_other = shared <= np.where(is_nested, _SAME_THING_IF_NESTED, SAME_THING) * (sum(areas) - shared)
    return (is_other * np.where(is_nested, _NESTED_DECAY, 1)).astype(np.float32)
