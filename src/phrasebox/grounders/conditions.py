"""Whether a condition holds of each of some things. `ground` and `detect` both ask here."""

import numpy as np

from phrasebox.grounders.appraisal import appraised_wording
from phrasebox.grounders.distinct import MAX_INSTANCES
from phrasebox.grounders.evidence import SEEN_LOGIT, Evidence, chance_seen
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.links import SIDES, linked
from phrasebox.grounders.order import chance_at
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.mentions import one_of
from phrasebox.values.boxes import iou, suppress_overlaps
from phrasebox.values.instances import Instances
from phrasebox.values.query import Condition, Link

# All in logits, and chosen on the tuning cases of benchmarks/behaviour.py.
_STEEPNESS = 4
_FAINT = SEEN_LOGIT - 0.8
_PROOF = {"hair": 0.85, "shirt": 0.0}  # The lead that each needs over the thing that would cover it.
_MOST_BEHIND = 1.5  # How far another noun may lead before a box is no longer taken for the thing.

_MOST_OBJECTS = 40
_ITSELF = 0.85  # The IoU from which the other thing is only the subject again.
_UNPROVEN = 0.24  # The probability of a lack without proof: just under the default threshold of `detect`.


def chance_met(condition: Condition, subjects: Instances, evidence: Evidence) -> np.ndarray:
    """For each of the subjects, the probability that the condition holds."""
    if condition.predicate and evidence.judges:
        return _chance_related(condition, subjects, evidence)
    if condition.thing.place or condition.link in (Link.IS, *SIDES):
        things = _other_things(condition, evidence)
        holds = (linked(condition, subjects, things.boxes_xyxy) * things.scores).max(axis=1)
        return holds if condition.wanted else 1 - holds
    wording = one_of(condition.thing)
    logits = _best_logits(wording, condition, subjects, evidence)
    if condition.wanted:
        return chance_seen(logits)
    unseen, covered = 1 - chance_seen(logits), lexicon.COVERS.get(wording.removeprefix("safety "))
    if not (covered and evidence.rules.proof_of_lack):
        return unseen
    # That no helmet is seen may only mean that the worker is far away. Hair that is seen is proof.
    lead = _best_logits(covered, condition, subjects, evidence) - np.maximum(logits, _FAINT)
    return np.maximum(sigmoid(_STEEPNESS * (lead - _PROOF[covered])), _UNPROVEN * unseen)


def _chance_related(condition: Condition, subjects: Instances, evidence: Evidence) -> np.ndarray:
    """By the score that `ground` gives a relation, with whichever of the other things bears it out best."""
    things = _other_things(condition, evidence)[:_MOST_OBJECTS]
    (holds,) = evidence.relation_chances([condition.predicate], subjects.boxes_xyxy[None], things.boxes_xyxy[None])
    is_other = iou(subjects.boxes_xyxy[:, None], things.boxes_xyxy) < _ITSELF
    return evidence.presence(appraised_wording(condition.thing)) * (holds * is_other * things.scores).max(axis=1)


def _best_logits(wording: str, condition: Condition, subjects: Instances, evidence: Evidence) -> np.ndarray:
    """For each subject, the detector's best logit among the boxes that are linked to it."""
    (logits,) = evidence.logits([wording])
    least = SEEN_LOGIT - 2
    likely = evidence.regions.scored(logits)[logits > least]
    likely = likely[suppress_overlaps(likely.boxes_xyxy, likely.scores, 0.5, MAX_INSTANCES)]
    return np.where(linked(condition, subjects, likely.boxes_xyxy), likely.scores, least).max(axis=1, initial=least)


def _other_things(condition: Condition, evidence: Evidence) -> Instances:
    """The distinct things that the condition names, each with the probability that it is one."""
    thing, wording = condition.thing, appraised_wording(condition.thing)
    things = evidence.things(wording)
    if thing.place:
        return things[chance_at(thing.place, things).argmax(axis=0, keepdims=True)].with_scores(np.ones(1))
    if condition.link is not Link.IS:
        return things
    logits, bare_logits = evidence.logits([wording, singular(thing.noun)])
    # A truck scores well for "car", but better for "truck"; and a blue car scores better for "car" than for "red car".
    behind = (np.maximum(evidence.noun_logits.max(axis=0), bare_logits) - logits)[things.region_indices]
    chances = things.scores * sigmoid(_STEEPNESS * (_MOST_BEHIND - behind))
    if thing.wording.startswith("the "):  # The text says that there is one, so the likeliest is it.
        likeliest = (logits[things.region_indices] - behind + np.log(things.scores + 1e-9)).argmax()
        chances = np.maximum(chances * (thing.count != 1), np.arange(len(things)) == likeliest)
    return things.with_scores(chances)
