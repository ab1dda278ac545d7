"""The inputs of the learned NMS, which tells single things from duplicates, parts and groups."""

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.values.boxes import area, iou, share_inside
from phrasebox.values.instances import Instances
from phrasebox.values.nms import MAX_INSTANCES, nms

KIND = "census"
"""The head's name in a model folder."""
BOX_FEATURES = ("logit", "below_best", "presence", "is_said_present", "crowding", "size", "shape")
PAIR_FEATURES = (
    "iou",
    "inside",
    "around",
    "cosine",
    "logit_gap",
    "is_better",
    "size_gap",
    "size_distance",
    "is_itself",
)
_LOGIT_RANGE = 5.5
_MAX_IOU = 0.65


def shortlist(regions: Regions, logits: np.ndarray, limit: int = MAX_INSTANCES) -> Instances:
    """The boxes worth scoring, best first, with their logits as scores."""
    return nms(regions.scored(logits)[logits > logits.max() - _LOGIT_RANGE], _MAX_IOU, limit)


def features(regions: Regions, boxes: Instances, presence_logit: float, is_said_present: bool) -> dict[str, np.ndarray]:
    """Of N shortlisted boxes, as a batch of one. `is_said_present`: the text says that there is such a thing."""
    boxes_xyxy, scores, indices = boxes.boxes_xyxy, boxes.scores, boxes.region_indices
    sides = np.log(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 1e-3))
    size = np.log(area(boxes_xyxy) + 1e-6) / 2
    embeddings = regions.matcher().embeddings[indices].astype(np.float32)
    inside, size_gap = share_inside(boxes_xyxy[:, None], boxes_xyxy), size - size[:, None]
    of_boxes = {
        "logit": scores / 2 + 1,
        "below_best": (scores - scores[0]) / 2,
        "presence": np.full(len(scores), presence_logit / 3),
        "is_said_present": np.full(len(scores), 2 * is_said_present - 1),
        "crowding": np.full(len(scores), np.log(np.exp(scores - scores[0]).sum())),
        "size": size + 2,
        "shape": np.abs(sides[:, 0] - sides[:, 1]),
    }
    of_pairs = {
        "iou": 3 * iou(boxes_xyxy[:, None], boxes_xyxy),
        "inside": 2 * inside,
        "around": 2 * inside.T,
        "cosine": 5 * np.einsum("ae,be->ab", embeddings, embeddings) - 3.5,
        "logit_gap": (scores - scores[:, None]) / 2,
        "is_better": np.tri(len(scores), k=-1),
        "size_gap": size_gap,
        "size_distance": np.abs(size_gap),
        "is_itself": 3 * np.eye(len(scores)),
    }
    return {
        "box_cues": np.stack([of_boxes[name] for name in BOX_FEATURES], axis=-1)[None].astype(np.float32),
        "pair_cues": np.stack([of_pairs[name] for name in PAIR_FEATURES], axis=-1)[None].astype(np.float32),
        "mask": np.ones((1, len(scores)), np.float32),
    }
