"""The exact part of a query, on top of any grounder: places, "every", counts, lacks and exclusions.

A grounder says how well a box fits some words. "Third from the left" and "not a dog" are no matter of degree, so they
are worked out here, over all the things of the kind that the detector sees.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phrasebox.grounders.apart import loser_of, told_apart_pairs
from phrasebox.grounders.appraisal import appraised_wording
from phrasebox.grounders.conditions import chance_met
from phrasebox.grounders.distinct import distinct_candidates
from phrasebox.grounders.evidence import Evidence, is_general
from phrasebox.grounders.grounder import Estimate
from phrasebox.grounders.judges import Judges
from phrasebox.grounders.links import SIDES
from phrasebox.grounders.order import chance_at
from phrasebox.grounders.rules import Rules
from phrasebox.values.boxes import area, enclosing, iou
from phrasebox.values.instances import Instances
from phrasebox.values.query import Condition, Mention, Query
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

_CANDIDATES = 10  # How many of the grounder's candidates have a say.
_UNMET = 1e-3  # Where nothing is seen to meet a condition, a best guess is still wanted.
_MISSAID = 0.3  # A clear thing on the wrong side beats a faint one on the right side: the words may be false.
_SAY_ON_SIDES = 1 / 3  # So little that the grounder's favour alone cannot put a thing on the wrong side first.
_UNFAVOURED = 0.05  # The grounder's favour for a thing that is none of its candidates.
# A phrase's presence falls once the chance of its best thing is under these.
_ALLOWED, _AT_RANK = 1 / 3, 1 / 20
_COUNTED, _STATED = 0.5, 0.02  # The least chance of a plural's thing, without and with a stated number.
Ground = Callable[[Query, int], list[Estimate]]
"""A grounder's estimates for a query, each with up to so many candidates."""


@dataclass(frozen=True)
class Decoder:
    """The last step of grounding. Training validates through it too."""

    source: RegionSource
    rules: Rules = field(default_factory=Rules)
    judges: Judges | None = None

    def evidence(self, regions: Regions) -> Evidence:
        return Evidence(self.source, regions, self.rules, self.judges)

    def decode(self, query: Query, ground: Ground, evidence: Evidence, top_k: int) -> list[Estimate]:
        conditions = _exact_conditions(query, self.rules)
        exact = [
            index for index, mention in enumerate(query.mentions) if _is_exact(mention, conditions[index], self.rules)
        ]
        pairs = told_apart_pairs(query) if self.rules.one_box_each else []
        exact, pairs = (exact, pairs) if self.source.reads_text else ([], [])
        estimates = ground(query.affirmed(), max(top_k, _CANDIDATES) if exact or pairs else top_k)
        for mention, estimate in zip(query.mentions, estimates, strict=True):
            if estimate.appraisal:
                evidence.remember(appraised_wording(mention), estimate.appraisal)
        for index in exact:
            estimates[index] = _settled(estimates[index], query.mentions[index], conditions[index], evidence)
        for pair in pairs:
            if (loser := loser_of(pair, estimates, query, evidence)) is not None:
                taken_xyxy = estimates[sum(pair) - loser].candidates.boxes_xyxy[0]
                estimates[loser] = _moved_off(estimates[loser], taken_xyxy, query.mentions[loser], evidence)
        return [
            Estimate(0 if mention.negated else estimate.presence, estimate.candidates[:top_k], estimate.instances)
            for mention, estimate in zip(query.mentions, estimates, strict=True)
        ]


def _exact_conditions(query: Query, rules: Rules) -> dict[int, list[Condition]]:
    """By their subjects. What a subject has or is near is the grounder's to judge."""
    conditions = defaultdict(list)
    for condition in query.conditions:
        if (
            not condition.wanted
            or (rules.sides and condition.link in SIDES)
            or (query.mentions[condition.subject].is_every)
        ):
            conditions[condition.subject].append(condition)
    return conditions


def _is_exact(mention: Mention, conditions: Sequence[Condition], rules: Rules) -> bool:
    is_counted = mention.is_every or (mention.count or 0) >= rules.counted_from
    return not mention.negated and bool(conditions or is_counted or (mention.place and rules.places))


def _settled(estimate: Estimate, mention: Mention, conditions: Sequence[Condition], evidence: Evidence) -> Estimate:
    wording = appraised_wording(mention)
    things, presence = evidence.things(wording), estimate.presence
    if is_general(wording):  # Any of its kinds is evidence of it.
        presence = max(presence, evidence.presence(wording))
    allowed = fitting = things.scores
    for condition in conditions:
        met = chance_met(condition, things, evidence)
        fitting = fitting * np.maximum(met, _MISSAID if condition.wanted and mention.count == 1 else _UNMET)
        allowed = allowed if condition.wanted else allowed * met
    presence *= min(1.0, float(allowed.max()) / _ALLOWED)
    things = things.with_scores(fitting / fitting.max())
    if mention.count != 1:
        return _several(estimate, things.best_first(), mention.count, presence)
    if not mention.place:
        has_side = any(condition.link in SIDES for condition in conditions)
        return _one(estimate, things, presence, evidence.rules.grounder_say * (_SAY_ON_SIDES if has_side else 1))
    # People count the things that stand out, and not the specks behind them.
    sizes = area(things.boxes_xyxy)
    salience = np.minimum(1, sizes / (evidence.rules.speck * np.average(sizes, weights=things.scores**2) + 1e-9))
    chances = chance_at(mention.place, things.with_scores(things.scores * salience))
    if mention.place.rank > 1:  # There is no fifth of three.
        return _one(estimate, things.with_scores(chances), presence * min(1.0, float(chances.sum()) / _AT_RANK), 0)
    return _one(estimate, things.with_scores(chances), presence, evidence.rules.grounder_say)


def _moved_off(estimate: Estimate, taken_xyxy: np.ndarray, mention: Mention, evidence: Evidence) -> Estimate:
    """Of a phrase that may not have the box `taken_xyxy`. It is present only as far as another thing is seen."""
    things = evidence.things(appraised_wording(mention))
    things = things[iou(taken_xyxy, things.boxes_xyxy) < 0.5]
    if not len(things):
        return replace(estimate, presence=0)
    presence = estimate.presence * min(1.0, float(things.scores.max()) / _ALLOWED)
    return _one(estimate, things, presence, evidence.rules.grounder_say)


def _one(estimate: Estimate, things: Instances, presence: float, say: float) -> Estimate:
    """The best of the things. `say` is the power of the grounder's own score in that choice."""
    theirs = estimate.candidates
    overlaps = iou(things.boxes_xyxy[:, None], theirs.boxes_xyxy)
    favour = ((overlaps > 0.5) * theirs.scores).max(axis=1) / max(theirs.scores[0], 1e-9)
    weights = (things.scores + 1e-9) * (favour + _UNFAVOURED) ** say
    if overlaps[weights.argmax(), 0] > 0.5:  # The grounder agrees, and its box is the tighter.
        return replace(estimate, presence=presence)
    ranked = things.with_scores(weights / weights.sum() * things.scores.sum().clip(max=1)).best_first()
    choices = Instances.joined([ranked, theirs.with_scores(theirs.scores * ranked.scores[0] / 2)])
    choices = distinct_candidates(choices, len(choices))
    return Estimate(presence, choices, choices[:1])


def _several(estimate: Estimate, things: Instances, count: int | None, presence: float) -> Estimate:
    chosen = things[things.scores >= (_STATED if count else _COUNTED)][:count]
    boxes_xyxy = np.vstack([enclosing(chosen.boxes_xyxy), estimate.candidates.boxes_xyxy[1:]])
    return Estimate(presence, Instances(boxes_xyxy, estimate.candidates.scores), chosen)
