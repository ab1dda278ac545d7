"""The regions of a photo with what a head should say of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from phrasebox.scoring.few_shot.features import WEIGHTS, Space, View, describe, inner
from phrasebox.values.boxes import iou, mirrored, share_inside, sides_of

MISS, FIT = 0.3, 0.8
"""A region's target score rises from 0 to 1 between these IoUs."""
NEAR = 0.45
"""From this IoU on, a region teaches where boxes should lie."""
_MOST_NEAR = 90
_SPACE_SAMPLE = 1500


@dataclass(frozen=True, eq=False)
class Things:
    """The boxed things of one photo."""

    boxes_xyxy: np.ndarray
    """(N, 4), as fractions of the photo."""
    columns: np.ndarray
    """(N,): each one's class, by its place in the head."""
    crowds_xyxy: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """Areas full of things that have no boxes of their own."""

    def mirrored(self) -> "Things":
        return Things(mirrored(self.boxes_xyxy), self.columns, mirrored(self.crowds_xyxy))

    def overlaps(self, view: View) -> np.ndarray:
        """(R, N)."""
        return iou(view.regions.boxes_xyxy[:, None], self.boxes_xyxy).astype(np.float32)

    def targets(self, overlaps: np.ndarray, class_count: int) -> np.ndarray:
        """(R, C) float32."""
        best = np.zeros((class_count, len(overlaps)), np.float32)
        np.maximum.at(best, self.columns, overlaps.T)
        return ((best.T - MISS) / (FIT - MISS)).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Samples:
    """N regions of one view, of which B teach boxes too."""

    points: np.ndarray
    """(N, K) float16."""
    targets: np.ndarray
    """(N, C) float16."""
    weights: np.ndarray
    """(N,)."""
    box_rows: np.ndarray
    """(B,), among the N."""
    box_weights: np.ndarray
    offsets: np.ndarray
    """(B, 4)."""

    @classmethod
    def of(cls, view: View, things: Things, points: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "Samples":
        """From arrays over all the view's regions. One whose weight is 0 is left out."""
        kept = np.flatnonzero(weights)
        boxes_xyxy, overlaps = view.regions.boxes_xyxy[kept], things.overlaps(view)[kept]
        best = overlaps.max(axis=1, initial=0)
        near = np.random.default_rng(0).permutation(np.flatnonzero(best > NEAR))[:_MOST_NEAR]
        wanted_xyxy = things.boxes_xyxy[overlaps[near].argmax(axis=1) if len(near) else near]
        return cls(
            points[kept].astype(np.float16),
            targets[kept].astype(np.float16),
            weights[kept].astype(np.float32),
            near,
            best[near] ** 2,
            ((wanted_xyxy - boxes_xyxy[near]) / sides_of(boxes_xyxy[near])).astype(np.float32),
        )


def sample_view(view: View, things: Things, space: Space, class_count: int, quota: int) -> Samples:
    """About `quota` of the regions of a photo in which all things are boxed, weighted by their sampling rates."""
    overlaps = things.overlaps(view)
    is_near = overlaps.max(axis=1, initial=0) > MISS
    in_crowd = share_inside(view.regions.boxes_xyxy[:, None], things.crowds_xyxy).max(axis=1, initial=0) > 0.5
    is_far = ~is_near & ~in_crowd
    near_share = min(1, 2 * quota / 3 / max(is_near.sum(), 1))
    far_share = min(1, (quota - near_share * is_near.sum()) / max(is_far.sum(), 1))
    probabilities = near_share * is_near + far_share * is_far
    kept = np.flatnonzero(np.random.default_rng(len(things.columns)).random(len(probabilities)) < probabilities)
    view = View(view.regions[kept], view.patches)
    points = space.points(describe(view, inner), inner)
    return Samples.of(view, things, points, things.targets(overlaps[kept], class_count), 1 / probabilities[kept])


def space_of(shown: Sequence[tuple[View, Things]]) -> Space:
    """Half of its sample is of the things, whose differences would be lost among those of the background."""
    rng, each, parts = np.random.default_rng(0), -(-_SPACE_SAMPLE // len(shown)), []
    for view, things in shown:
        overlaps = things.overlaps(view).max(axis=1, initial=0)
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(overlaps > 0.4))[:each], rng.permutation(len(overlaps))[:each]]
        )
        parts.append(describe(View(view.regions[rows], view.patches), inner))
    return Space.fit({name: np.vstack([part[name] for part in parts]) for name in WEIGHTS})
