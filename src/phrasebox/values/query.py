"""What the language stage makes of a caption, before any photo is seen."""

from dataclasses import dataclass

Span = tuple[int, int]

PHRASE_TYPES = ("people", "clothing", "bodyparts", "animals", "vehicles", "instruments", "scene", "other")


@dataclass(frozen=True)
class Word:
    """`text` is lower-cased, with plain punctuation. `start` and `end` index the caption as it was given."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Mention:
    """A phrase of the caption."""

    span: Span
    type: str
    words: range
    """Its place among the caption's words."""
    wording: str
    """The phrase as the detector reads it."""
    noun: str
    """What it names, without modifiers: "goats" for "two brown goats"."""
    count: int | None
    """How many things it names, or None for several."""
    places: frozenset[str] = frozenset()
    """The position and size words that pick it out, such as "left" in "the dog on the left"."""
    negated: bool = False
    """The caption says that the thing is not there: "a helmet" in "a rider without a helmet"."""


@dataclass(frozen=True)
class Relation:
    """`subject` and `object` index the phrases."""

    subject: int
    predicate: str
    object: int


@dataclass(frozen=True)
class Query:
    caption: str
    words: tuple[Word, ...]
    passages: tuple[range, ...]
    """Runs of words that are read together: sentences, or the items of a list. No phrase crosses one's edge."""
    mentions: tuple[Mention, ...]
    relations: tuple[Relation, ...]
    main: int | None

    def texts(self, words: range) -> tuple[str, ...]:
        return tuple(self.words[index].text for index in words)
