"""A view is a part of a photo, or its mirror image, that is encoded by itself. What several views find is fused."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from phrasebox.values.boxes import area, iou, mirrored
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING

SMALL_AREA = 0.01
"""As a share of the photo. A smaller thing is worth a closer look."""

# Both are shares of a view's side.
_EDGE = 0.02  # A box this near an inner edge is likely a piece of a thing.
_WELL_SEEN = 1 / 7  # About three patches. A smaller thing is seen that much less well.

# A share of a box's own side. The box of a piece may stop short of the cut, and a large one further short.
_CLEAR = 0.2

_FUSED_IOU = 0.65  # Lower merges neighbours in a crowd, and higher leaves duplicates.
_FAINT = 0.02  # Boxes of further views that score less are not worth the time.


@dataclass(frozen=True)
class View:
    window_percent: tuple[int, int, int, int] = (0, 0, 100, 100)
    """[left, top, right, bottom]. Whole numbers, so that the scene store has few kinds of view.

    One that stands out of the photo, by as much on both sides, is padded.
    """
    is_mirrored: bool = False
    weight: float = field(default=1.0, compare=False)
    """Less than 1 for one that is badly squashed."""

    @property
    def name(self) -> str:
        window = [] if self.window_percent == WHOLE.window_percent else map(str, self.window_percent)
        return "-".join([*window, *["mirrored"] * self.is_mirrored])

    @property
    def window_xyxy(self) -> np.ndarray:
        return np.array(self.window_percent, np.float32) / 100

    @property
    def sides(self) -> np.ndarray:
        """(2,): its width and height, as fractions of the photo's."""
        return self.window_xyxy[2:] - self.window_xyxy[:2]

    def to_photo(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """From fractions of the view to fractions of the photo."""
        upright_xyxy = mirrored(boxes_xyxy) if self.is_mirrored else boxes_xyxy
        return upright_xyxy * np.tile(self.sides, 2) + np.tile(self.window_xyxy[:2], 2)

    def from_photo(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        upright_xyxy = (boxes_xyxy - np.tile(self.window_xyxy[:2], 2)) / np.tile(self.sides, 2)
        return mirrored(upright_xyxy) if self.is_mirrored else upright_xyxy

    def holds(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(N,): whether each box, in fractions of the photo, lies clear of the view's inner edges."""
        return (self._clearances(boxes_xyxy) / np.tile(self.sides, 2) >= _EDGE).all(axis=1)

    def whole_things(self, found: Instances) -> Instances:
        """Those of its own instances that it holds, in fractions of the photo."""
        boxes_xyxy = self.to_photo(found.boxes_xyxy).clip(0, 1)
        return Instances(boxes_xyxy, found.scores)[self.holds(boxes_xyxy)]

    def weights(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(N,): how well it sees each box. It is 0 for one that it cuts, and low near a cut or if tiny or huge."""
        shares = (area(boxes_xyxy) / self.sides.prod()).clip(1e-9, 1)
        by_size = np.minimum(np.sqrt(shares) / _WELL_SEEN, 1) * (1 - 0.9 * shares)
        box_sides = np.tile(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 2).clip(1e-9)
        by_clearance = (self._clearances(boxes_xyxy) / (_CLEAR * box_sides)).min(axis=1).clip(0, 1)
        return self.weight * self.holds(boxes_xyxy) * by_size * by_clearance

    def _clearances(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(N, 4): from each side of a box to the view's, in fractions of the photo. Infinite where that is no cut."""
        is_inner = np.subtract(self.window_percent, WHOLE.window_percent) * [1, 1, -1, -1] > 0
        return np.where(is_inner, (boxes_xyxy - self.window_xyxy) * [1, 1, -1, -1], np.inf)


WHOLE, MIRROR = View(), View(is_mirrored=True)


def fuse(views: Sequence[View], found: Sequence[Instances]) -> Instances:
    """Weighted box fusion of what each view found of one class, in its own frame. The first view is the whole photo.

    A thing has the best of its boxes in each view. Its score is the weighted mean over the views that hold it, of which
    those that missed it count as 0. So a view says nothing of a thing that it cuts.
    """
    if len(views) == 1:
        return found[0]
    pairs = zip(views[1:], found[1:], strict=True)
    parts = [found[0], *(view.whole_things(some[some.scores >= _FAINT]) for view, some in pairs)]
    every, view_of = Instances.joined(parts), np.repeat(np.arange(len(views)), list(map(len, parts)))
    weights = np.array([view.weights(every.boxes_xyxy) for view in views])
    own_weights = weights[view_of, np.arange(len(every))]
    is_free, boxes, scores = np.ones(len(every), bool), [], []
    for seed in np.argsort(-every.scores * own_weights / weights.max(axis=0), kind="stable"):
        if not is_free[seed]:
            continue
        near = np.union1d(np.flatnonzero(is_free & (iou(every.boxes_xyxy[seed], every.boxes_xyxy) > _FUSED_IOU)), seed)
        is_free[near], near = False, near[np.argsort(-every.scores[near], kind="stable")]
        members = near[np.unique(view_of[near], return_index=True)[1]]
        votes, of_views = own_weights[members] * every.scores[members], weights[:, seed].copy()
        of_views[view_of[members]] = own_weights[members]
        boxes.append(np.average(every.boxes_xyxy[members], axis=0, weights=votes + 1e-30))
        scores.append(votes.sum() / of_views.sum())
    return _linear_soft_nms(Instances.of(boxes, scores).best_first())


def _linear_soft_nms(ranked: Instances) -> Instances:
    """Two views may box one thing too differently to be fused. Then the worse box loses its IoU with the better."""
    overlaps = np.tril(iou(ranked.boxes_xyxy[:, None], ranked.boxes_xyxy), -1).max(axis=1, initial=0)
    return ranked.with_scores(ranked.scores * np.where(overlaps > SAME_THING, 1 - overlaps, 1)).best_first()
