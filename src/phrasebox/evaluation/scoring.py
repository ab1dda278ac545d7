"""From predictions to an outcome for each annotated phrase, and from outcomes to figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phrasebox.datasets.example import Dataset, Example, Target
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.predictions import RANKS, Guess, Prediction, Run
from phrasebox.evaluation.statistics import Figure, balanced_weights, calibration_error, mean_with_interval
from phrasebox.values.boxes import iou
from phrasebox.values.query import PHRASE_TYPES, Span

MIN_IOU = 0.5
CAUSES = ("phrase not found", "no good proposal", "pruned away", "ranked wrong", "box loose")
_LOOSE_IOU = 0.3


@dataclass(frozen=True)
class Outcome:
    example: Example
    target: Target
    guess: Guess | None
    rank: int | None
    """The place, from 1, of the first candidate that fits the merged box."""
    any_box: bool
    cause: str | None
    """One of CAUSES, for a wrong answer."""

    @property
    def right(self) -> bool:
        return self.rank == 1


def outcomes_of(run: Run) -> list[Outcome]:
    """One for each annotated phrase that has a box."""
    outcomes = []
    for prediction in run.predictions:
        outcomes += [_outcome(prediction, target, guess) for target, guess in _paired(prediction) if target.boxes_xyxy]
    if not outcomes:
        raise PhraseboxError("no phrase of these photos has an annotated box")
    return outcomes


def _paired(prediction: Prediction) -> list[tuple[Target, Guess | None]]:
    """Each annotated phrase with the model's answer to it."""
    targets, guesses = prediction.example.targets, prediction.guesses
    if prediction.example.referring:
        matches = {} if prediction.main is None else {0: prediction.main}
    else:
        matches = match_spans([target.span for target in targets], [guess.span for guess in guesses])
    return [(target, guesses[matches[index]] if index in matches else None) for index, target in enumerate(targets)]


def match_spans(annotated: Sequence[Span], found: Sequence[Span]) -> dict[int, int]:
    """Pair spans one to one, best overlap first, where their characters' intersection over union is at least 0.5."""
    pairs = [
        ((min(one[1], other[1]) - max(one[0], other[0])) / (max(one[1], other[1]) - min(one[0], other[0])), i, j)
        for i, one in enumerate(annotated)
        for j, other in enumerate(found)
    ]
    matches: dict[int, int] = {}
    for overlap, i, j in sorted(pairs, key=lambda pair: -pair[0]):
        if overlap >= 0.5 and i not in matches and j not in matches.values():
            matches[i] = j
    return matches


def _outcome(prediction: Prediction, target: Target, guess: Guess | None) -> Outcome:
    example = prediction.example
    if guess is None or not len(guess.ranked_xyxy):
        return Outcome(example, target, None, None, False, "phrase not found")
    merged = target.merged_xyxy / (example.frame * 2)
    overlaps = iou(guess.ranked_xyxy, merged)
    # Boxes pass through fractions of the photo, which must not turn an IoU of exactly 0.5 into a miss.
    fitting = np.flatnonzero(overlaps >= MIN_IOU - 1e-9)
    rank = int(fitting[0]) + 1 if len(fitting) else None
    any_box = bool(iou(guess.instance_xyxy, np.array(target.boxes_xyxy) / (example.frame * 2)).max() >= MIN_IOU - 1e-9)
    if rank == 1:
        cause = None
    elif overlaps[0] >= _LOOSE_IOU:
        cause = "box loose"
    elif rank:
        cause = "ranked wrong"
    elif prediction.regions_xyxy is not None and iou(prediction.regions_xyxy, merged).max() >= MIN_IOU:
        cause = "pruned away"
    else:
        cause = "no good proposal"
    return Outcome(example, target, guess, rank, any_box, cause)


def summarise(dataset: Dataset, run: Run, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The figures of `phrasebox evaluate --json`."""
    summary: dict[str, Any] = {
        "format_version": 1,
        "model": run.name,
        "dataset": dataset.name,
        "split": dataset.split,
        "protocol": f"{run.protocol}, merged boxes, IoU >= {MIN_IOU}, threshold 0",
        "photos": len({prediction.example.photo_id for prediction in run.predictions}),
        "photos_in_split": dataset.photo_count,
        "phrases": len(outcomes),
        "accuracy": _share(outcomes, lambda outcome: outcome.right),
        "any_box_accuracy": _share(outcomes, lambda outcome: outcome.any_box),
        "recall": {str(rank): _share(outcomes, _within(rank)) for rank in RANKS},
        "categories": {name: _share(group, _within(1)) for name, group in _by_category(outcomes).items()},
        "errors": {cause: sum(outcome.cause == cause for outcome in outcomes) for cause in CAUSES},
    }
    scored = [(o.guess.score, o.right) for o in outcomes if o.guess and o.guess.score is not None]
    if scored:
        summary["score_calibration_error"] = round(calibration_error(*map(np.array, zip(*scored, strict=True))), 4)
    if run.plainly_absent and any(outcome.guess for outcome in outcomes):
        summary["absence"] = _absence(run, outcomes)
    if rejections := _annotated_absent(run):
        summary["annotated_absent_rejected"] = mean_with_interval(*zip(*rejections, strict=True))
    return summary


def compare(outcomes: Sequence[Outcome], baseline: Run) -> dict[str, Any]:
    """The baseline's accuracy and the gain over it, on the phrases that both were asked about."""
    theirs = {(id(outcome.example), id(outcome.target)): outcome for outcome in outcomes_of(baseline)}

    def other(outcome: Outcome) -> Outcome:
        return theirs[id(outcome.example), id(outcome.target)]

    shared = [outcome for outcome in outcomes if (id(outcome.example), id(outcome.target)) in theirs]
    if not shared:
        raise PhraseboxError(f"{baseline.name} has no photo in common with the model")
    return {
        "model": baseline.name,
        "accuracy": _share(shared, lambda outcome: other(outcome).right),
        "any_box_accuracy": _share(shared, lambda outcome: other(outcome).any_box),
        "categories": {
            name: _share(group, lambda outcome: other(outcome).right) for name, group in _by_category(shared).items()
        },
        "gain": _share(shared, lambda outcome: outcome.right - other(outcome).right),
    }


def _within(rank: int) -> Callable[[Outcome], bool]:
    return lambda outcome: outcome.rank is not None and outcome.rank <= rank


def _share(outcomes: Sequence[Outcome], value: Callable[[Outcome], float]) -> Figure:
    return mean_with_interval(list(map(value, outcomes)), [outcome.example.photo_id for outcome in outcomes])


def _by_category(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """A phrase with two types counts under both."""
    groups = {name: [outcome for outcome in outcomes if name in outcome.target.types] for name in PHRASE_TYPES}
    return {name: group for name, group in groups.items() if group}


def _annotated_absent(run: Run) -> list[tuple[bool, str]]:
    """For each phrase that a reviewer left without a box, whether the model does too, and its photo."""
    cases = []
    for prediction in run.predictions:
        for guess in (guess for target, guess in _paired(prediction) if target.absent):
            is_boxed = guess and len(guess.instance_xyxy) and (guess.presence or 0) >= (run.threshold or 0)
            cases.append((not is_boxed, prediction.example.photo_id))
    return cases


def _absence(run: Run, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    threshold = run.threshold or 0
    present = [(outcome.example.photo_id, outcome.guess.presence or 0) for outcome in outcomes if outcome.guess]

    def share(cases: Sequence[tuple[str, float]], kept: bool) -> Figure:
        return mean_with_interval([(presence >= threshold) == kept for _, presence in cases], [key for key, _ in cases])

    presences = np.array([presence for _, presence in (*present, *run.plainly_absent)])
    truth = np.arange(len(presences)) < len(present)
    return {
        "threshold": threshold,
        "present_kept": share(present, True),
        "plainly_absent_rejected": share(run.plainly_absent, False),
        "plausibly_absent_rejected": share(run.plausibly_absent, False) if run.plausibly_absent else None,
        "calibration_error": round(calibration_error(presences, truth, balanced_weights(truth)), 4),
    }
