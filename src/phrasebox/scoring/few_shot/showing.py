"""From the example boxes of a list of classes to `Examples`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phrasebox.encoders.regions import regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.errors import PhraseboxError
from phrasebox.scoring.few_shot.examples import Boxes, Examples, Named
from phrasebox.scoring.few_shot.fitting import Fit
from phrasebox.scoring.few_shot.head import Head
from phrasebox.scoring.few_shot.matcher import Matcher
from phrasebox.scoring.few_shot.matching import Descriptors, scores_at
from phrasebox.scoring.few_shot.samples import FIT, Things, sample_view, space_of
from phrasebox.scoring.names import NameFinder, find_by_name
from phrasebox.scoring.views import SceneViews
from phrasebox.values.boxes import area, iou
from phrasebox.values.classes import ExampleBox, examples_of
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING
from phrasebox.values.query import Entity
from phrasebox.values.scene import Scene, layers_of, scene_of
from phrasebox.values.views import SMALL_AREA

_LEAST_OVERLAP = 0.1
_LOOK_ALIKE = 0.15
_SAMPLES = 20_000


class _Given(NamedTuple):
    name: str
    is_counter: bool
    example: ExampleBox

    @property
    def box_xyxy(self) -> np.ndarray:
        """In fractions."""
        photo = self.example.photo
        return np.divide(self.example.box_xyxy, (photo.width, photo.height) * 2)


def read_examples(entities: Sequence[Entity], names: NameFinder, matcher: Matcher, tile: bool) -> Examples:
    by_digest = defaultdict(list)
    for entity in entities:
        for is_counter, examples in enumerate(examples_of(entity.category)):
            for example in examples:
                by_digest[example.photo.digest].append(_Given(entity.category.name, bool(is_counter), example))
    photos = {_scene(given[0].example, names.source): given for _, given in sorted(by_digest.items())}
    needs_tiles = tile or _are_hard_to_see(photos, names)

    named: dict[SceneViews, Named] = {}
    parts: tuple[dict[str, list[Boxes]], ...] = (defaultdict(list), defaultdict(list))
    for scene, given in photos.items():
        views, found = names.views(scene, needs_tiles), find_by_name(entities, names.scorer(scene, tile))
        named[views] = {entity.category.name: one for entity, one in zip(entities, found, strict=True)}
        by_view = matcher.describe(views)
        for one in given:
            parts[one.is_counter][one.name].append(_seen(one, by_view, named[views][one.name]))
    like, unlike = ({name: _joined(each) for name, each in sorted(by_class.items())} for by_class in parts)
    shown = Examples(like, unlike, needs_tiles)
    return replace(shown, head=_kernel_head(shown, named, matcher)) if shown.count > 1 else shown


def _scene(example: ExampleBox, source: RegionSource) -> Scene:
    if isinstance(example.source, Scene) and example.source.encoder == source.name:
        return example.source
    return scene_of(example.photo, source.name, source.encode(example.photo))


def _are_hard_to_see(photos: dict[Scene, list[_Given]], names: NameFinder) -> bool:
    """Most examples are small and have no region that fits them well, or one has none at all."""
    overlaps, areas = [], []
    for scene, given in photos.items():
        views = names.views(scene)
        regions_xyxy = np.vstack([view.to_photo(regions_of(views.scene_in(view)).boxes_xyxy) for view in views.views])
        overlaps += [iou(one.box_xyxy, regions_xyxy).max() for one in given]
        areas += [area(one.box_xyxy) for one in given]
    return bool(np.mean(np.less(areas, SMALL_AREA) & np.less(overlaps, FIT)) > 0.5 or min(overlaps) < _LEAST_OVERLAP)


def _seen(given: _Given, by_view: Sequence[Descriptors], named: Instances | None) -> Boxes:
    """By each view in which a region fits it, and in any case by the one that comes nearest."""
    box_xyxy = given.box_xyxy
    regions = Descriptors.joined([one[np.array([one.standing_for(box_xyxy)])] for one in by_view if len(one)])
    overlaps = iou(box_xyxy, regions.boxes_xyxy)
    if overlaps.max() < _LEAST_OVERLAP:
        sides = [round(side) for side in given.example.box_xyxy]
        raise PhraseboxError(
            f"{given.example.photo.name}: the model sees no thing at the box {sides} of {given.name!r}"
        )
    regions = regions[overlaps >= min(overlaps.max(), SAME_THING)]
    return Boxes(
        regions, np.tile(box_xyxy, (len(regions), 1)), scores_at(regions.boxes_xyxy, named or Instances.of([]))
    )


def _joined(parts: Sequence[Boxes]) -> Boxes:
    regions, boxes_xyxy, name_scores = zip(*parts, strict=True)
    return Boxes(Descriptors.joined(regions), np.vstack(boxes_xyxy), np.concatenate(name_scores))


def _kernel_head(examples: Examples, photos: dict[SceneViews, Named], matcher: Matcher) -> Head:
    """What the example head finds may be one more example, so it is left out of the background, as a crowd is."""
    shown = []
    for views, named in photos.items():
        by_name, digest = examples.find(named, views, matcher), layers_of(views.scene).pixels().digest
        found = Instances.joined([by_name[name] or Instances.of([]) for name in examples.like])
        drawn = [boxes.drawn_on(digest) for boxes in examples.like.values()]
        columns = np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        things = Things(np.vstack(drawn), columns, found.boxes_xyxy[found.scores > _LOOK_ALIKE])
        shown += [(layers, things.in_view(layers.view)) for layers in matcher.details.of(views)]
    space, quota = space_of(shown), _SAMPLES // len(shown) + 1
    samples = [sample_view(layers, things, space, len(examples.like), quota) for layers, things in shown]
    return Fit(space, [samples]).head()
