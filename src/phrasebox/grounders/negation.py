"""Negation, around any grounder: "the rider without a helmet" is the likeliest rider who has none."""

from dataclasses import replace

import numpy as np

from phrasebox.grounders.conditions import chance_met
from phrasebox.grounders.distinct import pick_instances
from phrasebox.grounders.grounder import Estimate, Grounder
from phrasebox.language.descriptions import Condition, condition
from phrasebox.values.boxes import enclosing, share_inside, suppress_overlaps
from phrasebox.values.instances import Instances
from phrasebox.values.query import Mention, Query
from phrasebox.values.regions import Regions

_CANDIDATES = 10
_RIVAL_SHARE = 0.15


def estimate_with_negation(grounder: Grounder, regions: Regions, query: Query, top_k: int) -> list[Estimate]:
    denied = {index for index, mention in enumerate(query.mentions) if mention.negated}
    if not denied:
        return grounder.estimate(regions, query, top_k)
    # The grounders know only what draws two phrases together, so they are not shown these relations.
    affirmed = tuple(link for link in query.relations if not {link.subject, link.object} & denied)
    estimates = grounder.estimate(regions, replace(query, relations=affirmed), max(top_k, _CANDIDATES))
    for link in query.relations:
        if link.object in denied and grounder.source.reads_text:
            lacks = condition(query.mentions[link.object], link.predicate.split(), wanted=False)
            subject, own = query.mentions[link.subject], estimates[link.subject]
            if subject.count == 1:
                own = _best_who_meets(grounder, regions, _with_others(grounder, regions, own, subject), lacks)
            else:
                own = _all_who_meet(grounder, regions, own, lacks)
            estimates[link.subject] = own
    return [
        Estimate(0 if index in denied else own.presence, own.candidates[:top_k], own.instances)
        for index, own in enumerate(estimates)
    ]


def _with_others(grounder: Grounder, regions: Regions, estimate: Estimate, subject: Mention) -> Estimate:
    """A grounder's candidates may all lie on its favourite, so the detector's others of that kind join them."""
    own, (logits,) = estimate.candidates, regions.logits(grounder.source.embed([subject.wording]))
    seen = pick_instances(Instances(regions.boxes_xyxy, np.exp(logits - logits.max())), None, _RIVAL_SHARE)
    boxes_xyxy = np.vstack([own.boxes_xyxy, seen.boxes_xyxy])
    scores = np.concatenate([own.scores, own.scores[0] * seen.scores / 2])
    kept = suppress_overlaps(boxes_xyxy, scores, max_iou=0.7, limit=len(scores))
    return replace(estimate, candidates=Instances(boxes_xyxy, scores)[kept])


def _best_who_meets(grounder: Grounder, regions: Regions, estimate: Estimate, wanted: Condition) -> Estimate:
    candidates = estimate.candidates
    chances = chance_met(grounder.source, regions, candidates, wanted)
    # A stray box on a part of a likely subject has whatever that subject has.
    is_part = share_inside(candidates.boxes_xyxy[:, None], candidates.boxes_xyxy) > 0.85
    is_part &= candidates.scores[:, None] < _RIVAL_SHARE * candidates.scores
    chances = np.minimum(chances, np.where(is_part, chances, 1).min(axis=1))
    # The grounder is often sure of one of several equals, so its scores count for less than the condition.
    order = np.argsort(-np.sqrt(candidates.scores) * chances, kind="stable")
    scores = np.minimum.accumulate(np.maximum(candidates.scores, candidates.scores[0] / 2)[order] * chances[order])
    ranked = Instances(candidates.boxes_xyxy[order], scores)
    # Where every likely subject has the thing, only stray boxes meet the condition.
    is_likely = min(1, candidates.scores[order[0]] / candidates.scores[0] / 0.05)
    return Estimate(estimate.presence * float(chances[order[0]] * is_likely), ranked, ranked[:1])


def _all_who_meet(grounder: Grounder, regions: Regions, estimate: Estimate, wanted: Condition) -> Estimate:
    chances = chance_met(grounder.source, regions, estimate.instances, wanted)
    instances = estimate.instances[chances >= min(0.5, chances.max())]
    boxes_xyxy = np.vstack([enclosing(instances.boxes_xyxy), estimate.candidates.boxes_xyxy[1:]])
    return Estimate(
        estimate.presence * float(chances.max()), Instances(boxes_xyxy, estimate.candidates.scores), instances
    )
