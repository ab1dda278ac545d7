"""Runs the rescoring head, which scores regions with a prompt's colour and its look-alike nouns in mind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.files import reading
from phrasebox.language import lexicon
from phrasebox.language.entities import noun_type
from phrasebox.runtime.batches import batched
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder, Run
from phrasebox.runtime.memo import REMEMBERED_RUNS, Recent
from phrasebox.scoring.prompts import COLOURS, Embed, bare_noun, rescoring_texts, words_of

KIND = "appraiser"
"""The head's name in a model folder."""
PROMPT_INPUTS = ("queries", "colours", "kinds")
_DOUBTFUL_LOGIT = -2.5  # Chosen on Flickr30k's val and the tuning cases of benchmarks/behaviour.py.
_PROMPTS_PER_RUN = 50  # More are slower for each, since they outgrow the processor's cache.


class Rescored(NamedTuple):
    """For one prompt on one photo."""

    logits: np.ndarray
    """(R,): that each region is one such thing."""
    presence_logit: float
    network_logit: float
    """The head's own part of `presence_logit`, which is what the learned NMS was trained to read."""

    def or_better(self, other: "Rescored") -> "Rescored":
        """The higher of each logit, for a thing that either prompt may name."""
        logits, presence_logit = np.maximum(self.logits, other.logits), max(self.presence_logit, other.presence_logit)
        return Rescored(logits, presence_logit, max(self.network_logit, other.network_logit))


@dataclass(frozen=True)
class Rescorer:
    nouns: tuple[str, ...]
    """The head's bank of common nouns, in the order of its weights."""
    run: Run

    def __call__(self, regions: Regions, prompts: Sequence[str], embed: Embed) -> list[Rescored]:
        rescored: list[Rescored] = []
        for some in map(tuple, batched(prompts, _PROMPTS_PER_RUN)):
            asked = self._recent_inputs.get((some, embed), partial(self.prompt_inputs, some, embed))
            outputs = self.run(**photo_inputs(regions), **asked)
            # The head doubts things that its photos seldom had, however plain. So presence gains by as much as the
            # detector's best logit is over a doubtful one, unless the prompt has a colour, which the detector ignores.
            gains = (outputs["detector_logits"] - _DOUBTFUL_LOGIT).clip(min=0) * ~asked["colours"].any(axis=1)
            network_logits = outputs["presence_logits"]
            rescored += map(Rescored, outputs["logits"], (network_logits + gains).tolist(), network_logits.tolist())
        return rescored

    def prompt_inputs(self, prompts: Sequence[str], embed: Embed) -> dict[str, np.ndarray]:
        hyponyms = np.zeros((len(prompts), len(self.nouns)), np.float32)
        for row, prompt in enumerate(prompts):
            if places := self._hyponyms.get(bare_noun(prompt)):
                hyponyms[row, places] = 1
        vectors = embed([text for prompt in prompts for text in rescoring_texts(prompt)])
        return {
            "queries": vectors.reshape(len(prompts), 2, -1),
            "colours": np.array([_named_colours(prompt) for prompt in prompts], np.float32),
            "kinds": hyponyms,
        }

    @cached_property
    def _recent_inputs(self) -> Recent[tuple[tuple[str, ...], Embed], dict[str, np.ndarray]]:
        """The same arrays for a list that is put to many photos, so that the steps on prompts alone run once."""
        return Recent(REMEMBERED_RUNS)

    @cached_property
    def _hyponyms(self) -> dict[str, list[int]]:
        """By a general word, their places in the bank."""
        places = {
            word: [self.nouns.index(noun) for noun in nouns if noun in self.nouns]
            for word, nouns in lexicon.HYPONYMS.items()
        }
        return places | {word: list(range(len(self.nouns))) for word in lexicon.ANYTHING}


def noun_bank(folder: ModelFolder) -> tuple[str, ...]:
    with reading(folder.path / SETTINGS_FILE):
        return tuple(map(str, folder.settings["nouns"]))


def photo_inputs(regions: Regions) -> dict[str, np.ndarray]:
    average = {f"average_{name}": part for name, part in regions.average.arrays().items()}
    return {**regions.matcher().arrays(), **average, "boxes_xyxy": regions.boxes_xyxy}


def graph_inputs(regions: Regions, rescored: Sequence[Rescored]) -> dict[str, np.ndarray]:
    """For the context graph: (N, R) logits in the order of `Regions.network_inputs`, and (N,) presence logits."""
    assert regions.cells is not None
    logits = np.array([one.logits for one in rescored], np.float32).reshape(len(rescored), len(regions.cells))
    presence_logits = np.array([one.presence_logit for one in rescored], np.float32)
    return {"appraisals": logits[:, np.argsort(regions.cells)], "appraised_presence": presence_logits}


@lru_cache(maxsize=8192)
def _named_colours(prompt: str) -> tuple[bool, ...]:
    """For each of COLOURS. In "a white man" the colour is not that of the box, so it counts for no people."""
    *modifiers, last = words_of(prompt.replace("grey", "gray").replace("-and-", " "))
    return tuple(colour in modifiers and noun_type(last) != "people" for colour in COLOURS)
