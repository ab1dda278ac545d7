"""The context graph grounder: it runs the network, and chooses among the network's candidates by eq. 12."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.grounding import gate
from phrasebox.grounding.assignment import best_assignment
from phrasebox.grounding.graph_inputs import parts_of, text_inputs
from phrasebox.grounding.grounder import members
from phrasebox.language.inflection import singular
from phrasebox.language.word_states import EncodeWords
from phrasebox.runtime.folder import Run
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.values.boxes import iou, share_inside
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, SAME_THING, nms
from phrasebox.values.probability import log_odds, sigmoid, softmax
from phrasebox.values.query import Query

KIND = "graph"
_MIN_MEMBER_SHARE = 0.45
# The network is sure even of words that it cannot see, so they weigh more than Bayes' rule would have it. The weight is
# shared among a passage's phrases, since each further one tells the network more. Chosen on the vals.
_DESCRIPTION_WEIGHT = 4
_MIN_INSIDE = 0.7  # The share of a member's box that lies in its group's.
Outputs = Mapping[str, np.ndarray]
"""The network's, by the names that `networks.context_graph.export` gives them."""


@dataclass(frozen=True)
class Decision:
    """What is chosen on val after training. The slopes and intercepts are those of Platt scaling."""

    beta: float = 0.0
    threshold: float = 0.5
    presence_slope: float = 1.0
    presence_intercept: float = 0.0
    score_slope: float = 1.0
    score_intercept: float = 0.0
    familiar: Mapping[str, int] | None = None
    """For each noun, the number of training photos that had it. None where the regions' source reads no text."""
    gate: tuple[float, ...] = ()
    """The weights of `gate.FEATURES`. Without them, the network's box is always taken."""
    taught: tuple[str, ...] = ()
    """Nouns that a user's captions box otherwise than the detector does. They bypass the gate."""

    def presence(self, logit: float | np.ndarray) -> float:
        return float(sigmoid(self.presence_slope * logit + self.presence_intercept))


@dataclass(frozen=True)
class GraphGrounder:
    run: Run
    words: EncodeWords
    decision: Decision
    is_final: bool = False

    def estimate(self, scorer: ZeroShotScorer, query: Query, top_k: int) -> list[Estimate]:
        estimates: dict[int, Estimate] = {}
        for indices, part in parts_of(query):
            photo = scorer.graph_inputs(part.entities)
            outputs = self.run(**photo, **text_inputs([part], self.words, scorer.source.embed))
            decided = decide(outputs, part, scorer, self.decision, top_k, self.is_final)
            estimates |= dict(zip(indices, decided, strict=True))
        return [estimates[index] for index in range(len(query.entities))]


def decide(
    outputs: Outputs, query: Query, scorer: Scorer, decision: Decision, top_k: int, is_final: bool = False
) -> list[Estimate]:
    """From the network's outputs for one caption to an estimate for each phrase."""
    outputs, estimates = outputs if is_final else with_votes(outputs, query, scorer), []
    if "presence_logits" in outputs:
        presences = list(map(decision.presence, outputs["presence_logits"]))
    else:  # The paper's design on a source that reads no text has no evidence of absence.
        presences = [1.0] * len(query.entities) if is_final else scorer.presence(query.entities)
    for index, choice in enumerate(choose_candidates(outputs, query, decision.beta)):
        phrase = outputs_of_phrase(outputs, index)
        scores = sigmoid(decision.score_slope * phrase["right_logits"] + decision.score_intercept)
        candidates = Instances(phrase["boxes"], scores)
        best = candidates[choice : choice + 1]
        if _takes_detectors_box(query, index, phrase, choice, decision):
            detected_xyxy = phrase["proposal_boxes"][:1]
            best = Instances(detected_xyxy, scores[iou(detected_xyxy, candidates.boxes_xyxy).argmax()][None])
        instances = _instances(best, phrase, query.entities[index].count)
        estimates.append(Estimate(presences[index], _ranked(best, candidates, phrase, top_k), instances))
    return estimates


def with_votes(outputs: Outputs, query: Query, scorer: Scorer) -> Outputs:
    """Box voting: each candidate gets the summed probability, and the mean box, of those on the same thing.

    Without it, a thing with three good candidates loses to one with a single fair one. A candidate's
    probability is first multiplied by the odds that it fits the phrase's descriptions.
    """
    boxes_xyxy, logits = outputs["boxes"], outputs["node_logits"] + np.log(sigmoid(outputs["right_logits"]))
    for row, candidates_xyxy, entity in zip(logits, boxes_xyxy, query.entities, strict=True):
        passage = next(words for words in query.passages if entity.words.start in words)
        weight = _DESCRIPTION_WEIGHT / sum(other.words.start in passage for other in query.entities)
        for description in entity.descriptions:
            odds = log_odds(scorer.described(description, candidates_xyxy))
            row += weight * (odds - odds.max())
    votes = (iou(boxes_xyxy[:, :, None], boxes_xyxy[:, None]) > SAME_THING) | np.eye(logits.shape[1], dtype=bool)
    votes = votes * (softmax(logits)[:, None] + 1e-30)
    totals = votes.sum(axis=2, keepdims=True)
    return {
        **outputs,
        "node_logits": np.log(totals[..., 0]),
        "boxes": (votes / totals) @ boxes_xyxy,
        "right_logits": (votes / totals * outputs["right_logits"][:, None]).sum(axis=2),
    }


def choose_candidates(outputs: Outputs, query: Query, beta: float) -> list[int]:
    """Eq. 12, on probabilities: the index of each phrase's candidate."""
    node_scores = softmax(outputs["node_logits"])
    if not (beta and query.relations and "edge_logits" in outputs):
        return node_scores.argmax(axis=1).tolist()
    edges = [
        (link.subject, link.object, beta * softmax(logits.ravel()).reshape(logits.shape))
        for link, logits in zip(query.relations, outputs["edge_logits"], strict=True)
    ]
    return best_assignment(node_scores, edges)


def outputs_of_phrase(outputs: Outputs, index: int) -> Outputs:
    return {name: part[index] for name, part in outputs.items() if name != "edge_logits"}


def _takes_detectors_box(query: Query, index: int, phrase: Outputs, choice: int, decision: Decision) -> bool:
    entity = query.entities[index]
    if not (decision.gate and gate.applies_to(entity)) or singular(entity.noun) in decision.taught:
        return False
    return bool(gate.features(query, index, phrase, choice, decision.familiar or {}) @ decision.gate < 0)


def _instances(best: Instances, phrase: Outputs, count: int | None) -> Instances:
    """The single things in a plural's box. `phrase` holds the network's outputs for that phrase."""
    (box,) = best.boxes_xyxy
    inside = share_inside(phrase["proposal_boxes"], box) > _MIN_INSIDE
    if count == 1 or not inside.any():
        return best
    proposals = Instances(phrase["proposal_boxes"], sigmoid(phrase["instance_logits"]))
    found = members(proposals[inside], count, _MIN_MEMBER_SHARE)
    return Instances(np.clip(found.boxes_xyxy, np.tile(box[:2], 2), np.tile(box[2:], 2)), found.scores)


def _ranked(best: Instances, candidates: Instances, phrase: Outputs, top_k: int) -> Instances:
    """The chosen box, then the other candidates. Pruned proposals fill the list where those lie on the same box."""
    if top_k == 1:
        return best
    fillers = Instances(phrase["proposal_boxes"], candidates.scores.min() * softmax(phrase["proposal_logits"]))
    choices = Instances.joined([best, candidates, fillers])
    return nms(choices.with_scores(choices.scores.clip(max=best.scores[0])), NEAR_DUPLICATE, top_k)
