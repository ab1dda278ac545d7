"""From what cross-validation found to each class's blend, calibration and threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from phrasebox.evaluation.average_precision import Matches
from phrasebox.evaluation.statistics import fit_weights
from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend, Calibration
from phrasebox.scoring.few_shot.head import TaughtClass
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.teaching.lesson import ClassReport
from phrasebox.values.classes import THRESHOLD, ObjectClass

BLENDS = (Blend(0, 1), Blend(0.2, 1), Blend(0.5, 1), Blend(0.5, 0), Blend(0.8, 0))
_NAME_HEAD_START = 0.02  # In AP. The best of five blends beats a good name by that much through luck alone.
_THRESHOLDS = (0.1, 0.5)

Trials = Mapping[Blend, Matches]


def settle(
    classes: Sequence[ObjectClass], trials: Sequence[Trials], photos: Sequence[LabelledPhoto], head: int
) -> Iterator[tuple[TaughtClass, ClassReport]]:
    """`head` is the number that the classes' head gets in the model."""
    for column, (category, tried) in enumerate(zip(classes, trials, strict=True)):
        counts = [photo.count(category.name.lower()) for photo in photos]
        is_checked = np.count_nonzero(counts) > 1  # Else it was missing from the fit that was tried on it.
        blend = choose_blend(tried) if is_checked else BLENDS[NAME_ALONE in tried]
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
            name_ap=float(_precisions(tried[NAME_ALONE]).mean()) if NAME_ALONE in tried else None,
            **(_figures(matches, threshold) if is_checked else {}),
        )
        yield (
            TaughtClass(taught, None) if blend == NAME_ALONE else TaughtClass(taught, head, column, blend, calibration),
            report,
        )


def choose_blend(tried: Trials) -> Blend:
    return max(tried, key=lambda blend: _precisions(tried[blend]).mean() + _NAME_HEAD_START * (blend == NAME_ALONE))


def _precisions(matches: Matches) -> np.ndarray:
    return np.nan_to_num(matches.precisions(np.ones(len(matches.things))))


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


def _figures(matches: Matches, threshold: float) -> dict[str, float | None]:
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
