"""Wordings that are true of a photo, with their boxes, and wordings that its annotations show to be false."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from default_model.photos import LEFT_OUT, Annotated, Samples
from phrasebox.evaluation import absent
from phrasebox.grounders.appraisal import COLOURS, appraised_wording, bare_noun
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.values.query import Mention

RESERVED = {absent.noun_of(text) for text in absent.PLAIN}
"""`evaluate` asks for these as plainly absent, so training never does."""
_FURNITURE = ("chair", "couch", "bed", "dining table", "bench")
# A thing has at most one attribute of each group.
_OPPOSED = [
    group.split()
    for group in (
        " ".join(COLOURS),
        "wooden metal plastic stone brick glass",
        "striped plaid floral",
        "snowy grassy sandy",
        "young elderly",
        "little old",
        "blond bald dark-haired",
        "wet dry",
        "empty crowded",
        "open closed",
    )
]
_MALE, _FEMALE = {"man", "boy", "guy", "male"}, {"woman", "girl", "lady", "female"}
_WORN = ("hat", "helmet", "cap", "sunglasses", "scarf", "tie", "backpack", "glove", "apron", "mask")
_SWAPS = 2
_DIFFERENT = 0.82  # The cosine under which two nouns do not name the same thing.


@dataclass(frozen=True)
class Question:
    wording: str
    boxes_xyxy: np.ndarray
    """(I, 4). With none, the thing is absent."""
    cover: str = "all"
    """What the boxes are: "all" such things, "some" of them, or the "area" of a group or of stuff."""
    weight: float = 1


def absent_thing(wording: str, weight: float = 1) -> Question:
    return Question(wording, np.zeros((0, 4), np.float32), weight=weight)


class BoxedQuestions:
    """For photos with every object boxed: look-alikes and likely companions that the boxes show to be absent."""

    def __init__(self, samples: Samples) -> None:
        content = json.loads((samples.folder / "coco/annotations/instances_val2017.json").read_text())
        self.families = {
            kind["name"]: kind["supercategory"] for kind in content["categories"] if kind["name"] not in LEFT_OUT
        }
        self.names = sorted(self.families)
        held = np.array([[name in boxes for name in self.names] for boxes in map(Annotated.class_boxes, samples.boxed)])
        held = held.astype(float)
        self._companions = held.T @ held / (held.sum(axis=0)[:, None] + 1)
        self._alike = np.array([[self.families[a] == self.families[b] for b in self.names] for a in self.names])

    def true_and_false(self, by_class: dict[str, np.ndarray], rng: np.random.Generator) -> list[Question]:
        boxes = {name: found for name, found in by_class.items() if name in self.families}
        questions = [Question(name, found) for name, found in boxes.items()]
        general = {
            family: [name for name in boxes if self.families[name] == family] for family in ("animal", "vehicle")
        }
        general |= {"furniture": [name for name in boxes if name in _FURNITURE], "human": list({"person"} & set(boxes))}
        for word, names in general.items():
            if names and rng.random() < 0.5:
                cover = "some" if word == "furniture" else "all"
                questions.append(Question(word, np.vstack([boxes[name] for name in names]), cover))
            elif not names and word != "furniture" and rng.random() < 0.15:
                questions.append(absent_thing(word))
        is_held = np.array([name in boxes for name in self.names])
        may_ask = ~is_held & [name not in RESERVED for name in self.names]
        ways = [(self._alike[is_held].sum(axis=0), 3), (self._companions[is_held].sum(axis=0), 3), (may_ask * 1.0, 2)]
        for likelihoods, count in ways:
            chances = (likelihoods + 1e-3) * may_ask
            for index in rng.choice(len(chances), count, replace=False, p=chances / chances.sum()):
                questions.append(absent_thing(self.names[index]))
                may_ask[index] = False
        return questions


class CaptionQuestions:
    """For photos with captions: swapped attributes, and things that five captions would have named."""

    def __init__(self, samples: Samples) -> None:
        self._embed = samples.embed
        pool = [(mention, appraised_wording(mention)) for photo in samples.captioned for mention, _ in _boxed(photo)]
        self._pool = [pair for pair in pool if singular(pair[0].noun) not in RESERVED | lexicon.GROUPS]
        self.noun_counts = Counter(bare_noun(wording) for _, wording in pool)
        self._embed([*self.noun_counts, *(noun for nouns in lexicon.NOUNS.values() for noun in nouns)])

    def true_and_false(self, photo: Annotated, rng: np.random.Generator) -> list[Question]:
        phrases = {appraised_wording(mention): (mention, boxes) for mention, boxes in _boxed(photo)}
        if not phrases:
            return []
        named = {word.replace("grey", "gray") for word in absent.caption_words(photo.examples)}
        mentions = [mention for mention, _ in _boxed(photo)]
        questions = []
        for wording, (mention, boxes) in phrases.items():
            is_area = mention.type == "scene" or (mention.count != 1 and len(boxes) == 1)
            questions.append(Question(wording, boxes, "area" if is_area else "some"))
            questions += [absent_thing(false, 1 / _SWAPS) for false in _swapped(wording, mention, named, rng)]
        nouns = self._embed([bare_noun(wording) for wording in phrases])
        others = [*self._unmentioned(mentions, rng), *_look_alikes(mentions, rng)]
        questions += [
            absent_thing(wording)
            for wording in others
            if singular(wording.split()[-1]) not in named
            and (nouns @ self._embed([bare_noun(wording)])[0]).max() < _DIFFERENT
        ]
        return questions + list(_about_one_person(mentions, named, rng))

    def _unmentioned(self, mentions: Sequence[Mention], rng: np.random.Generator) -> list[str]:
        """Captions leave out much that is there, so where there are people, no person or garment counts."""
        types = {mention.type for mention in mentions}
        unsure = {"bodyparts", "people", "clothing"} if types & {"people", "clothing"} else {"bodyparts"}
        drawn = (self._pool[index] for index in rng.integers(len(self._pool), size=14))
        return [wording for mention, wording in drawn if mention.type not in unsure][:5]


def _boxed(photo: Annotated) -> Iterator[tuple[Mention, np.ndarray]]:
    for query, all_boxes in photo.captions:
        for mention, boxes in zip(query.mentions, all_boxes, strict=True):
            if len(boxes) and not mention.negated:
                yield mention, boxes


def _swapped(wording: str, mention: Mention, named: set[str], rng: np.random.Generator) -> Iterator[str]:
    """The wording with an attribute swapped for one that no caption of the photo names."""
    words = wording.replace("grey", "gray").split()
    for position, word in enumerate(words[:-1]):
        for group in _OPPOSED:
            others = [other for other in group if other not in named]
            if word in group and others and not (word in COLOURS and mention.type == "people"):
                for other in rng.choice(others, _SWAPS).tolist():
                    yield " ".join([*words[:position], other, *words[position + 1 :]])


def _look_alikes(mentions: Sequence[Mention], rng: np.random.Generator) -> Iterator[str]:
    for phrase_type in sorted({mention.type for mention in mentions} & {"animals", "vehicles", "instruments"}):
        nouns = sorted(lexicon.NOUNS[phrase_type] - RESERVED - {"animal", "vehicle", "instrument"})
        yield from rng.choice(nouns, 2, replace=False).tolist()


def _about_one_person(mentions: Sequence[Mention], named: set[str], rng: np.random.Generator) -> Iterator[Question]:
    """Where every caption speaks of the same lone person, they would have named another, or something striking worn."""
    people = [mention for mention in mentions if mention.type == "people"]
    if not 4 <= len(people) <= 5 or any(mention.count != 1 for mention in people):
        return
    for said, unsaid in ((_MALE, _FEMALE), (_FEMALE, _MALE)):
        if sum(mention.noun in said for mention in people) >= 3 and not named & unsaid:
            yield from map(absent_thing, sorted(unsaid & {"man", "woman", "boy", "girl"}))
    if sum(mention.type == "clothing" for mention in mentions) >= 2:
        for worn in rng.choice(_WORN, 2, replace=False).tolist():
            if worn not in named and not (worn in lexicon.HEADWEAR and named & lexicon.HEADWEAR):
                yield absent_thing(worn, weight=0.5)
