"""Turn data set captions into the kinds of text that people type, for the phrase finder to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.language import lexicon

_REQUESTS = ("find", "show me", "where is", "locate", "click on", "there is", "this is", "i see", "look for", "detect")
_BEFORE: tuple[str, ...] = (
    "left",
    "right",
    "leftmost",
    "rightmost",
    "top",
    "bottom",
    "middle",
    "front",
    "far left",
    "far right",
)
_BEFORE += ("top left", "bottom right", "biggest", "smallest", "closest", "second", "center", "back")
_AFTER: tuple[str, ...] = ("left", "right", "on left", "on right", "on the left", "on the right", "in the middle")
_AFTER += (
    "in front",
    "in back",
    "far left",
    "on the far right",
    "at the top",
    "at the bottom",
    "top right",
    "second from the left",
)
_AFTER += ("in the bottom left corner", "on the right side", "closest to us", "in the center", "in middle")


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
    """Lists, lone phrases, requests, referring expressions, and captions with rarer things put in."""
    # Each distinct phrase counts once, so that the rare nouns get their share; the longest are mostly mistakes.
    phrases = list(dict.fromkeys(p for sentence in sentences for p in sentence if p.type and _is_plain(p.texts)))
    if not phrases:
        return []

    def phrase() -> Piece:
        chosen = phrases[rng.integers(len(phrases))]
        shortened = tuple(text for text in chosen.texts[:1] if text in lexicon.ARTICLES) + chosen.texts[-1:]
        return Piece(shortened, chosen.type) if rng.random() < 0.4 else chosen

    def between(choices: Sequence[str]) -> Piece:
        return Piece(tuple(choices[int(rng.integers(len(choices)))].split()))

    def listing() -> Sentence:
        pieces = [phrase()]
        for remaining in range(rng.integers(1, 7), 0, -1):
            pieces += [between([","] if remaining > 1 else [",", "and", ", and", "or"]), phrase()]
        return tuple(pieces)

    def referring() -> Sentence:
        (bare,) = without_articles((phrase(),))
        article = ("the",) if rng.random() < 0.4 else ()
        if rng.random() < 0.4:
            return (Piece(article + between(_BEFORE).texts + bare.texts, bare.type),)
        return (Piece(article + bare.texts, bare.type), between(_AFTER))

    def swapped() -> Sentence:
        things = ("other", "animals", "vehicles", "instruments")
        return tuple(
            phrase() if piece.type in things else piece for piece in sentences[int(rng.integers(len(sentences)))]
        )

    makers = [listing, listing, referring, swapped, lambda: (phrase(),), lambda: (between(_REQUESTS), phrase())]
    made = (makers[rng.integers(len(makers))]() for _ in range(count))
    return [without_articles(sentence) if rng.random() < 0.4 else sentence for sentence in made]


def _is_plain(texts: tuple[str, ...]) -> bool:
    unusual = lexicon.CONJUNCTIONS | lexicon.PREPOSITIONS | {"'s"}
    return len(texts) <= 4 and not unusual & set(texts) and texts[-1] not in lexicon.DETERMINERS
