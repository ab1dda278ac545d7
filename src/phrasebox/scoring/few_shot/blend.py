"""From a head's scores and a name's instances to the instances of a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.nms import MAX_INSTANCES, decay, soft_nms
from phrasebox.values.views import View, fuse

FAINT = 0.03
"""A region that scores less is no instance, unless it is its class's best."""
_VOTING_IOU = 0.6


class Blend(NamedTuple):
    name_share: float
    """Of the score. At 1 the class goes by its name alone."""
    box_share: float
    """How far a box moves toward the one that the head gives."""


NAME_ALONE = Blend(1, 0)


class Calibration(NamedTuple):
    """Platt scaling on the log of a blended score, which gives the probability that the instance is right."""

    slope: float = 3.2
    intercept: float = 4.0

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        odds = np.maximum(scores, 0).astype(np.float64) ** self.slope * np.exp(self.intercept)
        # Results round their scores, and the floor keeps the faintest in their order.
        return np.maximum(odds / (1 + odds), scores.clip(0, 1) / 20)

    def score_of(self, probability: float) -> float:
        return float((probability / (1 - probability) / np.exp(self.intercept)) ** (1 / self.slope))


@dataclass(frozen=True, eq=False)
class Candidates:
    """The K regions of one view that may be one of C classes. Boxes are fractions of that view."""

    view: View
    boxes_xyxy: np.ndarray
    refined_xyxy: np.ndarray
    look_scores: np.ndarray
    """(K, C), from a head."""
    name_scores: np.ndarray
    """(K, C)."""

    @cached_property
    def _decays(self) -> np.ndarray:
        """(K, K), worked out once for all the classes and blends that share these boxes."""
        return decay(self.refined_xyxy[:, None], self.refined_xyxy)

    def instances(self, column: int, blend: Blend) -> Instances:
        scores = (1 - blend.name_share) * self.look_scores[:, column] + blend.name_share * self.name_scores[:, column]
        boxes_xyxy = self.boxes_xyxy + blend.box_share * (self.refined_xyxy - self.boxes_xyxy)
        kept = soft_nms(Instances(boxes_xyxy, scores, np.arange(len(scores))), FAINT, self._decays)
        # Box voting: each becomes the mean of those that nearly have its box, of which the best count by far the most.
        is_near = iou(kept.boxes_xyxy[:, None], boxes_xyxy) > _VOTING_IOU
        is_near[np.arange(len(kept)), kept.region_indices] = True
        votes = is_near * np.maximum(scores, 1e-3) ** 6
        return Instances(np.einsum("kr,rs->ks", votes / votes.sum(axis=1, keepdims=True), boxes_xyxy), kept.scores)


def blended_instances(by_view: Sequence[Candidates], column: int, blend: Blend) -> Instances:
    """Best first, with blended scores, in fractions of the photo. There is at least one."""
    return fuse([one.view for one in by_view], [one.instances(column, blend) for one in by_view])


def likely_rows(look_scores: np.ndarray, name_scores: np.ndarray) -> np.ndarray:
    """Which of R regions are worth being candidates, from their (R, C) scores."""
    scores = np.maximum(look_scores, name_scores)
    return np.union1d(np.flatnonzero(scores.max(axis=1) >= FAINT), scores.argmax(axis=0))


def name_scores_of(boxes_xyxy: np.ndarray, named: Sequence[Instances | None]) -> np.ndarray:
    """(R, C): each class's instances by its name, shared with the regions that nearly have their boxes."""
    scores = np.zeros((len(boxes_xyxy), len(named)), np.float32)
    for column, found in enumerate(named):
        if found:
            best = found[:MAX_INSTANCES]
            shares = np.maximum(2 * iou(boxes_xyxy[:, None], best.boxes_xyxy) - 1, 0)
            scores[:, column] = (shares * best.scores).max(axis=1)
    return scores
