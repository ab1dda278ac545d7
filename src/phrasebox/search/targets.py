"""What is searched for: a text, a class or a photo. Each scores all photos cheaply, and a shortlist in full."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from phrasebox.errors import on_item_fault
from phrasebox.model import Model
from phrasebox.scoring.few_shot.features import unit
from phrasebox.scoring.few_shot.nearest import NearestExampleScorer, embeddings_of
from phrasebox.scoring.prompts import first_stage_vector
from phrasebox.scoring.stored import StoredRegions
from phrasebox.search.blocks import Block
from phrasebox.search.weights import SAME_SUBJECT, Weights
from phrasebox.solving.claims import Claim, claims, clarity, unwanted, wanted_groups
from phrasebox.solving.constraints import find
from phrasebox.solving.match import relation_scores
from phrasebox.solving.results import build_result
from phrasebox.solving.scorer import Scorer
from phrasebox.solving.solve import solve
from phrasebox.values.classes import ObjectClass, examples_of
from phrasebox.values.grounding import DECIMALS, Grounding
from phrasebox.values.photo import open_photo
from phrasebox.values.probability import log_odds
from phrasebox.values.query import Query
from phrasebox.values.scene import Scene, layers_of, scene_of, scene_without_pixels

_FIRST_STAGE_CLAIMS = 4  # Each takes a pass over the whole index.
_CHECKS = 600  # The shortlist's photos times the query's things. So many take about half a second.
_LEAST_PRESENCE = 0.25  # For a box. It is lower than in `ground`, since SigLIP 2 has also found that the text fits.


class FirstStage(NamedTuple):
    """For each photo of a block."""

    priority: np.ndarray
    """Higher for those that are to be checked first."""
    bound: np.ndarray
    """The true logit can be no higher."""


class Target(Protocol):
    shortlist: int
    """How many photos are worth checking for a page of hits."""
    threshold: float
    """The least score of a hit, by default."""

    def first_stage(self, block: Block) -> FirstStage: ...

    def logit(self, entry: np.ndarray, cutoff: float) -> float:
        """Once it is known to be under the cut-off, any figure under that will do."""

    def grounding(self, entry: np.ndarray, score: float, file: Path) -> Grounding:
        """The boxes that show why it is a hit. It always shows its likeliest thing, however faint."""


class TextTarget:
    threshold = 0.05

    def __init__(self, query: Query, text_embedding: np.ndarray, weights: Weights, model: Model) -> None:
        """`text_embedding` is SigLIP 2's, (768,)."""
        self._query, self._text_embedding, self._weights, self._model = query, text_embedding, weights, model
        self.shortlist = _CHECKS // max(1, len(query.entities))
        groups = [*([entity] for entity in unwanted(query)), *wanted_groups(query)][:_FIRST_STAGE_CLAIMS]
        entities = [entity for group in groups for entity in group]
        self._vectors = np.array([first_stage_vector(entity.prompt, model.encoder.embed) for entity in entities])
        self._groups = [(group[0].negated, [entity in group for entity in entities]) for group in groups]

    def first_stage(self, block: Block) -> FirstStage:
        priority = bound = self._weights.bound(block.image_cosines(self._text_embedding))
        presence = block.regions.presence(self._vectors) if self._groups else np.zeros(0)
        for is_negated, rows in self._groups:
            seen = presence[rows].max(axis=0)
            claimed = {Claim.ABSENCE: 1 - seen} if is_negated else {Claim.PRESENCE: seen, Claim.CLARITY: clarity(seen)}
            priority = priority - sum(self._weights.cost(*claim) for claim in claimed.items())
        return FirstStage(priority, bound)

    def logit(self, entry: np.ndarray, cutoff: float) -> float:
        logit = self._weights.bound(_image_cosine(entry, self._text_embedding))
        for claim in claims(self._query, self._model.scorer(scene_of_entry(entry, self._model))):
            if (logit := logit - self._weights.cost(*claim)) < cutoff:
                break
        return float(logit)

    def grounding(self, entry: np.ndarray, score: float, file: Path) -> Grounding:
        query, scene = self._query, scene_of_entry(entry, self._model)
        scorer, detector = _with_detector(self._model.scorer(scene), scene, file, self._model)
        likeliest = max(scorer.presence([entity for entity in query.entities if not entity.negated]), default=0)
        least = min(_LEAST_PRESENCE, round(likeliest, DECIMALS))
        thresholds = [1 if entity.negated else least for entity in query.entities]
        estimates = solve(query, scorer, thresholds)
        relations = relation_scores(query, estimates, scorer)
        return build_result(
            self._model.name, scene, query, estimates, relation_scores=relations, match=score, detector=detector
        )


class ClassTarget:
    """A class by its examples, its lesson or its name. A photo scores what its best instance does."""

    shortlist = _CHECKS // 3

    def __init__(self, category: ObjectClass, model: Model) -> None:
        self._model, self._query = model, model.read_classes([category])
        self.threshold = model.few_shot.threshold(category, None)
        self._scorer: Callable[[Scene], Scorer]
        if category.examples:
            like, unlike = (embeddings_of(some, model.encoder, model.encode) for some in examples_of(category))
            self._vector = unit(like.mean(axis=0))
            self._scorer = partial(NearestExampleScorer, like, unlike, self.threshold)
        else:
            self._vector, self._scorer = model.class_vectors([category])[0], model.class_scorer

    def first_stage(self, block: Block) -> FirstStage:
        return FirstStage(block.regions.best_products(self._vector), np.full(len(block.ids), np.inf))

    def logit(self, entry: np.ndarray, cutoff: float) -> float:
        (found,) = find(self._query.entities, self._scorer(scene_of_entry(entry, self._model)))
        return float(log_odds(found.things.scores.max(initial=0)))

    def grounding(self, entry: np.ndarray, score: float, file: Path) -> Grounding:
        scene = scene_of_entry(entry, self._model)
        estimates = solve(self._query, self._scorer(scene), [min(self.threshold, score)])
        return build_result(self._model.name, scene, self._query, estimates)


class PhotoTarget:
    """Photos that are like one as a whole, by the cosine of SigLIP 2's embeddings. Hits have no boxes."""

    shortlist, threshold = _CHECKS, TextTarget.threshold

    def __init__(self, embedding: np.ndarray, model: Model) -> None:
        self._embedding, self._model = embedding, model

    def first_stage(self, block: Block) -> FirstStage:
        logits = SAME_SUBJECT.logits(block.image_cosines(self._embedding))
        return FirstStage(logits, logits)

    def logit(self, entry: np.ndarray, cutoff: float) -> float:
        return float(SAME_SUBJECT.logits(_image_cosine(entry, self._embedding)))

    def grounding(self, entry: np.ndarray, score: float, file: Path) -> Grounding:
        return build_result(self._model.name, scene_of_entry(entry, self._model), Query(""), [])


def _image_cosine(entry: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    return np.einsum("e,e", entry["image_embedding"].astype(np.float32), embedding)


def _with_detector(scorer: Scorer, scene: Scene, file: Path, model: Model) -> tuple[Scorer, str | None]:
    """With the detector's name. It needs pixels, so it ranks nothing, and boxes only a hit whose photo is at hand."""
    with on_item_fault():
        if model.detector:
            with_pixels = scene_of(open_photo(file), scene.encoder, layers_of(scene).known[scene.encoder])
            return model.names.with_detector(scorer, with_pixels), model.detector_name
    return scorer, None


def scene_of_entry(entry: np.ndarray, model: Model) -> Scene:
    width, height = entry["size"].tolist()
    return scene_without_pixels(width, height, model.encoder.name, StoredRegions.of(entry))
