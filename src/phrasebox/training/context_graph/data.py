"""Annotated photos, parsed and encoded once, and the batches that the context graph network learns from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from phrasebox.datasets.example import Example
from phrasebox.encoders.regions import Regions
from phrasebox.encoders.source import RegionSource
from phrasebox.evaluation import absent
from phrasebox.grounding.graph_inputs import query_pairs, text_inputs
from phrasebox.language import lexicon
from phrasebox.language.entities import describe, with_prompt
from phrasebox.language.inflection import singular
from phrasebox.language.parser import FindPhrases, parse_spans, parse_text
from phrasebox.language.word_states import WordEncoder, predicate_words
from phrasebox.networks.context_graph.proposals import PhotoTensors
from phrasebox.progress import Skipped, progress
from phrasebox.scoring import rescoring
from phrasebox.scoring.prompts import graph_texts, texts_read
from phrasebox.training.context_graph.expressions import made_up, mirror_words
from phrasebox.training.text_vectors import TextVectors
from phrasebox.values.boxes import enclosing, mirrored
from phrasebox.values.photo import open_photo
from phrasebox.values.query import Entity, Query

_MADE_UP_PER_STEP = 3
_ABSENT_PER_STEP = 6
_MAX_INSTANCES = 12
_LOOK_ALIKE = 0.8  # The cosine between two nouns' queries above which one may well stand for the other.


@dataclass(frozen=True)
class Caption:
    query: Query
    boxes_xyxy: tuple[np.ndarray, ...]
    """For each phrase its (I, 4) true boxes as fractions. I is 0 where it has no label."""
    absent: tuple[Entity, ...] = ()
    """The phrases whose things the annotation says are not there."""


@dataclass(frozen=True)
class PhotoItem:
    photo_id: str
    path: Path
    source: RegionSource
    captions: list[tuple[Caption, Caption]]
    """Each as it is, and as it reads of the mirrored photo."""
    made_up: list[tuple[Caption, Caption]]
    named: set[str]
    """Every word of the captions, in the singular."""
    unrelated: list[Entity]
    """Absent things that are unlike anything in the captions, as `evaluate` asks for them."""
    rehearsed: list[tuple[Caption, Caption]] = field(default_factory=list)
    """In fine-tuning: sentences that the starting model has boxed."""

    @property
    def annotated_absent(self) -> list[Entity]:
        return [entity for caption, _ in self.captions for entity in caption.absent]

    def regions(self) -> Regions:
        return self.source.encode(open_photo(self.path))


@dataclass(frozen=True)
class Batch:
    photos: list[PhotoTensors]
    text: dict[str, np.ndarray]
    labels: dict[str, np.ndarray]
    phrase_counts: list[int]
    edge_counts: list[int]
    rescored_logits: list[np.ndarray]
    """Each photo's (phrases, R) logits from the rescoring head, for a network that reads them."""


def read_photos(
    photos: Sequence[tuple[list[Example], RegionSource]], find: FindPhrases, rng: np.random.Generator | None
) -> list[PhotoItem]:
    """Encode each photo into its source's store and parse its captions. With `rng`, made-up captions are added."""
    items, skipped = [], Skipped("photos or captions")
    for examples, source in progress(photos, "Encoding", unit="photo"):
        first = examples[0]
        assert first.photo is not None
        with skipped.on_fault():
            source.encode(open_photo(first.photo))
            if captions := _captions(examples, find, skipped):
                extra = _captions(made_up(examples, rng), find, Skipped("made-up captions")) if rng else []
                texts = absent.absent_phrases(examples)[0]
                unrelated = [with_prompt(describe((0, 0), range(0), text.split())) for text in texts]
                named = absent.caption_words(examples)
                items.append(PhotoItem(first.photo_id, first.photo, source, captions, extra, named, unrelated))
    skipped.report(is_any_left=any(map(_boxed, items)), otherwise="no photo with a boxed phrase could be read")
    return items


def _captions(examples: Sequence[Example], find: FindPhrases, skipped: Skipped) -> list[tuple[Caption, Caption]]:
    pairs = []
    for example in examples:
        with skipped.on_fault(f"a caption of {example.photo_id}"):
            caption, swapped = _caption(example, find), mirror_words(example)
            other = caption if swapped is example else _caption(swapped, find)
            if caption and other:
                pairs.append((caption, replace(other, boxes_xyxy=tuple(map(mirrored, other.boxes_xyxy)))))
    return pairs


def _caption(example: Example, find: FindPhrases) -> Caption | None:
    boxes = [example.fractions(np.reshape(target.boxes_xyxy, (-1, 4))).clip(0, 1) for target in example.targets]
    if not any(target.boxes_xyxy or target.absent for target in example.targets):
        return None
    if not example.referring:
        query = parse_spans(example.caption, [target.span for target in example.targets]).affirmed()
        # A negated thing has no box by rule, though the photo may hold one.
        pairs = zip(query.entities, example.targets, strict=True)
        return Caption(
            query, tuple(boxes), tuple(entity for entity, target in pairs if target.absent and not entity.negated)
        )
    query = parse_text(example.caption, find).affirmed()
    # In RefCOCO "red shirt" means its wearer. Learning that would put every shirt's box around a person.
    if query.main is None or query.entities[query.main].type in ("clothing", "bodyparts"):
        return None
    return Caption(query, tuple(boxes[0][: int(index == query.main)] for index in range(len(query.entities))))


class Batcher:
    """Holds the vectors of every text of the items, since the frozen encoders would otherwise rerun each epoch."""

    def __init__(
        self,
        train: Sequence[PhotoItem],
        val: Sequence[PhotoItem],
        words: WordEncoder,
        rescorer: rescoring.Rescorer | None = None,
    ) -> None:
        self.rescorer = rescorer
        items = [*train, *val]
        pairs = (pair for item in items for pair in item.captions + item.made_up + item.rehearsed)
        queries = [caption.query for pair in pairs for caption in pair]
        passages = {query.texts(passage) for query in queries for passage in query.passages} | {("with",)}
        passages |= {predicate_words(relation.predicate) for query in queries for relation in query.relations}
        self._words = {texts: words.encode([texts])[0] for texts in progress(passages, "Reading", unit="sentence")}
        entities = [entity for query in queries for entity in query.entities]
        entities += [entity for item in items for entity in item.unrelated]
        texts = texts_read(entities) if rescorer else [text for one in entities for text in graph_texts(one)]
        self._embed = TextVectors(items[0].source)
        self._embed(texts)
        reserved = {absent.noun_of(text) for text in absent.PLAIN}
        self._pool = [entity for item in train for entity in _boxed(item) if singular(entity.noun) not in reserved]

    def training_batch(self, items: Sequence[PhotoItem], mirror: bool, rng: np.random.Generator) -> Batch:
        sides = [int(mirror and rng.random() < 0.5) for _ in items]
        captions = []
        for item, side in zip(items, sides, strict=True):
            extra = [item.made_up[index] for index in rng.permutation(len(item.made_up))[:_MADE_UP_PER_STEP]]
            extra += [item.rehearsed[rng.integers(len(item.rehearsed))]] if item.rehearsed else []
            captions.append([pair[side] for pair in item.captions + extra])
        return self._batch(items, captions, sides, [self._absent(item, rng) for item in items])

    def val_batch(self, items: Sequence[PhotoItem]) -> Batch:
        captions = [[caption for caption, _ in item.captions] for item in items]
        return self._batch(
            items, captions, [0] * len(items), [item.annotated_absent + item.unrelated for item in items]
        )

    def _batch(
        self, items: Sequence[PhotoItem], captions: list[list[Caption]], sides: list[int], missing: list[list[Entity]]
    ) -> Batch:
        flat = [caption for photo_captions in captions for caption in photo_captions]
        text = text_inputs([caption.query for caption in flat], self._word_states, self._embed)
        if fewest := min(map(len, missing)):
            text["absent_queries"] = np.stack([query_pairs(entities[:fewest], self._embed) for entities in missing])
        edge_counts = [sum(len(caption.query.relations) for caption in photo_captions) for photo_captions in captions]
        edge_counts[0] += len(text["edges"]) - sum(edge_counts)  # The edge between no phrases, if there is one.
        truth = [boxes for caption in flat for boxes in caption.boxes_xyxy]
        labels = {
            "instances_xyxy": np.stack([_padded(boxes) for boxes in truth]),
            "labelled": np.array([len(boxes) > 0 for boxes in truth], dtype=np.float32),
        }
        phrase_counts = [sum(len(caption.boxes_xyxy) for caption in photo_captions) for photo_captions in captions]
        regions = [
            item.regions().mirrored() if side else item.regions() for item, side in zip(items, sides, strict=True)
        ]
        logits, presence = self._rescored(regions, captions, [entities[:fewest] for entities in missing])
        return Batch(list(map(_photo_tensors, regions)), text | presence, labels, phrase_counts, edge_counts, logits)

    def _rescored(
        self, regions: Sequence[Regions], captions: list[list[Caption]], missing: list[list[Entity]]
    ) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
        """Each photo's logits from the rescoring head, and the presence logits of its phrases and absent ones."""
        if not self.rescorer:
            return [], {}
        logits, present, absent = [], [], []
        for photo, photo_captions, its_absent in zip(regions, captions, missing, strict=True):
            entities = [entity for caption in photo_captions for entity in caption.query.entities]
            inputs = rescoring.graph_inputs(
                photo, self.rescorer(photo, [one.prompt for one in entities + its_absent], self._embed)
            )
            logits.append(inputs["appraisals"][: len(entities)])
            present.append(inputs["appraised_presence"][: len(entities)])
            absent.append(inputs["appraised_presence"][len(entities) :])
        return logits, {"appraised_presence": np.concatenate(present), "appraised_absent": np.concatenate(absent)}

    def _absent(self, item: PhotoItem, rng: np.random.Generator) -> list[Entity]:
        annotated = item.annotated_absent
        found = [annotated[index] for index in rng.permutation(len(annotated))[: _ABSENT_PER_STEP - 2]]
        found += self._unmentioned(item, rng)
        return [found[index % len(found)] for index in range(_ABSENT_PER_STEP)] if found else []

    def _unmentioned(self, item: PhotoItem, rng: np.random.Generator) -> list[Entity]:
        """Phrases of other photos that are most likely absent from this one.

        Captions leave out much that is there, so where there are people, no person, garment or body part counts.
        """
        boxed = _boxed(item)
        if not self._pool or not boxed:
            return []
        nouns = self._embed([graph_texts(entity)[1] for entity in boxed])
        types = {entity.type for entity in boxed}
        unsure = {"people", "clothing", "bodyparts"} if types & {"people", "clothing"} else set()
        unsure |= {"bodyparts"} if "animals" in types else set()
        found = []
        for entity in (self._pool[index] for index in rng.integers(len(self._pool), size=20 * _ABSENT_PER_STEP)):
            if entity.type in unsure or singular(entity.noun) in item.named or entity.noun in lexicon.GROUPS:
                continue
            if (nouns * self._embed(graph_texts(entity)[1:])).sum(axis=1).max() < _LOOK_ALIKE:
                found.append(entity)
            if len(found) == _ABSENT_PER_STEP:
                break
        return found

    def _word_states(self, passages: Sequence[tuple[str, ...]]) -> list[np.ndarray]:
        return [self._words[texts] for texts in passages]


def noun_counts(items: Iterable[PhotoItem]) -> Counter[str]:
    """For each noun, the number of photos in which it has a box."""
    photos = {item.path: {singular(entity.noun) for entity in _boxed(item)} for item in items}
    return Counter(noun for nouns in photos.values() for noun in nouns)


def _boxed(item: PhotoItem) -> list[Entity]:
    pairs = (
        pair for caption, _ in item.captions for pair in zip(caption.query.entities, caption.boxes_xyxy, strict=True)
    )
    return [entity for entity, boxes in pairs if len(boxes)]


def _padded(boxes_xyxy: np.ndarray) -> np.ndarray:
    """A fixed number of boxes with the same merged box."""
    if len(boxes_xyxy) > _MAX_INSTANCES:
        return np.vstack([boxes_xyxy[: _MAX_INSTANCES - 1], enclosing(boxes_xyxy)])
    return np.resize(boxes_xyxy if len(boxes_xyxy) else np.array([0, 0, 1, 1], np.float32), (_MAX_INSTANCES, 4))


def _photo_tensors(regions: Regions) -> PhotoTensors:
    arrays = regions.network_inputs()
    return PhotoTensors(**{name: torch.from_numpy(array.copy()).float() for name, array in arrays.items()})
