"""Negation, around any grounder: "the rider without a helmet" is the likeliest rider who has none."""

from dataclasses import replace

import numpy as np

from phrasebox.grounders.conditions import chance_met
from phrasebox.grounders.grounder import Estimate, Grounder, Ranked
from phrasebox.language.descriptions import Condition, condition
from phrasebox.values.boxes import enclosing
from phrasebox.values.phrase_graph import PhraseGraph
from phrasebox.values.scene import Regions

_CANDIDATES = 10


def estimate_with_negation(grounder: Grounder, regions: Regions, graph: PhraseGraph, top_k: int) -> list[Estimate]:
    denied = {index for index, mention in enumerate(graph.mentions) if mention.negated}
    if not denied:
        return grounder.estimate(regions, graph, top_k)
    # The grounders know only what draws two phrases together, so they are not shown these relations.
    affirmed = tuple(link for link in graph.relations if not {link.subject, link.object} & denied)
    estimates = grounder.estimate(regions, replace(graph, relations=affirmed), max(top_k, _CANDIDATES))
    for link in graph.relations:
        if link.object in denied and regions.embeddings.size:
            lacks = condition(graph.mentions[link.object], link.predicate.split(), wanted=False)
            choose = _best_who_meets if graph.mentions[link.subject].count == 1 else _all_who_meet
            estimates[link.subject] = choose(grounder, regions, estimates[link.subject], lacks)
    return [
        Estimate(0 if index in denied else own.presence, own.candidates[:top_k], own.instances)
        for index, own in enumerate(estimates)
    ]


def _best_who_meets(grounder: Grounder, regions: Regions, estimate: Estimate, wanted: Condition) -> Estimate:
    candidates = estimate.candidates
    chances = chance_met(grounder.source, regions, candidates, wanted)
    # The grounder is often sure of one of several equals, so its scores count for less than the condition.
    order = np.argsort(-np.sqrt(candidates.scores) * chances, kind="stable")
    scores = np.minimum.accumulate(np.maximum(candidates.scores, candidates.scores[0] / 2)[order] * chances[order])
    ranked = Ranked(candidates.boxes_xyxy[order], scores)
    # Where every likely subject has the thing, only stray boxes meet the condition.
    is_likely = min(1, candidates.scores[order[0]] / candidates.scores[0] / 0.05)
    return Estimate(estimate.presence * float(chances[order[0]] * is_likely), ranked, ranked[:1])


def _all_who_meet(grounder: Grounder, regions: Regions, estimate: Estimate, wanted: Condition) -> Estimate:
    chances = chance_met(grounder.source, regions, estimate.instances, wanted)
    instances = estimate.instances[chances >= min(0.5, chances.max())]
    boxes_xyxy = np.vstack([enclosing(instances.boxes_xyxy), estimate.candidates.boxes_xyxy[1:]])
    return Estimate(estimate.presence * float(chances.max()), Ranked(boxes_xyxy, estimate.candidates.scores), instances)
