"""From what cross-validation found to each class's blend, calibration and threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phrasebox.evaluation.average_precision import Matches
from phrasebox.evaluation.statistics import fit_weights
from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend, Calibration
from phrasebox.scoring.few_shot.head import TaughtClass
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.teaching.lesson import ClassReport
from phrasebox.values.classes import THRESHOLD, ObjectClass

BLENDS = (
    *(Blend(name_share, box_share) for name_share in (0, 0.2, 0.5) for box_share in (1, 0.5)),
    *(Blend(0.2, 0), Blend(0.5, 0), Blend(0.8, 0.5), Blend(0.8, 0)),
)
_UNCHECKED_BLEND = Blend(0.2, 0.5)
# A blend is chosen by AP + prior / sqrt(photos). The prior of the name alone is 0.3 × (its AP - 0.2). That of any other
# is -0.7 × the name's AP × box_share², since where a name does well, regressed boxes mostly overfit a few photos.
_BOX_PENALTY, _NAME_BONUS, _GOOD_NAME_AP = 0.7, 0.3, 0.2
FOLDS = 5
_THRESHOLDS = (0.1, 0.5)

Trials = Mapping[Blend, Matches]
"""What each blend found of one class in cross-validation."""


def choose_settings(
    classes: Sequence[ObjectClass], trials: Sequence[Trials], photos: Sequence[LabelledPhoto], head: int
) -> Iterator[tuple[TaughtClass, ClassReport]]:
    """`head` is the number that the classes' head gets in the model."""
    for column, (category, tried) in enumerate(zip(classes, trials, strict=True)):
        counts = [photo.count(category.name.lower()) for photo in photos]
        is_checked = np.count_nonzero(counts) > 1  # With one photo, the fold that tests it has learned from none.
        unchecked = _UNCHECKED_BLEND if NAME_ALONE in tried else _UNCHECKED_BLEND._replace(name_share=0)
        blend = choose_blend(tried) if is_checked else unchecked
        matches = tried[blend]
        calibration = _calibration(matches) if is_checked else Calibration()
        probabilities = replace(matches, scores=calibration.probabilities(matches.scores))
        threshold = _threshold(probabilities) if is_checked else THRESHOLD
        if blend == NAME_ALONE:  # It keeps its name's scores.
            threshold = calibration.score_of(threshold)
        else:
            matches = probabilities
        threshold = round(threshold, 2) if category.threshold is None else category.threshold
        taught = ObjectClass(category.name, category.id, category.synonyms, threshold)
        report = ClassReport(
            name=category.name,
            boxes=sum(counts),
            photos=int(np.count_nonzero(counts)),
            threshold=threshold,
            goes_by_name=blend == NAME_ALONE,
            name_ap=_ap(tried[NAME_ALONE]) if NAME_ALONE in tried else None,
            **(_figures(matches, threshold) if is_checked else {}),
        )
        if report.ap is not None and report.name_ap is not None and not report.goes_by_name:
            gain, error = held_out_gain(tried)
            report = replace(
                report, ap=max(0, min(report.ap, report.name_ap + gain)), is_gain_unclear=gain <= 2 * error
            )
        yield (
            TaughtClass(taught, None) if blend == NAME_ALONE else TaughtClass(taught, head, column, blend, calibration),
            report,
        )


def choose_blend(tried: Trials, weights: np.ndarray | None = None) -> Blend:
    """`weights` says how often each photo counts."""
    aps, things = {blend: _ap(matches, weights) for blend, matches in tried.items()}, next(iter(tried.values())).things
    photos, name_ap = int(np.count_nonzero(things if weights is None else things * weights)), 0.0
    if by_name := tried.get(NAME_ALONE):  # Things that it ranks well but hardly sees are no sign of a good name.
        name_ap = _ap(replace(by_name, right=by_name.right & (by_name.scores >= THRESHOLD)), weights)

    def prior(blend: Blend) -> float:
        if blend == NAME_ALONE:
            return _NAME_BONUS * (name_ap - _GOOD_NAME_AP)
        return -_BOX_PENALTY * name_ap * blend.box_share**2

    return max(tried, key=lambda blend: aps[blend] + prior(blend) / np.sqrt(max(photos, 1)))


def held_out_gain(tried: Trials) -> tuple[float, float]:
    """The AP that teaching adds to the name's, and its standard error, by nested cross-validation.

    The best of many blends looks good by luck alone. So each fold scores the one that the other folds choose.
    """
    things = tried[NAME_ALONE].things
    fold_of = np.argsort(np.argsort(things == 0, kind="stable")) % FOLDS
    folds = [fold_of == fold for fold in range(min(FOLDS, int(np.count_nonzero(things))))]
    gains = [_ap(tried[choose_blend(tried, ~fold)], fold) - _ap(tried[NAME_ALONE], fold) for fold in folds]
    return float(np.mean(gains)), float(np.std(gains, ddof=1) / np.sqrt(len(gains))) if len(gains) > 1 else np.inf


def _precisions(matches: Matches, weights: np.ndarray | None = None) -> np.ndarray:
    return np.nan_to_num(matches.precisions(np.ones(len(matches.things)) if weights is None else weights))


def _ap(matches: Matches, weights: np.ndarray | None = None) -> float:
    return float(_precisions(matches, weights).mean())


def _calibration(matches: Matches) -> Calibration:
    """With few instances it stays near the default one."""
    counted = matches.right[0] | matches.wrong[0]
    inputs = np.column_stack([np.log(np.maximum(matches.scores[counted], 1e-3)), np.ones(counted.sum())])
    slope, intercept = fit_weights(inputs, matches.right[0][counted], prior=np.array(Calibration()))
    return Calibration(max(slope, 0.5), intercept)


def _threshold(matches: Matches) -> float:
    """With calibrated scores, F1 is best at half of the best F1. That is steadier than a sample's best threshold."""
    right, wrong = matches.right[0].cumsum(), matches.wrong[0].cumsum()
    return float(np.clip((right / np.maximum(right + wrong + matches.things.sum(), 1)).max(), *_THRESHOLDS))


def _figures(matches: Matches, threshold: float) -> dict[str, Any]:
    precisions, things = _precisions(matches), int(matches.things.sum())
    right, wrong = (int(part.sum()) for part in matches.counts(threshold))
    if not things:
        return {}
    return {
        "ap": float(precisions.mean()),
        "ap50": float(precisions[0]),
        "precision": right / (right + wrong) if right + wrong else None,
        "recall": right / things,
        "f1": 2 * right / (right + wrong + things),
    }
