"""An entity's instances, rescored by its constraints and its place. Captions, classes and searches all come here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.solving.descriptions import probabilities_of
from phrasebox.solving.places import at_place, in_order
from phrasebox.solving.scorer import Scorer, worth_reporting
from phrasebox.solving.spatial import SIDES, is_geometric, linked
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.nms import MAX_INSTANCES, SAME_BOX, SAME_THING, nms
from phrasebox.values.probability import log_odds, sigmoid
from phrasebox.values.query import Constraint, Entity, Link, Quantifier

UNMET = 1e-3
"""The least factor that a constraint puts on a score, so that there is a best guess even where nothing meets it."""
_MISSAID = 0.3  # That factor where a caption may be mistaken: a clear cup on the wrong side beats a very faint one.
_LIKELY_SCORE, _MAX_LIKELY = 0.01, 40  # Relations are scored for each pair, so only likely things take part.
_UNPROVEN = 0.24  # The probability of "no helmet" where no hair is seen either: just under `detect`'s threshold.

# All in log-odds, and chosen on the tuning cases of benchmarks/behaviour.py.
_SOFTNESS = 0.75  # Of a comparison: a lead of d over its margin has the probability sigmoid(d / _SOFTNESS).
_UNSEEN, _FAINT = -6.0, -2.4
_MARGIN_OVER_COVER = {"hair": 2.55, "shirt": 0.0}  # By which each must outscore the hat or vest that would cover it.
_MARGIN_OF_OTHER_NOUN = 4.5  # By which another noun must outscore "car" on a box before that box is no car.


class Constrained(NamedTuple):
    things: Instances
    """Each score is multiplied by the probability that its thing meets the constraints and is at the place."""
    met: Sequence[tuple[Constraint, float]] = ()
    """For each constraint, the probability that some thing meets it, given that it meets those before."""
    placed: float = 1
    """The probability that some thing is at the place."""


def find(entities: Sequence[Entity], scorer: Scorer) -> list[Constrained]:
    """Each entity's instances, with its constraints applied."""
    found = []
    for entity, things in zip(entities, scorer.instances(entities), strict=True):
        if entity.is_few_shot:  # Its scorer has applied them to its name's instances, and its looks need none.
            found.append(Constrained(things))
        elif entity.quantifier is Quantifier.EVERY:
            things = constrain(entity, things, scorer).things.best_first() if len(things) else things
            found.append(Constrained(worth_reporting(things)))
        else:
            things = given_presence(things)
            found.append(constrain(entity, likely(things) if entity.quantifier is Quantifier.SOME else things, scorer))
    return found


def constrain(entity: Entity, things: Instances, scorer: Scorer) -> Constrained:
    """A thing has to meet all that one of the entity's names says, whichever name found it."""
    by_reading, met = [], []
    for reading in (one for one in entity.readings if one.constraints or one.descriptions):
        scores = surviving = things.scores * probabilities_of(reading, things, scorer)
        for constraint in sorted(reading.constraints, key=lambda one: one.wanted):
            probabilities = probability_met(constraint, things, scorer)
            may_be_missaid = constraint.wanted and entity.quantifier is Quantifier.THE and entity.count == 1
            may_be_missaid &= constraint.link in SIDES or not is_geometric(constraint)
            scores = scores * np.maximum(probabilities, _MISSAID if may_be_missaid else UNMET)
            surviving = surviving * probabilities + 1e-9
            met.append((constraint, float(surviving.max())))
            surviving = surviving / surviving.max()
        if entity.quantifier is Quantifier.EVERY and not all(one.wanted for one in reading.constraints):
            scores = scores * _probability_whole(reading, things, scorer)
        by_reading.append(scores)
    things = things.with_scores(np.max(by_reading, axis=0)) if by_reading else things
    if entity.place:
        things, placed = at_place(entity.place, given_presence(things), entity.quantifier)
        return Constrained(things, met, placed)
    return Constrained(things, met)


def probability_met(constraint: Constraint, subjects: Instances, scorer: Scorer) -> np.ndarray:
    """(len(subjects),)."""
    thing = constraint.thing
    if not (constraint.wanted or thing.place or constraint.link is Link.IS or is_geometric(constraint)):
        return _probability_without(constraint, subjects, scorer)
    objects = _objects(constraint, scorer)
    holds = (pair_probabilities(constraint, subjects, objects, scorer) * objects.scores).max(axis=1)
    if not constraint.wanted:
        return 1 - holds
    # A search claims the presence of each of its things by itself, so that is not counted again here.
    return holds if thing.quantifier is Quantifier.SOME else holds * scorer.presence([thing])[0]


def pair_probabilities(constraint: Constraint, subjects: Instances, objects: Instances, scorer: Scorer) -> np.ndarray:
    """(len(subjects), len(objects)): that the link holds. Geometry alone decides sides, parts and negations."""
    if is_geometric(constraint) or not constraint.wanted:
        return linked(constraint, subjects, objects)
    is_other = iou(subjects.boxes_xyxy[:, None], objects.boxes_xyxy) < SAME_BOX
    return scorer.relations([constraint], [subjects], [objects])[0] * is_other


def referents(entity: Entity, scorer: Scorer) -> Instances:
    """The things that an entity's own words may refer to, given that there is one."""
    (things,) = scorer.instances([replace(entity, quantifier=Quantifier.THE)])
    return given_presence(things.with_scores(things.scores * probabilities_of(entity, things, scorer)))


def given_presence(things: Instances) -> Instances:
    """If there is such a thing, the likeliest is taken to be one, so its score becomes 1. It is never empty."""
    things = things.or_whole_photo()
    return things.with_scores((things.scores + 1e-30) / (things.scores.max() + 1e-30))


def likely(things: Instances) -> Instances:
    return things[things.scores >= _LIKELY_SCORE][:_MAX_LIKELY]


def _log_odds_at(boxes_xyxy: np.ndarray, entity: Entity, scorer: Scorer) -> np.ndarray:
    """(N,): that each box shows such a thing, by the scorer's candidate that fits the box best."""
    found = scorer.candidates(entity).or_whole_photo()
    overlaps = iou(boxes_xyxy[:, None], found.boxes_xyxy)
    return log_odds(found.scores[overlaps.argmax(axis=1)] * (overlaps.max(axis=1) > 0))


def _objects(constraint: Constraint, scorer: Scorer) -> Instances:
    """The things that the constraint names, each with the probability that it is one."""
    if constraint.thing.writing:  # The scores are those of the writing, which may be nowhere.
        return scorer.instances([constraint.thing])[0]
    thing, things = constraint.thing, referents(constraint.thing, scorer)
    if thing.place:
        return things[in_order(thing.place, things).argmax(axis=0, keepdims=True)].with_scores(np.ones(1))
    if constraint.link is not Link.IS:
        return likely(things)
    # A truck scores well for "car", but better for "truck"; and a blue car scores better for "car" than for "red car".
    own, bare, any_noun = (
        _log_odds_at(things.boxes_xyxy, replace(thing, prompt=prompt), scorer)
        for prompt in (thing.prompt, singular(thing.noun), "object")
    )
    lead_of_others = np.maximum(bare, any_noun) - own
    probabilities = things.scores * sigmoid((_MARGIN_OF_OTHER_NOUN - lead_of_others) / _SOFTNESS)
    if thing.text.startswith("the "):  # The text says that there is one, so the likeliest is it.
        likeliest = ((own - lead_of_others) / 3 + np.log(things.scores + 1e-9)).argmax()
        probabilities = np.maximum(probabilities * (thing.count != 1), np.arange(len(things)) == likeliest)
    return things.with_scores(probabilities)


def _probability_without(constraint: Constraint, subjects: Instances, scorer: Scorer) -> np.ndarray:
    """That each subject has no such thing on it or by it."""

    def best_linked(prompt: str) -> np.ndarray:
        found = scorer.candidates(replace(constraint.thing, prompt=prompt))
        found = nms(found[found.scores > sigmoid(_UNSEEN)], SAME_THING, MAX_INSTANCES)
        is_linked = linked(constraint, subjects, found)
        return np.where(is_linked, log_odds(found.scores), _UNSEEN).max(axis=1, initial=_UNSEEN)

    seen = best_linked(constraint.thing.prompt)
    if not (covered := lexicon.COVERS.get(constraint.thing.prompt.removeprefix("safety "))):
        return 1 - sigmoid(seen)
    # That no helmet is seen may only mean that the worker is far away. Hair that is seen is proof.
    lead = best_linked(covered) - np.maximum(seen, _FAINT)
    return np.maximum(sigmoid((lead - _MARGIN_OVER_COVER[covered]) / _SOFTNESS), _UNPROVEN * (1 - sigmoid(seen)))


def _probability_whole(entity: Entity, things: Instances, scorer: Scorer) -> np.ndarray:
    """That each is a whole thing. A box on a worker's leg has no helmet, and is still no "worker without a helmet"."""
    whole = referents(replace(entity, synonyms=(), descriptions=()), scorer)
    is_same = iou(things.boxes_xyxy[:, None], whole.boxes_xyxy) > SAME_THING
    return np.minimum(1, 2 * (is_same * whole.scores).max(axis=1))
