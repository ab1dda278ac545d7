"""From estimates, in fractions of a photo, to the result that a user gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.values.boxes import enclosing
from phrasebox.values.grounding import DECIMALS, Grounding, Phrase, ScoredBox, as_scored_boxes
from phrasebox.values.instances import Instances
from phrasebox.values.query import Entity, Query
from phrasebox.values.scene import Scene, layers_of


@dataclass(frozen=True)
class Estimate:
    """The answer for one entity."""

    presence: float
    candidates: Instances
    """Choices for the box around all that it refers to, best first. There is at least one."""
    instances: Instances
    """The single things in the first of those."""
    is_present: bool = True
    """False where `solve` finds it under its threshold."""

    def with_instances(self, instances: Instances) -> "Estimate":
        """With its box drawn around these."""
        boxes_xyxy = self.candidates.boxes_xyxy
        if len(instances):
            boxes_xyxy = np.vstack([enclosing(instances.boxes_xyxy), boxes_xyxy[1:]])
        return replace(self, candidates=Instances(boxes_xyxy, self.candidates.scores), instances=instances)


def build_result(
    model: str,
    scene: Scene,
    query: Query,
    estimates: Sequence[Estimate],
    *,
    relation_scores: Sequence[float] = (),
    match: float | None = None,
    unchecked: Callable[[Entity], tuple[str, ...]] = lambda _: (),
    with_candidates: bool = False,
    detector: str | None = None,
) -> Grounding:
    def in_pixels(found: Instances) -> tuple[ScoredBox, ...]:
        inside = replace(found, boxes_xyxy=found.boxes_xyxy.clip(0, 1))
        return as_scored_boxes(inside.scaled(scene.width, scene.height))

    phrases = []
    for entity, estimate in zip(query.entities, estimates, strict=True):
        candidates = in_pixels(estimate.candidates)
        phrases.append(
            Phrase(
                text=query.caption[slice(*entity.span)],
                span=entity.span,
                type=entity.type,
                presence=round(estimate.presence, DECIMALS),
                score=candidates[0].score,
                box=candidates[0].box if estimate.is_present else None,
                instances=in_pixels(estimate.instances) if estimate.is_present else (),
                candidates=candidates if with_candidates else None,
                class_id=entity.category.id,
                excluded=entity.negated,
                unchecked=unchecked(entity),
            )
        )
    relations = tuple(
        replace(link, score=round(score, DECIMALS) if phrases[link.subject].box and phrases[link.object].box else None)
        for link, score in zip(query.relations, relation_scores, strict=True)
    )
    match = round(match, DECIMALS) if phrases and match is not None else None
    size, photo = (scene.width, scene.height), layers_of(scene).photo
    return Grounding(
        model, *size, query.caption, query.main, tuple(phrases), relations, photo, match=match, detector=detector
    )
