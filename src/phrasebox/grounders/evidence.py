"""What is seen of a phrase in one photo: a score for each region, the distinct things, and how two of them stand."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from phrasebox.grounders.appraisal import COLOURS, Appraisal
from phrasebox.grounders.census import census_inputs, contenders
from phrasebox.grounders.distinct import MAX_INSTANCES, distinct_instances
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.judges import Judges
from phrasebox.grounders.relation_inputs import nearest_regions
from phrasebox.grounders.rules import Rules
from phrasebox.language import lexicon
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

_NOUNS = sorted({*lexicon.EVERYDAY, *(kind for kinds in lexicon.KINDS.values() for kind in kinds)})
SEEN_LOGIT = -3.2  # Near the logit at which `similarity` takes a thing to be present.
_HALF_LIKELY = 0.27  # Without a census: the share of the best box's odds at which another is as likely a thing as not.


class Evidence:
    """It remembers its answers, so a caption that repeats itself costs no more than its distinct phrases.

    Without judges, as in `similarity`, the answers come from the detector's own scores.
    """

    def __init__(self, source: RegionSource, regions: Regions, rules: Rules, judges: Judges | None = None) -> None:
        self.source, self.regions, self.rules, self.judges = source, regions, rules, judges
        self._logits: dict[str, np.ndarray] = {}
        self._appraisals: dict[str, Appraisal] = {}
        self._things: dict[str, Instances] = {}

    def appraisals(self, wordings: Sequence[str]) -> list[Appraisal]:
        assert self.judges
        new = [wording for wording in dict.fromkeys(wordings) if wording not in self._appraisals]
        self._appraisals.update(
            zip(new, self.judges.appraiser.appraise(self.regions, new, self.source.embed), strict=True)
        )
        return [self._appraisals[wording] for wording in wordings]

    def remember(self, wording: str, appraisal: Appraisal) -> None:
        self._appraisals[wording] = appraisal

    def presence(self, wording: str) -> float:
        """The probability that the photo has such a thing."""
        if self.judges:
            return float(sigmoid(self.appraisals([wording])[0].presence_logit))
        return float(chance_seen(self.kind_logits(wording).max()))

    def counted(self, appraisal: Appraisal, is_said_present: bool) -> Instances:
        """The census: each box that may be one such thing, with the probability that it is, best first."""
        assert self.judges
        boxes = contenders(self.regions, appraisal.logits, MAX_INSTANCES)
        inputs = census_inputs(self.regions, boxes, appraisal.network_logit, is_said_present)
        return boxes.with_scores(sigmoid(self.judges.census(**inputs)["logits"][0])).best_first()

    def relation_chances(
        self, predicates: Sequence[str], subjects_xyxy: np.ndarray, objects_xyxy: np.ndarray
    ) -> np.ndarray:
        """(E, K, L): whether each of E predicates holds between each of its (E, K, 4) and (E, L, 4) boxes."""
        assert self.judges
        embeddings = self.regions.matcher().embeddings
        logits = self.judges.relation_logits(
            predicates,
            subjects_xyxy=subjects_xyxy,
            subject_looks=embeddings[nearest_regions(self.regions, subjects_xyxy)],
            objects_xyxy=objects_xyxy,
            object_looks=embeddings[nearest_regions(self.regions, objects_xyxy)],
        )
        return sigmoid(logits)

    def logits(self, wordings: Sequence[str]) -> np.ndarray:
        """(len(wordings), R). The detector scores any vest well for "yellow vest", so other colours compete."""
        if new := [wording for wording in dict.fromkeys(wordings) if wording not in self._logits]:
            groups = [[wording, *(_recoloured(wording) if self.rules.colour_rivalry else ())] for wording in new]
            logits = self.regions.logits(self.vectors([wording for group in groups for wording in group]))
            for wording, rows in zip(new, np.split(logits, np.cumsum(list(map(len, groups)))[:-1]), strict=True):
                self._logits[wording] = rows[0] - self.rules.colour_rivalry * (rows.max(axis=0) - rows[0])
        return np.stack([self._logits[wording] for wording in wordings])

    def things(self, wording: str) -> Instances:
        """Each box that may be one such thing, with the probability that it is, given that there is any."""
        if wording not in self._things:
            if self.judges:
                found = self.counted(self.appraisals([wording])[0], is_said_present=True)
            else:
                logits = self.kind_logits(wording)
                found = self.regions.scored(np.exp(logits - logits.max()))
                found = distinct_instances(found[found.scores > _HALF_LIKELY / 10], self.rules)
                found = found.with_scores(chance_seen(SEEN_LOGIT + np.log(found.scores / _HALF_LIKELY)))
            self._things[wording] = found.with_scores(found.scores / found.scores.max()).best_first()
        return self._things[wording]

    def kind_logits(self, wording: str) -> np.ndarray:
        """(R,) for a wording; for a general word such as "animal", the best of the word's and its kinds'."""
        if wording in lexicon.ANYTHING:
            return self.noun_logits.max(axis=0)
        kinds = [_NOUNS.index(kind) for kind in lexicon.KINDS.get(wording, ())]
        (logits,) = self.logits([wording])
        return np.maximum(logits, self.noun_logits[kinds].max(axis=0)) if kinds else logits

    @cached_property
    def noun_logits(self) -> np.ndarray:
        return self.regions.logits(self.source.embed([f"a photo of a {noun}" for noun in _NOUNS]))

    def vectors(self, wordings: Sequence[str]) -> np.ndarray:
        """(len(wordings), E) unit vectors, which do not depend on the photo."""
        names = [re.sub(r"^(an?|the) (?=.)", "", wording) for wording in wordings]
        vectors = self.source.embed([template.format(name) for name in names for template in self.rules.templates])
        vectors = vectors.reshape(len(names), len(self.rules.templates), -1).sum(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def is_general(wording: str) -> bool:
    return wording in lexicon.KINDS or wording in lexicon.ANYTHING


def chance_seen(logits: np.ndarray | float) -> np.ndarray:
    """The probability that a box with this logit holds the thing."""
    return sigmoid(3 * (logits - SEEN_LOGIT))


def _recoloured(wording: str) -> list[str]:
    words = wording.replace("grey", "gray").split()
    named = [position for position, word in enumerate(words[:-1]) if word in COLOURS]
    if len(named) != 1:
        return []
    return [" ".join([*words[: named[0]], colour, *words[named[0] + 1 :]]) for colour in COLOURS]
