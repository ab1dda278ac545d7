"""What a phrase's own words say: its noun, number, type and place."""

import re
from collections.abc import Sequence

from phrasebox.language import lexicon
from phrasebox.language.words import COMMA, join_words
from phrasebox.values.query import Mention, Span

_REGULAR_ENDINGS = {"men": "man", "ies": "y", "ches": "ch", "shes": "sh", "sses": "ss", "xes": "x", "s": ""}
_ENDINGS = lexicon.IRREGULAR_ENDINGS | _REGULAR_ENDINGS
_PLURALS = {
    one: several
    for several, one in (lexicon.IRREGULAR_PLURALS | lexicon.IRREGULAR_ENDINGS).items()
    if several != "cattle"
}


def describe(span: Span, words: range, texts: Sequence[str], phrase_type: str | None = None) -> Mention:
    """`texts` are the phrase's words. Without a type from the phrase finder, the noun's entry in the lexicon serves."""
    noun = _noun(texts)
    return Mention(span, phrase_type or noun_type(noun), words, join_words(texts), noun, _count(texts, noun))


def singular(noun: str) -> str:
    if noun in lexicon.IRREGULAR_PLURALS:
        return lexicon.IRREGULAR_PLURALS[noun]
    if noun in lexicon.PAIRED or noun in lexicon.FALSE_PLURALS or len(noun) < 4 or noun.endswith(("ss", "us", "is")):
        return noun
    return next((noun.removesuffix(old) + new for old, new in _ENDINGS.items() if noun.endswith(old)), noun)


def plural(name: str) -> str:
    """Of a noun, or of the last word of a name such as "wine glass"."""
    start, _, noun = name.lower().rpartition(" ")
    if noun in _PLURALS:
        noun = _PLURALS[noun]
    elif singular(noun) == noun and noun not in lexicon.PAIRED:
        noun = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")
    return f"{start} {noun}".strip()


def is_only_place(texts: Sequence[str]) -> bool:
    """True for "the far left" or "the top right corner", which say where something is and name nothing."""
    if list(texts) in (["top"], ["left", "hand"], ["right", "hand"], ["the", "left", "hand"], ["the", "right", "hand"]):
        return False
    return any(text in lexicon.PLACES for text in texts) and all(
        text in lexicon.PLACES or text in lexicon.PLACE_FILLERS for text in texts
    )


def places_among(texts: Sequence[str]) -> frozenset[str]:
    return frozenset(lexicon.PLACES[text] for text in texts if text in lexicon.PLACES)


def _noun(texts: Sequence[str]) -> str:
    """The last word before any preposition; but "a group of dogs" names dogs."""
    named = [text for text in texts if text != COMMA]
    for index, text in enumerate(named[1:], start=1):
        if text == "of" and index + 1 < len(named) and singular(named[index - 1]) in lexicon.GROUPS:
            return _noun(named[index + 1 :])
        if text in ("of", "in", "on", "with", "without", "at") and named[index - 1] not in lexicon.DETERMINERS:
            named = named[:index]
            break
    while len(named) > 1 and named[-1] in ("left", "right", "middle", "'s") and named[-2] not in lexicon.DETERMINERS:
        named.pop()
    return named[-1]


def _count(texts: Sequence[str], noun: str) -> int | None:
    plural = singular(noun) != noun
    stated = next((text for text in texts if text not in lexicon.DETERMINERS), "")
    number = int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 3 else lexicon.NUMBERS.get(stated)
    if number and noun not in lexicon.GROUPS and (plural or texts[0] not in ("a", "an")) and "of" not in texts:
        return number
    return None if plural or noun in lexicon.GROUPS or stated in ("many", "several") else 1


def noun_type(noun: str) -> str:
    name = singular(noun)
    listed = next((phrase_type for phrase_type, nouns in lexicon.NOUNS.items() if name in nouns), None)
    return listed or ("people" if name.endswith(("man", "ist", "person")) else "other")
