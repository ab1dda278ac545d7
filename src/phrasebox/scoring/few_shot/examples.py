"""A head from a few example boxes, on photos in which nothing else is labelled."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend
from phrasebox.scoring.few_shot.features import View, Viewer, describe, inner
from phrasebox.scoring.few_shot.fitting import Fit, discriminants
from phrasebox.scoring.few_shot.head import TaughtClass, TaughtClasses
from phrasebox.scoring.few_shot.samples import FIT, MISS, Samples, Things, space_of
from phrasebox.values.boxes import area, intersection
from phrasebox.values.classes import ExampleBox, ObjectClass, examples_of
from phrasebox.values.scene import Scene, scene_of

_RIDGE = 0.3
_SHRINKAGE = 30  # With less, the first, linear fit learns to tell an example from its unlabelled twins.
_LOOK_ALIKE = 0.4  # From this score of that fit on, an unlabelled region may well be another example.
_BLEND = Blend(name_share=0.3, box_share=1)
_LEAST_OVERLAP = 0.1


@dataclass(frozen=True)
class _Shown:
    view: View
    things: Things
    targets: np.ndarray


def learn_examples(categories: Sequence[ObjectClass], viewer: Viewer) -> TaughtClasses:
    """The classes are learned together, so that each one's examples are counter-examples of the others."""
    columns: list[tuple[ObjectClass, Sequence[ExampleBox]]] = []
    known = []
    for category in categories:
        examples, counter_examples = examples_of(category)
        column, counter_column = len(columns), len(columns) + 1 if counter_examples else None
        known.append(
            TaughtClass(category, 0, column, _BLEND if examples else NAME_ALONE, counter_column=counter_column)
        )
        columns += [(category, examples), (category, counter_examples)] if counter_examples else [(category, examples)]
    shown = _shown(columns, lambda example: viewer.views(_scene(example, viewer)))
    space = space_of([(one.view, one.things) for one in shown])
    points = [space.points(describe(one.view, inner), inner) for one in shown]
    lines = discriminants(np.vstack(points), np.vstack([one.targets for one in shown]), _SHRINKAGE)
    samples = [
        Samples.of(one.view, one.things, part, one.targets, _is_certain(one, part @ lines[:, :-1].T + lines[:, -1]))
        for one, part in zip(shown, points, strict=True)
    ]
    return TaughtClasses(known, [Fit(space, [samples], _RIDGE).head()])


def _scene(example: ExampleBox, viewer: Viewer) -> Scene:
    if isinstance(example.source, Scene) and example.source.encoder == viewer.source.name:
        return example.source
    return scene_of(example.photo, viewer.source.name, viewer.source.encode(example.photo))


def _shown(
    columns: Sequence[tuple[ObjectClass, Sequence[ExampleBox]]], views_of: Callable[[ExampleBox], list[View]]
) -> list[_Shown]:
    by_photo = defaultdict(list)
    for column, (_, examples) in enumerate(columns):
        for example in examples:
            by_photo[example.photo.digest].append((column, example))
    shown = []
    for _, pairs in sorted(by_photo.items()):
        photo, views = pairs[0][1].photo, views_of(pairs[0][1])
        boxes_xyxy = np.array([example.box_xyxy for _, example in pairs]) / ([photo.width, photo.height] * 2)
        things = Things(boxes_xyxy, np.array([column for column, _ in pairs]))
        overlaps = [things.overlaps(view) for view in views]
        best = np.vstack(overlaps).max(axis=0)
        if best.min() < _LEAST_OVERLAP:
            column, example = pairs[best.argmin()]
            raise PhraseboxError(
                f"{photo.name}: the model sees no thing at the box {[round(side) for side in example.box_xyxy]} of "
                f"{columns[column][0].name!r}; if it is small, look at tiles too"
            )
        # No example may be lost, so the region that fits it best counts as fitting it well.
        boost = np.maximum(1, FIT / best)
        shown += [
            _Shown(view, things, things.targets(part * boost, len(columns)))
            for view, part in zip(views, overlaps, strict=True)
        ]
    return shown


def _is_certain(shown: _Shown, rough_scores: np.ndarray) -> np.ndarray:
    """(R,): whether a region's target can be trusted. One that looks like an example, and lies apart, may be one."""
    boxes_xyxy, examples_xyxy = shown.view.regions.boxes_xyxy[:, None], shown.things.boxes_xyxy
    is_nested = intersection(boxes_xyxy, examples_xyxy) > 0.7 * np.minimum(area(boxes_xyxy), area(examples_xyxy))
    is_near = (shown.things.overlaps(shown.view) > MISS).any(axis=1) | shown.targets.any(axis=1)
    return is_near | is_nested.any(axis=1) | (rough_scores.max(axis=1) < _LOOK_ALIKE)
