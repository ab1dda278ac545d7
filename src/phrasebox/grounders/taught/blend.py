"""From a head's scores and a name's instances to the instances of a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phrasebox.grounders.distinct import MAX_INSTANCES
from phrasebox.values.boxes import area, intersection, iou
from phrasebox.values.instances import Instances

FAINT = 0.03
"""A region that scores less is no instance, unless it is its class's best."""
_CLEARLY = (0.3, 0.7)
_CANDIDATES = 1500  # Only a tiled photo has more regions.
_SAME, _SAME_IF_NESTED, _NESTED, _NESTED_DISCOUNT = 0.5, 0.3, 0.85, 0.5


class Blend(NamedTuple):
    name_share: float
    """Of the score. At 1 the class goes by its name alone."""
    box_share: float
    """How far a box moves toward the one that the head gives."""


NAME_ALONE, LOOKS_ALONE = Blend(1, 0), Blend(0, 1)


class Calibration(NamedTuple):
    """The line from the log of a blended score to the log-odds that the instance is right."""

    slope: float = 3.2
    intercept: float = 4.0

    def chances(self, scores: np.ndarray) -> np.ndarray:
        odds = np.maximum(scores, 0).astype(np.float64) ** self.slope * np.exp(self.intercept)
        # Results round their scores, and the floor keeps the faintest in their order.
        return np.maximum(odds / (1 + odds), scores.clip(0, 1) / 20)

    def score_of(self, chance: float) -> float:
        return float((chance / (1 - chance) / np.exp(self.intercept)) ** (1 / self.slope))


@dataclass(frozen=True, eq=False)
class Candidates:
    """The K regions of a photo that may be one of C classes."""

    boxes_xyxy: np.ndarray
    refined_xyxy: np.ndarray
    look_scores: np.ndarray
    """(K, C), from a head."""
    name_scores: np.ndarray
    """(K, C)."""
    spared: np.ndarray
    """(K, K): what is left of each one's score once another is taken."""

    @classmethod
    def of(
        cls, boxes_xyxy: np.ndarray, refined_xyxy: np.ndarray, look_scores: np.ndarray, name_scores: np.ndarray
    ) -> "Candidates":
        spared = _spared(refined_xyxy)
        return cls(boxes_xyxy, refined_xyxy, look_scores, name_scores, spared)

    def instances(self, column: int, blend: Blend) -> Instances:
        """Best first, with blended scores. There is at least one."""
        scores = (1 - blend.name_share) * self.look_scores[:, column] + blend.name_share * self.name_scores[:, column]
        rows: list[int] = []
        kept: list[float] = []
        while scores[best := int(scores.argmax())] >= FAINT or not rows:
            rows.append(best)
            kept.append(max(scores[best], 0))
            scores = scores * self.spared[best]
        boxes_xyxy = self.boxes_xyxy[rows] + blend.box_share * (self.refined_xyxy[rows] - self.boxes_xyxy[rows])
        return Instances(boxes_xyxy, np.array(kept))

    def chance_of(self, column: int, found: Instances) -> np.ndarray:
        """That each of some instances is clearly a thing of this column's."""
        is_same = iou(found.boxes_xyxy[:, None], self.refined_xyxy) > _SAME
        low, high = _CLEARLY
        return (((is_same * self.look_scores[:, column]).max(axis=1) - low) / (high - low)).clip(0, 1)


def likely_rows(look_scores: np.ndarray, name_scores: np.ndarray) -> np.ndarray:
    """Which of R regions are worth being candidates, from their (R, C) scores."""
    scores = np.maximum(look_scores, name_scores)
    best = scores.max(axis=1)
    ranked = np.argsort(-best, kind="stable")[:_CANDIDATES]
    return np.union1d(ranked[best[ranked] >= FAINT], scores.argmax(axis=0))


def name_scores_of(boxes_xyxy: np.ndarray, named: Sequence[Instances | None]) -> np.ndarray:
    """(R, C): each class's instances by its name, shared with the regions that nearly have their boxes."""
    scores = np.zeros((len(boxes_xyxy), len(named)), np.float32)
    for column, found in enumerate(named):
        if found:
            best = found[:MAX_INSTANCES]
            shares = np.maximum(2 * iou(boxes_xyxy[:, None], best.boxes_xyxy) - 1, 0)
            scores[:, column] = (shares * best.scores).max(axis=1)
    return scores


def _spared(boxes_xyxy: np.ndarray) -> np.ndarray:
    """As in `distinct_instances`, but worked out once for all the classes and blends that share these boxes."""
    areas, shared = area(boxes_xyxy) + 1e-12, intersection(boxes_xyxy[:, None], boxes_xyxy)
    is_nested = shared > _NESTED * np.minimum(areas[:, None], areas)
    is_other = shared <= np.where(is_nested, _SAME_IF_NESTED, _SAME) * (areas[:, None] + areas - shared)
    spared = (is_other * np.where(is_nested, _NESTED_DISCOUNT, 1)).astype(np.float32)
    np.fill_diagonal(spared, 0)
    return spared
