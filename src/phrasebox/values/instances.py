"""Boxes with scores: what a model finds, and what an annotation marks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from phrasebox.values.masks import Mask


@dataclass(frozen=True, eq=False)
class Instances:
    """N things. Inside a model their boxes are fractions of the photo; in results and annotations they are pixels."""

    boxes_xyxy: np.ndarray
    """(N, 4)."""
    scores: np.ndarray
    """(N,)."""
    region_indices: np.ndarray | None = None
    """(N,): the region of the scene that each one is. None for boxes that are no single region's."""
    masks: tuple[Mask | None, ...] = ()
    """One for each, or none at all. Only instances in pixels have them."""

    @classmethod
    def of(
        cls, boxes_xyxy: ArrayLike, scores: ArrayLike | None = None, masks: Sequence[Mask | None] = ()
    ) -> "Instances":
        """From lists, which may be empty. Annotated boxes have no scores, and count as certain."""
        boxes_xyxy = np.asarray(boxes_xyxy, dtype=np.float64).reshape(-1, 4)
        scores = np.ones(len(boxes_xyxy)) if scores is None else np.asarray(scores, dtype=np.float64)
        return cls(boxes_xyxy, scores, masks=tuple(masks) if any(masks) else ())

    @classmethod
    def joined(cls, parts: Sequence["Instances"]) -> "Instances":
        indices = [part.region_indices for part in parts if part.region_indices is not None]
        masks = tuple(mask for part in parts for mask in part.masks or [None] * len(part))
        return cls(
            np.vstack([part.boxes_xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate(indices) if len(indices) == len(parts) else None,
            masks if any(masks) else (),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Instances":
        indices = None if self.region_indices is None else self.region_indices[chosen]
        masks = tuple(self.masks[index] for index in np.arange(len(self))[chosen]) if self.masks else ()
        return Instances(self.boxes_xyxy[chosen], self.scores[chosen], indices, masks)

    def or_whole_photo(self) -> "Instances":
        """Where there are none, the best guess is a box around the whole photo, with a score of 0."""
        return self if len(self) else Instances.of([0, 0, 1, 1], [0])

    def best_first(self) -> "Instances":
        return self[(-self.scores).argsort(kind="stable")] if len(self) > 1 else self

    def with_scores(self, scores: np.ndarray) -> "Instances":
        return Instances(self.boxes_xyxy, scores, self.region_indices, self.masks)

    def scaled(self, width: float, height: float) -> "Instances":
        return replace(self, boxes_xyxy=self.boxes_xyxy * np.array([width, height] * 2, dtype=np.float64))
