"""One head from photos that are labelled with the same classes, and what it finds in photos that it has not seen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from phrasebox.datasets.example import Example, Target
from phrasebox.evaluation.average_precision import Matches, match_class
from phrasebox.progress import progress
from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend
from phrasebox.scoring.few_shot.features import inner
from phrasebox.scoring.few_shot.fitting import Fit
from phrasebox.scoring.few_shot.head import Head
from phrasebox.scoring.few_shot.samples import Samples, Things, sample_view, space_of
from phrasebox.scoring.few_shot.space import Space
from phrasebox.teaching.choosing import BLENDS
from phrasebox.teaching.features import FeatureExtractor
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.values.boxes import as_box
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances

FOLDS = 5
MOST_CHECKED = 300
_PHOTOS_FOR_SPACE = 50
_SAMPLES = 40_000
_LEAST_SAMPLES_OF_VIEW = 120
_RIDGE = 0.3


@dataclass(frozen=True)
class Learned:
    head: Head
    trials: list[dict[Blend, Matches]]
    """For each class: what each blend found in cross-validation. NAME_ALONE is there if its name can be read."""


def learn(extractor: FeatureExtractor, classes: Sequence[ObjectClass], photos: Sequence[LabelledPhoto]) -> Learned:
    names = [category.name.lower() for category in classes]
    photos = _classes_in_turn(photos, names)
    sample = photos[:_PHOTOS_FOR_SPACE]
    space = space_of([(view, _things(photo, names)) for photo in sample for view in extractor.views(photo)])
    fold_of = dict(zip(photos, _folds(photos, names), strict=True))
    folds: list[list[Samples]] = [[] for _ in range(max(fold_of.values()) + 1)]
    quota = max(_SAMPLES // len(photos), _LEAST_SAMPLES_OF_VIEW)
    for photo in progress(photos, "Learning", unit="photo"):
        folds[fold_of[photo]] += _samples(extractor, photo, names, space, quota)
    fit = Fit(space, folds, _RIDGE)
    heads = [fit.head(without_fold=fold) for fold in range(len(folds))]
    checked = {photo: heads[fold_of[photo]] for photo in photos[:MOST_CHECKED]}
    return Learned(fit.head(), _trials(extractor, classes, checked))


def _samples(
    extractor: FeatureExtractor, photo: LabelledPhoto, names: Sequence[str], space: Space, quota: int
) -> list[Samples]:
    things = _things(photo, names)
    shown = [(view, things) for view in extractor.views(photo)]
    if mirror := extractor.mirror_view(photo):
        shown.append((mirror, things.mirrored()))
    return [sample_view(view, there, space, len(names), quota // len(shown)) for view, there in shown]


def _things(photo: LabelledPhoto, names: Sequence[str]) -> Things:
    none = np.zeros((0, 4), np.float32)
    boxes_xyxy, crowds_xyxy = (
        np.vstack([by_name.get(name, none) for name in names]) for by_name in (photo.boxes_xyxy, photo.crowds_xyxy)
    )
    return Things(boxes_xyxy, np.repeat(np.arange(len(names)), [photo.count(name) for name in names]), crowds_xyxy)


def _classes_in_turn(photos: Sequence[LabelledPhoto], names: Sequence[str]) -> list[LabelledPhoto]:
    """An order that their names do not change, and whose first photos show every class, and some none."""
    photos = sorted(photos, key=lambda photo: photo.digest)
    groups = [[photo for photo in photos if photo.count(name)] for name in names]
    return [photo for photo in dict.fromkeys(chain.from_iterable(zip_longest(*groups, photos))) if photo]


def _folds(photos: Sequence[LabelledPhoto], names: Sequence[str]) -> list[int]:
    """The photos of each class, the rarest first, are dealt out in turn, so that few folds lack a class."""
    shown = [[name for name in names if photo.count(name)] for photo in photos]
    counts = Counter(chain.from_iterable(shown))
    rarest = [min(((counts[name], name) for name in there), default=(len(photos) + 1, "")) for there in shown]
    order = sorted(range(len(photos)), key=rarest.__getitem__)
    return (np.argsort(order) % FOLDS).tolist()


def _trials(
    extractor: FeatureExtractor, classes: Sequence[ObjectClass], heads: dict[LabelledPhoto, Head]
) -> list[dict[Blend, Matches]]:
    """`heads` has, for each photo, one that was fitted without it."""
    query = extractor.read(classes)
    found: list[dict[Blend, list[Instances]]] = [{} for _ in classes]
    for photo, head in progress(heads.items(), "Cross-validating", unit="photo"):
        named = extractor.find_by_name(photo, query)
        candidates = head.candidates(extractor.views(photo), named, inner)
        for column, (by_blend, by_name) in enumerate(zip(found, named, strict=True)):
            for blend in BLENDS:
                if by_name or not blend.name_share:
                    by_blend.setdefault(blend, []).append(candidates.instances(column, blend))
            if by_name:
                by_blend.setdefault(NAME_ALONE, []).append(by_name)
    trials = []
    for category, by_blend in zip(classes, found, strict=True):
        truth, name = [_truth(photo, category) for photo in heads], category.name.lower()
        trials.append(
            {blend: match_class(category, truth, [{name: one} for one in each]) for blend, each in by_blend.items()}
        )
    return trials


def _truth(photo: LabelledPhoto, category: ObjectClass) -> Example:
    """In a frame of 1×1, since stretching changes no overlap."""
    boxes_xyxy, crowds_xyxy = (
        tuple(map(as_box, by_name.get(category.name.lower(), ()))) for by_name in (photo.boxes_xyxy, photo.crowds_xyxy)
    )
    target = Target((0, 0), (), boxes_xyxy, class_id=category.id, crowds_xyxy=crowds_xyxy)
    return Example(photo.digest, None, (1, 1), "", (target,))
