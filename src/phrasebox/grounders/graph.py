"""The context graph grounder: runs the network, then decides among its candidates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.grounders.choice import Outputs, choose_candidates, voted_box, with_colour_evidence
from phrasebox.grounders.distinct import pick_instances
from phrasebox.grounders.graph_inputs import EncodeWords, region_inputs, text_inputs
from phrasebox.grounders.grounder import Estimate, sigmoid, softmax
from phrasebox.grounders.parts import parts_of
from phrasebox.grounders.rules import Rules
from phrasebox.language.inflection import singular
from phrasebox.values.boxes import enclosing, iou, share_inside, suppress_overlaps
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

KIND = "graph"
_MIN_INSTANCE_SHARE = 0.45
# The training photos that a noun needs before the network beats the detector on it: alone, and in a sentence.
WELL_KNOWN, KNOWN = 300, 5


@dataclass(frozen=True)
class Decision:
    """What is chosen on val after training. A slope and an intercept turn a logit into a calibrated one."""

    beta: float = 0.0
    worn_weight: float = 0.0
    threshold: float = 0.5
    presence_slope: float = 1.0
    presence_intercept: float = 0.0
    score_slope: float = 1.0
    score_intercept: float = 0.0
    familiar: Mapping[str, int] | None = None
    """For each noun, the number of training photos that had it. With None the network answers for every noun."""

    def presence(self, logit: float) -> float:
        return float(sigmoid(self.presence_slope * logit + self.presence_intercept))


@dataclass
class GraphGrounder:
    name: str
    source: RegionSource
    words: EncodeWords
    run: Callable[..., Outputs]
    decision: Decision

    def __post_init__(self) -> None:
        self.threshold = self.decision.threshold

    def estimate(self, regions: Regions, query: Query, top_k: int, rules: Rules) -> list[Estimate]:
        photo = region_inputs(regions)
        estimates: dict[int, Estimate] = {}
        for indices, part in parts_of(query):
            outputs = self.run(**photo, **text_inputs([part], self.words, self.source.embed))
            estimates |= dict(zip(indices, decide(outputs, part, self.decision, top_k, rules), strict=True))
        return [estimates[index] for index in range(len(query.mentions))]


def decide(outputs: Outputs, query: Query, decision: Decision, top_k: int, rules: Rules) -> list[Estimate]:
    """From the network's outputs for one caption to an estimate for each phrase."""
    outputs, chosen = choose(outputs, query, decision, rules)
    return [
        _estimate(
            outputs,
            index,
            choice,
            mention.count,
            rules.unfamiliar and _is_unfamiliar(query, index, decision),
            decision,
            top_k,
            rules,
        )
        for index, (choice, mention) in enumerate(zip(chosen, query.mentions, strict=True))
    ]


def choose(outputs: Outputs, query: Query, decision: Decision, rules: Rules) -> tuple[Outputs, list[int]]:
    """The outputs with the rules' evidence added, and the index of each phrase's candidate."""
    if rules.colour_evidence and decision.worn_weight and "detector_logits" in outputs:
        outputs = with_colour_evidence(outputs, query)
    return outputs, choose_candidates(outputs, query, decision.beta, decision.worn_weight * rules.worn)


def _is_unfamiliar(query: Query, index: int, decision: Decision) -> bool:
    """A single thing that training hardly named, where the network's habits would only spoil the detector's box."""
    mention = query.mentions[index]
    if decision.familiar is None or mention.count != 1 or mention.place_hints:
        return False
    is_alone = mention.words in query.passages and all(
        index not in (link.subject, link.object) for link in query.relations
    )
    return decision.familiar.get(singular(mention.noun), 0) < (WELL_KNOWN if is_alone else KNOWN)


def _estimate(
    outputs: Outputs,
    index: int,
    choice: int,
    count: int | None,
    unfamiliar: bool,
    decision: Decision,
    top_k: int,
    rules: Rules,
) -> Estimate:
    boxes_xyxy, proposals_xyxy = outputs["boxes"][index], outputs["proposal_boxes"][index]
    scores = sigmoid(decision.score_slope * outputs["right_logits"][index] + decision.score_intercept)
    box, score = (
        voted_box(boxes_xyxy, outputs["node_logits"][index], choice) if rules.vote else boxes_xyxy[choice],
        scores[choice],
    )
    if unfamiliar:
        box, score = proposals_xyxy[0], scores[iou(proposals_xyxy[0], boxes_xyxy).argmax()]
    instances = Instances(box[None], score[None])
    if count != 1:
        instances = (
            _instances(box, proposals_xyxy, sigmoid(outputs["instance_logits"][index]), count, rules) or instances
        )
    if rules.count_box and count and count > 1 and len(instances.scores) == count:
        box = enclosing(instances.boxes_xyxy)
    instances = Instances(np.clip(instances.boxes_xyxy, np.tile(box[:2], 2), np.tile(box[2:], 2)), instances.scores)

    # Pruned proposals fill the list where candidates have moved onto the same box.
    fillers = scores.min() * softmax(outputs["proposal_logits"][index])
    choices_xyxy = np.vstack([box, boxes_xyxy, proposals_xyxy])
    choice_scores = np.concatenate([[score], scores, fillers]).clip(max=score)
    ranked = suppress_overlaps(choices_xyxy, choice_scores, max_iou=0.7, limit=top_k)
    # A source that reads no text gives no evidence of absence.
    presence = decision.presence(outputs["presence_logits"][index]) if "presence_logits" in outputs else 1.0
    return Estimate(presence, Instances(choices_xyxy[ranked], choice_scores[ranked]), instances)


def _instances(
    box: np.ndarray, proposals_xyxy: np.ndarray, scores: np.ndarray, count: int | None, rules: Rules
) -> Instances | None:
    inside = share_inside(proposals_xyxy, box) > 0.7
    return (
        pick_instances(Instances(proposals_xyxy, scores)[inside], count, _MIN_INSTANCE_SHARE, rules)
        if inside.any()
        else None
    )
