"""Whether a condition holds of each of some things. `ground` and `detect` both ask here."""

import numpy as np

from phrasebox.grounders.distinct import MAX_INSTANCES
from phrasebox.grounders.evidence import SEEN_LOGIT, Evidence, chance_seen
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.order import chance_at
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.mentions import one_of
from phrasebox.values.boxes import area, intersection, iou, share_inside, suppress_overlaps
from phrasebox.values.instances import Instances
from phrasebox.values.query import Condition, Link, Mention

_PROOF = {"hair": 0.55, "shirt": 0.0}
_UNPROVEN = 0.24
_BEHIND = 1.5
SIDES = {Link.LEFT: (0, 1), Link.RIGHT: (0, -1), Link.ABOVE: (1, 1), Link.BELOW: (1, -1)}
"""The axis, and the way along it from the subject to the other thing."""


def chance_met(condition: Condition, subjects: Instances, evidence: Evidence) -> np.ndarray:
    """For each of the subjects, the probability that the condition holds."""
    thing = condition.thing
    if thing.place:
        things = evidence.things(one_of(thing))
        holds = _linked(
            condition, subjects, things.boxes_xyxy[chance_at(thing.place, things).argmax(axis=0, keepdims=True)]
        )[:, 0]
    elif condition.link is Link.IS:
        holds = _chance_of_being(thing, subjects, evidence)
    elif condition.link in SIDES:
        things = evidence.things(one_of(thing))
        holds = (_linked(condition, subjects, things.boxes_xyxy) * things.scores).max(axis=1)
        holds = holds * chance_seen(evidence.kind_logits(one_of(thing)).max() + 1)
    else:
        logits = _best_logits(one_of(thing), condition, subjects, evidence)
        holds = chance_seen(logits)
        if (
            not condition.wanted
            and evidence.rules.bare
            and (cover := lexicon.COVERS.get(one_of(thing).removeprefix("safety ")))
        ):
            # That no helmet is seen may only mean that the worker is far away. Hair that is seen is proof.
            lead = _best_logits(cover, condition, subjects, evidence) - np.maximum(logits, SEEN_LOGIT - 0.8)
            return np.maximum(sigmoid(4 * (lead - _PROOF[cover])), _UNPROVEN * (1 - holds))
    return holds if condition.wanted else 1 - holds


def _best_logits(wording: str, condition: Condition, subjects: Instances, evidence: Evidence) -> np.ndarray:
    """For each subject, the detector's best logit among the boxes that are linked to it."""
    (logits,) = evidence.logits([wording])
    likely = evidence.regions.scored(logits)[logits > SEEN_LOGIT - 2]
    likely = likely[suppress_overlaps(likely.boxes_xyxy, likely.scores, 0.5, MAX_INSTANCES)]
    return np.where(_linked(condition, subjects, likely.boxes_xyxy), likely.scores, -np.inf).max(axis=1, initial=-20)


def _chance_of_being(thing: Mention, subjects: Instances, evidence: Evidence) -> np.ndarray:
    wording = one_of(thing)
    things = evidence.things(wording)
    logits, bare_logits = evidence.logits([wording, singular(thing.noun)])
    # A truck scores well for "car", but better for "truck"; and a blue car scores better for "car" than for "red car".
    behind = (np.maximum(evidence.noun_logits.max(axis=0), bare_logits) - logits)[things.region_indices]
    chances = things.scores * sigmoid(4 * (_BEHIND - behind))
    if thing.wording.startswith("the "):  # The text says that there is one, so the likeliest is it.
        likeliest = (logits[things.region_indices] - behind + np.log(things.scores + 1e-9)).argmax()
        chances = np.maximum(chances * (thing.count != 1), np.arange(len(things)) == likeliest)
    subjects_xyxy = subjects.boxes_xyxy[:, None]
    is_same = (iou(subjects_xyxy, things.boxes_xyxy) > 0.5) | (share_inside(subjects_xyxy, things.boxes_xyxy) > 0.9)
    return (is_same * chances).max(axis=1)


def _linked(condition: Condition, subjects: Instances, things_xyxy: np.ndarray) -> np.ndarray:
    """(subjects, things): whether the boxes lie as the link says."""
    subjects_xyxy = subjects.boxes_xyxy[:, None]
    is_same = iou(subjects_xyxy, things_xyxy)
    if condition.link is Link.IS:
        return is_same > 0.5
    if condition.link in SIDES:
        axis, way = SIDES[condition.link]
        gap = things_xyxy[:, axis] + things_xyxy[:, axis + 2] - subjects_xyxy[..., axis] - subjects_xyxy[..., axis + 2]
        return (way * gap > 0) & (is_same < 0.5)
    return _attached(condition, subjects, things_xyxy) & (is_same < 0.85)


def _attached(condition: Condition, subjects: Instances, things_xyxy: np.ndarray) -> np.ndarray:
    subjects_xyxy, is_worn = subjects.boxes_xyxy[:, None], condition.thing.is_worn
    sides = np.maximum(subjects_xyxy[..., 2:] - subjects_xyxy[..., :2], 1e-6)
    reach_xyxy = subjects_xyxy + np.concatenate([-sides, sides], axis=2) * (0.05 if is_worn else 0.15)
    position = ((things_xyxy[:, :2] + things_xyxy[:, 2:]) / 2 - subjects_xyxy[..., :2]) / sides
    if is_worn:
        fit = share_inside(things_xyxy, reach_xyxy)
        attached = fit > 0.7
    else:
        smaller = np.minimum(area(things_xyxy), area(subjects_xyxy))
        fit = intersection(things_xyxy, reach_xyxy) / np.maximum(smaller, 1e-12)
        attached = fit > 0.15
    if singular(condition.thing.noun) in lexicon.HEADWEAR:
        attached &= position[..., 1] < 0.4
    if condition.link is not Link.HAS:
        return attached
    fit = np.where(attached, fit - np.abs(position[..., 0] - 0.5), -np.inf)
    # A thing goes to the subject that it sits on best, but an unlikely subject takes nothing from a likely one.
    rivals = (subjects.scores > 0.5 * subjects.scores[:, None]) & (iou(subjects_xyxy, subjects.boxes_xyxy) < 0.5)
    best_rival = np.stack([fit[row].max(axis=0, initial=-np.inf) for row in rivals])
    return attached & (fit >= best_rival - 0.05)
