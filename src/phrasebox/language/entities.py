"""What a phrase's own words say: its noun, its number and its type."""

from collections.abc import Sequence
from dataclasses import replace

from phrasebox.language import lexicon
from phrasebox.language.inflection import is_its_own_plural, singular
from phrasebox.language.words import COMMA, join_words
from phrasebox.values.query import Entity, Span

_EACH = ("every", "each")
_OF_ALL = (*_EACH, "all", "both", "any")
_UNSAID = {*_OF_ALL, *lexicon.DETERMINERS, *lexicon.SEVERAL, *lexicon.NUMBERS, "and", "single", "which", "no"}
"""Words before a noun that say nothing of one such thing."""
_NOT_PEOPLE = frozenset("snowman ottoman talisman caiman checklist playlist wrist waist twist fist list mist".split())


def describe(span: Span, words: range, texts: Sequence[str], phrase_type: str | None = None) -> Entity:
    """`texts` are the phrase's words. Without a type from the phrase finder, the noun's entry in the lexicon serves."""
    noun = _noun(texts)
    if noun in lexicon.SOMEONE:
        is_all = noun in lexicon.EVERYONE
        noun = "people" if is_all else "person"
        return Entity(span, "people", words, noun, noun, None if is_all else 1, is_all)
    if noun == "band" and not lexicon.BAND_MATERIALS.isdisjoint(texts[-2:-1]):
        return Entity(span, "other", words, join_words(texts), noun, 1)
    if noun in lexicon.NAMED_COLOURS and phrase_type == "clothing":
        phrase_type = None  # An orange is worn only after "in" or "wearing", which the parser sees to.
    count = _count(texts, noun)
    is_all = (count != 1 and texts[0] in _OF_ALL) or (texts[0] in _EACH and noun != "other") or noun == "everything"
    count = None if is_all and count == 1 else count
    return Entity(span, phrase_type or noun_type(noun), words, join_words(texts), noun, count, is_all)


def noun_type(noun: str) -> str:
    name = singular(noun)
    listed = next((phrase_type for phrase_type, nouns in lexicon.NOUNS.items() if name in nouns), None)
    return listed or ("people" if name.endswith(("man", "ist", "person")) and name not in _NOT_PEOPLE else "other")


def is_colour(entity: Entity) -> bool:
    """True for "blue" in "a man in blue", which names what he wears."""
    return entity.noun in lexicon.COLOURS or (entity.noun in lexicon.NAMED_COLOURS and entity.type == "clothing")


def is_crowd(entity: Entity) -> bool:
    return entity.noun in lexicon.CROWDS and entity.count is None


def with_prompt(entity: Entity) -> Entity:
    """Its prompt names one such thing as a class would, so that `ground` and `detect` put the same question."""
    if entity.noun in lexicon.PLACES and entity.type != "clothing":  # "far left"
        return replace(entity, prompt="thing")
    *modifiers, last = one_of(entity).split()
    kept = [word for word in modifiers if word not in lexicon.PLACES or not entity.place_hints]
    return replace(entity, prompt=" ".join([*kept, last]))


def one_of(entity: Entity) -> str:
    """The words for one such thing, wherever it lies: "brown goat" for "the two brown goats on the left"."""
    if is_colour(entity):
        return f"{entity.text} shirt"
    if is_crowd(entity):
        return "person"
    texts = (entity.text.removesuffix("'s") or entity.text).split()
    if entity.place and (lexicon.PLACING | lexicon.PLACE_FILLERS).issuperset(texts):  # "Third from the left."
        return "thing"
    texts = texts[: texts.index(entity.noun) + 1] if entity.noun in texts else texts
    if len(texts) > 1 and texts[-1] == "of":  # A phrase that breaks off, as "the back of" does.
        texts.pop()
    if "of" in texts[:-1]:
        texts = texts[len(texts) - 1 - texts[-2::-1].index("of") :]
    unsaid = _UNSAID | lexicon.PLACING | lexicon.PLACE_FILLERS if entity.place else _UNSAID
    while len(texts) > 1 and (texts[0] in unsaid or _number(texts[0])):
        texts.pop(0)
    is_glass = texts[-1] == "glasses" and entity.count != 1 and len(texts) > 1
    last = texts[-1].removesuffix("'s") or texts[-1]
    return " ".join([*texts[:-1], "glass" if is_glass else singular(last)])


def _noun(texts: Sequence[str]) -> str:
    """The last word before any preposition; but "a group of dogs" and "each of the dogs" name dogs."""
    named = [text for text in texts if text != COMMA] or list(texts)
    for index, text in enumerate(named[1:], start=1):
        is_amount = singular(named[index - 1]) in lexicon.GROUPS or named[0] in _OF_ALL
        if text == "of" and index + 1 < len(named) and is_amount:
            return _noun(named[index + 1 :])
        goes_on = named[index - 1] in lexicon.DETERMINERS or (text == "with" and named[index - 1] in lexicon.COLOURS)
        if text in ("of", "in", "on", "with", "without", "at") and not goes_on:
            named = named[:index]
            break
    while len(named) > 1 and named[-1] in ("left", "right", "middle", "'s") and named[-2] not in lexicon.DETERMINERS:
        named.pop()
    return named[-1]


def _count(texts: Sequence[str], noun: str) -> int | None:
    said = [text for text in texts if text not in lexicon.DETERMINERS | {"all"}] or [""]
    is_plural = singular(noun) != noun or noun == "cattle"
    is_plural |= noun == "glasses" and not lexicon.DRINKS.isdisjoint(texts) and "pair" not in texts
    # "Some sheep" are several, and "some rice" is not.
    is_countable = noun_type(noun) == "animals" or noun.endswith("craft") or texts[0] != "some"
    is_plural |= is_countable and not lexicon.SEVERAL.isdisjoint(texts[:2]) and is_its_own_plural(noun)
    is_plural |= "of" in texts and noun_type(noun) == "animals" and is_its_own_plural(noun)
    number = _number(said[0])
    if number and number >= 20 and len(said) > 2:
        number += _number(said[1]) or 0  # "twenty one birds"
    if number and noun not in lexicon.GROUPS and (is_plural or texts[0] not in ("a", "an")) and "of" not in texts:
        return number
    is_group = noun in lexicon.CROWDS | lexicon.HERDS
    return None if is_plural or is_group or said[0] in ("many", "several") else 1


def _number(text: str) -> int | None:
    """Of "14", "fourteen" or "twenty-one"."""
    if text.isascii() and text.isdigit():
        return int(text) if len(text) < 3 else None
    parts = [lexicon.NUMBERS.get(part) for part in text.split("-")]
    return sum(filter(None, parts)) if all(parts) else None
