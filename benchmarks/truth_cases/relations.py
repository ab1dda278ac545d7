"""Sentences of two things: with their roles swapped, and on photos where they are not so related."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from ablations import without_rules
from behaviour_cases.case import article, pick
from behaviour_cases.coco import Boxed

from phrasebox import Scene
from phrasebox.datasets.example import Example
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.parser import parse_spans
from phrasebox.loading import load
from phrasebox.values.boxes import area, iou
from truth_cases.photos import LARGE, Photos, Rows, calibration, share

_COCO_NAMES = {
    "bike": "bicycle",
    "ball": "sports ball",
    "phone": "cell phone",
    "table": "dining table",
    "bag": "handbag",
}
_MUTUAL = {"with", "and", "next", "near", "beside", "by", "together", "alongside"}


class _Said(NamedTuple):
    subject: str
    predicate: str
    object: str


def _score(photos: Photos, scene: Scene, said: _Said) -> float:
    """At threshold 0, so that both things have a box."""
    caption = " ".join(said)
    spans = [(0, len(said.subject)), (len(caption) - len(said.object), len(caption))]
    relations = photos.model.ground(scene, caption, spans=spans, threshold=0).relations
    return next((link.score or 0 for link in relations if (link.subject, link.object) == (0, 1)), 0)


def _against_swapped(name: str, cases: Iterator[tuple[Scene, str, _Said]], photos: Photos) -> Rows:
    rows = [
        (_score(photos, scene, said), _score(photos, scene, _Said(*said[::-1])), photo) for scene, photo, said in cases
    ]
    true, false, _ = zip(*rows, strict=True)
    yield f"{name}: the true one outscores its swapped roles", share([(a > b, photo) for a, b, photo in rows])
    yield f"{name}: true ones that score 0.5 or more", share([(a >= 0.5, photo) for a, _, photo in rows])
    yield f"{name}: calibration error of `Relation.score`", calibration(true, false)


def sides(photos: Photos) -> Rows:
    def cases() -> Iterator[tuple[Scene, str, _Said]]:
        for photo in photos.boxed[0]:
            lone = {name: np.array(boxes[0]) for name, boxes in photo.boxes.items() if len(boxes) == 1}
            large = [name for name, box in lone.items() if area(box) > LARGE / 6]
            for first, second in itertools.permutations(large, 2):
                across, down = (lone[second] - lone[first]).reshape(2, 2).mean(axis=0)
                if max(across, down) > 0.1 and max(across, down) > -min(across, down):
                    predicate = "to the left of" if across > down else "above"
                    yield photos.scene(photo), photo.picture.name, _Said(article(first), predicate, article(second))

    return _against_swapped("Left of and above", cases(), photos)


def _relations(examples: list[Example]) -> tuple[dict[str, list[np.ndarray]], list[tuple[_Said, np.ndarray]]]:
    """The boxes of each noun, and each relation between two single boxed things, by their nouns, with its two boxes."""
    boxes, related = defaultdict(list), []
    for example in examples:
        query = parse_spans(example.caption, [target.span for target in example.targets]).affirmed()
        nouns = [singular(mention.noun) for mention in query.entities]
        for noun, target in zip(nouns, example.targets, strict=True):
            boxes[noun] += [target.merged_xyxy] if target.boxes_xyxy else []
        for link in query.relations:
            ends = [example.targets[index] for index in (link.subject, link.object)]
            if all(end.boxes_xyxy for end in ends):
                said = _Said(nouns[link.subject], link.predicate, nouns[link.object])
                related.append((said, np.array([end.merged_xyxy for end in ends])))
    return {noun: found for noun, found in boxes.items() if found}, related


def _has_verb(said: _Said) -> bool:
    words = said.predicate.split()
    is_verb = words[0] not in lexicon.PREPOSITIONS and words[0].endswith(("ing", "s")) and len(words) <= 3
    return is_verb and _MUTUAL.isdisjoint(words) and said.subject != said.object and said.object not in lexicon.COLOURS


def _with_articles(said: _Said) -> _Said:
    return _Said(article(said.subject), said.predicate, article(said.object))


def verbs(photos: Photos) -> Rows:
    rng = np.random.default_rng(0)
    cases = (
        (photos.scene(examples), examples[0].photo_id, _with_articles(said))
        for examples in photos.captioned
        for said in pick(rng, sorted({said for said, _ in _relations(examples)[1] if _has_verb(said)}), 2)
    )
    return _against_swapped("Verbs", cases, photos)


def other_photos(photos: Photos) -> Rows:
    """The other photo has both things, and none of its five captions relates them in any way.

    Captions leave much unsaid, so the sentence is often true there too: "a dog running on grass".
    """
    rng, read = np.random.default_rng(0), list(map(_relations, photos.captioned))

    def lacks(number: int, said: _Said) -> bool:
        boxes, related = read[number]
        if said.subject not in boxes or said.object not in boxes:
            return False
        ends = [np.array(boxes[said.subject]), np.array(boxes[said.object])]
        return not any(
            iou(pair[0], ends[0]).max() > 0.5 and iou(pair[1], ends[1]).max() > 0.5
            for _, both in related
            for pair in (both, both[::-1])
        )

    rows = []
    for examples, (_, related) in zip(photos.captioned, read, strict=True):
        for said in sorted({said for said, _ in related if _has_verb(said)}):
            for other in pick(rng, [number for number in range(len(read)) if lacks(number, said)], 2):
                scenes = photos.scene(examples), photos.scene(photos.captioned[other])
                rows.append((*(_score(photos, scene, _with_articles(said)) for scene in scenes), examples[0].photo_id))
    wins = [(true > false, photo) for true, false, photo in rows]
    yield "A sentence scores higher where it is true than where no caption relates the two things", share(wins)


def apart_photos(photos: Photos) -> Rows:
    """A verb whose two things overlap, against a COCO photo in which no two such things touch."""
    rng, (boxed, families), wins = np.random.default_rng(0), photos.boxed, []

    def coco_class(noun: str) -> str:
        return "person" if noun in lexicon.NOUNS["people"] else _COCO_NAMES.get(noun, noun)

    def are_apart(photo: Boxed, first: str, second: str) -> bool:
        first_xyxy, second_xyxy = (np.reshape(photo.boxes.get(name, []), (-1, 4)) for name in (first, second))
        are_plain = all(area(boxes).max(initial=0) > LARGE / 6 for boxes in (first_xyxy, second_xyxy))
        return are_plain and not iou(first_xyxy[:, None], second_xyxy).any()

    for examples in photos.captioned:
        touching = {said for said, both in _relations(examples)[1] if _has_verb(said) and iou(*both) > 0}
        for said in sorted(touching):
            first, second = coco_class(said.subject), coco_class(said.object)
            if first != second and first in families and second in families:
                general = _Said(article(first), said.predicate, article(second))
                for other in pick(rng, [photo for photo in boxed if are_apart(photo, first, second)], 3):
                    true, false = (_score(photos, photos.scene(photo), general) for photo in (examples, other))
                    wins.append((true > false, examples[0].photo_id))
    yield "A sentence scores higher where it is true than where the two things lie apart", share(wins)


def among_distractors(photos: Photos) -> Rows:
    """The same weights, with no hand-set rule, given each caption with its relations and without them."""
    model = without_rules(load(photos.model_name, threads=1))
    gains = []
    for examples in photos.captioned:
        scene = photos.scene(examples)
        things = [(target.types, box) for one in examples for target in one.targets for box in target.boxes_xyxy]
        for example in examples:
            query = parse_spans(example.caption, [target.span for target in example.targets]).affirmed()
            related = {end for link in query.relations for end in (link.subject, link.object)}
            contested = {
                index: example.fractions(target.merged_xyxy) * ((scene.width, scene.height) * 2)
                for index, target in enumerate(example.targets)
                if index in related and len(target.boxes_xyxy) == 1
                if any(types == target.types and iou(target.merged_xyxy, np.array(box)) < 0.3 for types, box in things)
            }
            if contested:
                results = [model.ground_query(scene, one, threshold=0) for one in (query, replace(query, relations=()))]
                for index, truth_xyxy in contested.items():
                    first, second = (iou(np.array(result.phrases[index].box), truth_xyxy) >= 0.5 for result in results)
                    gains.append((int(first) - int(second), example.photo_id))
    yield "Phrases with a distractor of their type: paired gain from relations", share(gains)
