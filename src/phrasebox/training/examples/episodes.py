"""An episode is a few boxes of a class, perhaps its name, and a photo in which to find the rest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phrasebox.model import Model
from phrasebox.scoring.few_shot.features import inner, unit
from phrasebox.scoring.few_shot.matching import Descriptors, Shown, head_inputs, scores_at
from phrasebox.scoring.names import find_by_name
from phrasebox.training.default_model.heads import matched_ious
from phrasebox.training.examples.trays import Tray
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING
from phrasebox.values.photo import PhotoSource
from phrasebox.values.probability import log_odds, sigmoid
from phrasebox.values.scene import Scene

_VAGUE_NAMES = ("part", "piece", "shape", "sample", "widget", "zorblet", "animal", "food", "pill", "screw", "coin")
_NO_BOXES = np.zeros((0, 4))


class Episode(NamedTuple):
    inputs: dict[str, np.ndarray]
    """The head's, for K candidates."""
    labels: np.ndarray
    """(K,)."""
    weight: float


@dataclass(frozen=True, eq=False)
class Boxed:
    """A photo with every thing of some classes boxed."""

    scene: Scene
    regions: Descriptors
    boxes_xyxy: Mapping[str, np.ndarray]
    """By class, in fractions."""

    @classmethod
    def of(cls, photo: PhotoSource, boxes_xyxy: Mapping[str, np.ndarray], model: Model) -> "Boxed":
        scene = model.encode(photo, cache=True)
        return cls(scene, model.few_shot.matcher.describe(model.names.views(scene))[0], boxes_xyxy)

    @classmethod
    def of_tray(cls, tray: Tray, model: Model) -> "Boxed":
        """A class is named after its shape, and a colon sets the two apart where they have the same one."""
        size, (shape, other_shape) = tray.photo.size * 2, tray.shapes
        return cls.of(
            tray.photo, {f"{shape}:1": tray.boxes_xyxy / size, f"{other_shape}:2": tray.others_xyxy / size}, model
        )

    def examples(self, name: str, count: int, rng: np.random.Generator) -> Descriptors:
        """People seldom choose a thing that can hardly be seen."""
        boxes_xyxy = self.boxes_xyxy[name]
        odds = np.where(iou(boxes_xyxy[:, None], self.regions.boxes_xyxy).max(axis=1) > SAME_THING, 1, 0.2)
        chosen = rng.choice(boxes_xyxy, min(count, len(odds)), replace=False, p=odds / odds.sum())
        return self.regions[np.array([self.regions.standing_for(box_xyxy) for box_xyxy in chosen])]


class Episodes:
    """Of some photos that share their classes."""

    def __init__(self, photos: Sequence[Boxed], model: Model, rng: np.random.Generator) -> None:
        self._photos, self._model, self._rng = photos, model, rng
        self._showing = defaultdict(list)
        for photo in photos:
            for name in photo.boxes_xyxy:
                self._showing[name].append(photo)

    def draw(self, each: int) -> Iterator[Episode]:
        """So many for each photo. Nearly half have their examples in it, and a quarter a class that it lacks."""
        rng = self._rng
        for photo in self._photos:
            counts = np.sqrt([len(boxes) for boxes in photo.boxes_xyxy.values()])
            # From photo to photo, a rare class counts for more, or the head would learn little but people.
            rarities = counts / [len(self._showing[name]) for name in photo.boxes_xyxy]
            for _ in range(each):
                odds = rarities if (drawn := rng.random()) > 0.45 else counts
                name = str(rng.choice(list(photo.boxes_xyxy), p=odds / odds.sum()))
                if drawn > 0.75 and (absent := [one for one in self._look_alikes[name] if one not in photo.boxes_xyxy]):
                    name = absent[min(rng.geometric(0.35), len(absent)) - 1]
                elsewhere = [other for other in self._showing[name] if other is not photo]
                count = rng.choice([1, 1, 1, 1, 2, 3, 3, 6])
                sources = (
                    [self._pick(elsewhere) for _ in range(count)] if drawn > 0.45 and elsewhere else [photo] * count
                )
                yield self._episode(name, photo, sources)

    @cached_property
    def _look_alikes(self) -> dict[str, list[str]]:
        """For each class, all classes by the cosine of their mean embeddings, nearest first."""
        names = list(self._showing)
        each = ([one.examples(name, 1, self._rng).centred_embedding for one in self._showing[name]] for name in names)
        means = unit(np.array([np.vstack(vectors).mean(axis=0) for vectors in each]))
        return {
            name: [names[index] for index in np.argsort(-row)] for name, row in zip(names, means @ means.T, strict=True)
        }

    def _pick(self, photos: Sequence[Boxed]) -> Boxed:
        return photos[int(self._rng.integers(len(photos)))]

    def _episode(self, name: str, photo: Boxed, sources: Sequence[Boxed]) -> Episode:
        rng, distinct = self._rng, list(dict.fromkeys(sources))
        examples = [source.examples(name, sources.count(source), rng) for source in distinct]
        counter_examples = [examples[0][:0]]
        if rng.random() < 0.35:
            for source in distinct if photo in distinct else [*distinct, *map(self._pick, self._others_than(photo))]:
                others = [other for other in source.boxes_xyxy if other != name and rng.random() < 0.8]
                counter_examples += [source.examples(other, int(rng.integers(1, 3)), rng) for other in others]
        named, name_scores = None, None
        if (drawn := rng.random()) < 0.55:
            said = name.partition(":")[0] if drawn < 0.45 else str(rng.choice(_VAGUE_NAMES))
            named, *on_sources = self._find(said, [photo, *distinct])
            name_scores = np.concatenate(
                [scores_at(one.boxes_xyxy, found) for one, found in zip(examples, on_sources, strict=True)]
            )
        shown = Shown(Descriptors.joined(examples), name_scores, Descriptors.joined(counter_examples))
        candidates, inputs = head_inputs(photo.regions, shown, named, inner)
        truth_xyxy = photo.boxes_xyxy.get(name, _NO_BOXES)
        labels = matched_ious(candidates.scores, iou(truth_xyxy[:, None], candidates.boxes_xyxy), iou_weight=1) > 0
        small = {key: part[0].astype(np.float16) for key, part in inputs.items()}
        return Episode(small, labels, max(len(truth_xyxy), 4) ** -0.5)

    def _others_than(self, photo: Boxed) -> list[list[Boxed]]:
        """For each of its classes, the other photos that show it."""
        groups = ([other for other in self._showing[name] if other is not photo] for name in photo.boxes_xyxy)
        return [group for group in groups if group][:3]

    def _find(self, said: str, photos: Sequence[Boxed]) -> list[Instances]:
        """The scores are rescaled at random, since other models and detectors have other calibrations."""
        entities, (slope, shift) = self._model.read_classes([said]).entities, self._rng.uniform((0.8, -0.6), (1.2, 0.6))
        each = (find_by_name(entities, self._model.scorer(photo.scene))[0] or Instances.of([]) for photo in photos)
        return [found.with_scores(sigmoid(slope * log_odds(found.scores) + shift)) for found in each]
