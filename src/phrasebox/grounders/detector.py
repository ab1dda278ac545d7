"""Every instance of each class of a list: the detector's own scores, corrected for classes that a model has learned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.conditions import chance_met, phrase_logits
from phrasebox.grounders.distinct import distinct_instances
from phrasebox.grounders.grounder import sigmoid
from phrasebox.language.descriptions import read_description
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

KIND = "classes"
THRESHOLD = 0.25  # Near the best F1 on COCO.
MIN_SCORE = 0.005
# The slope and intercept that make a logit the odds that an instance is right, from scripts/calibrate_detector.py.
SCORE_LINE = (1.89, 2.51)
_RIVALRY = 1.0


@dataclass(frozen=True)
class LearnedClasses:
    names: tuple[str, ...]
    """In lower case."""
    run: Callable[..., Mapping[str, np.ndarray]]
    """`networks.class_head.ClassHead`."""


@dataclass(frozen=True)
class Detector:
    source: RegionSource
    learned: LearnedClasses | None = None

    def check_source(self) -> None:
        if not self.source.reads_text:
            raise PhraseboxError("this model's regions come from a ResNet, which reads no text, so it cannot detect")

    def find(self, regions: Regions, classes: Sequence[ObjectClass]) -> list[Instances]:
        """For each class its instances down to MIN_SCORE, and the best one in any case."""
        logits = self.priors(regions, classes)
        boxes_xyxy = [regions.boxes_xyxy] * len(classes)
        if self.learned:
            numbers = {name: number for number, name in enumerate(self.learned.names)}
            if known := [place for place, kind in enumerate(classes) if kind.name.lower() in numbers]:
                class_numbers = np.array([numbers[classes[place].name.lower()] for place in known], dtype=np.int64)
                outputs = self.learned.run(**head_inputs(regions), priors=logits[known], class_numbers=class_numbers)
                logits[known] = outputs["logits"]
                for place in known:
                    boxes_xyxy[place] = outputs["boxes"]
        # A thing is a cat or a dog, not both; but a worker may be a worker without a helmet too.
        plain = [place for place, kind in enumerate(classes) if not read_description(kind.name).conditions]
        logits[plain] -= _RIVALRY * (logits[plain].max(axis=0, initial=-np.inf) - logits[plain])
        return [self._instances(regions, *own) for own in zip(classes, boxes_xyxy, sigmoid(logits), strict=True)]

    def priors(self, regions: Regions, classes: Sequence[ObjectClass]) -> np.ndarray:
        """(len(classes), R) calibrated logits, each of the wording that fits the region best."""
        groups = [[read_description(name).subject.wording for name in (kind.name, *kind.synonyms)] for kind in classes]
        logits = phrase_logits(self.source, regions, [text for group in groups for text in group])
        starts = np.cumsum([0] + [len(group) for group in groups[:-1]])
        return SCORE_LINE[0] * np.maximum.reduceat(logits, starts) + SCORE_LINE[1]

    def _instances(self, regions: Regions, kind: ObjectClass, boxes_xyxy: np.ndarray, scores: np.ndarray) -> Instances:
        found = distinct_instances(Instances(boxes_xyxy, scores)[scores >= min(MIN_SCORE, scores.max())])
        scores = found.scores
        for condition in read_description(kind.name).conditions:
            scores = scores * chance_met(self.source, regions, found, condition)
        return Instances(found.boxes_xyxy, scores).best_first()[: max(1, int((scores >= MIN_SCORE).sum()))]


def head_inputs(regions: Regions) -> dict[str, np.ndarray]:
    embeddings = regions.matcher().embeddings
    return {"features": regions.features(), "embeddings": embeddings, "boxes_xyxy": regions.boxes_xyxy}
