"""A head's scores and better boxes for any region, and the taught classes that such heads score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.scoring.few_shot.blend import (
    NAME_ALONE,
    Blend,
    Calibration,
    Candidates,
    blended_instances,
    likely_rows,
    name_scores_of,
)
from phrasebox.scoring.few_shot.features import WEIGHTS, Multiply, Space, ViewLayers, describe, kernel
from phrasebox.values.boxes import sides_of
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.views import WHOLE

_MAX_OFFSET = 0.45  # So that opposite sides never meet.
Named = Sequence[Instances | None]
"""For each of a head's classes, the instances that its name finds, if it is read."""


@dataclass(frozen=True, eq=False)
class Head:
    """For C classes. Its scores are near 1 for a box that fits a thing, and near 0 for any other."""

    space: Space
    centres: np.ndarray
    """(M, K) points of the space."""
    score_weights: np.ndarray
    """(C, M), on the kernel between a region and each centre."""
    offset_weights: np.ndarray
    """(4, M), likewise: how far each side of its box moves, in widths and heights of that box."""
    class_lines: np.ndarray
    """(C, E + 1): a linear classifier on a region's embedding, with its bias last. Coarser, but it needs no pixels."""

    @property
    def class_count(self) -> int:
        return len(self.score_weights)

    def candidates(self, layers: ViewLayers, named: Named, multiply: Multiply) -> Candidates:
        boxes_xyxy, weights = layers.regions.boxes_xyxy, np.vstack([self.offset_weights, self.score_weights])
        points = self.space.points(describe(layers, multiply), multiply)
        offsets, look_scores = np.hsplit(multiply(kernel(points, self.centres, multiply), weights), [4])
        name_scores = name_scores_of(layers.view.to_photo(boxes_xyxy), named)
        rows = likely_rows(look_scores, name_scores)
        refined_xyxy = (boxes_xyxy + offsets.clip(-_MAX_OFFSET, _MAX_OFFSET) * sides_of(boxes_xyxy))[rows].clip(0, 1)
        return Candidates(layers.view, boxes_xyxy[rows], refined_xyxy, look_scores[rows], name_scores[rows])

    def coarse_candidates(self, regions: Regions, named: Named) -> Candidates:
        """From regions that were stored without their photo."""
        embeddings = regions.matcher().embeddings.astype(np.float32)
        look_scores = np.einsum("re,ce->rc", embeddings, self.class_lines[:, :-1]) + self.class_lines[:, -1]
        name_scores = name_scores_of(regions.boxes_xyxy, named)
        rows = likely_rows(look_scores, name_scores)
        boxes_xyxy = regions.boxes_xyxy[rows]
        return Candidates(WHOLE, boxes_xyxy, boxes_xyxy, look_scores[rows], name_scores[rows])

    def arrays(self) -> dict[str, np.ndarray]:
        space = {f"{part}.{name}": getattr(self.space, part)[name] for part in ("means", "axes") for name in WEIGHTS}
        return space | {part.name: getattr(self, part.name) for part in fields(self)[1:]}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        space = Space(*({name: arrays[f"{part}.{name}"] for name in WEIGHTS} for part in ("means", "axes")))
        return cls(space, *(arrays[part.name] for part in fields(cls)[1:]))


@dataclass(frozen=True)
class TaughtClass:
    category: ObjectClass
    """With its id and its threshold."""
    head: int | None
    """None for a class that goes by its name alone."""
    column: int = 0
    blend: Blend = NAME_ALONE
    calibration: Calibration = Calibration()  # noqa: RUF009 (it is a tuple)

    def instances(self, by_view: Sequence[Candidates]) -> Instances:
        """Best first."""
        blended = blended_instances(by_view, self.column, self.blend)
        return blended.with_scores(self.calibration.probabilities(blended.scores))


@dataclass(frozen=True, eq=False)
class TaughtClasses:
    classes: Sequence[TaughtClass] = ()
    heads: Sequence[Head] = ()
    tile: bool = False
    """They were learned on tiles, and so are sought on tiles."""

    @cached_property
    def by_name(self) -> dict[str, TaughtClass]:
        """In lower case."""
        return {one.category.name.lower(): one for one in self.classes}

    def get(self, category: ObjectClass) -> TaughtClass | None:
        return self.by_name.get(category.name.lower())

    def categories(self) -> list[ObjectClass]:
        """As a list to ask for. They have no thresholds of their own, so that one that is asked for counts."""
        return [replace(one.category, threshold=None) for one in self.classes]
