"""Sentences about a photo's everyday things, boxed by the model that fine-tuning starts from.

A user's data names few categories, and a network that sees nothing else forgets the rest. Learning its own earlier
answers beside the new ones keeps them, and needs none of the data that it was first trained on.
It forgets far less than pulling the weights back towards the start does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.grounding.context_graph import GraphGrounder
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import plural
from phrasebox.language.parser import parse_spans
from phrasebox.progress import progress
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.results import Estimate
from phrasebox.training.context_graph.data import Caption, PhotoItem
from phrasebox.values.boxes import enclosing, iou, mirrored
from phrasebox.values.query import Query

_COMMON_NOUNS, _SEEN_NOUNS = 200, 30
_SENTENCES, _PHRASES = 6, 4
_LEAST_SCORE = 0.3
_GARMENT_LINKS = ("in", "wearing")
_LINKS = ("with", "near", "on", "and", "stands in", "plays with", "sits by", "holding", "in front of")


def with_rehearsal(
    items: Sequence[PhotoItem],
    teacher: GraphGrounder,
    scorer_of: Callable[[Regions], ZeroShotScorer],
    rng: np.random.Generator,
) -> list[PhotoItem]:
    """The items with `rehearsed` filled in. A teacher that has no counts of its nouns leaves it empty."""
    counts = teacher.decision.familiar
    if not counts:
        return list(items)
    common = sorted(counts, key=lambda noun: -counts[noun])[:_COMMON_NOUNS]
    filled = []
    for item in progress(items, "Rehearsing", unit="photo"):
        scorer = scorer_of(item.regions())
        presence = np.array([present for present, _ in scorer.phrase_scores(common)])
        likeliest = [common[index] for index in np.argsort(-presence)[:_SEEN_NOUNS]]
        # The user's captions may be correcting the model on the nouns that they name, so those are left out.
        seen = {noun: counts[noun] for noun in likeliest if noun not in item.named}
        sentences = [_sentence(seen, rng) for _ in range(_SENTENCES)] if seen else []
        filled.append(replace(item, rehearsed=[_boxed_by(teacher, scorer, query) for query in sentences]))
    return filled


def _sentence(counts: dict[str, int], rng: np.random.Generator) -> Query:
    """A few of these nouns, the commoner more often. It has the form of a caption, and need not make sense."""
    weights = np.sqrt(list(counts.values()))
    nouns = rng.choice(list(counts), min(_PHRASES, len(counts)), replace=False, p=weights / weights.sum()).tolist()
    text, spans = "", []
    for noun in sorted(nouns, key=lambda noun: noun_type(noun) not in ("people", "animals")):
        if text:
            text += f" {rng.choice(_GARMENT_LINKS if noun_type(noun) == 'clothing' else _LINKS)} "
        phrase = rng.choice([f"a {noun}", f"the {noun}", plural(noun), f"two {plural(noun)}"], p=[0.5, 0.25, 0.15, 0.1])
        spans.append((len(text), len(text) + len(phrase)))
        text += str(phrase)
    return parse_spans(text, spans)


def _boxed_by(teacher: GraphGrounder, scorer: ZeroShotScorer, query: Query) -> tuple[Caption, Caption]:
    boxes_xyxy = tuple(_label(estimate).astype(np.float32) for estimate in teacher.estimate(scorer, query, 1))
    return Caption(query, boxes_xyxy), Caption(query, tuple(map(mirrored, boxes_xyxy)))


def _label(estimate: Estimate) -> np.ndarray:
    """(I, 4): no box for a doubtful answer, and a group's members where they fill its box."""
    best, members_xyxy = estimate.candidates[:1], estimate.instances.boxes_xyxy
    if best.scores[0] < _LEAST_SCORE:
        return np.zeros((0, 4))
    return members_xyxy if iou(enclosing(members_xyxy), best.boxes_xyxy[0]) > 0.8 else best.boxes_xyxy
