"""Where a photo's labels and a model's predictions disagree: the boxes that may be wrong or missing."""

from collections.abc import Sequence

import numpy as np

from phrasebox.review.records import ClassBox, Decisions, Disagreement, Suggestion, overlaps, same_things
from phrasebox.values.boxes import share_inside
from phrasebox.values.grounding import DECIMALS
from phrasebox.values.nms import SAME_THING, nms_indices

_PRIOR_ODDS = 1 / 9  # That a label is wrong.
_FLOOR = 0.01  # Added to each score, so that a label on which the model sees nothing keeps its prior.
_NEAR = 0.3  # The IoU from which a prediction is taken for a loose box on a labelled thing.
_NEGLIGIBLE = 0.02


def disagreements(labels: Decisions, predicted: Sequence[Suggestion]) -> list[Disagreement]:
    """`predicted` come from a model that has not learned from this photo, and go down to faint scores."""
    found = [*_wrong(labels.boxes, predicted), *_missing(labels, predicted)] if predicted else []
    return [one for one in found if one.score >= _NEGLIGIBLE]


def _wrong(labels: Sequence[ClassBox], predicted: Sequence[Suggestion]) -> list[Disagreement]:
    """The odds against a label are the prior's, times the best score of another class there over that of its own."""
    scores, is_own = np.array([one.score for one in predicted]), same_things(labels, predicted)
    # A prediction that matches another label, as a worker does behind a vest, is no evidence against this one.
    others = scores * (overlaps(labels, predicted) > SAME_THING) * ~is_own.any(axis=0)
    odds = _PRIOR_ODDS * (others.max(axis=1) + _FLOOR) / ((scores * is_own).max(axis=1) + _FLOOR)
    preferred = [
        predicted[row.argmax()].class_id if row.any() else label.class_id
        for label, row in zip(labels, others, strict=True)
    ]
    return [
        Disagreement(label.class_id, label.box, round(float(one / (1 + one)), DECIMALS), class_id)
        for label, one, class_id in zip(labels, odds, preferred, strict=True)
    ]


def _missing(labels: Decisions, predicted: Sequence[Suggestion]) -> list[Disagreement]:
    """Most true predictions have a label, so one without is less likely than its score says: about its square."""
    boxes_xyxy, scores = np.array([one.box for one in predicted]), np.array([one.score for one in predicted])
    crowds_xyxy = np.reshape([one.box for one in labels.crowds], (-1, 4))
    in_crowd = (share_inside(boxes_xyxy[:, None], crowds_xyxy) > 0.5).any(axis=1)
    rows = np.flatnonzero(~(overlaps(predicted, labels.boxes) > _NEAR).any(axis=1) & ~in_crowd)
    best = (predicted[row] for row in rows[nms_indices(boxes_xyxy[rows], scores[rows], SAME_THING, len(rows))])
    return [Disagreement(one.class_id, one.box, round(one.score**2, DECIMALS)) for one in best]
