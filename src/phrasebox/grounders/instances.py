"""Pick the single things that a plural phrase refers to."""

import numpy as np

from phrasebox.values.boxes import iou, share_inside

MAX_INSTANCES = 100


def pick_instances(boxes_xyxy: np.ndarray, scores: np.ndarray, count: int | None, min_share: float) -> list[int]:
    """Indices of distinct things, best first.

    Each scores at least `min_share` of the best. Where the phrase states a `count`, a quarter of that is enough.
    """
    floor = scores.max() * (min_share / 4 if count else min_share)
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    for index in order[scores[order] >= floor]:
        if len(kept) == (count or MAX_INSTANCES):
            break
        box, others = boxes_xyxy[index], boxes_xyxy[kept]
        is_repeat = (iou(box, others) > 0.5) | (share_inside(box, others) > 0.9)
        is_group = share_inside(others, box) > 0.9
        if not is_repeat.any() and is_group.sum() < 2:
            kept.append(int(index))
    return kept
