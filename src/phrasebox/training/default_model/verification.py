"""Fit the verification head on boxes of which some words are true, and on like boxes of which they are not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from phrasebox.errors import on_item_fault
from phrasebox.evaluation import absent
from phrasebox.evaluation.statistics import balanced_weights, fit_weights
from phrasebox.language.attributes import is_participle
from phrasebox.language.entities import describe, with_prompt
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.networks.verification_head import FEATURES, VerificationHead
from phrasebox.progress import progress
from phrasebox.runtime.hub import EMBEDDINGS
from phrasebox.scoring.heads import Heads, HeadsScorer
from phrasebox.scoring.verification import Question
from phrasebox.training.default_model.heads import write_head
from phrasebox.training.default_model.prompts import CaptionPrompts, ClassPrompts, LabelledPrompt
from phrasebox.training.default_model.samples import Annotated, Samples
from phrasebox.values.boxes import area
from phrasebox.values.query import Entity

_PER_TEXT = 4  # Or "young boy" and "little girl" would be most of the data.
_FALSE_PER_TRUE = 2
_LEAST_PRESENCE = 0.3  # Below it the detector rejects the noun itself, and this head is not needed.
# The odds that what people say of a photo is true. With these, over nine in ten true phrases keep their boxes.
_PRIOR_ODDS = {Question.DESCRIPTION: 4, Question.NOUN: 10}


class Case(NamedTuple):
    text: str
    baseline: str
    box_xyxy: np.ndarray
    is_true: bool


Cases = dict[Path, list[Case]]
"""By photo."""


@dataclass(frozen=True)
class _Thing:
    photo: Path
    entity: Entity
    box_xyxy: np.ndarray
    stems: set[str]
    """Of every word of the photo's captions."""


def train_verification_head(samples: Samples, heads: Heads, find: FindPhrases, out: Path) -> None:
    rng, captioned = np.random.default_rng(0), samples.captioned[::3]
    described = _from_other_photos(captioned, rng) | _from_the_same_photo(samples, find)
    cases = {Question.DESCRIPTION: described, Question.NOUN: _nouns(samples, heads, captioned[::4], rng)}
    inputs = {question: _head_inputs(samples, some) for question, some in cases.items()}
    network = VerificationHead()
    network.average.copy_(inputs[Question.DESCRIPTION]["boxes"].mean(0))
    for question, some in cases.items():
        truth = np.array([case.is_true for of_photo in some.values() for case in of_photo])
        features = np.column_stack([network.features(**inputs[question]).numpy(), np.ones(len(truth))])
        *weights, bias = fit_weights(features, truth, np.zeros(FEATURES + 1), balanced_weights(truth))
        network.out.weight.data[question] = torch.tensor(weights)
        network.out.bias.data[question] = bias + np.log(_PRIOR_ODDS[question])
    job = "Says whether a box shows what a text says, from SigLIP 2's embeddings of the two."
    write_head(out, network, "Verification head", job, {}, [EMBEDDINGS])


def _head_inputs(samples: Samples, cases: Cases) -> dict[str, torch.Tensor]:
    """With a row for each case."""
    rows = []
    for path, of_photo in progress(cases.items(), "Embedding", unit="photo"):
        embeddings = samples.embeddings(path)
        embeddings.of_boxes(np.array([case.box_xyxy for case in of_photo]))  # In one run.
        rows += [embeddings.head_inputs(case.text, case.baseline, case.box_xyxy[None]) for case in of_photo]
    return {name: torch.tensor(np.concatenate([row[name] for row in rows])) for name in rows[0]}


def _from_other_photos(photos: Sequence[Annotated], rng: np.random.Generator) -> Cases:
    """A text is false of the same noun in a photo whose five captions lack its words. So each text is on both sides."""
    by_noun = defaultdict(list)
    for thing in (thing for photo in photos for thing in _things(photo)):
        by_noun[thing.entity.prompt.split()[-1]].append(thing)
    cases: Cases = defaultdict(list)
    uses = Counter[str]()
    for things in by_noun.values():
        for thing in things:
            for words, text, baseline in _short_descriptions(thing.entity):
                drawn = (things[index] for index in rng.permutation(len(things))[:20])
                others = [one for one in drawn if one.stems.isdisjoint(map(_stem, words))][:_FALSE_PER_TRUE]
                uses[text] += bool(others)
                for one in (thing, *others) if others and uses[text] <= _PER_TEXT else ():
                    cases[one.photo].append(Case(text, baseline, one.box_xyxy, one is thing))
    return cases


def _things(photo: Annotated) -> Iterator[_Thing]:
    stems = set(map(_stem, absent.caption_words(photo.examples)))
    for query, all_boxes in photo.captions:
        for entity, boxes_xyxy in zip(query.entities, all_boxes, strict=True):
            if len(boxes_xyxy) and not entity.negated:
                yield _Thing(photo.path, entity, boxes_xyxy[area(boxes_xyxy).argmax()], stems)


def _short_descriptions(entity: Entity) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """A whole clause is too easy to tell from another photo's, so its verb stands for it: "man sitting"."""
    for one in entity.descriptions:
        if one.is_attribute:
            yield one.words, one.text, one.baseline
        elif one.wanted and is_participle(one.words[0]):
            yield one.words[:1], f"{one.baseline} {one.words[0]}", one.baseline


def _stem(word: str) -> str:
    """Crude, but "sits" and "sitting" have the same."""
    return word[:3]


def _from_the_same_photo(samples: Samples, find: FindPhrases) -> Cases:
    """An expression of RefCOCO+ is false of the other things of its class in its photo."""
    cases: Cases = defaultdict(list)
    for photo in samples.photos("refcoco-more/refcoco+", "train"):
        boxes = [tuple(one.fractions(one.targets[0].boxes_xyxy)[0]) for one in photo.examples]
        for example, own in zip(photo.examples, boxes, strict=True):
            with on_item_fault():
                query, others = parse_text(example.caption, find), sorted(set(boxes) - {own})[:_FALSE_PER_TRUE]
                # A garment stands for its wearer there, whose box it has.
                main = [one for one in query.entities[query.main or 0 :][:1] if others and not one.is_worn]
                cases[photo.path] += [
                    Case(one.text, one.baseline, np.array(box), box == own)
                    for entity in main
                    for one in entity.descriptions
                    for box in (own, *others)
                    if one.wanted
                ]
    return {path: some for path, some in cases.items() if some}


def _nouns(samples: Samples, heads: Heads, captioned: Sequence[Annotated], rng: np.random.Generator) -> Cases:
    """The detector's best box for each true and false prompt that it believes."""
    of_classes, of_captions = ClassPrompts(samples), CaptionPrompts(samples)
    prompted: list[tuple[Annotated, list[LabelledPrompt]]] = [(one, of_captions.draw(one, rng)) for one in captioned]
    prompted += [(photo, of_classes.draw(photo.class_boxes(), rng)) for photo in samples.boxed_and_captioned]
    cases: Cases = defaultdict(list)
    for photo, prompts in progress(prompted, "Detecting", unit="photo"):
        scorer = HeadsScorer(heads, photo.source, photo.regions())
        entities = [with_prompt(describe((0, 0), range(0), prompt.text.split())) for prompt in prompts]
        for prompt, entity, presence in zip(prompts, entities, scorer.presence(entities), strict=True):
            if presence >= _LEAST_PRESENCE:
                best_xyxy = scorer.instances([entity])[0].boxes_xyxy[0]
                cases[photo.path].append(Case(entity.prompt, "", best_xyxy, len(prompt.boxes_xyxy) > 0))
    return cases
