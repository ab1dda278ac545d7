"""What val chooses after training: β, the gate, the calibration of `presence` and `score`, and the threshold."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.evaluation.statistics import balanced_weights, fit_logistic, fit_weights
from phrasebox.grounding import gate
from phrasebox.grounding.context_graph import (
    Decision,
    Outputs,
    choose_candidates,
    decide,
    outputs_of_phrase,
    with_votes,
)
from phrasebox.language.inflection import singular
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.solving.solve import Prior, solve
from phrasebox.training.context_graph.data import Caption, PhotoItem
from phrasebox.values.boxes import enclosing, iou
from phrasebox.values.probability import log_odds, sigmoid

_BETAS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_KEPT_AT_THRESHOLD = 0.95


@dataclass(frozen=True)
class CaptionOutputs:
    """The network's outputs for one val caption."""

    item: PhotoItem
    caption: Caption
    outputs: Outputs
    scorer: Scorer
    is_final: bool

    def estimates(self, decision: Decision) -> list[Estimate]:
        """As the finished model will give them."""
        prior = Prior(
            lambda query, top_k: decide(self.outputs, query, self.scorer, decision, top_k, self.is_final), self.is_final
        )
        return solve(self.caption.query, self.scorer, [0] * len(self.caption.query.entities), prior)


def correctness(answers: Sequence[CaptionOutputs], decision: Decision) -> list[bool]:
    """For each labelled phrase in turn, whether the grounder's box is right."""
    return [fits for fits, _ in outcomes(answers, decision)]


def outcomes(answers: Sequence[CaptionOutputs], decision: Decision) -> Iterator[tuple[bool, Estimate]]:
    """Each labelled phrase's correctness and estimate."""
    for answer in answers:
        estimates = answer.estimates(decision)
        for estimate, truth in zip(estimates, answer.caption.boxes_xyxy, strict=True):
            if len(truth):
                yield bool(iou(estimate.candidates.boxes_xyxy[0], enclosing(truth)) >= 0.5), estimate


def labelled_photo_ids(answers: Sequence[CaptionOutputs]) -> list[str]:
    """The photo of each entry of `correctness`."""
    return [answer.item.photo_id for answer in answers for truth in answer.caption.boxes_xyxy if len(truth)]


def calibrate_boxes(answers: Sequence[CaptionOutputs], decision: Decision, betas: Sequence[float] = _BETAS) -> Decision:
    """The decision with β, the gate and the calibration of `score` chosen anew."""
    ungated = Decision()
    betas = sorted({*betas, decision.beta}) if "edge_logits" in answers[0].outputs else (0.0,)
    beta = max(betas, key=lambda beta: sum(correctness(answers, replace(ungated, beta=beta))))
    decision = replace(decision, beta=beta, score_slope=1, score_intercept=0)
    if decision.familiar is not None and not answers[0].is_final:
        decision = replace(decision, gate=_fit_gate(answers, beta, decision.familiar))
    is_right, estimates = zip(*outcomes(answers, decision), strict=True)
    scores = np.array([estimate.candidates.scores[0] for estimate in estimates]).clip(1e-4, 1 - 1e-4)
    slope, intercept = fit_logistic(log_odds(scores), np.array(is_right))
    return replace(decision, score_slope=slope, score_intercept=intercept)


def _fit_gate(answers: Sequence[CaptionOutputs], beta: float, familiar: Mapping[str, int]) -> tuple[float, ...]:
    """It learns from the phrases on which just one of the two boxes is right. With none, it favours the network."""
    features, is_network_right = [], []
    for answer in answers:
        query = answer.caption.query
        outputs = with_votes(answer.outputs, query, answer.scorer)
        choices = choose_candidates(outputs, query, beta)
        for index, (choice, truth) in enumerate(zip(choices, answer.caption.boxes_xyxy, strict=True)):
            if len(truth) and gate.applies_to(query.entities[index]):
                phrase = outputs_of_phrase(outputs, index)
                fits = iou(np.stack([phrase["boxes"][choice], phrase["proposal_boxes"][0]]), enclosing(truth)) >= 0.5
                if fits[0] != fits[1]:
                    features.append(gate.features(query, index, phrase, choice, familiar))
                    is_network_right.append(fits[0])
    return fit_weights(
        np.reshape(features, (-1, len(gate.FEATURES))), np.array(is_network_right), np.eye(len(gate.FEATURES))[0]
    )


def nouns_boxed_otherwise(answers: Iterable[CaptionOutputs]) -> set[str]:
    """Those for which the detector's box is wrong more often than right."""
    wrong_over_right = Counter[str]()
    for answer in answers:
        query = answer.caption.query
        for index, truth in enumerate(answer.caption.boxes_xyxy):
            if len(truth) and gate.applies_to(query.entities[index]):
                is_right = iou(answer.outputs["proposal_boxes"][index, 0], enclosing(truth)) >= 0.5
                wrong_over_right[singular(query.entities[index].noun)] += -1 if is_right else 1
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
