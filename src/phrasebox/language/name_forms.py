"""The forms in which people write a class's name, such as "NO-Hardhat", "glass_(drink_container)" and "car reg"."""

import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import singular

_DENYING = lexicon.NOT | lexicon.WITHOUT | {"missing", "except", "excluding"}
LINKS = lexicon.HAVING | lexicon.TOUCHING | lexicon.ABOVE | lexicon.BELOW | _DENYING
LINKS -= {"wear", "hold", "carry", "ride", "use", "eat", "contain", "sporting"}  # Nouns as often as verbs.
_SAME_THING = 0.6  # Of cosines. COCO's names reach 0.63 and more when run together, and false splits up to 0.57.
_LIST_MARK = re.compile(r"\w\s+\.\s+\w|\w\s*[;|\n]\s*\w|\w\s+\+\s+\w|[a-z]{3}\.\s+[a-z]+.*\.\s*$")
_QUALIFIER = re.compile(r"\(([^()]*)\)")
FACE, PLATE = "face", "license plate"
_FILLERS = lexicon.DETERMINERS | set("s of all every any visible".split())
_ANYBODY = lexicon.EVERYONE | set("human person people".split())
_OF_A_PLATE = set("license licence number registration reg rego tag plate vehicle front rear back".split())


class Vocabulary(Protocol):
    """The detector's own knowledge of words."""

    def is_word(self, text: str) -> bool: ...

    def embed(self, texts: Sequence[str]) -> np.ndarray: ...


def check_single(name: str, is_only_class: bool) -> None:
    """Other tools take a whole list as one string."""
    if _LIST_MARK.search(name) or (is_only_class and len(_alternatives(name, ",")) > 1):
        raise PhraseboxError(
            f'the class {name!r} looks like a list: give each class by itself, as in ["person", "hat"], '
            "and other words for one class as its synonyms"
        )


def plain_forms(name: str) -> list[str]:
    """The name in plain words. "cabinet/shelf" has two forms."""
    return list(map(_with_subject, _alternatives(_tidied(name), "[,/]")))


def remark_in(name: str) -> str:
    """What a data set adds to tell two senses apart: "animal" in "bat_(animal)"."""
    return " ".join(" ".join(_QUALIFIER.findall(name)).replace("_", " ").lower().split())


def _tidied(name: str) -> str:
    """Words with spaces between them, and without a data set's remark such as the one in "glass_(drink_container)"."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).replace("_", " ").lower()
    text = re.sub(r"\bw/o(ut)?\b", "without", re.sub(r"\bw/ ", "with ", text))
    text = re.sub(r"\S+", lambda word: _unhyphenated(word[0]), text)
    remarkless = _QUALIFIER.sub(lambda part: " " if LINKS.isdisjoint(part[1].split()[:1]) else f" {part[1]} ", text)
    return " ".join((remarkless if any(map(str.isalnum, remarkless)) else text).split())


def _unhyphenated(word: str) -> str:
    parts = word.split("-")
    return " ".join(parts) if (_DENYING | {"with", "wearing"}).intersection(parts) else word


def _alternatives(text: str, separator: str) -> list[str]:
    """In "large, red ball" and "red/white flag" the first part only describes the last."""
    parts = [part.strip() for part in re.split(rf"(?<=[^\W\d]{{2}})\s*{separator}\s*(?=[^\W\d]{{2}})", text)]
    describing = lexicon.COLOURS | lexicon.NAMED_COLOURS | {"big", "large", "small", "tall", "long", "old", "young"}
    is_one = any(part.lower() in describing for part in parts[:-1]) and " " in parts[-1]
    return [text] if is_one or not LINKS.isdisjoint(re.findall(r"\w+", text.lower())) else parts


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


def respelled(prompt: str) -> str:
    return " ".join(lexicon.SPELLINGS.get(word, word) for word in prompt.split())


def taken_apart(prompt: str, vocabulary: Vocabulary) -> str | None:
    """A name that is run together, such as "pottedplant", as two words; but a platelet is no "plate let"."""
    if not prompt.isalpha() or vocabulary.is_word(prompt):
        return None
    halves = [(prompt[:cut], prompt[cut:]) for cut in range(2, len(prompt) - 2)]
    choices = [" ".join(pair) for pair in halves if all(map(vocabulary.is_word, pair))]
    if not choices:
        return None
    joined, *apart = vocabulary.embed([prompt, *choices])
    cosines = (np.array(apart) * joined).sum(axis=1)
    return choices[cosines.argmax()] if cosines.max() > _SAME_THING else None


def private_things(text: str) -> list[str]:
    """What to look for in order to hide it: FACE for "people's faces", PLATE for "car reg", and else the text."""
    words = _words(text)
    people = {word for word in words if word in _ANYBODY or noun_type(word) == "people"}
    if words - people == {FACE}:
        return [FACE]
    if words == {"plate"}:
        return [PLATE, text]
    vehicles = {word for word in words if noun_type(word) == "vehicles"} | (words & {"vehicle"})
    if words - vehicles <= _OF_A_PLATE and words - vehicles - {"front", "rear", "back"} and len(words) > 1:
        return [PLATE]
    return [text]


def is_any_private_thing(text: str) -> bool:
    """True for "a face" and "the number plate", but not for "the girl's face", which picks one."""
    words = _words(text)
    return words - _ANYBODY == {FACE} or private_things(text) == [PLATE]


def _words(text: str) -> set[str]:
    apart = re.sub(r"(?<=license|licence)(?=plate)|(?<=number)(?=plate)", " ", text.lower())
    return {singular(word) for word in re.findall(r"[^\W_]+", apart) if word not in _FILLERS}
