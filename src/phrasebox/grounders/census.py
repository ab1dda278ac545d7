"""The inputs of `networks.census`, which tells the distinct things among a detector's boxes for some words."""

from collections.abc import Callable, Mapping

import numpy as np

from phrasebox.values.boxes import area, iou, share_inside, suppress_overlaps
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions

KIND = "census"
BOX_CUES = ("logit", "below_best", "lead_over_other_nouns", "lead_below_best", "over_background", "size", "shape")
PAIR_CUES = ("iou", "inside", "around", "likeness", "logit_gap", "is_better", "size_gap", "size_distance", "is_itself")
RunCensus = Callable[..., Mapping[str, np.ndarray]]
_LOGIT_RANGE = 5
_MAX_IOU = 0.6


def contenders(regions: Regions, logits: np.ndarray, limit: int) -> Instances:
    """The boxes worth judging, best first, with their logits as scores."""
    likely = regions.scored(logits)[logits > logits.max() - _LOGIT_RANGE]
    return likely[suppress_overlaps(likely.boxes_xyxy, likely.scores, _MAX_IOU, limit)]


def census_inputs(
    regions: Regions, boxes: Instances, logits: np.ndarray, other_noun_logits: np.ndarray
) -> dict[str, np.ndarray]:
    """The cues of N contenders, as a batch of one. Both kinds of logits are (R,), for all regions."""
    boxes_xyxy, scores, indices = boxes.boxes_xyxy, boxes.scores, boxes.region_indices
    lead = (scores - other_noun_logits[indices]).clip(-5, 5)
    sides = np.log(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 1e-3))
    size = np.log(area(boxes_xyxy) + 1e-6) / 2
    embeddings = regions.matcher().embeddings[indices].astype(np.float32)
    inside, size_gap = share_inside(boxes_xyxy[:, None], boxes_xyxy), size - size[:, None]
    box_cues = {
        "logit": scores / 2 + 1,
        "below_best": (scores - scores[0]) / 2,
        "lead_over_other_nouns": lead / 2,
        "lead_below_best": (lead - lead[0]) / 2,
        "over_background": (scores - np.quantile(logits, 0.7)) / 3 - 1,
        "size": size + 2,
        "shape": np.abs(sides[:, 0] - sides[:, 1]),
    }
    pair_cues = {
        "iou": 3 * iou(boxes_xyxy[:, None], boxes_xyxy),
        "inside": 2 * inside,
        "around": 2 * inside.T,
        "likeness": 5 * np.einsum("ae,be->ab", embeddings, embeddings) - 3.5,
        "logit_gap": (scores - scores[:, None]) / 2,
        "is_better": np.tri(len(scores), k=-1),
        "size_gap": size_gap,
        "size_distance": np.abs(size_gap),
        "is_itself": 3 * np.eye(len(scores)),
    }
    return {
        "box_cues": np.stack([box_cues[name] for name in BOX_CUES], axis=-1)[None].astype(np.float32),
        "pair_cues": np.stack([pair_cues[name] for name in PAIR_CUES], axis=-1)[None].astype(np.float32),
        "mask": np.ones((1, len(scores)), np.float32),
    }
