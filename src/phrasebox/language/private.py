"""The usual names of the two things that are blurred most: a face, and a vehicle's plate."""

import re

from phrasebox.language import lexicon
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import singular

FACE, PLATE = "face", "license plate"
_FILLERS = lexicon.DETERMINERS | set("s of all every any visible".split())
_ANYBODY = lexicon.EVERYONE | set("human person people".split())
_OF_A_PLATE = set("license licence number registration reg rego tag plate vehicle front rear back".split())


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
