"""The inputs of the example head, which says of each region whether it is a thing like the examples.

The head sees similarities, and never a feature itself, so it serves any class. It also compares a photo's candidates
with each other. Among near copies a small difference makes another class, and among people in a street it does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from phrasebox.language import lexicon
from phrasebox.scoring.few_shot.features import Multiply, ViewLayers, describe, pooled, unit
from phrasebox.values.boxes import area, iou, share_inside, sides_of
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING, nms_indices
from phrasebox.values.probability import log_odds, softmax

KIND = "examples"
"""The head's folder among the shipped models."""
OWN_FEATURES, PAIR_FEATURES = 8, 17
EXAMPLE_FEATURES = PAIR_FEATURES + OWN_FEATURES + 2
_NEAREST = 4  # Of the examples, and of the counter-examples, a candidate is compared with so many.
_LEAST_CANDIDATES, _PROMISING = 48, 0.45  # There are more where the centred embeddings have this cosine.
_FITTING = 0.8  # Of the best IoU with a box: the regions that may stand for it.


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Of N boxes."""

    boxes_xyxy: np.ndarray
    """In fractions of the photo."""
    photos: np.ndarray
    """(N,): the digest of each one's photo."""
    embedding: np.ndarray
    """(N, D) unit vectors, as are the next six."""
    centred_embedding: np.ndarray
    """Less the view's mean, which leaves what sets a thing apart from its surroundings."""
    centred_feature: np.ndarray
    core: np.ndarray
    centred_core: np.ndarray
    contrast: np.ndarray
    nouns: np.ndarray
    """The roots of its probabilities over common nouns, by which a zebra is no elephant."""
    colour: np.ndarray
    """(N, 3)."""
    log_sides: np.ndarray
    """(N, 2), in a square of the photo's area."""
    objectness: np.ndarray
    """(N,): the best logit of any common noun."""
    own: np.ndarray
    """(N, OWN_FEATURES - 2): all but what its class's name says of it."""

    def __getitem__(self, chosen: slice | np.ndarray) -> "Descriptors":
        return Descriptors(*(getattr(self, part.name)[chosen] for part in fields(self)))

    def __len__(self) -> int:
        return len(self.photos)

    @classmethod
    def joined(cls, parts: Sequence["Descriptors"]) -> "Descriptors":
        return cls(*(np.concatenate([getattr(one, part.name) for one in parts]) for part in fields(cls)))

    def standing_for(self, box_xyxy: np.ndarray) -> int:
        """Of the boxes that fit this one well, the index of that which is most like a thing."""
        overlaps = iou(box_xyxy, self.boxes_xyxy)
        return int(np.where(overlaps >= _FITTING * overlaps.max(), self.objectness + 4 * overlaps, -np.inf).argmax())


def descriptors_of(
    layers: ViewLayers, colours: np.ndarray, digest: str, shape: float, noun_vectors: np.ndarray, multiply: Multiply
) -> Descriptors:
    """Of a view's regions. `colours` is the whole photo's map, and `shape` its width over its height."""
    features, matcher = describe(layers, multiply), layers.regions.matcher()
    boxes_xyxy = layers.view.to_photo(layers.regions.boxes_xyxy)
    logits = matcher.logits_of(multiply(noun_vectors, features["embedding"]))
    objectness, is_same = logits.max(axis=0), iou(boxes_xyxy[:, None], boxes_xyxy) > SAME_THING
    nouns = _noun_probabilities(logits)
    own = [
        2 * nouns.max(axis=1) - 1,
        objectness / 2 + 2,
        np.where(is_same, objectness - objectness[:, None], 0).max(axis=1) / 2,
        np.log1p(is_same.sum(axis=1)) - 1,
        np.log(area(layers.regions.boxes_xyxy) + 1e-5) / 2 + 2.5,
        matcher.logit_shift * matcher.logit_scale / 2,
    ]
    centred = {name: unit(part - part.mean(axis=0)) for name, part in features.items()}
    inner_xyxy = boxes_xyxy + np.array([0.1, 0.1, -0.1, -0.1], np.float32) * sides_of(boxes_xyxy)
    return Descriptors(
        boxes_xyxy=boxes_xyxy,
        photos=np.full(len(boxes_xyxy), digest),
        embedding=features["embedding"],
        centred_embedding=centred["embedding"],
        centred_feature=centred["feature"],
        core=features["core"],
        centred_core=centred["core"],
        contrast=unit(features["contrast"]),
        nouns=np.sqrt(nouns),
        colour=pooled(colours.astype(np.float32), inner_xyxy, multiply),
        log_sides=features["size"] + np.log([shape, 1 / shape], dtype=np.float32) / 2,
        objectness=objectness,
        own=np.column_stack(own).astype(np.float32),
    )


def _noun_probabilities(logits: np.ndarray) -> np.ndarray:
    """(R, nouns), from the (nouns, R) logits of the common nouns. Men, women and children are one noun here."""
    probabilities, is_person = softmax(logits.T), np.isin(lexicon.COMMON_NOUNS, lexicon.HYPONYMS["person"])
    return np.column_stack([probabilities[:, ~is_person], probabilities[:, is_person].sum(axis=1)])


@dataclass(frozen=True, eq=False)
class Shown:
    """A class's E examples, each as every view sees it that holds it."""

    examples: Descriptors
    name_scores: np.ndarray | None
    """(E,): what the class's name scores on each, which tells how far to trust it. None without a name."""
    counter_examples: Descriptors
    """Other classes' examples count too."""


def scores_at(boxes_xyxy: np.ndarray, found: Instances) -> np.ndarray:
    """(N,): the score of the best instance on each box."""
    return ((iou(boxes_xyxy[:, None], found.boxes_xyxy) > SAME_THING) * found.scores).max(axis=1, initial=0)


def head_inputs(
    regions: Descriptors, shown: Shown, named: Instances | None, multiply: Multiply
) -> tuple[Instances, dict[str, np.ndarray]]:
    """The K candidates among a view's regions, and the head's inputs for them as a batch of one."""
    name_scores = scores_at(regions.boxes_xyxy, named or Instances.of([]))
    cosines = multiply(regions.centred_embedding, shown.examples.centred_embedding).max(axis=1)
    priorities = cosines + 0.05 * regions.objectness + name_scores / 2
    rows = nms_indices(regions.boxes_xyxy, priorities, SAME_THING, len(regions))
    rows = rows[(np.arange(len(rows)) < _LEAST_CANDIDATES) | (cosines[rows] > _PROMISING)]
    candidates = regions[rows]
    inputs = {
        "own": _own_features(candidates, None if shown.name_scores is None else name_scores[rows]),
        "examples": _with_nearest(candidates, shown.examples, shown.name_scores, multiply),
        "counter_examples": _with_nearest(candidates, shown.counter_examples, None, multiply),
        "pairs": _pair_features(candidates, candidates, multiply),
        "mask": np.ones(len(rows)),
    }
    voted = Instances(_voted(regions, priorities, rows), priorities[rows], rows)
    return voted, {name: part[None].astype(np.float32) for name, part in inputs.items()}


def _voted(regions: Descriptors, priorities: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Box voting: the mean of the boxes on each candidate's thing, weighted by a softmax of their priorities."""
    is_same = iou(regions.boxes_xyxy[rows, None], regions.boxes_xyxy) > SAME_THING
    is_same[np.arange(len(rows)), rows] = True
    return np.einsum("kr,rs->ks", softmax(np.where(is_same, 10 * priorities, -np.inf)), regions.boxes_xyxy)


def _own_features(boxes: Descriptors, name_scores: np.ndarray | None) -> np.ndarray:
    """(N, OWN_FEATURES)."""
    if name_scores is None:
        return np.pad(boxes.own, ((0, 0), (0, 2)))
    return np.column_stack([boxes.own, np.ones(len(boxes)), log_odds(name_scores.clip(0.01, 0.95)) / 2 + 1])


def _with_nearest(
    candidates: Descriptors, examples: Descriptors, name_scores: np.ndarray | None, multiply: Multiply
) -> np.ndarray:
    """(K, _NEAREST, EXAMPLE_FEATURES). The last is 1, but 0 in the places for which there are too few examples."""
    features = np.zeros((len(candidates), _NEAREST, EXAMPLE_FEATURES), np.float32)
    if len(examples):
        pairs = _pair_features(candidates, examples, multiply)
        nearest = np.argsort(pairs[..., :7].sum(axis=2), axis=1, kind="stable")[:, :_NEAREST]
        is_same_photo = candidates.photos[:, None] == examples.photos[nearest]
        own = _own_features(examples, name_scores)[nearest]
        parts = [np.take_along_axis(pairs, nearest[..., None], axis=1), own, is_same_photo, np.ones(nearest.shape)]
        features[:, : nearest.shape[1]] = np.dstack(parts)
    return features


def _pair_features(first: Descriptors, second: Descriptors, multiply: Multiply) -> np.ndarray:
    """(N, M, PAIR_FEATURES): seven log distances, two divergences, five gaps in shape and colour, three overlaps."""
    names = ("embedding", "centred_embedding", "centred_feature", "core", "centred_core", "contrast", "nouns")
    distances = [np.log(1.02 - multiply(getattr(first, name), getattr(second, name))) + 1 for name in names]
    divergences = [_divergences(first, second, multiply), _divergences(second, first, multiply).T]
    sizes, shapes = ((one.log_sides @ mix for one in (first, second)) for mix in ([0.5, 0.5], [1, -1]))
    (size, other_size), (shape, other_shape) = sizes, shapes
    colour_gaps = first.colour[:, None] - second.colour
    gaps = [
        np.abs(size[:, None] - other_size),
        np.abs(shape[:, None] - other_shape),
        np.abs(np.abs(shape)[:, None] - np.abs(other_shape)),
        np.abs(colour_gaps.mean(axis=2)),
        colour_gaps.std(axis=2),
    ]
    boxes_xyxy, others_xyxy = first.boxes_xyxy[:, None], second.boxes_xyxy
    overlaps = [
        iou(boxes_xyxy, others_xyxy),
        share_inside(boxes_xyxy, others_xyxy),
        share_inside(others_xyxy, boxes_xyxy),
    ]
    is_same_photo = first.photos[:, None] == second.photos
    scaled_gaps = [
        np.log1p(gap / unit_gap) - 1 for gap, unit_gap in zip(gaps, (0.1, 0.1, 0.1, 0.03, 0.01), strict=True)
    ]
    return np.dstack([*distances, *divergences, *scaled_gaps, *(2 * one * is_same_photo for one in overlaps)]).astype(
        np.float32
    )


def _divergences(first: Descriptors, second: Descriptors, multiply: Multiply) -> np.ndarray:
    """(N, M): Kullback-Leibler's, of their probabilities over nouns, scaled to about ±1."""
    probabilities, logs, other_logs = first.nouns**2, *(2 * np.log(one.nouns + 1e-3) for one in (first, second))
    return ((probabilities * logs).sum(axis=1, keepdims=True) - multiply(probabilities, other_logs)) / 2 - 1
