"""The features of labelled photos, the head that is fitted on them, and its cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np

from phrasebox.datasets.example import Example, Target
from phrasebox.evaluation.average_precision import Matches, match_class
from phrasebox.model import Model
from phrasebox.progress import Skipped, log, progress
from phrasebox.runtime.parallel import ahead
from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend, Candidates, blended_instances
from phrasebox.scoring.few_shot.features import Space, ViewLayers, inner
from phrasebox.scoring.few_shot.fitting import Fit
from phrasebox.scoring.few_shot.head import Head, Named
from phrasebox.scoring.few_shot.samples import Samples, Things, sample_view, space_of
from phrasebox.scoring.names import find_by_name
from phrasebox.scoring.views import SceneViews
from phrasebox.teaching.choosing import BLENDS
from phrasebox.teaching.folds import folds_of
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.values.boxes import as_box, iou
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query
from phrasebox.values.scene import Scene
from phrasebox.values.views import MIRROR

MOST_MIRRORED = 100
"""With more photos than this, their mirror images are not worth the time."""
_MANY_UNSEEN = 0.25
MOST_CHECKED = 300
_PHOTOS_FOR_SPACE = 50
_SAMPLES = 40_000
_LEAST_SAMPLES_OF_VIEW = 120


class FeatureExtractor:
    """Encoded photos are kept in the scene store, and not in memory."""

    def __init__(self, model: Model, tile: bool, checkpoint: Callable[[], None]) -> None:
        self._model, self._tile, self._is_mirrored = model, tile, False
        self._checkpoint = checkpoint

    def encode(self, photos: Sequence[LabelledPhoto]) -> list[LabelledPhoto]:
        """The costly step. Gives the photos that can be read."""
        self._is_mirrored = len(photos) <= MOST_MIRRORED
        readable, is_seen, skipped = [], [], Skipped("photos that cannot be read")
        started = progress(ahead(photos, self._encode, 2), "Encoding", unit="photo", total=len(photos))
        for future, photo in zip(started, photos, strict=True):
            with skipped.on_fault():
                is_seen += future.result()
                readable.append(photo)
        skipped.report(is_any_left=bool(readable), otherwise="none of the photos can be read")
        if is_seen and (share := 1 - np.mean(is_seen)) > _MANY_UNSEEN:
            advice = "" if self._tile else "; if they are small, teach with --tile"
            log.warning(f"The model sees no thing at {share:.0%} of the boxes, and will miss most like them{advice}")
        return readable

    def views(self, photo: LabelledPhoto) -> list[ViewLayers]:
        """Those in which `detect` will look."""
        return self._model.few_shot.matcher.details.of(self._views(photo))

    def views_to_learn(self, photo: LabelledPhoto) -> list[ViewLayers]:
        """With the mirror image, which is one more photo to learn from."""
        views = self._views(photo)
        chosen = dict.fromkeys([*views.views, *[MIRROR] * self._is_mirrored])
        return [self._model.few_shot.matcher.details.in_view(views, view) for view in chosen]

    def read(self, classes: Sequence[ObjectClass]) -> Query:
        return self._model.read_classes(classes, are_few_shot=True)

    def candidates(self, photo: LabelledPhoto, query: Query, head: Head) -> tuple[Named, list[Candidates]]:
        """What each class's name finds, and the head's candidates in each view."""
        named = find_by_name(query.entities, self._model.names.scorer(self._scene(photo), self._tile))
        return named, [head.candidates(layers, named, inner) for layers in self.views(photo)]

    def _views(self, photo: LabelledPhoto) -> SceneViews:
        return self._model.names.views(self._scene(photo), self._tile)

    def _scene(self, photo: LabelledPhoto) -> Scene:
        self._checkpoint()
        return self._model.encode(photo.source, cache=True)

    def _encode(self, photo: LabelledPhoto) -> list[bool]:
        """For each of its boxes, whether a region fits it."""
        regions_xyxy = np.vstack([one.view.to_photo(one.regions.boxes_xyxy) for one in self.views_to_learn(photo)])
        return [iou(box, regions_xyxy).max() >= 0.5 for boxes in photo.boxes_xyxy.values() for box in boxes]


@dataclass(frozen=True)
class Learned:
    head: Head
    trials: list[dict[Blend, Matches]]
    """For each class: what each blend found in cross-validation. NAME_ALONE is there if its name can be read."""
    held_out: dict[LabelledPhoto, Head]
    """For each photo, a head that was fitted without it."""


def learn(extractor: FeatureExtractor, classes: Sequence[ObjectClass], photos: Sequence[LabelledPhoto]) -> Learned:
    names = [category.name.lower() for category in classes]
    photos = _classes_in_turn(photos, names)
    sample = photos[:_PHOTOS_FOR_SPACE]
    space = space_of(
        [(one, _things(photo, names).in_view(one.view)) for photo in sample for one in extractor.views(photo)]
    )
    fold_of = dict(zip(photos, folds_of(photos, names), strict=True))
    folds: list[list[Samples]] = [[] for _ in range(max(fold_of.values()) + 1)]
    quota = max(_SAMPLES // len(photos), _LEAST_SAMPLES_OF_VIEW)
    for photo in progress(photos, "Learning", unit="photo"):
        folds[fold_of[photo]] += _samples(extractor, photo, names, space, quota)
    fit = Fit(space, folds)
    heads = [fit.head(without_fold=fold) for fold in range(len(folds))]
    held_out = {photo: heads[fold_of[photo]] for photo in photos}
    return Learned(fit.head(), _trials(extractor, classes, dict(islice(held_out.items(), MOST_CHECKED))), held_out)


def _samples(
    extractor: FeatureExtractor, photo: LabelledPhoto, names: Sequence[str], space: Space, quota: int
) -> list[Samples]:
    things, each = _things(photo, names), extractor.views_to_learn(photo)
    return [sample_view(one, things.in_view(one.view), space, len(names), quota // len(each)) for one in each]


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


def _trials(
    extractor: FeatureExtractor, classes: Sequence[ObjectClass], heads: dict[LabelledPhoto, Head]
) -> list[dict[Blend, Matches]]:
    """`heads` has, for each photo, one that was fitted without it."""
    query = extractor.read(classes)
    found: list[dict[Blend, list[Instances]]] = [{} for _ in classes]
    for photo, head in progress(heads.items(), "Cross-validating", unit="photo"):
        named, by_view = extractor.candidates(photo, query, head)
        for column, (by_blend, by_name) in enumerate(zip(found, named, strict=True)):
            for blend in BLENDS:
                if by_name or not blend.name_share:
                    by_blend.setdefault(blend, []).append(blended_instances(by_view, column, blend))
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
