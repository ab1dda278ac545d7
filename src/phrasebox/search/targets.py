"""What is searched for: a text or a class. Each gives a rough logit for every photo, and a true one for a few."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.pipeline import Pipeline
from phrasebox.language import lexicon
from phrasebox.model import Model, pipeline_of
from phrasebox.search.blocks import Block
from phrasebox.search.boxes import grounding_of
from phrasebox.search.checks import Part, check, clarity
from phrasebox.search.entries import StoredRegions
from phrasebox.search.request import Request
from phrasebox.search.weights import Weights
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding
from phrasebox.values.scene import scene_without_pixels

_ROUGH_THINGS = 4  # Each takes a pass over the whole index.
_ROUGH_LINE = (1.46, 5.26)  # From the detector's best logit to the odds that the thing is there, as in `similarity`.
_FAINTEST_LOGIT = -5.0
_CHECKS = 600  # Of a thing in a photo: about half a second.
CLASS_SHORTLIST = _CHECKS // 3


class Outlook(NamedTuple):
    """For each photo of a block."""

    promise: np.ndarray
    """Higher for those that are to be checked first."""
    bound: np.ndarray
    """The logit can be no higher."""


class Target(Protocol):
    @property
    def shortlist(self) -> int:
        """How many photos are worth checking for a page of hits."""

    def outlook(self, block: Block) -> Outlook: ...

    def logit(self, entry: np.ndarray, bar: float) -> float:
        """Once it is known to be under the bar, any figure under the bar will do."""

    def grounding(self, entry: np.ndarray, score: float) -> Grounding: ...


class TextTarget:
    def __init__(self, request: Request, sentence: np.ndarray, pipeline: Pipeline) -> None:
        """`sentence` is SigLIP 2's (768,) vector of the request's gist."""
        self._request, self._sentence, self._pipeline = request, sentence, pipeline
        self._weights = Weights.of(request)
        self.shortlist = _CHECKS // max(1, len(request.wordings))
        claims = [(Part.THING, [wanted.phrase for wanted in group]) for group in request.wanted]
        claims = [*((Part.LACK, [phrase]) for phrase in request.lacked), *claims][:_ROUGH_THINGS]
        phrases = [phrase for _, some in claims for phrase in some]
        self._vectors = np.array([self._vector(phrase) for phrase in phrases])
        self._rough = [(part, np.isin(phrases, some)) for part, some in claims]

    def outlook(self, block: Block) -> Outlook:
        promise = bound = self._weights.bound(block.gist_cosines(self._sentence))
        if not self._rough:
            return Outlook(promise, bound)
        logits = block.best_logits(self._vectors, _FAINTEST_LOGIT)
        for part, rows in self._rough:
            seen = sigmoid(_ROUGH_LINE[0] * logits[rows].max(axis=0) + _ROUGH_LINE[1])
            claims = [(part, seen), (Part.CLARITY, clarity(seen))] if part is Part.THING else [(part, 1 - seen)]
            promise = promise - sum(self._weights.cost(*claim) for claim in claims)
        return Outlook(promise, bound)

    def logit(self, entry: np.ndarray, bar: float) -> float:
        logit = self._weights.bound(np.einsum("e,e", entry["gist"].astype(np.float32), self._sentence))
        for part, chance in check(self._request, self._pipeline.decoder.evidence(StoredRegions.of(entry))):
            if (logit := logit - self._weights.cost(part, chance)) < bar:
                break
        return float(logit)

    def grounding(self, entry: np.ndarray, score: float) -> Grounding:
        evidence = self._pipeline.decoder.evidence(StoredRegions.of(entry))
        return grounding_of(self._request, evidence, size_of(entry), self._pipeline.name, score)

    def _vector(self, phrase: int) -> np.ndarray:
        """The detector knows the kinds of a general word, such as "animal", far better than the word."""
        wording = self._request.wordings[phrase]
        names = [wording, *lexicon.KINDS.get(wording, ())]
        total = self._pipeline.grounder.source.embed([f"a {name}" for name in names]).sum(axis=0)
        return total / np.sqrt(np.square(total).sum())


@dataclass(frozen=True)
class ClassTarget:
    """A class that the model was taught, or one by its name. A photo scores what its best instance does."""

    kind: ObjectClass
    model: Model
    vector: np.ndarray
    """(512,), in the space of the regions' embeddings."""
    shortlist = CLASS_SHORTLIST

    @property
    def threshold(self) -> float:
        return pipeline_of(self.model).class_finder.threshold(self.kind, None)

    def outlook(self, block: Block) -> Outlook:
        return Outlook(block.best_products(self.vector), np.full(len(block.ids), np.inf))

    def logit(self, entry: np.ndarray, bar: float) -> float:
        score = np.clip(self._detected(entry, 1).phrases[0].score, 1e-6, 1 - 1e-6)
        return float(np.log(score / (1 - score)))

    def grounding(self, entry: np.ndarray, score: float) -> Grounding:
        """Every hit shows its best instance, even under the class's threshold."""
        return self._detected(entry, min(self.threshold, score))

    def _detected(self, entry: np.ndarray, threshold: float) -> Grounding:
        encoder = pipeline_of(self.model).grounder.source.name
        scene = scene_without_pixels(*size_of(entry), encoder, StoredRegions.of(entry))
        return self.model.detect(scene, [replace(self.kind, threshold=threshold)])


def size_of(entry: np.ndarray) -> tuple[int, int]:
    width, height = entry["size"].tolist()
    return width, height
