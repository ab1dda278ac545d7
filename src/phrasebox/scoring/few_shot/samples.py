"""The regions of a photo with what a head should say of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from phrasebox.scoring.few_shot.features import WEIGHTS, Space, ViewLayers, describe, inner
from phrasebox.values.boxes import iou, share_inside, sides_of
from phrasebox.values.views import View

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
    """(N, 4), as fractions of the photo, or of one view of it."""
    columns: np.ndarray
    """(N,): each one's class, by its place in the head."""
    crowds_xyxy: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """Areas full of things that have no boxes of their own."""

    def in_view(self, view: View) -> "Things":
        """In fractions of the view. One that it cuts is neither a thing nor background, as a crowd is."""
        is_held = view.holds(self.boxes_xyxy)
        crowds_xyxy = np.vstack([self.crowds_xyxy, self.boxes_xyxy[~is_held]])
        return Things(view.from_photo(self.boxes_xyxy[is_held]), self.columns[is_held], view.from_photo(crowds_xyxy))

    def overlaps(self, layers: ViewLayers) -> np.ndarray:
        """(R, N)."""
        return iou(layers.regions.boxes_xyxy[:, None], self.boxes_xyxy).astype(np.float32)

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


def sample_view(layers: ViewLayers, things: Things, space: Space, class_count: int, quota: int) -> Samples:
    """About `quota` of the regions of a view in which all things are boxed, weighted by their sampling rates."""
    overlaps = things.overlaps(layers)
    is_near = overlaps.max(axis=1, initial=0) > MISS
    in_crowd = share_inside(layers.regions.boxes_xyxy[:, None], things.crowds_xyxy).max(axis=1, initial=0) > 0.5
    is_far = ~is_near & ~in_crowd
    near_share = min(1, 2 * quota / 3 / max(is_near.sum(), 1))
    far_share = min(1, (quota - near_share * is_near.sum()) / max(is_far.sum(), 1))
    probabilities = near_share * is_near + far_share * is_far
    kept = np.flatnonzero(np.random.default_rng(len(things.columns)).random(len(probabilities)) < probabilities)

    boxes_xyxy, overlaps = layers.regions.boxes_xyxy[kept], overlaps[kept]
    best = overlaps.max(axis=1, initial=0)
    near = np.random.default_rng(0).permutation(np.flatnonzero(best > NEAR))[:_MOST_NEAR]
    wanted_xyxy = things.boxes_xyxy[overlaps[near].argmax(axis=1) if len(near) else near]
    return Samples(
        points=space.points(describe(layers[kept], inner), inner).astype(np.float16),
        targets=things.targets(overlaps, class_count).astype(np.float16),
        weights=(1 / probabilities[kept]).astype(np.float32),
        box_rows=near,
        box_weights=best[near] ** 2,
        offsets=((wanted_xyxy - boxes_xyxy[near]) / sides_of(boxes_xyxy[near])).astype(np.float32),
    )


def space_of(shown: Sequence[tuple[ViewLayers, Things]]) -> Space:
    """Half of its sample is of the things, whose differences would be lost among those of the background."""
    rng, each, parts = np.random.default_rng(0), -(-_SPACE_SAMPLE // len(shown)), []
    for layers, things in shown:
        overlaps = things.overlaps(layers).max(axis=1, initial=0)
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(overlaps > 0.4))[:each], rng.permutation(len(overlaps))[:each]]
        )
        parts.append(describe(layers[rows], inner))
    return Space.fit({name: np.vstack([part[name] for part in parts]) for name in WEIGHTS})
