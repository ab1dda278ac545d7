"""Classes that are shown by a few example boxes, on photos in which nothing else is labelled. Nothing is fitted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phrasebox.encoders.colours import Colours
from phrasebox.encoders.regions import regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.errors import PhraseboxError
from phrasebox.files import ASSETS
from phrasebox.language import lexicon
from phrasebox.runtime.folder import ModelFolder, Run
from phrasebox.runtime.session import Compute, Product
from phrasebox.scoring.few_shot.features import Details
from phrasebox.scoring.few_shot.matching import KIND, Descriptors, Shown, descriptors_of, head_inputs, name_scores_at
from phrasebox.scoring.few_shot.nearest import nearest_instances
from phrasebox.scoring.names import NameFinder, find_by_name
from phrasebox.scoring.prompts import noun_vectors
from phrasebox.scoring.views import SceneViews
from phrasebox.solving.scorer import MIN_SCORE
from phrasebox.values.boxes import iou, sides_of
from phrasebox.values.classes import ExampleBox, ObjectClass, examples_of
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Entity
from phrasebox.values.scene import Scene, layers_of, scene_of
from phrasebox.values.views import fuse

_LEAST_OVERLAP = 0.1
_UNSURE_EXAMPLES = 1  # The mean offset of n examples counts n / (n + this).
_CLEARLY = (0.3, 0.7)  # Between these scores, the probability of being a counter-example rises from 0 to 1.


@dataclass(frozen=True, eq=False)
class Matcher:
    details: Details
    compute: Compute

    @cached_property
    def product(self) -> Product:
        return Product(self.compute)

    @cached_property
    def _head(self) -> Run:
        return ModelFolder.open(ASSETS / "models" / KIND, KIND).runner(self.compute.on_cpu())

    def describe(self, views: SceneViews) -> list[Descriptors]:
        """For each view, of the regions that it holds."""
        scene, nouns = views.scene, noun_vectors(lexicon.COMMON_NOUNS, views.source.embed)
        colours, digest = layers_of(scene).get(Colours()).feature_map, layers_of(scene).pixels().digest
        each = [
            descriptors_of(layers, colours, digest, scene.width / scene.height, nouns, self.product)
            for layers in self.details.of(views)
        ]
        return [regions[view.holds(regions.boxes_xyxy)] for view, regions in zip(views.views, each, strict=True)]

    def match(self, regions: Descriptors, shown: Shown, named: Instances | None) -> Instances:
        if not len(regions):
            return Instances.of([])
        candidates, inputs = head_inputs(regions, shown, named, self.product)
        return candidates.with_scores(sigmoid(self._head(**inputs)["logits"][0])).best_first()


class Boxes(NamedTuple):
    """The examples of one class, or its counter-examples, once for each view that sees one."""

    regions: Descriptors
    """Those that stand for them."""
    boxes_xyxy: np.ndarray
    """As they were drawn, in fractions of their photos."""
    name_scores: np.ndarray

    def on_photo(self, digest: str) -> np.ndarray:
        return np.unique(self.boxes_xyxy[self.regions.photos == digest[:16]], axis=0)

    def offsets(self) -> np.ndarray:
        """(4,): how far the user's sides lie from the detector's, in widths and heights of its boxes."""
        seen_xyxy = self.regions.boxes_xyxy
        offsets = ((self.boxes_xyxy - seen_xyxy) / sides_of(seen_xyxy))[iou(self.boxes_xyxy, seen_xyxy) > SAME_THING]
        count = min(len(offsets), len(np.unique(self.boxes_xyxy, axis=0)))
        return offsets.sum(axis=0) / max(len(offsets), 1) * count / (count + _UNSURE_EXAMPLES)


@dataclass(frozen=True, eq=False)
class Examples:
    """Those of one list of classes, by the classes' names. Each one's examples are counter-examples of the others."""

    like: Mapping[str, Boxes]
    unlike: Mapping[str, Boxes]
    tile: bool
    """They are too small to be seen without tiles."""

    def find(
        self, entities: Sequence[Entity], named: Sequence[Instances | None], views: SceneViews, matcher: Matcher
    ) -> list[Instances | None]:
        """`named` has what each class's name or lesson finds, which stands for a class that is shown nothing."""
        photo = layers_of(views.scene).photo
        by_view = matcher.describe(views) if photo else []

        def like(boxes: Boxes, others: Sequence[Boxes], by_name: Instances | None = None) -> Instances:
            counter_examples = Descriptors.joined([boxes.regions[:0], *(one.regions for one in others)])
            if not photo:
                return nearest_instances(regions_of(views.scene), boxes.regions.embedding, counter_examples.embedding)
            shown = Shown(boxes.regions, None if by_name is None else boxes.name_scores, counter_examples)
            each = [matcher.match(regions, shown, by_name) for regions in by_view]
            found = fuse(
                views.views,
                [
                    replace(one, boxes_xyxy=view.from_photo(one.boxes_xyxy))
                    for view, one in zip(views.views, each, strict=True)
                ],
            )
            return _as_drawn(found, boxes, by_name, photo.digest)

        results = []
        for entity, found in zip(entities, named, strict=True):
            name = entity.category.name
            own, counter = self.like.get(name), self.unlike.get(name)
            if own:
                others = [boxes for other, boxes in self.like.items() if other != name]
                found = like(own, [*others, *filter(None, [counter])], found)
            if counter and found:
                found = _without(found, like(counter, list(filter(None, [own]))))
            results.append(found)
        return results


def _as_drawn(found: Instances, examples: Boxes, named: Instances | None, digest: str) -> Instances:
    """With boxes drawn as the examples are, or as a sure name has them. An example in the photo is one for certain."""
    found = found[: max(1, (found.scores >= MIN_SCORE).sum())]
    boxes_xyxy = found.boxes_xyxy
    if named:
        fits = (iou(boxes_xyxy[:, None], named.boxes_xyxy) > SAME_THING) * named.scores
        boxes_xyxy = boxes_xyxy + fits.max(axis=1, keepdims=True) * (named.boxes_xyxy[fits.argmax(axis=1)] - boxes_xyxy)
    boxes_xyxy = (boxes_xyxy + examples.offsets() * sides_of(boxes_xyxy)).clip(0, 1)
    given = Instances.of(examples.on_photo(digest))
    stand_ins_xyxy = np.vstack([given.boxes_xyxy, examples.regions.boxes_xyxy[examples.regions.photos == digest[:16]]])
    is_new = iou(found.boxes_xyxy[:, None], stand_ins_xyxy).max(axis=1, initial=0) <= SAME_THING
    return Instances.joined([given, Instances(boxes_xyxy, found.scores)[is_new]])


def _without(found: Instances, unwanted: Instances) -> Instances:
    low, high = _CLEARLY
    is_unwanted = ((name_scores_at(found.boxes_xyxy, unwanted) - low) / (high - low)).clip(0, 1)
    return found.with_scores(found.scores * (1 - is_unwanted * (found.scores < 1))).best_first()


def read_examples(entities: Sequence[Entity], names: NameFinder, matcher: Matcher, tile: bool) -> Examples:
    by_photo = defaultdict(list)
    for entity in entities:
        for is_counter, examples in enumerate(examples_of(entity.category)):
            for example in examples:
                by_photo[example.photo.digest].append((entity, is_counter, example))
    photos = [shown for _, shown in sorted(by_photo.items())]
    scenes = [_scene(shown[0][2], names.source) for shown in photos]
    pairs = list(zip(photos, scenes, strict=True))
    best = [_best_iou(example, names.views(scene, tile)) for shown, scene in pairs for *_, example in shown]
    needs_tiles = tile or bool(np.median(best) <= SAME_THING or min(best) < _LEAST_OVERLAP)

    parts: tuple[dict[str, list[Boxes]], ...] = (defaultdict(list), defaultdict(list))
    for shown, scene in pairs:
        by_view = matcher.describe(names.views(scene, needs_tiles))
        asked = {entity.category.name: entity for entity, *_ in shown}
        named = dict(zip(asked, find_by_name(list(asked.values()), names.scorer(scene, tile)), strict=True))
        for entity, is_counter, example in shown:
            boxes = _seen(example, entity.category, by_view, named[entity.category.name])
            parts[is_counter][entity.category.name].append(boxes)
    like, unlike = ({name: _joined(each) for name, each in sorted(by_class.items())} for by_class in parts)
    return Examples(like, unlike, needs_tiles)


def _scene(example: ExampleBox, source: RegionSource) -> Scene:
    if isinstance(example.source, Scene) and example.source.encoder == source.name:
        return example.source
    return scene_of(example.photo, source.name, source.encode(example.photo))


def _fractions(example: ExampleBox) -> np.ndarray:
    return np.divide(example.box_xyxy, (example.photo.width, example.photo.height) * 2)


def _best_iou(example: ExampleBox, views: SceneViews) -> float:
    return max(
        iou(view.from_photo(_fractions(example)), regions_of(views.scene_in(view)).boxes_xyxy).max()
        for view in views.views
    )


def _seen(example: ExampleBox, category: ObjectClass, by_view: Sequence[Descriptors], named: Instances | None) -> Boxes:
    """By each view in which a region fits it, and in any case by the one that comes nearest."""
    box_xyxy = _fractions(example)
    regions = Descriptors.joined([one[np.array([one.standing_for(box_xyxy)])] for one in by_view if len(one)])
    overlaps = iou(box_xyxy, regions.boxes_xyxy)
    if overlaps.max() < _LEAST_OVERLAP:
        raise PhraseboxError(
            f"{example.photo.name}: the model sees no thing at the box {[round(side) for side in example.box_xyxy]} of "
            f"{category.name!r}"
        )
    regions = regions[overlaps >= min(overlaps.max(), SAME_THING)]
    name_scores = name_scores_at(regions.boxes_xyxy, named or Instances.of([]))
    return Boxes(regions, np.tile(box_xyxy, (len(regions), 1)), name_scores)


def _joined(parts: Sequence[Boxes]) -> Boxes:
    regions, boxes_xyxy, name_scores = zip(*parts, strict=True)
    return Boxes(Descriptors.joined(regions), np.vstack(boxes_xyxy), np.concatenate(name_scores))
