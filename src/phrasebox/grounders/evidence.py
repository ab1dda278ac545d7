"""What the detector sees of a phrase in one photo: its score for each region, and the distinct things of that kind."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from phrasebox.grounders.census import RunCensus, census_inputs, contenders
from phrasebox.grounders.distinct import MAX_INSTANCES, distinct_instances
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.rules import Rules
from phrasebox.language import lexicon
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

_COLOURS = sorted(lexicon.COLOURS - {"grey"} | {"orange"})
_NOUNS = sorted({*lexicon.EVERYDAY, *(kind for kinds in lexicon.KINDS.values() for kind in kinds)})
_ANYTHING = lexicon.STANDS_FOR_NOUN | {"object", "item"}
SEEN_LOGIT = -3.2  # Near the logit at which `similarity` takes a thing to be present.
_HALF_LIKELY = 0.27  # Without a census: the share of the best box's odds at which another is as likely a thing as not.
_SAME_MEANING = 0.9  # The cosine from which two wordings are taken for synonyms.


class Evidence:
    """It remembers its answers, so a caption that repeats itself costs no more than its distinct phrases."""

    def __init__(self, source: RegionSource, regions: Regions, rules: Rules, census: RunCensus | None = None) -> None:
        self.source, self.regions, self.rules = source, regions, rules
        self._census = census
        self._logits: dict[str, np.ndarray] = {}
        self._things: dict[str, Instances] = {}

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
            logits = self.kind_logits(wording)
            if self._census:
                boxes = contenders(self.regions, logits, MAX_INSTANCES)
                inputs = census_inputs(self.regions, boxes, logits, self.other_noun_logits(wording))
                found = boxes.with_scores(sigmoid(self._census(**inputs)["logits"][0]))
            else:
                found = self.regions.scored(np.exp(logits - logits.max()))
                found = distinct_instances(found[found.scores > _HALF_LIKELY / 10], self.rules)
                found = found.with_scores(chance_seen(SEEN_LOGIT + np.log(found.scores / _HALF_LIKELY)))
            self._things[wording] = found.with_scores(found.scores / found.scores.max()).best_first()
        return self._things[wording]

    def kind_logits(self, wording: str) -> np.ndarray:
        """(R,) for a wording; for a general word such as "animal", the best of the word's and its kinds'."""
        if wording in _ANYTHING:
            return self.noun_logits.max(axis=0)
        kinds = [_NOUNS.index(kind) for kind in lexicon.KINDS.get(wording, ())]
        (logits,) = self.logits([wording])
        return np.maximum(logits, self.noun_logits[kinds].max(axis=0)) if kinds else logits

    def other_noun_logits(self, wording: str) -> np.ndarray:
        """(R,): the best of the common nouns that mean something else."""
        cosines = np.einsum("ne,e->n", self._noun_vectors, self.vectors([wording])[0])
        same = {*wording.split(), *lexicon.KINDS.get(wording, ())}
        return self.noun_logits[(cosines < _SAME_MEANING) & [noun not in same for noun in _NOUNS]].max(axis=0)

    @cached_property
    def _noun_vectors(self) -> np.ndarray:
        return self.source.embed([f"a photo of a {noun}" for noun in _NOUNS])

    @cached_property
    def noun_logits(self) -> np.ndarray:
        return self.regions.logits(self._noun_vectors)

    def vectors(self, wordings: Sequence[str]) -> np.ndarray:
        """(len(wordings), E) unit vectors, which do not depend on the photo."""
        names = [re.sub(r"^(an?|the) (?=.)", "", wording) for wording in wordings]
        vectors = self.source.embed([template.format(name) for name in names for template in self.rules.templates])
        vectors = vectors.reshape(len(names), len(self.rules.templates), -1).sum(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def is_general(wording: str) -> bool:
    return wording in lexicon.KINDS or wording in _ANYTHING


def chance_seen(logits: np.ndarray | float) -> np.ndarray:
    """The probability that a box with this logit holds the thing."""
    return sigmoid(3 * (logits - SEEN_LOGIT))


def _recoloured(wording: str) -> list[str]:
    words = wording.replace("grey", "gray").split()
    named = [position for position, word in enumerate(words[:-1]) if word in _COLOURS]
    if len(named) != 1:
        return []
    return [" ".join([*words[: named[0]], colour, *words[named[0] + 1 :]]) for colour in _COLOURS]
