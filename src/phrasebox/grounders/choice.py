"""Choose one of the network's candidates for each phrase (eq. 12)."""

from collections.abc import Mapping

import numpy as np

from phrasebox.grounders.assignment import best_assignment
from phrasebox.grounders.grounder import softmax
from phrasebox.grounders.rules import Rules
from phrasebox.language import lexicon
from phrasebox.values.boxes import iou, share_inside
from phrasebox.values.query import Query, Relation

Outputs = Mapping[str, np.ndarray]
_ON = 0.5  # The share of a garment's box inside its wearer's.
_ELSEWHERE = 0.2  # The IoU under which two boxes are different places.
_MOST_LEAD = 2


def choose_candidates(outputs: Outputs, query: Query, beta: float, rules: Rules) -> list[int]:
    """The index of each phrase's candidate, by eq. 12 on probabilities."""
    node_logits = outputs["node_logits"]
    if rules.colour_weight and "detector_logits" in outputs:
        node_logits = node_logits - rules.colour_weight * _distance_from_colour(outputs, query)
    node_scores = softmax(node_logits)
    if not (beta and query.relations and "edge_logits" in outputs):
        return node_scores.argmax(axis=1).tolist()
    edges = [
        (link.subject, link.object, beta * softmax(logits.ravel()).reshape(logits.shape))
        for link, logits in zip(query.relations, outputs["edge_logits"], strict=True)
    ]
    return best_assignment(node_scores, edges)


def _distance_from_colour(outputs: Outputs, query: Query) -> np.ndarray:
    """(N, K): for a candidate that is not where the detector sees "a green jacket", how clearly it sees it there.

    Captions mostly name the most striking person, so the network leans that way more than a colour should allow.
    """
    distances = np.zeros_like(outputs["node_logits"])
    for link in query.relations:
        if _names_worn_colour(link, query):
            logits = outputs["detector_logits"][link.object]
            regions_xyxy = outputs["proposal_boxes"][link.object, : len(logits)]
            best_xyxy = regions_xyxy[logits.argmax()]
            elsewhere = logits[iou(best_xyxy, regions_xyxy) < _ELSEWHERE]
            lead = min(logits.max() - elsewhere.max(initial=-np.inf), _MOST_LEAD)
            for index in (link.subject, link.object):
                is_there = iou(best_xyxy, outputs["boxes"][index]) >= _ELSEWHERE
                is_there |= share_inside(best_xyxy, outputs["boxes"][index]) > _ON
                distances[index] += lead * ~is_there
    return distances


def _names_worn_colour(link: Relation, query: Query) -> bool:
    wearer, garment = query.mentions[link.subject], query.mentions[link.object]
    is_worn = garment.type == "clothing" and not (lexicon.HAVING | {"in"}).isdisjoint(link.predicate.split()[-2:])
    is_pair = wearer.type in ("people", "animals") and wearer.count == garment.count == 1
    return is_worn and is_pair and not lexicon.COLOURS.isdisjoint(garment.wording.split())
