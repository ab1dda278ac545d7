"""Choose one of the network's candidates for each phrase (eq. 12), and settle its box."""

from collections.abc import Mapping

import numpy as np

from phrasebox.grounders.assignment import best_assignment
from phrasebox.grounders.grounder import softmax
from phrasebox.language import lexicon
from phrasebox.values.boxes import iou, share_inside
from phrasebox.values.query import Query, Relation

Outputs = Mapping[str, np.ndarray]
_WEARING = lexicon.HAVING | {"in"}
_VOTES = (0.8, 0.65, 0.5, 0.35)
_FITS = (0.4, 0.85)  # The IoUs between which a box goes from surely wrong to surely right.
_ON = 0.5
_ELSEWHERE = 0.2
_COLOUR_WEIGHT, _MOST_LEAD = 3, 2


def choose_candidates(outputs: Outputs, query: Query, beta: float, worn_weight: float) -> list[int]:
    """Eq. 12, on probabilities. Beyond the paper, a garment that is not on its wearer costs `worn_weight`."""
    boxes_xyxy, edges = outputs["boxes"], []
    node_scores = softmax(outputs["node_logits"])
    for number, link in enumerate(query.relations):
        scores = np.zeros(node_scores.shape[1:] * 2)
        if beta and "edge_logits" in outputs:
            scores += beta * softmax(outputs["edge_logits"][number].ravel()).reshape(scores.shape)
        if worn_weight and _is_worn(link, query):
            scores -= worn_weight * (share_inside(boxes_xyxy[link.object], boxes_xyxy[link.subject, :, None]) < _ON)
        if scores.any():
            edges.append((link.subject, link.object, scores))
    return best_assignment(node_scores, edges) if edges else node_scores.argmax(axis=1).tolist()


def with_colour_evidence(outputs: Outputs, query: Query) -> Outputs:
    """Beyond the paper: where the detector sees "a green jacket" in one place only, favour that place and its wearer.

    Captions mostly name the most striking person, so the network leans that way more than a colour should allow.
    """
    node_logits = outputs["node_logits"].copy()
    for link in query.relations:
        wearer, garment = query.mentions[link.subject], query.mentions[link.object]
        if wearer.count == 1 and _is_worn(link, query) and not lexicon.COLOURS.isdisjoint(garment.wording.split()):
            logits = outputs["detector_logits"][link.object]
            regions_xyxy = outputs["proposal_boxes"][link.object, : len(logits)]
            best_xyxy = regions_xyxy[logits.argmax()]
            elsewhere = logits[iou(best_xyxy, regions_xyxy) < _ELSEWHERE]
            lead = min(logits.max() - elsewhere.max(initial=-np.inf), _MOST_LEAD)
            for index in (link.subject, link.object):
                is_there = iou(best_xyxy, outputs["boxes"][index]) >= _ELSEWHERE
                is_there |= share_inside(best_xyxy, outputs["boxes"][index]) > _ON
                node_logits[index] -= _COLOUR_WEIGHT * lead * ~is_there
    return {**outputs, "node_logits": node_logits}


def voted_box(boxes_xyxy: np.ndarray, logits: np.ndarray, choice: int) -> np.ndarray:
    """A mean of the candidates that agree with the chosen one. A wider circle votes only if that is safer."""
    probabilities = softmax(logits) + 1e-9
    weights = probabilities * (iou(boxes_xyxy[choice], boxes_xyxy) > np.array(_VOTES)[:, None])
    weights[:, choice] += 1e-9  # A box without area agrees with none, not even itself.
    means_xyxy = (weights[:, :, None] * boxes_xyxy).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    chances = (np.interp(iou(means_xyxy[:, None], boxes_xyxy), _FITS, (0, 1)) * probabilities).sum(axis=1)
    return means_xyxy[chances.argmax()]


def _is_worn(link: Relation, query: Query) -> bool:
    wearer, thing = query.mentions[link.subject], query.mentions[link.object]
    is_owned = not _WEARING.isdisjoint(link.predicate.split()[-2:]) and not thing.negated
    return wearer.type in ("people", "animals") and thing.type == "clothing" and is_owned and thing.count == 1
