"""A class's name, as people and data sets write it, to a query. It uses no trained weights.

A name that cannot be read with certainty keeps its plain meaning.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Protocol

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.checks import check_class
from phrasebox.language.inflection import singular
from phrasebox.language.mentions import is_colour, noun_type, one_of
from phrasebox.language.parser import found_mentions, read_query
from phrasebox.language.places import is_only_place
from phrasebox.language.words import COMMA, STOP, join_words, split_words
from phrasebox.values.classes import ObjectClass
from phrasebox.values.query import Condition, Link, Mention

_DENYING = lexicon.NOT | lexicon.WITHOUT | {"missing", "except", "excluding"}
_LINKS = lexicon.HAVING | lexicon.TOUCHING | lexicon.ABOVE | lexicon.BELOW | _DENYING
_LINKS -= {"wear", "hold", "carry", "ride", "use", "eat", "contain", "sporting"}  # Nouns as often as verbs.
_BETWEEN = _LINKS | lexicon.RELATIVE_PRONOUNS | lexicon.CONJUNCTIONS | {"is", "are", "to", "does", "than"}
# Each is as often part of a name: "clip on tie", "horse riding helmet".
_DOUBTFUL = frozenset("in on at by over under riding carrying holding eating pushing pulling using missing".split())
_PARTICLE_VERBS = frozenset(
    """add all bolt built buy carry check clamp clip dine drive drop fill glue hang hands hook iron lace lock log paint
    plug pop press pull push put ride roll rub run screw sew sign sit slide slip snap spray stand step stick strap tie
    try tuck two three four walk wrap zip cross flip fold hold pass take turn voice""".split()
)
_SAME_THING = 0.6  # Of cosines. COCO's names reach 0.63 and more when run together, and false splits up to 0.57.
_LIST_MARK = re.compile(r"\w\s+\.\s+\w|\w\s*[;|\n]\s*\w|\w\s+\+\s+\w|[a-z]{3}\.\s+[a-z]+.*\.\s*$")
_QUALIFIER = re.compile(r"\(([^()]*)\)")
_SIDE_OF = re.compile(r"\b(?:(?:to|on) the )?(left|right) of\b")


@dataclass(frozen=True)
class Description:
    """What one wording of a class asks for."""

    wording: str
    """For the detector."""
    subject: Mention
    conditions: tuple[Condition, ...] = ()
    kinds: tuple[str, ...] = ()
    """More wordings, where the subject is a general word: "dog" and "cat" for "animal"."""

    def __str__(self) -> str:
        return ", ".join([self.wording, *map(_in_words, self.conditions)])


@dataclass(frozen=True)
class ClassQuery:
    kind: ObjectClass
    descriptions: tuple[Description, ...]
    """Of its name first, and then of its synonyms."""

    @property
    def has_conditions(self) -> bool:
        return any(description.conditions for description in self.descriptions)

    def __str__(self) -> str:
        return "; or ".join(dict.fromkeys(map(str, self.descriptions)))


class Vocabulary(Protocol):
    """The detector's own knowledge of words."""

    def is_word(self, text: str) -> bool: ...

    def embed(self, texts: Sequence[str]) -> np.ndarray: ...


def read_class(kind: ObjectClass, vocabulary: Vocabulary, is_only_class: bool) -> ClassQuery:
    check_class(kind)
    _check_single(kind.name, is_only_class)
    descriptions = [description for name in (kind.name, *kind.synonyms) for description in _read_name(name)]
    spaced = (replace(one, wording=apart) for one in descriptions if (apart := _taken_apart(one.wording, vocabulary)))
    return ClassQuery(kind, (*descriptions, *spaced))


def read_learned_class(kind: ObjectClass) -> ClassQuery:
    """A model's head corrects the scores of the very words that it learned with, so they are not tidied."""
    return ClassQuery(kind, tuple(map(_read_literally, (kind.name, *kind.synonyms))))


def _check_single(name: str, is_only_class: bool) -> None:
    """Other tools take a whole list as one string."""
    if _LIST_MARK.search(name) or (is_only_class and len(_alternatives(name, ",")) > 1):
        raise PhraseboxError(
            f'the class {name!r} looks like a list: give each class by itself, as in ["person", "hat"], '
            "and other words for one class as its synonyms"
        )


@lru_cache(maxsize=8192)
def _read_name(name: str) -> tuple[Description, ...]:
    """Its alternatives: "cabinet/shelf" has two."""
    descriptions = (_read(_with_subject(text), _is_surely_link) for text in _alternatives(_tidied(name), "[,/]"))
    return tuple(
        replace(
            one,
            wording=_respelled(one.wording),
            kinds=tuple(lexicon.KINDS.get(one.wording, ()) if one.conditions else ()),
        )
        for one in descriptions
    )


@lru_cache(maxsize=8192)
def _read_literally(name: str) -> Description:
    description = _read(
        name,
        lambda subject, link, thing: not (lexicon.HAVING | lexicon.TOUCHING | {"without", "under"}).isdisjoint(link),
    )
    words = [word.text for word in split_words(name) if word.text != STOP]
    subject = description.subject.words
    conditions = tuple(one for one in description.conditions if one.thing.words != subject)
    return Description(join_words(words[: subject.stop] if conditions else words), description.subject, conditions)


def _tidied(name: str) -> str:
    """Words with spaces between them, and without a data set's remark such as the one in "glass_(drink_container)"."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).replace("_", " ").lower()
    text = re.sub(r"\bw/o(ut)?\b", "without", re.sub(r"\bw/ ", "with ", text))
    text = re.sub(r"\S+", lambda word: _unhyphenated(word[0]), text)
    remarkless = _QUALIFIER.sub(lambda part: " " if _LINKS.isdisjoint(part[1].split()[:1]) else f" {part[1]} ", text)
    return " ".join((remarkless if any(map(str.isalnum, remarkless)) else text).split())


def _unhyphenated(word: str) -> str:
    parts = word.split("-")
    return " ".join(parts) if (_DENYING | {"with", "wearing"}).intersection(parts) else word


def _alternatives(text: str, separator: str) -> list[str]:
    """In "large, red ball" and "red/white flag" the first part only describes the last."""
    parts = [part.strip() for part in re.split(rf"(?<=[^\W\d]{{2}})\s*{separator}\s*(?=[^\W\d]{{2}})", text)]
    describing = lexicon.COLOURS | lexicon.NAMED_COLOURS | {"big", "large", "small", "tall", "long", "old", "young"}
    is_one = any(part.lower() in describing for part in parts[:-1]) and " " in parts[-1]
    return [text] if is_one or not _LINKS.isdisjoint(re.findall(r"\w+", text.lower())) else parts


def _with_subject(text: str) -> str:
    """Safety data sets name a class for what people have or lack: "no helmet", "with mask", "helmet missing"."""
    match = re.fullmatch(r"(?:non|not|no|without|missing|lacking)[ -]?(?:wearing )?(.+)", text) or re.fullmatch(
        r"(.+) (?:missing|absent|off|not worn)", text
    )
    if match and _is_wearable(match[1]):
        return f"person without {match[1]}"
    first, _, rest = text.partition(" ")
    return f"person {text}" if first in ("with", "wearing") and _is_wearable(rest) else text


def _is_wearable(text: str) -> bool:
    *_, before, noun = ["", "", *re.split("[ -]", text)]
    is_gear = noun in ("protection", "shield", "net", "plugs", "muffs", "equipment") and before
    return bool(is_gear) or (
        any(noun_type(name) == "clothing" for name in (noun, before + noun)) and noun not in lexicon.COLOURS
    )


IsLink = Callable[[Sequence[str], Sequence[str], Sequence[str]], bool]
"""Whether the words between a subject's and a thing's relate the two."""


def _read(text: str, is_link: IsLink) -> Description:
    words = tuple(word for word in split_words(text) if word.text != STOP)
    query = read_query(text, words, found_mentions(words, partial(_phrases, is_link)))
    subject = query.mentions[0]
    is_about_subject = [one for one in query.conditions if one.subject == 0]
    if subject.negated:  # "No entry" lacks nothing.
        return Description(join_words([word.text for word in words]), subject)
    # Numbers and places belong to a name as often as not: "6 pack", "top hat".
    *modifiers, last = re.sub(r"^(?:all|every|each|any) (?:the )?(?=.)", "", subject.wording).split()
    last = "glass" if last == "glasses" and subject.count != 1 else singular(last) if last == subject.noun else last
    return Description(" ".join([*modifiers, last]), subject, tuple(is_about_subject))


def _phrases(is_link: IsLink, texts: tuple[str, ...]) -> list[tuple[range, str | None]]:
    """The subject, and each thing after a link."""
    between = [text in _BETWEEN for text in texts]
    joined = " ".join(texts)
    for match in re.finditer(rf"{_SIDE_OF.pattern}|\b(?:other than|apart from|in front of|on top of)\b", joined):
        first = joined.count(" ", 0, match.start())
        between[first : first + len(match[0].split())] = [True] * len(match[0].split())
    runs = [list(run) for _, run in groupby(range(len(texts)), between.__getitem__)]
    phrases = [range(0)]
    for run, following in zip(runs, [*runs[1:], []], strict=True):
        before, link, after = ([texts[index] for index in part] for part in (phrases[-1], run, following))
        # "Without a hat or a scarf" goes on, but "in a black and white dress" does not.
        goes_on = len(phrases) > 1 and bool(before) and before[-1] not in lexicon.COLOURS
        if between[run[0]] and before and after and (goes_on or is_link(before, link, after)):
            phrases.append(range(following[0], following[0]))
        else:
            phrases[-1] = range(phrases[-1].start, run[-1] + 1)
    things = [words for words in phrases[1:] if not is_only_place(texts[words.start : words.stop])]
    return [(words, None) for words in [phrases[0], *things] if any(texts[index] != COMMA for index in words)]


def _is_surely_link(subject: Sequence[str], link: Sequence[str], thing: Sequence[str]) -> bool:
    if _LINKS.isdisjoint(link) and link[-1] not in ("of", "than", "from"):
        return False
    if len(link) > 1 or link[0] not in _DOUBTFUL or thing[0] in ("a", "an"):
        return True
    kind = noun_type(subject[-1])
    if link[0].endswith("ing"):
        return kind in ("people", "bodyparts") or thing[0] == "the" or (kind == "animals" and link[0] != "riding")
    is_idiom = " ".join([subject[-1], *link, *thing[:2]]).startswith(lexicon.IDIOMS)
    return not is_idiom and subject[-1] not in _PARTICLE_VERBS and not subject[-1].isdigit()


def _respelled(wording: str) -> str:
    return " ".join(lexicon.SPELLINGS.get(word, word) for word in wording.split())


def _taken_apart(wording: str, vocabulary: Vocabulary) -> str | None:
    """A name that is run together, such as "pottedplant", as two words; but a platelet is no "plate let"."""
    if not wording.isalpha() or vocabulary.is_word(wording):
        return None
    halves = [(wording[:cut], wording[cut:]) for cut in range(2, len(wording) - 2)]
    choices = [" ".join(pair) for pair in halves if all(map(vocabulary.is_word, pair))]
    if not choices:
        return None
    joined, *apart = vocabulary.embed([wording, *choices])
    likeness = (np.array(apart) * joined).sum(axis=1)
    return choices[likeness.argmax()] if likeness.max() > _SAME_THING else None


def _in_words(condition: Condition) -> str:
    thing = one_of(condition.thing) if is_colour(condition.thing) else condition.thing.wording
    if condition.link is Link.HAS:
        return f"{'with' if condition.wanted else 'without'} {thing}"
    link = "" if condition.link is Link.IS else f"{condition.link.value} "
    return f"{'' if condition.wanted else 'not '}{link}{thing}"
