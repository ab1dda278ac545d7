"""From a query and a Scorer to an estimate for each entity. `ground`, `detect` and search differ in the selection."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from phrasebox.language import lexicon
from phrasebox.solving.constraints import UNMET, Constrained, find, given_presence, pair_probabilities, referents
from phrasebox.solving.descriptions import probability_of_attributes
from phrasebox.solving.exclusion import loser_of, one_class_each, told_apart_pairs
from phrasebox.solving.plurals import MEMBER, select_several
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.solving.spatial import is_geometric
from phrasebox.values.boxes import iou
from phrasebox.values.grounding import DECIMALS
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, SAME_THING, nms
from phrasebox.values.query import Entity, Quantifier, Query

# benchmarks/ablations.py measures what these rules are worth.
_PRIOR_CANDIDATES = 10
# One thing is chosen by score × (prior + _PRIOR_FLOOR) ** weight, where the prior's own choice has 1. The prior can so
# outweigh a score 21 times as high. For a place that is 96 times, since it has learned what people mean by "the left
# one"; for a side or a part only 2.8 times, which is less than a wrong side costs.
_PRIOR_FLOOR, _PRIOR_WEIGHT, _PRIOR_WEIGHT_ON_PLACES, _PRIOR_WEIGHT_ON_SIDES = 0.05, 1.0, 1.5, 1 / 3
# Presence falls in proportion once the probability that any thing is left, or is at the stated rank, is under these.
_LEFT, _AT_RANK = 1 / 3, 1 / 20


class Prior(NamedTuple):
    """A grounder's answer, which takes a caption's phrases in their context."""

    estimate: Callable[[Query, int], list[Estimate]]
    """For each entity, with up to so many candidates."""
    is_final: bool = False
    """Nothing overrules it, as in the context graph paper."""


def solve(
    query: Query, scorer: Scorer, thresholds: Sequence[float], prior: Prior | None = None, top_k: int = 1
) -> list[Estimate]:
    """The prior answers first. What it leaves open is found, constrained and selected, and then told apart.

    `thresholds` has each entity's least presence, which for a class is also the least score of an instance.
    """
    asked, pairs, estimates = dict(enumerate(query.entities)), told_apart_pairs(query), {}
    if prior and query.entities:
        asked = {index: rest for index, entity in asked.items() if (rest := _beyond_prior(entity, scorer))}
        asked, pairs = ({}, []) if prior.is_final else (asked, pairs)
        may_move = pairs or any(entity.count == 1 for entity in asked.values())
        count = max(top_k, _PRIOR_CANDIDATES) if may_move else top_k
        estimates = dict(enumerate(prior.estimate(query.affirmed(), count)))

    entities = list(asked.values())
    found = find(entities, scorer)
    exclusive = one_class_each([one.things for one in found], entities, [thresholds[index] for index in asked])
    for index, entity, constrained, things in zip(asked, entities, found, exclusive, strict=True):
        if entity.quantifier is Quantifier.EVERY:
            estimates[index] = _select_every(things, thresholds[index])
        elif entity.quantifier is Quantifier.SOME:
            estimates[index] = _select_some(entity, things, query, estimates, scorer)
        else:
            guess = None if entity.writing else estimates.get(index)
            estimates[index] = _select_the(entity, constrained, guess, scorer)

    solved = list(estimates.values())
    for pair in pairs:
        if (loser := loser_of(pair, solved, query, scorer)) is not None:
            taken_xyxy = solved[sum(pair) - loser].candidates.boxes_xyxy[0]
            solved[loser] = _select_another(query.entities[loser], taken_xyxy, solved[loser], scorer)
    return [_decided(*each, scorer, top_k) for each in zip(query.entities, solved, thresholds, strict=True)]


def _beyond_prior(entity: Entity, scorer: Scorer) -> Entity | None:
    """The entity with the constraints that a grounder cannot judge, or None if the grounder's answer stands.

    A grounder says how well a box fits some words, "holding a cup" among them. "Third from the left", "every" and
    "not a dog" are no matter of degree, and need all the things of the category. Nor can it count, or read.
    """
    if scorer.sees_more(entity) and not entity.negated:
        return entity
    exact = tuple(one for one in entity.constraints if not one.wanted or is_geometric(one) or entity.is_all)
    is_beyond = entity.count != 1 or entity.place or entity.writing
    return replace(entity, constraints=exact) if not entity.negated and (exact or is_beyond) else None


def _decided(entity: Entity, estimate: Estimate, threshold: float, scorer: Scorer, top_k: int) -> Estimate:
    """Presence is rounded first, so that the figure in the result explains the decision."""
    presence = 0 if entity.negated else estimate.presence
    if entity.quantifier is Quantifier.THE:
        presence *= probability_of_attributes(entity, estimate.instances, scorer)
    is_present = len(estimate.instances) > 0 and round(presence, DECIMALS) >= threshold
    return Estimate(presence, estimate.candidates[:top_k], estimate.instances, is_present)


def _select_every(things: Instances, threshold: float) -> Estimate:
    """`things` are best first."""
    count = bisect_left(things.scores, True, key=lambda score: round(float(score), DECIMALS) < threshold)
    best = things if len(things) == 1 else things.or_whole_photo()[:1]
    estimate = Estimate(float(best.scores[0]), best, things[:count])
    return estimate.with_instances(estimate.instances) if count else estimate


def _select_some(
    entity: Entity, things: Instances, query: Query, earlier: dict[int, Estimate], scorer: Scorer
) -> Estimate:
    """The things that bear a search out. An object is chosen among those that are linked to its chosen subject."""
    for subject, estimate in earlier.items():
        for constraint in query.entities[subject].constraints:
            if constraint.wanted and constraint.thing == entity:
                is_linked = pair_probabilities(constraint, estimate.instances, things, scorer).max(axis=0)
                things = things.with_scores(things.scores * np.maximum(is_linked, UNMET))
    things, (presence,) = given_presence(things).best_first(), scorer.presence([entity])
    seen = int((things.scores >= MEMBER).sum())
    chosen = things[
        : int(np.clip(seen, *entity.count_range)) if entity.count_range else min(seen, entity.count or seen)
    ]
    chosen = chosen.with_scores(chosen.scores * presence)
    return Estimate(presence, things[:1].with_scores(np.array([presence])), chosen).with_instances(chosen)


def _select_the(entity: Entity, found: Constrained, prior: Estimate | None, scorer: Scorer) -> Estimate:
    things = found.things if entity.place else given_presence(found.things)
    sees_more = scorer.sees_more(entity)
    if prior is None:
        prior = Estimate(scorer.presence([entity])[0], things.best_first(), things.best_first()[:1])
    presence = scorer.presence([entity])[0] if sees_more else prior.presence
    if entity.prompt in lexicon.HYPONYMS or entity.prompt in lexicon.ANYTHING:  # A dog is evidence of an animal.
        presence = max(presence, *scorer.presence([entity]))
    presence *= min(1, prod(probability for one, probability in found.met if not one.wanted) / _LEFT)
    if entity.count != 1:
        return select_several(entity, things, replace(prior, presence=presence), sees_more)
    weight = _PRIOR_WEIGHT_ON_SIDES if any(map(is_geometric, entity.constraints)) else _PRIOR_WEIGHT
    if entity.place and entity.place.rank > 1:  # There is no fifth of three, and a grounder cannot count.
        presence, weight = presence * min(1, found.placed / _AT_RANK), 0
    elif entity.place:
        weight = _PRIOR_WEIGHT_ON_PLACES
    return _select_one(things, prior, presence, weight, sees_more)


def _select_another(entity: Entity, taken_xyxy: np.ndarray, prior: Estimate, scorer: Scorer) -> Estimate:
    """For a phrase that may not have the box `taken_xyxy`. It is present only as far as another thing is seen."""
    things = referents(entity, scorer)
    things = things[iou(taken_xyxy, things.boxes_xyxy) < SAME_THING]
    if not len(things):
        return replace(prior, presence=0)
    presence = prior.presence * float(things.scores.max())
    return _select_one(things, prior, presence, _PRIOR_WEIGHT, scorer.sees_more(entity))


def _select_one(things: Instances, prior: Estimate, presence: float, weight: float, sees_more: bool) -> Estimate:
    """The best thing, by its own score and by that of the prior's candidate on it."""
    theirs = prior.candidates
    is_same = iou(things.boxes_xyxy[:, None], theirs.boxes_xyxy) > SAME_THING
    prior_scores = (is_same * theirs.scores).max(axis=1) / max(theirs.scores[0], 1e-9)
    scores = (things.scores + 1e-9) * (prior_scores + _PRIOR_FLOOR) ** weight
    if is_same[scores.argmax(), 0] and not sees_more:  # The prior agrees, and its box is the tighter.
        return replace(prior, presence=presence)
    ranked = things.with_scores(scores / scores.sum() * things.scores.sum().clip(max=1)).best_first()
    choices = nms(Instances.joined([ranked, theirs.with_scores(theirs.scores * ranked.scores[0] / 2)]), NEAR_DUPLICATE)
    return Estimate(presence, choices, choices[:1])
