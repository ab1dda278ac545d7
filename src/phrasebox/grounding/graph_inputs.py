"""The context graph network's text inputs. Training and grounding both build them here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from phrasebox.language import lexicon
from phrasebox.language.places import hints_among
from phrasebox.language.word_states import EncodeWords, pad_states, predicate_words
from phrasebox.runtime.batches import batched
from phrasebox.scoring.prompts import Embed, graph_texts
from phrasebox.values.query import Entity, Query, Relation

_COUNTS = (None, 1, 2, 3, 4, 5)
HINT_WIDTH = len(lexicon.PLACE_NAMES) + len(_COUNTS)
NO_PHRASE = -1
_MAX_PHRASES = 32  # Of one run. The network's work grows with their square.
_CONTEXT = 20  # The words that a part keeps on either side of its phrases.


def text_inputs(queries: Sequence[Query], words: EncodeWords, embed: Embed) -> dict[str, np.ndarray]:
    """Join queries into one graph with P passages, N phrases and E edges. `ContextGraph.forward` has the shapes.

    A graph without relations gets one edge between no phrases, because ONNX Runtime cannot run on empty tensors.
    """
    passages: list[tuple[str, ...]] = []
    entities: list[Entity] = []
    predicates: list[tuple[str, ...]] = []
    spans, edges = [], []
    for query in queries:
        for entity in query.entities:
            number, passage = next((n, run) for n, run in enumerate(query.passages) if entity.words.start in run)
            start = entity.words.start - passage.start
            spans.append((len(passages) + number, start, start + len(entity.words)))
        edges += [(len(entities) + relation.subject, len(entities) + relation.object) for relation in query.relations]
        predicates += [predicate_words(relation.predicate) for relation in query.relations]
        passages += [query.texts(passage) for passage in query.passages]
        entities += query.entities
    edges, predicates = edges or [(NO_PHRASE, NO_PHRASE)], predicates or [("with",)]
    states, lengths = pad_states(words(passages))
    predicate_states, predicate_lengths = pad_states(words(predicates))
    return {
        "words": states,
        "lengths": lengths,
        "phrase_places": np.array(spans, dtype=np.int64),
        "queries": query_pairs(entities, embed),
        "hints": np.array([_hints(entity.place_hints, entity.count) for entity in entities], dtype=np.float32),
        "edges": np.array(edges, dtype=np.int64),
        "predicate_words": predicate_states,
        "predicate_lengths": predicate_lengths,
        "predicate_hints": np.array([_hints(hints_among(texts), 1) for texts in predicates], dtype=np.float32),
    }


def query_pairs(entities: Sequence[Entity], embed: Embed) -> np.ndarray:
    """(N, 2, E): each phrase as a whole, and one of the things that it names."""
    vectors = embed([text for entity in entities for text in graph_texts(entity)])
    return vectors.reshape(len(entities), 2, vectors.shape[1])


def _hints(place_hints: frozenset[str], count: int | None) -> list[bool]:
    """Antonyms such as left and right lie close together among word vectors, so the network gets them as flags."""
    capped = count and min(count, 5)
    return [place in place_hints for place in lexicon.PLACE_NAMES] + [capped == known for known in _COUNTS]


def parts_of(query: Query) -> Iterator[tuple[list[int], Query]]:
    """A long query in parts, each after the indices of its phrases. A relation between two parts is in neither."""
    if len(query.entities) <= _MAX_PHRASES:
        yield list(range(len(query.entities))), query
        return
    passage_of = {word: passage for passage in query.passages for word in passage}
    in_order = sorted(range(len(query.entities)), key=lambda index: query.entities[index].words.start)
    groups: list[list[int]] = [[]]
    for _, members in groupby(in_order, lambda index: passage_of[query.entities[index].words.start]):
        # A passage is cut only if it is too long by itself.
        for some in batched(list(members), _MAX_PHRASES):
            if len(groups[-1]) + len(some) > _MAX_PHRASES:
                groups.append([])
            groups[-1] += some
    for indices in groups:
        entities = tuple(query.entities[index] for index in indices)
        start, stop = entities[0].words.start - _CONTEXT, max(one.words.stop for one in entities) + _CONTEXT
        touched = dict.fromkeys(passage_of[entity.words.start] for entity in entities)
        passages = tuple(range(max(start, passage.start), min(stop, passage.stop)) for passage in touched)
        numbers = {index: number for number, index in enumerate(indices)}
        relations = tuple(
            Relation(numbers[link.subject], link.predicate, numbers[link.object])
            for link in query.relations
            if link.subject in numbers and link.object in numbers
        )
        yield (indices, replace(query, passages=passages, entities=entities, relations=relations, main=None))
