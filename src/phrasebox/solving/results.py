"""From estimates, in fractions of a photo, to the result that a user gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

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
        candidates = self.candidates
        if len(instances):
            boxes_xyxy = np.concatenate([enclosing(instances.boxes_xyxy)[None], candidates.boxes_xyxy[1:]])
            candidates = Instances(boxes_xyxy, candidates.scores)
        return Estimate(self.presence, candidates, instances, self.is_present)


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
    chosen = _in_pixels([estimate.candidates for estimate in estimates], scene)
    present = iter(_in_pixels([estimate.instances for estimate in estimates if estimate.is_present], scene))
    phrases = []
    for entity, estimate, candidates in zip(query.entities, estimates, chosen, strict=True):
        phrases.append(
            Phrase(
                text=query.caption[slice(*entity.span)],
                span=entity.span,
                type=entity.type,
                presence=round(estimate.presence, DECIMALS),
                score=candidates[0].score,
                box=candidates[0].box if estimate.is_present else None,
                instances=next(present) if estimate.is_present else (),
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


def _in_pixels(groups: Sequence[Instances], scene: Scene) -> list[tuple[ScoredBox, ...]]:
    """All in one array, since most groups have a single box."""
    if not groups:
        return []
    boxes_xyxy = np.concatenate([found.boxes_xyxy for found in groups]).clip(0, 1)
    joined = Instances(boxes_xyxy, np.concatenate([found.scores for found in groups]))
    boxes = iter(as_scored_boxes(joined.scaled(scene.width, scene.height)))
    return [tuple(islice(boxes, len(found))) for found in groups]
