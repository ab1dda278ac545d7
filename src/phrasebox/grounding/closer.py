"""At `accurate`, a grounder also looks closely at parts and small things, and its views' candidates are fused."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from phrasebox.encoders.views import crop_around
from phrasebox.grounding.grounder import Grounder
from phrasebox.scoring.views import SceneViews
from phrasebox.scoring.zero_shot import over_regions
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.values.boxes import area, share_inside
from phrasebox.values.query import Entity, Link, Query
from phrasebox.values.scene import Scene
from phrasebox.values.views import MIRROR, SMALL_AREA, WHOLE, View, fuse

_CANDIDATES = 10
_MOST_PHRASES = 3  # Of one text, the smallest first. Each costs up to two crops.
# A crop's side as a multiple of its box's, and at least as a share of the photo's.
_AROUND_OWNER, _AROUND_THING = (1.15, 0.3), (2, 0.5)


def estimate_closely(
    grounder: Grounder, scorer_of: Callable[[Scene], Scorer], views: SceneViews, whole: Scorer, query: Query, top_k: int
) -> list[Estimate]:
    """As `Grounder.estimate`. `whole` is the Scorer of the first view, which alone checks descriptions."""
    estimates = grounder.estimate(over_regions(whole), query, max(top_k, _CANDIDATES))
    boxes_xyxy = np.array([estimate.candidates.boxes_xyxy[0] for estimate in estimates])
    plain = replace(query, entities=tuple(replace(entity, descriptions=()) for entity in query.entities))

    @cache
    def in_view(view: View) -> list[Estimate]:
        return grounder.estimate(over_regions(scorer_of(views.scene_in(view))), plain, _CANDIDATES)

    size, closer = (views.scene.width, views.scene.height), list(estimates)
    mirror = [MIRROR] * {"left", "right"}.isdisjoint(word.text for word in query.words)
    for index in _hard_to_see(query, boxes_xyxy):
        owner_xyxy = _owner(query, boxes_xyxy, index)
        crops = [crop_around(owner_xyxy, *size, *_AROUND_OWNER), crop_around(boxes_xyxy[index], *size, *_AROUND_THING)]
        _, *further = dict.fromkeys([WHOLE, *mirror, *crops])
        each = [estimates[index], *(in_view(view)[index] for view in further)]
        closer[index] = _fused([WHOLE, *further], each, query.entities[index])
    return [replace(estimate, candidates=estimate.candidates[:top_k]) for estimate in closer]


def _is_part(entity: Entity) -> bool:
    return entity.type == "bodyparts" or any(one.link is Link.PART for one in entity.constraints)


def _hard_to_see(query: Query, boxes_xyxy: np.ndarray) -> list[int]:
    """A crop cannot tell which thing is the leftmost or the biggest, so a phrase with a place stays as it is."""
    areas, entities = area(boxes_xyxy), query.entities
    return [
        index
        for index in np.argsort(areas, kind="stable").tolist()
        if (_is_part(entities[index]) or areas[index] < SMALL_AREA)
        and not (entities[index].negated or entities[index].place)
    ][:_MOST_PHRASES]


def _owner(query: Query, boxes_xyxy: np.ndarray, index: int) -> np.ndarray:
    """The box of the thing that it is said to be part of, or of the tightest person or animal around it, or its own."""
    entity = query.entities[index]
    wholes = [one.thing for one in entity.constraints if one.link is Link.PART]
    is_owner = [
        other in wholes if wholes else _is_part(entity) and other.type in ("people", "animals")
        for other in query.entities
    ]
    if not len(owners_xyxy := boxes_xyxy[is_owner]):
        return boxes_xyxy[index]
    return owners_xyxy[(share_inside(boxes_xyxy[index], owners_xyxy) - area(owners_xyxy) / 10).argmax()]


def _fused(views: Sequence[View], estimates: Sequence[Estimate], entity: Entity) -> Estimate:
    candidates = fuse(views, [estimate.candidates for estimate in estimates])
    weights = np.concatenate([view.weights(candidates.boxes_xyxy[:1]) for view in views])
    presence = float(np.average([estimate.presence for estimate in estimates], weights=weights))
    return Estimate(presence, candidates, candidates[:1] if entity.count == 1 else estimates[0].instances)
