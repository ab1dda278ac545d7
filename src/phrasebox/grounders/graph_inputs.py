"""The context graph network's inputs. Training and grounding both build them here."""

from collections.abc import Callable, Sequence

import numpy as np

from phrasebox.grounders.appraisal import Appraisal, Appraiser, Embed, appraised_wording, texts_of
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.mentions import is_colour, is_crowd
from phrasebox.language.places import hints_among
from phrasebox.language.word_states import pad_states
from phrasebox.values.query import Mention, Query
from phrasebox.values.regions import Regions, TextMatch

_COUNTS = (None, 1, 2, 3, 4, 5)
HINT_WIDTH = len(lexicon.PLACE_NAMES) + len(_COUNTS)
NO_PHRASE = -1
REGION_INPUTS = ("boxes_xyxy", "feature_map", "embeddings", "logit_shift", "logit_scale")
_PREDICATE_WORDS = 16

EncodeWords = Callable[[Sequence[tuple[str, ...]]], list[np.ndarray]]


def region_inputs(regions: Regions) -> dict[str, np.ndarray]:
    """Where a source describes each region in a cell of its map, the network takes them in the order of the cells."""
    if regions.cells is not None and (np.diff(regions.cells) < 0).any():
        regions = regions[np.argsort(regions.cells)]
    text_match = regions.text_match
    if text_match is None:
        assert regions.objectness is not None
        # With no text space, a region's logit for every phrase is its objectness.
        no_embeddings = np.zeros((len(regions.objectness), 0), np.float16)
        text_match = TextMatch(no_embeddings, regions.objectness, np.ones_like(regions.objectness))
    return {"boxes_xyxy": regions.boxes_xyxy, "feature_map": regions.feature_map, **text_match.arrays()}


def appraisals_of(regions: Regions, mentions: Sequence[Mention], appraiser: Appraiser, embed: Embed) -> list[Appraisal]:
    wordings = list(map(appraised_wording, mentions))
    distinct = list(dict.fromkeys(wordings))
    appraisals = dict(zip(distinct, appraiser.appraise(regions, distinct, embed), strict=True))
    return [appraisals[wording] for wording in wordings]


def appraisal_inputs(regions: Regions, appraisals: Sequence[Appraisal]) -> dict[str, np.ndarray]:
    """The appraiser's (N, R) logits, with the regions in the order of `region_inputs`, and its (N,) presence logits."""
    assert regions.cells is not None
    logits = np.array([appraisal.logits for appraisal in appraisals], np.float32)
    return {
        "appraisals": logits.reshape(len(appraisals), len(regions.cells))[:, np.argsort(regions.cells)],
        "appraised_presence": np.array([appraisal.presence_logit for appraisal in appraisals], np.float32),
    }


def texts_read(mentions: Sequence[Mention]) -> list[str]:
    """All that the text tower reads for these phrases."""
    return [text for mention in mentions for text in (*query_texts(mention), *texts_of(appraised_wording(mention)))]


def text_inputs(queries: Sequence[Query], words: EncodeWords, embed: Embed) -> dict[str, np.ndarray]:
    """Join queries into one graph with P passages, N phrases and E edges. `ContextGraph.forward` has the shapes.

    A graph without relations gets one edge between no phrases, because ONNX Runtime cannot run on empty tensors.
    """
    passages: list[tuple[str, ...]] = []
    mentions: list[Mention] = []
    predicates: list[tuple[str, ...]] = []
    spans, edges = [], []
    for query in queries:
        for mention in query.mentions:
            number, passage = next((n, run) for n, run in enumerate(query.passages) if mention.words.start in run)
            start = mention.words.start - passage.start
            spans.append((len(passages) + number, start, start + len(mention.words)))
        edges += [(len(mentions) + relation.subject, len(mentions) + relation.object) for relation in query.relations]
        predicates += [predicate_words(relation.predicate) for relation in query.relations]
        passages += [query.texts(passage) for passage in query.passages]
        mentions += query.mentions
    edges, predicates = edges or [(NO_PHRASE, NO_PHRASE)], predicates or [("with",)]
    states, lengths = pad_states(words(passages))
    predicate_states, predicate_lengths = pad_states(words(predicates))
    return {
        "words": states,
        "lengths": lengths,
        "phrase_places": np.array(spans, dtype=np.int64),
        "queries": query_pairs(mentions, embed),
        "hints": np.array([_hints(mention.place_hints, mention.count) for mention in mentions], dtype=np.float32),
        "edges": np.array(edges, dtype=np.int64),
        "predicate_words": predicate_states,
        "predicate_lengths": predicate_lengths,
        "predicate_hints": np.array([_hints(hints_among(texts), 1) for texts in predicates], dtype=np.float32),
    }


def predicate_words(predicate: str) -> tuple[str, ...]:
    """The last few: they lead to the object, and every edge is padded to the longest."""
    return tuple(predicate.split()[-_PREDICATE_WORDS:]) or ("with",)


def query_pairs(mentions: Sequence[Mention], embed: Embed) -> np.ndarray:
    """(N, 2, E): each phrase as a whole, and one of the things that it names."""
    vectors = embed([text for mention in mentions for text in query_texts(mention)])
    return vectors.reshape(len(mentions), 2, vectors.shape[1])


def query_texts(mention: Mention) -> tuple[str, str]:
    # Position words only confuse the detector. The network gets them as hints.
    wording = " ".join(word for word in mention.wording.split() if word == mention.noun or word not in lexicon.PLACES)
    if is_colour(mention):  # "a man in blue"
        return wording, f"{mention.noun} shirt"
    if mention.noun in lexicon.PLACES and mention.type != "clothing":  # "far left"
        return mention.wording, "person"
    return wording, "person" if is_crowd(mention) else singular(mention.noun)


def _hints(place_hints: frozenset[str], count: int | None) -> list[bool]:
    """Antonyms such as left and right lie close together among word vectors, so the network gets them as flags."""
    capped = count and min(count, 5)
    return [place in place_hints for place in lexicon.PLACE_NAMES] + [capped == known for known in _COUNTS]
