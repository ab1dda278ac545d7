"""The context graph grounder: runs the network, then decides among its candidates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.grounders import gate
from phrasebox.grounders.choice import Outputs, choose_candidates
from phrasebox.grounders.distinct import distinct_candidates, pick_instances
from phrasebox.grounders.graph_inputs import (
    EncodeWords,
    appraisal_inputs,
    appraisals_of,
    region_inputs,
    text_inputs,
    texts_read,
)
from phrasebox.grounders.grounder import Estimate, sigmoid, softmax
from phrasebox.grounders.judges import Judges
from phrasebox.grounders.parts import parts_of
from phrasebox.grounders.rules import Rules
from phrasebox.language.inflection import singular
from phrasebox.values.boxes import iou, share_inside
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

KIND = "graph"
_MIN_INSTANCE_SHARE = 0.45
_MIN_INSIDE = 0.7


@dataclass(frozen=True)
class Decision:
    """What is chosen on val after training. A slope and an intercept turn a logit into a calibrated one."""

    beta: float = 0.0
    threshold: float = 0.5
    presence_slope: float = 1.0
    presence_intercept: float = 0.0
    score_slope: float = 1.0
    score_intercept: float = 0.0
    familiar: Mapping[str, int] | None = None
    """For each noun, the number of training photos that had it. With None the network answers for every noun."""
    gate: tuple[float, ...] = ()
    """The weights of `gate.CUES`."""
    taught: tuple[str, ...] = ()
    """Nouns that a user's captions box otherwise than the detector does. The gate has no say on them."""

    def presence(self, logit: float | np.ndarray) -> float:
        return float(sigmoid(self.presence_slope * logit + self.presence_intercept))


@dataclass
class GraphGrounder:
    name: str
    source: RegionSource
    words: EncodeWords
    run: Callable[..., Outputs]
    decision: Decision
    judges: Judges
    is_appraised: bool
    """The network reads the appraiser's logits."""

    def __post_init__(self) -> None:
        self.threshold = self.decision.threshold

    def estimate(self, regions: Regions, query: Query, top_k: int, rules: Rules) -> list[Estimate]:
        photo = region_inputs(regions)
        estimates: dict[int, Estimate] = {}
        for indices, part in parts_of(query):
            appraisals, appraised = [], {}
            if self.is_appraised:
                self.source.embed(texts_read(part.mentions))  # In one run of the text tower, which remembers them.
                appraisals = appraisals_of(regions, part.mentions, self.judges.appraiser, self.source.embed)
                appraised = appraisal_inputs(regions, appraisals)
            outputs = self.run(**photo, **appraised, **text_inputs([part], self.words, self.source.embed))
            estimates |= dict(zip(indices, decide(outputs, part, self.decision, top_k, rules), strict=True))
            for index, appraisal in zip(indices, appraisals, strict=False):
                estimates[index] = replace(estimates[index], appraisal=appraisal)
        return [estimates[index] for index in range(len(query.mentions))]


def decide(outputs: Outputs, query: Query, decision: Decision, top_k: int, rules: Rules) -> list[Estimate]:
    """From the network's outputs for one caption to an estimate for each phrase."""
    estimates = []
    for index, choice in enumerate(choose_candidates(outputs, query, decision.beta, rules)):
        phrase = outputs_of_phrase(outputs, index)
        scores = sigmoid(decision.score_slope * phrase["right_logits"] + decision.score_intercept)
        candidates = Instances(phrase["boxes"], scores)
        best = candidates[choice : choice + 1]
        if rules.detector_for_rare_nouns and _defers(query, index, phrase, choice, decision):
            detected_xyxy = phrase["proposal_boxes"][:1]
            best = Instances(detected_xyxy, scores[iou(detected_xyxy, candidates.boxes_xyxy).argmax()][None])
        # A source that reads no text gives no evidence of absence.
        presence = decision.presence(phrase["presence_logits"]) if "presence_logits" in phrase else 1.0
        members = _members(best, phrase, query.mentions[index].count, rules)
        estimates.append(Estimate(presence, _ranked(best, candidates, phrase, top_k), members))
    return estimates


def _defers(query: Query, index: int, phrase: Outputs, choice: int, decision: Decision) -> bool:
    """Whether the detector's box is likelier to be right than the network's."""
    if decision.familiar is None or not gate.has_choice(query, index):
        return False
    if singular(query.mentions[index].noun) in decision.taught:
        return False
    if not decision.gate:
        return gate.is_unfamiliar(query, index, decision.familiar)
    return bool(gate.gate_cues(query, index, phrase, choice, decision.familiar) @ decision.gate < 0)


def outputs_of_phrase(outputs: Outputs, index: int) -> Outputs:
    return {name: part[index] for name, part in outputs.items() if name != "edge_logits"}


def _members(best: Instances, phrase: Outputs, count: int | None, rules: Rules) -> Instances:
    """The single things in a plural's box. `phrase` holds the network's outputs for that phrase."""
    (box,) = best.boxes_xyxy
    inside = share_inside(phrase["proposal_boxes"], box) > _MIN_INSIDE
    if count == 1 or not inside.any():
        return best
    proposals = Instances(phrase["proposal_boxes"], sigmoid(phrase["instance_logits"]))
    members = pick_instances(proposals[inside], count, _MIN_INSTANCE_SHARE, rules)
    return Instances(np.clip(members.boxes_xyxy, np.tile(box[:2], 2), np.tile(box[2:], 2)), members.scores)


def _ranked(best: Instances, candidates: Instances, phrase: Outputs, top_k: int) -> Instances:
    """The chosen box, then the other candidates. Pruned proposals fill the list where those lie on the same box."""
    if top_k == 1:
        return best
    fillers = Instances(phrase["proposal_boxes"], candidates.scores.min() * softmax(phrase["proposal_logits"]))
    choices = Instances.joined([best, candidates, fillers])
    return distinct_candidates(choices.with_scores(choices.scores.clip(max=best.scores[0])), top_k)
