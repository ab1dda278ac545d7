"""Every instance of each class of a list: the detector's own scores, corrected for classes that a model has learned."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.appraisal import Appraisal
from phrasebox.grounders.conditions import chance_met
from phrasebox.grounders.distinct import distinct_instances
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.judges import Judges
from phrasebox.grounders.rules import Rules
from phrasebox.language.class_names import ClassQuery, Description, read_class, read_learned_class, told_apart
from phrasebox.values.boxes import iou, suppress_overlaps
from phrasebox.values.classes import ObjectClass, checked_classes
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

KIND = "classes"
THRESHOLD = 0.25  # Near the best F1 on COCO.
MIN_SCORE = 0.005
_WORTH_COUNTING = -5  # Under this logit no instance of a class comes near MIN_SCORE.
_SAME_BOX = 0.75
# The slope and intercept that make a logit the odds that an instance is right, from scripts/calibrate_detector.py.
SCORE_LINE = (1.89, 2.51)


@dataclass(frozen=True)
class LearnedClasses:
    names: tuple[str, ...]
    """In lower case."""
    run: Callable[..., Mapping[str, np.ndarray]]
    """The class head that `train graph` wrote in version 0.1."""


@dataclass(frozen=True)
class Detector:
    source: RegionSource
    learned: LearnedClasses | None = None
    rules: Rules = field(default_factory=Rules)
    judges: Judges | None = None

    def read(self, classes: Iterable[str | ObjectClass]) -> list[ClassQuery]:
        if not self.source.reads_text:
            raise PhraseboxError("this model's regions come from a ResNet, which reads no text, so it cannot detect")
        checked, learned = checked_classes(classes), set(self.learned.names if self.learned else ())
        return told_apart(
            [
                read_learned_class(kind)
                if kind.name.lower() in learned
                else read_class(kind, self.source, len(checked) == 1)
                for kind in checked
            ]
        )

    def find(self, regions: Regions, queries: Sequence[ClassQuery]) -> list[Instances]:
        """For each class its instances down to MIN_SCORE, and the best one in any case."""
        evidence = Evidence(self.source, regions, self.rules, self.judges)
        # A model's head corrects the detector's own scores, so a list with a learned class is scored as it was learned.
        is_learned = self.learned and any(query.kind.name.lower() in self.learned.names for query in queries)
        by_class = _judged(evidence, queries) if self.judges and not is_learned else self._scored(evidence, queries)
        found = [
            things.with_scores(things.scores * _chance_described(query, things, evidence)).best_first()
            if query.has_conditions
            else things
            for query, things in zip(queries, by_class, strict=True)
        ]
        return [things[: max(1, int((things.scores >= MIN_SCORE).sum()))] for things in found]

    def _scored(self, evidence: Evidence, queries: Sequence[ClassQuery]) -> list[Instances]:
        """Each class's things by the detector's own scores."""
        regions = evidence.regions
        logits, boxes_xyxy = self._corrected(priors(evidence, queries), regions, queries)
        # A thing is a cat or a dog, not both; but a worker may be a worker without a helmet too.
        rivals = [index for index, query in enumerate(queries) if not query.has_conditions]
        logits[rivals] -= self.rules.rivalry * (logits[rivals].max(axis=0, initial=-np.inf) - logits[rivals])
        likely = (
            replace(regions.scored(scores), boxes_xyxy=class_xyxy)[scores >= min(MIN_SCORE, scores.max())]
            for class_xyxy, scores in zip(boxes_xyxy, sigmoid(logits), strict=True)
        )
        return [distinct_instances(things, self.rules) for things in likely]

    def _corrected(
        self, logits: np.ndarray, regions: Regions, queries: Sequence[ClassQuery]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The logits and each class's (R, 4) boxes, after the head of the learned classes."""
        boxes_xyxy = [regions.boxes_xyxy] * len(queries)
        numbers = {name: number for number, name in enumerate(self.learned.names if self.learned else ())}
        known = {
            index: numbers[name] for index, query in enumerate(queries) if (name := query.kind.name.lower()) in numbers
        }
        if self.learned and known:
            class_numbers = np.array(list(known.values()), dtype=np.int64)
            outputs = self.learned.run(**head_inputs(regions), priors=logits[list(known)], class_numbers=class_numbers)
            logits[list(known)] = outputs["logits"]
            for index in known:
                boxes_xyxy[index] = outputs["boxes"]
        return logits, boxes_xyxy


def _judged(evidence: Evidence, queries: Sequence[ClassQuery]) -> list[Instances]:
    """Each class's things by the appraiser and the census, from whichever of its wordings fits a region best."""
    evidence.appraisals([one.wording for query in queries for one in query.descriptions])
    found = []
    for query in queries:
        by_wording = evidence.appraisals([one.wording for one in query.descriptions])
        appraisal = Appraisal(*(np.max(part, axis=0) for part in zip(*by_wording, strict=True)))
        if appraisal.logits.max() > _WORTH_COUNTING:
            things = evidence.counted(appraisal, is_said_present=False)
            # The census has learned from one view of a photo. A tile shows a thing again, with a box of another fit.
            found.append(distinct_instances(things, evidence.rules) if evidence.regions.is_tiled else things)
        else:
            found.append(evidence.regions.scored(sigmoid(appraisal.logits))[appraisal.logits.argmax(0, keepdims=True)])
    return found


def priors(evidence: Evidence, queries: Sequence[ClassQuery]) -> np.ndarray:
    """(len(queries), R) calibrated logits, each of the wording that fits the region best."""
    groups = [[wording for one in query.descriptions for wording in (one.wording, *one.kinds)] for query in queries]
    logits = evidence.logits([wording for group in groups for wording in group])
    starts = np.cumsum([0, *map(len, groups[:-1])])
    return SCORE_LINE[0] * np.maximum.reduceat(logits, starts) + SCORE_LINE[1]


def head_inputs(regions: Regions) -> dict[str, np.ndarray]:
    embeddings = regions.matcher().embeddings
    return {"features": regions.features(), "embeddings": embeddings, "boxes_xyxy": regions.boxes_xyxy}


def _chance_described(query: ClassQuery, things: Instances, evidence: Evidence) -> np.ndarray:
    """A thing has to meet all the conditions of one of the class's descriptions, whichever wording found it."""

    def fits(description: Description) -> np.ndarray:
        chances = np.prod([chance_met(condition, things, evidence) for condition in description.conditions], axis=0)
        if evidence.rules.whole_subjects and not all(condition.wanted for condition in description.conditions):
            # A worker's leg has no helmet, so what is denied something must be a whole thing.
            whole = evidence.things(description.wording)
            is_same = iou(things.boxes_xyxy[:, None], whole.boxes_xyxy) > 0.6
            chances = chances * np.minimum(1, 2 * (is_same * whole.scores).max(axis=1))
        return chances

    return np.max([fits(description) for description in query.descriptions if description.conditions], axis=0)


def one_class_each(
    found: Sequence[Instances], queries: Sequence[ClassQuery], thresholds: Sequence[float]
) -> list[Instances]:
    """Where rival classes would report the same box, all but the best lose it, and its score there becomes 0.

    A class whose threshold is 0 asks for every guess, as average precision does, and takes no part.
    """
    # In the order of their names, so that the list's own order decides no tie.
    rivals = sorted(range(len(queries)), key=lambda index: queries[index].kind.name)
    rivals = [index for index in rivals if thresholds[index] > 0 and not queries[index].has_conditions]
    claims = [(index, row) for index in rivals for row in np.flatnonzero(found[index].scores >= thresholds[index])]
    if len({index for index, _ in claims}) < 2:
        return list(found)
    claimed = Instances.joined([found[index][row : row + 1] for index, row in claims])
    won = set(suppress_overlaps(claimed.boxes_xyxy, claimed.scores, _SAME_BOX, len(claims)).tolist())
    scores = [things.scores.copy() for things in found]
    for number, (index, row) in enumerate(claims):
        scores[index][row] *= number in won
    return [things.with_scores(kept).best_first() for things, kept in zip(found, scores, strict=True)]
