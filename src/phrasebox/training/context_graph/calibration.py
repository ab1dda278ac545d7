"""What val chooses after training: β, the gate, the calibration of `presence` and `score`, and the threshold."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.evaluation.statistics import balanced_weights, fit_logistic, fit_weights
from phrasebox.grounders import gate
from phrasebox.grounders.choice import Outputs, choose_candidates
from phrasebox.grounders.decoder import Decoder
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.graph import Decision, decide, outputs_of_phrase
from phrasebox.grounders.grounder import Estimate, sigmoid
from phrasebox.language.inflection import singular
from phrasebox.training.context_graph.data import Caption, PhotoItem
from phrasebox.values.boxes import enclosing, iou
from phrasebox.values.query import Query

_BETAS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_KEPT_AT_THRESHOLD = 0.95


@dataclass(frozen=True)
class CaptionOutputs:
    """The network's outputs for one val caption."""

    item: PhotoItem
    caption: Caption
    outputs: Outputs
    evidence: Evidence

    def estimates(self, decision: Decision, decoder: Decoder) -> list[Estimate]:
        """As the finished model will give them."""

        def ground(query: Query, top_k: int) -> list[Estimate]:
            return decide(self.outputs, query, decision, top_k, decoder.rules)

        return decoder.decode(self.caption.query, ground, self.evidence, top_k=1)


def correctness(answers: Sequence[CaptionOutputs], decision: Decision, decoder: Decoder) -> list[bool]:
    """For each labelled phrase in turn, whether the grounder's box is right."""
    return [fits for fits, _ in judged(answers, decision, decoder)]


def judged(answers: Sequence[CaptionOutputs], decision: Decision, decoder: Decoder) -> Iterator[tuple[bool, float]]:
    """Each labelled phrase's correctness and presence."""
    for answer in answers:
        estimates = answer.estimates(decision, decoder)
        for estimate, truth in zip(estimates, answer.caption.boxes_xyxy, strict=True):
            if len(truth):
                yield bool(iou(estimate.candidates.boxes_xyxy[0], enclosing(truth)) >= 0.5), estimate.presence


def labelled_photo_ids(answers: Sequence[CaptionOutputs]) -> list[str]:
    """The photo of each entry of `correctness`."""
    return [answer.item.photo_id for answer in answers for truth in answer.caption.boxes_xyxy if len(truth)]


def calibrate_boxes(
    answers: Sequence[CaptionOutputs], decision: Decision, decoder: Decoder, betas: Sequence[float] = _BETAS
) -> Decision:
    """The decision with β, the gate and the calibration of `score` chosen anew."""
    ungated = Decision()
    betas = sorted({*betas, decision.beta}) if "edge_logits" in answers[0].outputs else (0.0,)
    beta = max(betas, key=lambda beta: sum(correctness(answers, replace(ungated, beta=beta), decoder)))
    decision = replace(decision, beta=beta, score_slope=1, score_intercept=0)
    if decision.familiar is not None:
        decision = replace(decision, gate=_fit_gate(answers, beta, decision.familiar, decoder))
    scores = np.array(
        [
            estimate.candidates.scores[0]
            for answer in answers
            for estimate, truth in zip(answer.estimates(decision, decoder), answer.caption.boxes_xyxy, strict=True)
            if len(truth)
        ]
    ).clip(1e-4, 1 - 1e-4)
    slope, intercept = fit_logistic(np.log(scores / (1 - scores)), np.array(correctness(answers, decision, decoder)))
    return replace(decision, score_slope=slope, score_intercept=intercept)


def _fit_gate(
    answers: Sequence[CaptionOutputs], beta: float, familiar: Mapping[str, int], decoder: Decoder
) -> tuple[float, ...]:
    """It learns from the phrases on which just one of the two boxes is right. With none, it favours the network."""
    cues, is_network_right = [], []
    for answer in answers:
        query = answer.caption.query
        choices = choose_candidates(answer.outputs, query, beta, decoder.rules)
        for index, (choice, truth) in enumerate(zip(choices, answer.caption.boxes_xyxy, strict=True)):
            if len(truth) and gate.has_choice(query, index):
                phrase = outputs_of_phrase(answer.outputs, index)
                fits = iou(np.stack([phrase["boxes"][choice], phrase["proposal_boxes"][0]]), enclosing(truth)) >= 0.5
                if fits[0] != fits[1]:
                    cues.append(gate.gate_cues(query, index, phrase, choice, familiar))
                    is_network_right.append(fits[0])
    return fit_weights(np.reshape(cues, (-1, len(gate.CUES))), np.array(is_network_right), np.eye(len(gate.CUES))[0])


def nouns_boxed_otherwise(answers: Iterable[CaptionOutputs]) -> set[str]:
    """Those for which the detector's box is wrong more often than right."""
    wrong_over_right = Counter[str]()
    for answer in answers:
        query = answer.caption.query
        for index, truth in enumerate(answer.caption.boxes_xyxy):
            if len(truth) and gate.has_choice(query, index):
                is_right = iou(answer.outputs["proposal_boxes"][index, 0], enclosing(truth)) >= 0.5
                wrong_over_right[singular(query.mentions[index].noun)] += -1 if is_right else 1
    return set(+wrong_over_right)


def calibrate_presence(answers: Sequence[CaptionOutputs], absent_logits: np.ndarray, decision: Decision) -> Decision:
    """The decision with the calibration of `presence` and the threshold chosen anew, if any phrase is absent."""
    if not len(absent_logits):
        return decision
    labelled = np.array([len(truth) > 0 for answer in answers for truth in answer.caption.boxes_xyxy])
    present_logits = np.concatenate([answer.outputs["presence_logits"] for answer in answers])[labelled]
    is_present = np.arange(len(present_logits) + len(absent_logits)) < len(present_logits)
    logits = np.concatenate([present_logits, absent_logits])
    slope, intercept = fit_logistic(logits, is_present, balanced_weights(is_present))
    threshold = round(float(np.quantile(sigmoid(slope * present_logits + intercept), 1 - _KEPT_AT_THRESHOLD)), 2)
    return replace(decision, threshold=threshold, presence_slope=slope, presence_intercept=intercept)
