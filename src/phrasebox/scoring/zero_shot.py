"""The Scorer that learns nothing: OWL-ViT's own logits, calibrated."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from phrasebox.encoders.owlvit_spec import INSTANCE_RIGHT, PERSON_RIGHT, PHRASE_BOX_RIGHT, PHRASE_PRESENT, THING_SEEN
from phrasebox.encoders.regions import Regions
from phrasebox.encoders.source import RegionSource
from phrasebox.language import lexicon
from phrasebox.language.name_forms import FACE, PLATE
from phrasebox.scoring.prompts import ensemble_vectors, in_each_colour, noun_vectors
from phrasebox.solving.scorer import MIN_SCORE, Scorer
from phrasebox.values.boxes import area
from phrasebox.values.instances import Instances
from phrasebox.values.nms import soft_nms
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Entity, Quantifier

_COLOUR_PENALTY = 2  # What a logit loses for each unit by which the same prompt in another colour outscores it.
_EVEN_SHARE = 0.27  # Given that there is such a thing, a box with this share of the best one's odds has a half.
_RECALL_PROMPTS = {FACE: "human face", PLATE: "number plate"}  # With these it finds more.
_ANY_PERSON, _PEOPLE = ("person", "human"), ("person", "man", "woman", "child", "boy", "girl")


class ZeroShotScorer(Scorer):
    """It remembers each prompt's logits, so a caption that repeats itself costs no more than its distinct phrases."""

    def __init__(self, source: RegionSource, regions: Regions) -> None:
        self.source, self.regions = source, regions
        self._logits: dict[str, np.ndarray] = {}
        self._referents: dict[str, Instances] = {}

    def instances(self, entities: Sequence[Entity]) -> list[Instances]:
        self._prepare([reading.prompt for entity in entities for reading in entity.readings])
        classes = [
            [one.prompt for one in entity.readings] for entity in entities if entity.quantifier is Quantifier.EVERY
        ]
        said = dict.fromkeys(entity.prompt for entity in entities if entity.quantifier is not Quantifier.EVERY)
        if new := [prompt for prompt in said if prompt not in self._referents]:
            self._referents.update(zip(new, self._instances_if_present(new), strict=True))
        of_classes = iter(self._class_instances(classes))
        return [
            next(of_classes) if one.quantifier is Quantifier.EVERY else self._referents[one.prompt] for one in entities
        ]

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        return [float(self.candidates(entity).scores.max()) for entity in entities]

    def candidates(self, entity: Entity) -> Instances:
        return self.regions.scored(THING_SEEN.probabilities(self.logits(entity.prompt)))

    def phrase_scores(self, texts: Sequence[str]) -> list[tuple[float, Instances]]:
        """For each of a caption's phrases, word for word: its presence, and how likely each region is its box."""
        return [
            (
                float(PHRASE_PRESENT.probabilities(logits.max())),
                self.regions.scored(PHRASE_BOX_RIGHT.probabilities(logits.max()) * np.exp(logits - logits.max())),
            )
            for logits in self.regions.logits(self.source.embed(texts))
        ]

    def graph_inputs(self, entities: Sequence[Entity]) -> dict[str, np.ndarray]:
        """What the context graph's network reads of the photo."""
        return self.regions.network_inputs()

    def recall_logits(self, prompt: str) -> np.ndarray:
        """(R,) calibrated logits, for `high_recall`."""
        return INSTANCE_RIGHT.logits(self.logits(_RECALL_PROMPTS.get(prompt, prompt)))

    def logits(self, prompt: str) -> np.ndarray:
        """(R,). A general word such as "animal" gets the best of its own logit and its hyponyms'."""
        if prompt in lexicon.ANYTHING:
            return self._any_noun_logits
        (logits,) = self.own_logits([prompt])
        return np.maximum(logits, self._best_of(lexicon.HYPONYMS[prompt])) if prompt in lexicon.HYPONYMS else logits

    def own_logits(self, prompts: Sequence[str]) -> list[np.ndarray]:
        """(R,) for each. The detector scores any vest well for "yellow vest", so the other colours compete."""
        if new := [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._logits]:
            groups = [[prompt, *in_each_colour(prompt)] for prompt in new]
            logits = self.regions.logits(ensemble_vectors(list(chain(*groups)), self.source.embed))
            for prompt, rows in zip(new, np.split(logits, np.cumsum(list(map(len, groups)))[:-1]), strict=True):
                self._logits[prompt] = rows[0] - _COLOUR_PENALTY * (rows.max(axis=0) - rows[0])
        return [self._logits[prompt] for prompt in prompts]

    def person_features(self) -> np.ndarray:
        """(R, 3): the log of the odds summed over the words for people, the box's log area, and 1.

        The detector shares a person out among those words, so each alone scores too low.
        """
        log_odds = np.logaddexp.reduce(INSTANCE_RIGHT.logits(np.array(self.own_logits(_PEOPLE))))
        return np.column_stack([log_odds, np.log(area(self.regions.boxes_xyxy) + 1e-5), np.ones_like(log_odds)])

    @cached_property
    def _any_noun_logits(self) -> np.ndarray:
        return self._best_of(lexicon.COMMON_NOUNS)

    def _best_of(self, nouns: Sequence[str]) -> np.ndarray:
        return self.regions.logits(noun_vectors(nouns, self.source.embed)).max(axis=0)

    def _prepare(self, prompts: Sequence[str]) -> None:
        """Scores them all in one run."""
        self.own_logits(prompts)

    def _class_instances(self, classes: Sequence[Sequence[str]]) -> list[Instances]:
        """For each class, by the best of its prompts."""
        scores = (np.max([self._instance_scores(prompt) for prompt in prompts], axis=0) for prompts in classes)
        return [soft_nms(self.regions.scored(row), MIN_SCORE) for row in scores]

    def _instance_scores(self, prompt: str) -> np.ndarray:
        if prompt in _ANY_PERSON:
            return sigmoid((self.person_features() * np.array(PERSON_RIGHT, np.float32)).sum(axis=1))
        return INSTANCE_RIGHT.probabilities(self.logits(prompt))

    def _instances_if_present(self, prompts: Sequence[str]) -> list[Instances]:
        shares = (np.exp(logits - logits.max()) for logits in map(self.logits, prompts))
        kept = (soft_nms(self.regions.scored(row), _EVEN_SHARE / 10) for row in shares)
        return [found.with_scores(sigmoid(THING_SEEN.slope * np.log(found.scores / _EVEN_SHARE))) for found in kept]


def over_regions(scorer: Scorer) -> ZeroShotScorer:
    """For a part that reads the detector's regions itself, and so works with no other detector's Scorer."""
    assert isinstance(scorer, ZeroShotScorer), f"{type(scorer).__name__} has no regions"
    return scorer
