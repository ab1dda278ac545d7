"""A request against one photo's stored regions.

`ground` picks the one box that a phrase means. A search asks whether any of the photo's things will do.
"""

from collections.abc import Iterator
from enum import Enum

import numpy as np

from phrasebox.grounders.appraisal import appraised_wording
from phrasebox.grounders.conditions import chance_met
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.links import SIDES, linked
from phrasebox.grounders.order import chance_at, chance_of_counts
from phrasebox.search.request import Request, Wanted
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.query import Condition, Place

_FAINTEST = 0.01
_MOST_THINGS = 30
_CLEAR_ODDS = 55  # The odds of presence at which a thing is as likely plain to see as not.
_ITSELF = 0.85  # The IoU from which the other thing is only the subject again.
_SAME = 0.5  # The IoU from which two words name one thing.
_HALVES = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "bottom": (1, 1)}
_MIDDLE = 1 / 6  # How far the middle third reaches from the centre.
_BLUR = 0.03  # Of the line between two parts of a photo.


class Part(Enum):
    """A kind of claim. Boxes are better evidence of some than of others."""

    THING = "thing"
    CLARITY = "clarity"
    """That a thing is plain to see, which orders the photos that all surely have it."""
    LACK = "lack"
    LAYOUT = "layout"
    """A place, a side, or what a thing is denied."""
    RELATION = "relation"
    COUNT = "count"


def check(request: Request, evidence: Evidence) -> Iterator[tuple[Part, float]]:
    """The probability of each claim, given those before. The cheap ones come first, so a caller can stop early."""
    if evidence.judges:
        evidence.appraisals(request.wordings)  # All in one run.
    for group in request.wanted:
        presence = max(evidence.presence(request.wordings[wanted.phrase]) for wanted in group)
        yield Part.THING, presence
        yield Part.CLARITY, float(clarity(presence))
    for phrase in request.lacked:
        yield Part.LACK, 1 - evidence.presence(request.wordings[phrase]) * _chance_of_another(phrase, request, evidence)
    for group in request.wanted:
        choices = [list(_further_claims(wanted, request, evidence)) for wanted in group]
        presences = [evidence.presence(request.wordings[wanted.phrase]) for wanted in group]
        totals = [np.prod([chance for _, chance in claims]) for claims in choices]
        best = int(np.argmax(np.multiply(presences, totals)))
        if presences[best] < max(presences):
            yield Part.THING, presences[best] / max(presences)
        yield from choices[best]


def clarity(presence: np.ndarray | float) -> np.ndarray:
    return np.divide(presence, presence + (1 - presence) * _CLEAR_ODDS)


def _chance_of_another(phrase: int, request: Request, evidence: Evidence) -> float:
    """Given that there is such a thing. In "a dog and no other animals", the dog itself does not count."""
    if not request.wanted or "other" not in request.query.texts(request.query.mentions[phrase].words):
        return 1
    things = likely_things(request.wordings[phrase], evidence)
    asked = Instances.joined(
        [likely_things(request.wordings[wanted.phrase], evidence) for group in request.wanted for wanted in group]
    )
    is_asked = (iou(things.boxes_xyxy[:, None], asked.boxes_xyxy) > _SAME) * asked.scores
    return float((things.scores * (1 - is_asked.max(axis=1))).max())


def _further_claims(wanted: Wanted, request: Request, evidence: Evidence) -> Iterator[tuple[Part, float]]:
    if not (wanted.conditions or wanted.count or request.query.mentions[wanted.phrase].place):
        return
    things = likely_things(request.wordings[wanted.phrase], evidence)
    for part, chances in _demands(wanted, things, request, evidence):
        scores = things.scores * chances + 1e-9
        yield part, float(scores.max())
        things = things.with_scores(scores / scores.max())
    if wanted.count:
        (fewest, most), counts = wanted.count, chance_of_counts(things)
        numbers = np.arange(len(counts))
        yield Part.COUNT, float(counts[(fewest <= numbers) & (numbers <= most)].sum())


def fitting_things(wanted: Wanted, request: Request, evidence: Evidence) -> Instances:
    """The things of its kind, best first, each scored by how well it meets all that is asked of it."""
    things = likely_things(request.wordings[wanted.phrase], evidence)
    for _, chances in _demands(wanted, things, request, evidence):
        scores = things.scores * (chances + 1e-3)  # Where none fits, a best guess is still wanted.
        things = things.with_scores(scores / scores.max())
    return things.best_first()


def likely_things(wording: str, evidence: Evidence) -> Instances:
    """Each with the probability that it is such a thing, given that there is any."""
    things = evidence.things(wording)
    return things[things.scores >= _FAINTEST][:_MOST_THINGS]


def _demands(
    wanted: Wanted, things: Instances, request: Request, evidence: Evidence
) -> Iterator[tuple[Part, np.ndarray]]:
    """For each, the probability that each of the things meets it."""
    if place := request.query.mentions[wanted.phrase].place:
        yield Part.LAYOUT, chances_placed(place, things)
    for condition in wanted.conditions:
        if condition.wanted:
            objects = likely_things(appraised_wording(condition.thing), evidence)
            chances = (chances_linked(condition, things, objects, evidence) * objects.scores).max(axis=1)
            yield Part.LAYOUT if condition.link in SIDES else Part.RELATION, chances
        else:
            yield Part.LAYOUT, chance_met(condition, things, evidence)


def chances_linked(condition: Condition, subjects: Instances, objects: Instances, evidence: Evidence) -> np.ndarray:
    """(subjects, objects): the probability that a stated relation holds between each pair."""
    if condition.link in SIDES or not evidence.judges:
        return linked(condition, subjects, objects.boxes_xyxy).astype(float)
    (holds,) = evidence.relation_chances([condition.predicate], subjects.boxes_xyxy[None], objects.boxes_xyxy[None])
    return holds * (iou(subjects.boxes_xyxy[:, None], objects.boxes_xyxy) < _ITSELF)


def chances_placed(place: Place, things: Instances) -> np.ndarray:
    """Every photo of a dog has a leftmost dog, so "a dog on the left" is one in the left half of the photo."""
    offsets = (things.boxes_xyxy[:, :2] + things.boxes_xyxy[:, 2:]) / 2 - 0.5
    halves = dict(_HALVES[direction] for direction in place.directions if direction in _HALVES)
    margins = [way * offsets[:, axis] for axis, way in halves.items()]
    if "middle" in place.directions:
        margins.append(_MIDDLE - np.abs(offsets[:, int(0 in halves)]))
    if place.rank == 1 and margins:
        return sigmoid(np.array(margins) / _BLUR).prod(axis=0)
    return np.minimum(1, chance_at(place, things) / things.scores)
