"""Prompts that are true of a photo, with their boxes, and prompts that its annotations show to be false."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from phrasebox.errors import on_item_fault
from phrasebox.evaluation import absent
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.scoring.prompts import COLOURS, Embed, bare_noun, in_each_colour
from phrasebox.training.default_model.pseudo_labels import BoxedPhoto
from phrasebox.training.default_model.samples import LEFT_OUT, NAMES_LEFT_OUT, Annotated, Samples
from phrasebox.values.query import Entity

RESERVED = {absent.noun_of(text) for text in absent.PLAIN}
"""`evaluate` asks for these as absent things, so training never does."""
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
class LabelledPrompt:
    text: str
    boxes_xyxy: np.ndarray
    """(I, 4). With none, the thing is absent."""
    cover: Literal["all", "some", "area"] = "all"
    """What the boxes are: "all" such things, "some" of them, or the "area" of a group or of stuff."""
    weight: float = 1


def absent_thing(text: str, weight: float = 1) -> LabelledPrompt:
    return LabelledPrompt(text, np.zeros((0, 4), np.float32), weight=weight)


class ClassPrompts:
    """For photos with every object boxed: look-alikes and likely companions that the boxes show to be absent."""

    def __init__(self, samples: Samples) -> None:
        self._supercategories = {name: above for name, above in samples.supercategories.items() if name not in LEFT_OUT}
        self.names = sorted(self._supercategories)
        by_photo = map(Annotated.class_boxes, samples.boxed)
        held = np.array([[name in boxes for name in self.names] for boxes in by_photo], float)
        self._companions = held.T @ held / (held.sum(axis=0)[:, None] + 1)  # P(column's class | row's class).
        supercategories = np.array([self._supercategories[name] for name in self.names])
        self._alike = supercategories[:, None] == supercategories

    def draw(self, by_class: dict[str, np.ndarray], rng: np.random.Generator) -> list[LabelledPrompt]:
        """Every class that the photo has, some categories such as "animal", and eight classes that it has not."""
        boxes = {name: found for name, found in by_class.items() if name in self._supercategories}
        prompts = [LabelledPrompt(name, found) for name, found in boxes.items()]
        hyponyms = {
            word: [name for name in boxes if self._supercategories[name] == word] for word in ("animal", "vehicle")
        }
        hyponyms["furniture"] = [name for name in boxes if name in _FURNITURE]
        hyponyms["human"] = list({"person"} & set(boxes))
        for word, names in hyponyms.items():
            if names and rng.random() < 0.5:
                boxes_xyxy = np.vstack([boxes[name] for name in names])
                prompts.append(LabelledPrompt(word, boxes_xyxy, "some" if word == "furniture" else "all"))
            elif not names and word != "furniture" and rng.random() < 0.15:
                prompts.append(absent_thing(word))
        is_held = np.array([name in boxes for name in self.names])
        may_ask = ~is_held & [name not in RESERVED for name in self.names]
        ways = [(self._alike[is_held].sum(axis=0), 3), (self._companions[is_held].sum(axis=0), 3), (may_ask * 1.0, 2)]
        for likelihoods, count in ways:
            weights = (likelihoods + 1e-3) * may_ask
            for index in rng.choice(len(weights), count, replace=False, p=weights / weights.sum()):
                prompts.append(absent_thing(self.names[index]))
                may_ask[index] = False
        return prompts


class CaptionPrompts:
    """For photos with captions: swapped attributes, and things that five captions would have named."""

    def __init__(self, samples: Samples) -> None:
        self._embed = samples.embed
        pool = [entity for photo in samples.captioned for entity, _ in _boxed(photo)]
        self._pool = [entity for entity in pool if singular(entity.noun) not in RESERVED | lexicon.GROUPS]
        self.noun_counts = Counter(bare_noun(entity.prompt) for entity in pool)
        self._embed([*self.noun_counts, *(noun for nouns in lexicon.NOUNS.values() for noun in nouns)])

    def draw(self, photo: Annotated, rng: np.random.Generator) -> list[LabelledPrompt]:
        phrases = {entity.prompt: (entity, boxes) for entity, boxes in _boxed(photo)}
        if not phrases:
            return []
        named = _named_words(photo)
        entities = [entity for entity, _ in _boxed(photo)]
        prompts = []
        for text, (entity, boxes) in phrases.items():
            is_area = entity.type == "scene" or (entity.count != 1 and len(boxes) == 1)
            prompts.append(LabelledPrompt(text, boxes, "area" if is_area else "some"))
            prompts += _swapped(text, entity, named, rng)
        nouns = self._embed([bare_noun(text) for text in phrases])
        others = [*self._unmentioned(entities, rng), *_look_alikes(entities, rng)]
        prompts += [
            absent_thing(text)
            for text in others
            if singular(text.split()[-1]) not in named
            and (nouns @ self._embed([bare_noun(text)])[0]).max() < _DIFFERENT
        ]
        return prompts + list(_about_one_person(entities, named, rng))

    def _unmentioned(self, entities: Sequence[Entity], rng: np.random.Generator) -> list[str]:
        """Captions leave out much that is there, so where there are people, no person or garment counts."""
        types = {entity.type for entity in entities}
        unsure = {"bodyparts", "people", "clothing"} if types & {"people", "clothing"} else {"bodyparts"}
        drawn = (self._pool[index] for index in rng.integers(len(self._pool), size=14))
        return [entity.prompt for entity in drawn if entity.type not in unsure][:5]


def colour_prompts(photo: Annotated, find: FindPhrases, embed: Embed, rng: np.random.Generator) -> list[LabelledPrompt]:
    """For a photo with referring expressions: the coloured things that they name, and the same in other colours."""
    seen, true = BoxedPhoto(photo.regions(), {}, embed), dict[str, tuple[Entity, np.ndarray]]()
    for example in (one for one in photo.examples if not NAMES_LEFT_OUT.search(one.caption)):
        with on_item_fault():
            query, referent_xyxy = parse_text(example.caption, find), example.fractions(example.targets[0].boxes_xyxy)
            for index, entity in enumerate(query.entities):
                if in_each_colour(entity.prompt) and entity.type != "people" and not entity.negated:
                    is_referent = index == query.main and not entity.is_worn and entity.type != "bodyparts"
                    boxes_xyxy = referent_xyxy if is_referent else seen.boxes_inside(entity, referent_xyxy[0])
                    true |= {entity.prompt: (entity, boxes_xyxy)} if len(boxes_xyxy) else {}
    named = _named_words(photo)
    return [
        prompt
        for text, (entity, boxes_xyxy) in true.items()
        for prompt in (LabelledPrompt(text, boxes_xyxy, "some"), *_swapped(text, entity, named, rng))
    ]


def _named_words(photo: Annotated) -> set[str]:
    return {word.replace("grey", "gray") for word in absent.caption_words(photo.examples)}


def _boxed(photo: Annotated) -> Iterator[tuple[Entity, np.ndarray]]:
    for query, all_boxes in photo.captions:
        for entity, boxes in zip(query.entities, all_boxes, strict=True):
            if len(boxes) and not entity.negated:
                yield entity, boxes


def _swapped(text: str, entity: Entity, named: set[str], rng: np.random.Generator) -> Iterator[LabelledPrompt]:
    """The text with an attribute swapped for one that no caption of the photo names."""
    words = text.replace("grey", "gray").split()
    for position, word in enumerate(words[:-1]):
        for group in _OPPOSED:
            others = [other for other in group if other not in named]
            if word in group and others and not (word in COLOURS and entity.type == "people"):
                for other in rng.choice(others, _SWAPS).tolist():
                    yield absent_thing(" ".join([*words[:position], other, *words[position + 1 :]]), 1 / _SWAPS)


def _look_alikes(entities: Sequence[Entity], rng: np.random.Generator) -> Iterator[str]:
    for phrase_type in sorted({entity.type for entity in entities} & {"animals", "vehicles", "instruments"}):
        nouns = sorted(lexicon.NOUNS[phrase_type] - RESERVED - {"animal", "vehicle", "instrument"})
        yield from rng.choice(nouns, 2, replace=False).tolist()


def _about_one_person(
    entities: Sequence[Entity], named: set[str], rng: np.random.Generator
) -> Iterator[LabelledPrompt]:
    """If all five captions speak of one person, then a person of another sex, or a hat that none names, is absent."""
    people = [entity for entity in entities if entity.type == "people"]
    if not 4 <= len(people) <= 5 or any(entity.count != 1 for entity in people):
        return
    for said, unsaid in ((_MALE, _FEMALE), (_FEMALE, _MALE)):
        if sum(entity.noun in said for entity in people) >= 3 and not named & unsaid:
            yield from map(absent_thing, sorted(unsaid & {"man", "woman", "boy", "girl"}))
    if sum(entity.type == "clothing" for entity in entities) >= 2:
        for worn in rng.choice(_WORN, 2, replace=False).tolist():
            if worn not in named and not (worn in lexicon.HEADWEAR and named & lexicon.HEADWEAR):
                yield absent_thing(worn, weight=0.5)
