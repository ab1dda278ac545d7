"""Runs the learned NMS, which tells single things from duplicates, parts and groups."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from phrasebox.encoders.regions import Regions
from phrasebox.runtime.folder import Run
from phrasebox.values.boxes import area, intersection
from phrasebox.values.instances import Instances
from phrasebox.values.nms import MAX_INSTANCES, nms_indices
from phrasebox.values.probability import sigmoid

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
_VECTORS_AT_ONCE = 12  # They fit in the first-level cache.
_PAIRS_PER_RUN = 6000  # More would cost more in padding than they save in calls, and outgrow the processor's cache.


def shortlist(regions: Regions, logits: np.ndarray, limit: int = MAX_INSTANCES) -> Instances:
    """The boxes worth scoring, best first, with their logits as scores."""
    (likely,) = (logits > logits.max() - _LOGIT_RANGE).nonzero()
    kept = likely[nms_indices(regions.boxes_xyxy[likely], logits[likely], _MAX_IOU, limit)]
    return Instances(regions.boxes_xyxy[kept], logits[kept], kept)


def rescored(
    run: Run, regions: Regions, shortlists: Sequence[Instances], presence_logits: Sequence[float], is_said_present: bool
) -> list[Instances]:
    """Each shortlist, best first by the probability that a box is a single thing."""
    found = list(shortlists)
    for batch, inputs in _batches(regions, shortlists, presence_logits, is_said_present) if shortlists else ():
        for index, scores in zip(batch, sigmoid(run(**inputs)["logits"]), strict=True):
            found[index] = found[index].with_scores(scores[: len(found[index])]).best_first()
    return found


def features(regions: Regions, boxes: Instances, presence_logit: float, is_said_present: bool) -> dict[str, np.ndarray]:
    """The network's inputs for one shortlist, as a batch of one."""
    ((_, inputs),) = _batches(regions, [boxes], [presence_logit], is_said_present)
    return inputs


def _batches(
    regions: Regions, shortlists: Sequence[Instances], presence_logits: Sequence[float], is_said_present: bool
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """The indices of some shortlists of like length, and the network's inputs for them.

    `is_said_present`: the text says that there is such a thing.
    """
    lengths = np.array([len(boxes) for boxes in shortlists])
    is_box = np.arange(lengths.max()) < lengths[:, None]
    logits, places = np.zeros(is_box.shape, np.float32), np.zeros(is_box.shape, np.intp)
    joined = Instances.joined(shortlists)
    assert joined.region_indices is not None
    logits[is_box] = joined.scores
    # Shortlists share most of their regions, so each pair of those is described once.
    used, places[is_box] = np.unique(joined.region_indices, return_inverse=True)
    boxes_xyxy = np.asfortranarray(regions.boxes_xyxy[used])
    sizes = np.log(area(boxes_xyxy) + 1e-6) / 2
    of_pairs = _pair_features(boxes_xyxy, sizes, regions.matcher().embeddings[used]).reshape(-1, len(PAIR_FEATURES))

    sides, below_best = np.log(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 1e-3)), logits - logits[:, :1]
    columns = {
        "logit": logits / 2 + 1,
        "below_best": below_best / 2,
        "presence": np.array(presence_logits)[:, None] / 3,
        "is_said_present": 2 * is_said_present - 1,
        "crowding": np.log(np.exp(below_best).sum(axis=1, where=is_box, keepdims=True)),
        "size": sizes[places] + 2,
        "shape": np.abs(sides[:, 0] - sides[:, 1])[places],
    }
    of_boxes = _stacked(is_box.shape, [columns[name] for name in BOX_FEATURES])

    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        length = lengths[waiting[0]]
        count = max(1, _PAIRS_PER_RUN // length**2)
        batch, waiting = waiting[:count], waiting[count:]
        rows, halves = places[batch, :length], logits[batch, :length] / 2
        pairs = of_pairs.take(len(used) * rows[:, :, None] + rows[:, None], axis=0)
        pairs[..., PAIR_FEATURES.index("logit_gap")] = halves[:, None] - halves[:, :, None]
        pairs[..., PAIR_FEATURES.index("is_better")] = np.tri(length, k=-1, dtype=np.float32)
        mask = is_box[batch, :length].astype(np.float32)
        yield batch, {"box_cues": of_boxes[batch, :length], "pair_cues": pairs, "mask": mask}


def _pair_features(boxes_xyxy: np.ndarray, sizes: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """(N, N, PAIR_FEATURES) of N regions, with 0 for the two that depend on a prompt."""
    shared, areas = intersection(boxes_xyxy[:, None], boxes_xyxy), area(boxes_xyxy)
    inside, size_gap = 2 * shared / np.maximum(areas, 1e-12)[:, None], sizes - sizes[:, None]
    columns = {
        "iou": 3 * shared / np.maximum(areas[:, None] + areas - shared, 1e-12),
        "inside": inside,
        "around": inside.T,
        "cosine": 5 * _cosines(embeddings.astype(np.float32)) - 3.5,
        "logit_gap": 0,
        "is_better": 0,
        "size_gap": size_gap,
        "size_distance": np.abs(size_gap),
        "is_itself": 3 * np.eye(len(sizes), dtype=np.float32),
    }
    return _stacked(shared.shape, [columns[name] for name in PAIR_FEATURES])


def _cosines(embeddings: np.ndarray) -> np.ndarray:
    """(N, N) of N unit vectors. Not a matrix product: BLAS's threads would go on spinning against ONNX Runtime's."""
    cosines = np.empty((len(embeddings), len(embeddings)), np.float32)
    for first in range(0, len(embeddings), _VECTORS_AT_ONCE):
        block = slice(first, first + _VECTORS_AT_ONCE)
        cosines[first:, block] = np.vecdot(embeddings[first:, None], embeddings[block])
        cosines[block, first:] = cosines[first:, block].T
    return cosines


def _stacked(shape: tuple[int, ...], columns: Sequence[ArrayLike]) -> np.ndarray:
    """(*shape, len(columns)) float32. Each column is broadcast."""
    stacked = np.empty((*shape, len(columns)), np.float32)
    for place, column in enumerate(columns):
        stacked[..., place] = column
    return stacked
