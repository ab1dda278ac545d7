"""The inputs of `networks.appraiser`, which scores regions with a wording's colour and look-alikes in mind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from phrasebox.language import lexicon
from phrasebox.language.mentions import noun_type, one_of
from phrasebox.values.query import Mention
from phrasebox.values.regions import Regions

KIND = "appraiser"
COLOURS = tuple(sorted(lexicon.COLOURS - {"grey"} | {"orange"}))
Embed = Callable[[Sequence[str]], np.ndarray]
_DOUBTFUL_LOGIT = -2.5  # Chosen on Flickr30k's val and the tuning cases of benchmarks/behaviour.py.
_WORDINGS_PER_RUN = 100  # Bounds the memory of one run.


class Appraisal(NamedTuple):
    """Of one wording on one photo."""

    logits: np.ndarray
    """(R,): that each region is one such thing."""
    presence_logit: float
    network_logit: float
    """The network's own part of `presence_logit`, which is what the census has learned to read."""


@dataclass(frozen=True)
class Appraiser:
    nouns: tuple[str, ...]
    """Its bank, in the order of its weights."""
    run: Callable[..., Mapping[str, np.ndarray]]

    def appraise(self, regions: Regions, wordings: Sequence[str], embed: Embed) -> list[Appraisal]:
        appraisals: list[Appraisal] = []
        for first in range(0, len(wordings), _WORDINGS_PER_RUN):
            asked = self.wording_inputs(wordings[first : first + _WORDINGS_PER_RUN], embed)
            outputs = self.run(**photo_inputs(regions), **asked)
            network_logits = outputs["presence_logits"]
            presence_logits = network_logits + _clear_sight(outputs["detector_logits"], asked["colours"])
            appraisals += map(Appraisal, outputs["logits"], presence_logits.tolist(), network_logits.tolist())
        return appraisals

    def wording_inputs(self, wordings: Sequence[str], embed: Embed) -> dict[str, np.ndarray]:
        kinds = np.zeros((len(wordings), len(self.nouns)), np.float32)
        for row, wording in zip(kinds, wordings, strict=True):
            row[self._kinds.get(bare_noun(wording), [])] = 1
        return {
            "queries": embed([text for wording in wordings for text in texts_of(wording)]).reshape(len(kinds), 2, -1),
            "colours": np.array([_named_colours(wording) for wording in wordings], np.float32),
            "kinds": kinds,
        }

    @cached_property
    def _kinds(self) -> dict[str, list[int]]:
        kinds = {
            word: [self.nouns.index(kind) for kind in kinds if kind in self.nouns]
            for word, kinds in lexicon.KINDS.items()
        }
        return kinds | {word: list(range(len(self.nouns))) for word in lexicon.ANYTHING}


def _clear_sight(detector_logits: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(Q,) to add to the presence logits: how far the detector's best logit is over a doubtful one.

    The network doubts things that its photos seldom had, however plain. The detector is no judge of colour.
    """
    return (detector_logits - _DOUBTFUL_LOGIT).clip(min=0) * ~colours.any(axis=1)


def photo_inputs(regions: Regions) -> dict[str, np.ndarray]:
    average = {f"average_{name}": part for name, part in regions.average.arrays().items()}
    return {**regions.matcher().arrays(), **average, "boxes_xyxy": regions.boxes_xyxy}


def appraised_wording(mention: Mention) -> str:
    """One such thing, as a class would name it, so that `ground` and `detect` put the same question."""
    if mention.noun in lexicon.PLACES and mention.type != "clothing":  # "far left"
        return "thing"
    words = one_of(mention).split()
    return " ".join([word for word in words[:-1] if word not in lexicon.PLACES or not mention.place_hints] + words[-1:])


def texts_of(wording: str) -> tuple[str, str]:
    """What the text tower reads for a wording."""
    named = " ".join(_words(wording))
    return f"{'an' if named[0] in 'aeiou' else 'a'} {named}", bare_noun(wording)


@lru_cache(maxsize=8192)
def bare_noun(wording: str) -> str:
    """Without its attributes: "dog" for "small brown dog", but "hot dog" whole."""
    *modifiers, last = _words(wording)
    return " ".join([*(word for word in modifiers if word not in lexicon.ATTRIBUTES), last])


@lru_cache(maxsize=8192)
def _named_colours(wording: str) -> tuple[bool, ...]:
    """A colour before a word for people is not that of their box."""
    *modifiers, last = _words(wording.replace("grey", "gray").replace("-and-", " "))
    return tuple(colour in modifiers and noun_type(last) != "people" for colour in COLOURS)


def _words(wording: str) -> list[str]:
    first, *others = wording.split() or ["thing"]
    return others if first in lexicon.ARTICLES and others else [first, *others]
