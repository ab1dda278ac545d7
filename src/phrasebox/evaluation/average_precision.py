"""COCO's average precision: IoU 0.5 to 0.95, 101 recall levels, 100 detections for each photo and class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.datasets.example import Example, Target
from phrasebox.values.boxes import iou, share_inside
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.masks import mask_ious

MIN_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100
_NOTHING = Instances.of([])

Found = Mapping[str, Instances]
"""One photo's detections, in the annotation's frame, by their class's name in lower case."""


@dataclass(frozen=True)
class Matches:
    """All D detections of one class, best first."""

    scores: np.ndarray
    photos: np.ndarray
    """(D,) the number of each one's photo."""
    right: np.ndarray
    """(10, D), for each of MIN_IOUS. One on a crowd is neither right nor wrong."""
    wrong: np.ndarray
    things: np.ndarray
    """For each photo, how many of the class it holds."""

    def precisions(self, weights: np.ndarray) -> np.ndarray:
        """The (10,) average precisions, with each photo counted `weights` times. NaN where there is nothing to find."""
        total = self.things @ weights
        if not total:
            return np.full(len(MIN_IOUS), np.nan)
        right, wrong = ((part * weights[self.photos]).cumsum(axis=1) for part in (self.right, self.wrong))
        precision = np.pad(right / np.maximum(right + wrong, 1), ((0, 0), (0, 1)))
        best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        pairs = zip(best_from_here, right / total, strict=True)
        return np.array([best[np.searchsorted(recall, _RECALLS)].mean() for best, recall in pairs])

    def counts(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """For each photo, how many of its detections from `threshold` up are right, and wrong, at IoU 0.5."""
        kept = self.scores >= threshold
        right, wrong = (
            np.bincount(self.photos[kept & part[0]], minlength=len(self.things)) for part in (self.right, self.wrong)
        )
        return right, wrong


def match_class(
    category: ObjectClass, examples: Sequence[Example], found: Sequence[Found], by_masks: bool = False
) -> Matches:
    """With `by_masks`, every thing has to have a mask, and a detection without one is left out."""
    scores, photos, outcomes, things = [], [], [], []
    for number, (example, by_name) in enumerate(zip(examples, found, strict=True)):
        target = next((target for target in example.targets if target.class_id == category.id), Target((0, 0), (), ()))
        ranked = by_name.get(category.name.lower(), _NOTHING).best_first()
        if by_masks:
            ranked = ranked[np.flatnonzero([bool(mask) for mask in ranked.masks])]
        ranked = ranked[:_MAX_DETECTIONS]
        scores.append(ranked.scores)
        photos.append(np.full(len(ranked.scores), number))
        outcomes.append(_match_photo(*(_mask_overlaps if by_masks else _box_overlaps)(ranked, target)))
        if category.id in example.unchecked:  # As in LVIS: a detection may be of a thing that nobody has boxed.
            outcomes[-1][1] = False
        things.append(len(target.boxes_xyxy))
    order = np.argsort(-np.concatenate(scores), kind="stable")
    right, wrong = np.concatenate(outcomes, axis=2)[:, :, order]
    return Matches(np.concatenate(scores)[order], np.concatenate(photos)[order], right, wrong, np.array(things))


def _box_overlaps(found: Instances, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's IoU with each thing, (D, things), and the share of it that lies in each crowd, (D, crowds)."""
    boxes_xyxy = found.boxes_xyxy[:, None]
    return iou(boxes_xyxy, target.instances.boxes_xyxy), share_inside(boxes_xyxy, target.crowds.boxes_xyxy)


def _mask_overlaps(found: Instances, target: Target) -> tuple[np.ndarray, np.ndarray]:
    masks, things, crowds = (list(filter(None, part)) for part in (found.masks, target.masks, target.crowd_masks))
    return mask_ious(masks, things), mask_ious(masks, crowds, are_crowds=True)


def _match_photo(overlaps: np.ndarray, crowd_shares: np.ndarray) -> np.ndarray:
    """(2, 10, D): right and wrong. Each detection in turn takes the free thing that it overlaps most."""
    right = np.zeros((len(MIN_IOUS), len(overlaps)), dtype=bool)
    overlaps = overlaps[:, ::-1]  # Of equals, COCO takes the last.
    taken = np.zeros((len(MIN_IOUS), overlaps.shape[1]), dtype=bool)
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= MIN_IOUS[0]):
        free = np.where(taken, 0, overlaps[index])
        right[:, index] = free.max(axis=1) >= MIN_IOUS
        taken[np.arange(len(MIN_IOUS)), free.argmax(axis=1)] |= right[:, index]
    in_crowd = crowd_shares.max(axis=1, initial=0)
    return np.stack([right, ~right & (in_crowd < MIN_IOUS[:, None])])
