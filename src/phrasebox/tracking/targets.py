"""The classes that are followed: what a Scorer finds of them in a keyframe, and which of them a whole track is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phrasebox.language.inflection import singular
from phrasebox.scoring.prompts import in_each_colour
from phrasebox.solving.constraints import find
from phrasebox.solving.exclusion import competing_groups
from phrasebox.solving.scorer import Scorer
from phrasebox.values.boxes import area, iou
from phrasebox.values.classes import THRESHOLD, ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, nms
from phrasebox.values.query import Entity, Query

_FAINT = 0.4  # A detection with this share of its class's threshold starts no track, but may continue one.
# A video gives a false thing many chances to pass a threshold. So by default a thing also needs this share of the best
# score that its class has in the same frame.
_SHARE_OF_BEST = 0.5


class Detections(NamedTuple):
    """The N things in a keyframe, whatever their class, for C classes."""

    boxes_xyxy: np.ndarray
    """(N, 4) in fractions of the frame."""
    scores: np.ndarray
    """(N, C)."""
    visibility: np.ndarray
    """(N, C): the score for the class or for its bare noun, whichever is higher."""
    shares: np.ndarray
    """(N, C): that, as a share of the frame's best."""
    is_confident: np.ndarray
    """(N,): it may start a track."""
    must_be_hidden: np.ndarray
    """(N,): it may too, though that track may be too doubtful to report."""


@dataclass(frozen=True)
class Targets:
    query: Query
    chosen_thresholds: Sequence[float | None]
    """For each class, the user's or its lesson's, if there is one."""

    @property
    def entities(self) -> Sequence[Entity]:
        return self.query.entities

    @cached_property
    def thresholds(self) -> list[float]:
        return [THRESHOLD if one is None else one for one in self.chosen_thresholds]

    @cached_property
    def _needs_share(self) -> list[bool]:
        """Not with examples: the example's own thing scores far above the others of its class."""
        pairs = zip(self.entities, self.chosen_thresholds, strict=True)
        return [chosen is None and not entity.is_few_shot for entity, chosen in pairs]

    @cached_property
    def _bare(self) -> dict[int, Entity]:
        return {index: bare for index, entity in enumerate(self.entities) if (bare := _bare_noun(entity))}

    def detect(self, scorer: Scorer, hidden_from: Sequence[float] | None = None) -> Detections:
        """`hidden_from` has each class's least score that is blurred, if any is.

        A described class is also sought by its bare noun. For "worker without a helmet" every worker is then
        followed, so one frame in which a helmet is missed starts no track of its own.
        """
        count, thresholds = len(self.entities), np.array(self.thresholds)
        hidden = np.full(count, np.inf) if hidden_from is None else np.array(hidden_from)
        least = np.minimum(_FAINT * thresholds, hidden)[[*range(count), *self._bare]]
        found = [one.things for one in find([*self.entities, *self._bare.values()], scorer)]
        boxes_xyxy, columns = _merged([one[one.scores >= low] for one, low in zip(found, least, strict=True)])
        scores, visibility, described = columns[:, :count], columns[:, :count].copy(), list(self._bare)
        visibility[:, described] = np.maximum(scores[:, described], columns[:, count:])
        shares = np.where(self._needs_share, visibility / visibility.max(axis=0, initial=1e-9), 1)
        is_confident = np.logical_or.reduce((visibility >= thresholds) & (shares >= _SHARE_OF_BEST), axis=1)
        must_be_hidden = np.logical_or.reduce((scores >= hidden) & (scores > 0), axis=1)
        return Detections(boxes_xyxy, scores, visibility, shares, is_confident, must_be_hidden)

    def classes_of(self, scores: np.ndarray, shares: np.ndarray) -> dict[int, float]:
        """From a track's (C,) means, the index and score of each class that it is. They compete as in `detect`."""
        passed = np.flatnonzero((scores >= self.thresholds) & (scores > 0) & (shares >= _SHARE_OF_BEST))
        chosen = {int(index): float(scores[index]) for index in passed}
        for group in competing_groups(self.entities, self.thresholds):
            for loser in sorted((index for index in group if index in chosen), key=lambda index: -chosen[index])[1:]:
                del chosen[loser]
        return chosen


def _bare_noun(entity: Entity) -> Entity | None:
    """Such as "car" for "red car", or "worker" for "worker without a helmet". None for a class that says no more."""
    has_attribute = bool(entity.descriptions or in_each_colour(entity.prompt))
    if entity.is_few_shot or not (has_attribute or entity.constraints or entity.writing):
        return None
    noun = singular(entity.noun) if has_attribute else entity.prompt
    return replace(
        entity, prompt=noun, category=ObjectClass(noun), constraints=(), descriptions=(), writing="", synonyms=()
    )


def _merged(found: Sequence[Instances]) -> tuple[np.ndarray, np.ndarray]:
    """One box for each thing (N, 4), and its score in each of the lists (N, len(found)), or 0."""
    every = Instances.joined(found)
    every = Instances.of(every.boxes_xyxy.clip(0, 1), every.scores)
    is_real = (area(every.boxes_xyxy) > 0) & (every.scores > 0)  # A Scorer that finds nothing may guess with a 0.
    every, column_of = every[is_real], np.repeat(np.arange(len(found)), list(map(len, found)))[is_real]
    boxes_xyxy = nms(every, NEAR_DUPLICATE).boxes_xyxy
    columns = np.zeros((len(boxes_xyxy), len(found)))
    if len(every):
        np.maximum.at(columns, (iou(every.boxes_xyxy[:, None], boxes_xyxy).argmax(axis=1), column_of), every.scores)
    return boxes_xyxy, columns
