"""Turn data set captions into the kinds of text that people type, for the phrase finder to learn from."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phrasebox.files import read_text
from phrasebox.language import lexicon
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import plural, singular

_GRAMMAR = Path(__file__).with_name("grammar.txt")
# The rules that make whole texts, each as often as it stands here.
_STARTS = ("request",) * 5 + ("scene", "statement") * 4 + ("compound",) * 3 + ("listing", "placed", "negation") * 2


@dataclass(frozen=True)
class Piece:
    """A run of words: a phrase with its type, or without one the words between phrases."""

    texts: tuple[str, ...]
    type: str | None = None


Sentence = tuple[Piece, ...]


def without_articles(sentence: Sentence) -> Sentence:
    pieces = (Piece(tuple(text for text in p.texts if text not in lexicon.ARTICLES), p.type) for p in sentence)
    return tuple(piece for piece in pieces if piece.texts)


def made_up(sentences: Sequence[Sentence], count: int, rng: np.random.Generator) -> list[Sentence]:
    """Texts from grammar.txt with the captions' phrases put in, and captions with rarer things put in."""
    # Each distinct phrase counts once, so that the rare nouns get their share; the longest are mostly mistakes.
    phrases = list(dict.fromkeys(p for sentence in sentences for p in sentence if p.type and _is_plain(p.texts)))
    if not phrases:
        return []
    rules = read_grammar() | _caption_rules(phrases) | _verb_rules(sentences)
    types = {piece.texts[-1]: piece.type for piece in phrases}

    def swapped() -> Sentence:
        things = ("other", "animals", "vehicles", "instruments")
        sentence = sentences[int(rng.integers(len(sentences)))]
        return tuple(phrases[rng.integers(len(phrases))] if piece.type in things else piece for piece in sentence)

    def generated() -> Sentence:
        parts = [tuple(part.split()) for part in re.split(r"[\[\]]", _expanded(f"<{rng.choice(_STARTS)}>", rules, rng))]
        return tuple(
            Piece(texts, _type_of(texts[-1], types) if number % 2 else None)
            for number, texts in enumerate(parts)
            if texts
        )

    made = (swapped() if rng.random() < 0.08 else generated() for _ in range(count))
    return [without_articles(sentence) if rng.random() < 0.08 else sentence for sentence in made]


def read_grammar() -> dict[str, list[str]]:
    text = re.sub(r"(?m)^#.*\n", "", read_text(_GRAMMAR))
    rules = re.findall(r"(?m)^(\w+):((?:.*\n)(?: .*\n)*)", text)
    return {name: [choice.strip() for choice in re.split(r"[|\n]", choices.strip())] for name, choices in rules}


def _caption_rules(phrases: Sequence[Piece]) -> dict[str, list[str]]:
    bare = [texts for piece in phrases if (texts := [text for text in piece.texts if text not in lexicon.DETERMINERS])]
    single = [texts for texts in bare if singular(texts[-1]) == texts[-1] and texts[0] not in lexicon.NUMBERS]
    # Each noun counts once however common it is, and two thirds of the choices are a noun alone.
    alone, longer = (list(dict.fromkeys(" ".join(texts[-length:]) for texts in single)) for length in (1, 2))
    nouns = alone * max(1, 2 * len(longer) // max(1, len(alone))) + longer
    rules = {
        "thing": [" ".join(piece.texts) for piece in phrases],
        "noun": nouns,
        "nouns": list(map(plural, nouns)),
        "a_thing": [f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}" for noun in nouns],
        "things": [" ".join(texts) for texts in bare if singular(texts[-1]) != texts[-1]],
        "long_noun": [" ".join(texts) for texts in single if len(texts) == 2],
        "person": [" ".join(piece.texts) for piece in phrases if piece.type == "people"],
        "garment": [" ".join(piece.texts) for piece in phrases if piece.type == "clothing"],
    }
    return {name: choices or rules["thing"] for name, choices in rules.items()}


def _verb_rules(sentences: Sequence[Sentence]) -> dict[str, list[str]]:
    """The captions' verbs that need no object, such as "rolls" and "roll". The common ones count more."""
    counts = Counter(
        link.texts[0]
        for subject, link in (sentence[:2] for sentence in sentences if len(sentence) > 2)
        if subject.type and subject.texts[0] in ("a", "an") and not link.type
        if len(link.texts) > 1 and link.texts[1] in lexicon.PREPOSITIONS
    )
    verbs = [verb for verb in counts if verb.isalpha() and singular(verb) != verb and verb not in lexicon.PREPOSITIONS]
    verbs = [verb for verb in verbs for _ in range(math.isqrt(counts[verb]))] or ["stands"]
    # Whole predicates, such as "is sitting outside", so that a text may open with a verb and name no thing.
    predicates = [
        " ".join(sentence[1].texts)
        for sentence in sentences
        if len(sentence) > 1 and not sentence[1].type and sentence[1].texts[0] in lexicon.AUXILIARIES
        if len(sentence[1].texts) > 1 and all(map(str.isalpha, sentence[1].texts))
    ]
    return {"one_does": verbs, "many_do": list(map(singular, verbs)), "is_doing": predicates or ["is standing"]}


def _expanded(text: str, rules: dict[str, list[str]], rng: np.random.Generator) -> str:
    text = re.sub(r"\((.*?)\)", lambda part: part[1] if rng.random() < 0.6 else "", text)
    return re.sub(
        r"<(\w+)>", lambda rule: _expanded(rules[rule[1]][rng.integers(len(rules[rule[1]]))], rules, rng), text
    )


def _type_of(noun: str, types: dict[str, str | None]) -> str:
    if noun in lexicon.SOMEONE:
        return "people"
    return (
        "other" if noun in lexicon.STANDS_FOR_NOUN else types.get(noun) or types.get(singular(noun)) or noun_type(noun)
    )


def _is_plain(texts: tuple[str, ...]) -> bool:
    unusual = lexicon.CONJUNCTIONS | lexicon.PREPOSITIONS | lexicon.PLACING | lexicon.WITHOUT | {"'s"}
    is_named = texts[-1] not in lexicon.DETERMINERS | lexicon.NUMBERS.keys() | lexicon.SEVERAL | lexicon.PICTURE
    return len(texts) <= 4 and unusual.isdisjoint(texts) and is_named
