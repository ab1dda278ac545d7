"""Classes that are shown by a few example boxes, on photos in which nothing else is labelled.

The example head finds their like from the first box on. From the second, a kernel head is fitted too, as in `teach`.
It learns what sets these very classes apart and how their boxes are drawn, but knows no background but their photos'.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phrasebox.encoders.regions import regions_of
from phrasebox.scoring.few_shot.blend import Blend, Calibration, blended_instances
from phrasebox.scoring.few_shot.head import Head
from phrasebox.scoring.few_shot.matcher import Matcher
from phrasebox.scoring.few_shot.matching import Descriptors, Shown, scores_at
from phrasebox.scoring.few_shot.nearest import nearest_instances
from phrasebox.scoring.views import SceneViews
from phrasebox.solving.scorer import worth_reporting
from phrasebox.values.boxes import iou
from phrasebox.values.classes import THRESHOLD
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING
from phrasebox.values.scene import layers_of

_BLEND = Blend(name_share=0.2, box_share=0.75)
_KERNEL_SHARE = 0.5  # Its exponent in a geometric mean with the example head. With n examples it is 1 - 1/n of this.
_LIFT = 5  # A name raises a score by no more than this factor.
_CLEARLY = (0.3, 0.7)  # Between these scores, the probability of being a counter-example rises from 0 to 1.
Named = Mapping[str, Instances | None]
"""By a class's name, what that name or its lesson finds."""


class Boxes(NamedTuple):
    """The examples of one class, or its counter-examples, once for each view that sees one."""

    regions: Descriptors
    """Those that stand for them."""
    boxes_xyxy: np.ndarray
    """As they were drawn, in fractions of their photos."""
    name_scores: np.ndarray

    def drawn_on(self, digest: str) -> np.ndarray:
        return np.unique(self.boxes_xyxy[self.regions.photos == digest], axis=0)


@dataclass(frozen=True, eq=False)
class Examples:
    """Those of one list of classes, by the classes' names. Each one's examples are counter-examples of the others."""

    like: Mapping[str, Boxes]
    unlike: Mapping[str, Boxes]
    tile: bool
    """They are too small to be seen without tiles."""
    head: Head | None = None
    """With a column for each of `like`."""

    @property
    def count(self) -> int:
        return sum(len(np.unique(boxes.boxes_xyxy, axis=0)) for boxes in self.like.values())

    def find(self, named: Named, views: SceneViews, matcher: Matcher) -> Named:
        """`named`, with the instances of the classes that are shown in place of their names'."""
        photo = layers_of(views.scene).photo
        by_view = matcher.describe(views) if photo else []

        def match(boxes: Boxes, others: Sequence[Boxes | None], by_name: Instances | None = None) -> Instances:
            counter_examples = Descriptors.joined([boxes.regions[:0], *(one.regions for one in others if one)])
            if not photo:
                return nearest_instances(regions_of(views.scene), boxes.regions.embedding, counter_examples.embedding)
            shown = Shown(boxes.regions, None if by_name is None else boxes.name_scores, counter_examples)
            return matcher.match(views.views, by_view, shown, by_name)

        found = {}
        for name, boxes in self.like.items():
            others = [*(some for other, some in self.like.items() if other != name), self.unlike.get(name)]
            found[name] = match(boxes, others, named[name])
        if self.head and photo:
            names = [named[name] for name in self.like]
            candidates = [self.head.candidates(one, names, matcher.product) for one in matcher.details.of(views)]
            for column, name in enumerate(self.like):
                by_kernel = blended_instances(candidates, column, _BLEND)
                found[name] = _with_kernel(found[name], by_kernel, _KERNEL_SHARE * (1 - 1 / self.count))
        found = {name: _with_name(things, named[name]) for name, things in found.items()}
        for name, boxes in self.unlike.items():
            if things := found.get(name, named[name]):
                found[name] = _without(things, match(boxes, [self.like.get(name)]))
        if photo:
            found |= {name: _with_given(found[name], boxes, photo.digest) for name, boxes in self.like.items()}
        return {**named, **{name: worth_reporting(things) for name, things in found.items()}}


def _best_fits(found: Instances, others: Instances) -> Instances:
    """For each, the best of the others on the same thing. Where there is none, its own box with a score of 0.

    Each of the others goes to one alone, so that no duplicate comes of it.
    """
    overlaps = iou(found.boxes_xyxy[:, None], others.boxes_xyxy)
    claims = (overlaps > SAME_THING) * (overlaps + found.scores[:, None])
    fits = (claims > 0) * (np.arange(len(found))[:, None] == claims.argmax(axis=0)) * others.scores
    scores = fits.max(axis=1)
    return Instances(np.where(scores[:, None] > 0, others.boxes_xyxy[fits.argmax(axis=1)], found.boxes_xyxy), scores)


def _with_kernel(found: Instances, by_kernel: Instances, share: float) -> Instances:
    fits = _best_fits(found, by_kernel)
    probabilities = Calibration().probabilities(fits.scores + 0.02)
    return fits.with_scores(found.scores ** (1 - share) * probabilities**share).best_first()


def _with_name(found: Instances, named: Instances | None) -> Instances:
    """What the name finds stays over the usual threshold, unless its looks rule it out, but ranks by its looks.

    A box moves to the name's as far as the name is sure.
    """
    if not named:
        return found
    fits = _best_fits(found, named)
    boxes_xyxy = found.boxes_xyxy + fits.scores[:, None] * (fits.boxes_xyxy - found.boxes_xyxy)
    floors = np.min([fits.scores, _LIFT * found.scores, THRESHOLD + found.scores / 10], axis=0)
    return Instances(boxes_xyxy, np.maximum(found.scores, floors)).best_first()


def _without(found: Instances, unwanted: Instances) -> Instances:
    low, high = _CLEARLY
    is_unwanted = ((scores_at(found.boxes_xyxy, unwanted) - low) / (high - low)).clip(0, 1)
    return found.with_scores(found.scores * (1 - is_unwanted)).best_first()


def _with_given(found: Instances, examples: Boxes, digest: str) -> Instances:
    """An example in this very photo is an instance for certain, as it was drawn."""
    given = Instances.of(examples.drawn_on(digest))
    taken = Instances.of(np.vstack([given.boxes_xyxy, examples.regions.boxes_xyxy[examples.regions.photos == digest]]))
    return Instances.joined([given, found[scores_at(found.boxes_xyxy, taken) == 0]])
