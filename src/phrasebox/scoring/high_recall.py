"""Detection for hiding, where a miss costs far more than a small false box. docs/results.md has the figures."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.language.entities import one_of
from phrasebox.language.name_forms import is_any_private_thing, private_things
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.scorer import MIN_SCORE, ScorerWrapper
from phrasebox.values.boxes import area
from phrasebox.values.instances import Instances
from phrasebox.values.nms import nms
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Entity, Quantifier, Query
from phrasebox.values.views import View

THRESHOLD = 0.2
_LARGE_AREA = 1 / 75
"""As a share of the photo. A box of half this area spoils half as much if it is wrong, and needs half the score."""
_MAX_IOU = 0.3


@dataclass(frozen=True)
class HighRecallScorer(ScorerWrapper):
    """It applies a threshold that falls with a box's area, so `solve` needs none for the classes that it takes."""

    views: Sequence[View]
    scorers: Sequence[ZeroShotScorer]
    """One for each view. A thing that any of them sees is kept."""
    threshold: float | None = None
    """For classes without their own."""
    learned: Collection[str] = ()
    """The lower-cased names of the classes that a class head scores."""
    is_detected: Callable[[Entity], bool] = lambda _: False
    """Whether `base` asks another detector. What that finds is hidden too."""

    def takes(self, entity: Entity) -> bool:
        """Examples, lessons and constraints have scores of their own, and thresholds to go with those."""
        is_plain = not (entity.is_constrained or entity.is_few_shot or entity.category.name.lower() in self.learned)
        return is_plain and entity.quantifier is Quantifier.EVERY

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        return [self.all_named(entity) for entity in entities]

    def all_named(self, entity: Entity) -> Instances:
        """Every thing that any of its prompts names, however many there are."""
        prompts = dict.fromkeys(prompt for one in entity.readings for prompt in private_things(one.prompt))
        parts = [
            view.whole_things(one.regions.scored(sigmoid(np.max(list(map(one.recall_logits, prompts)), axis=0))))
            for view, one in zip(self.views, self.scorers, strict=True)
        ]
        things = Instances.joined([*parts, *(self.base.instances([entity]) if self.is_detected(entity) else ())])
        threshold = next(one for one in (entity.category.threshold, self.threshold, THRESHOLD) if one is not None)
        least = threshold * np.minimum(area(things.boxes_xyxy) / _LARGE_AREA, 1)
        return nms(things[things.scores >= np.maximum(least, MIN_SCORE)], _MAX_IOU)


def phrases_for_all(query: Query) -> dict[int, Entity]:
    """By their indices, a caption's phrases that mean all of a category, and pick none by a place or a relation."""
    subjects, chosen = {link.subject for link in query.relations}, {}
    for index, entity in enumerate(query.entities):
        is_private, is_plural = is_any_private_thing(entity.text), entity.count is None
        if entity.negated or entity.place or entity.place_hints or not all(one.wanted for one in entity.constraints):
            continue
        if (is_private and is_plural) or ((is_private or is_plural) and index not in subjects):
            chosen[index] = replace(entity, prompt=entity.text if is_private else one_of(entity))
    return chosen
