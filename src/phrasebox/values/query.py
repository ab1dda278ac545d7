"""What is asked: a text as the language stage has read it, before any photo is seen."""

from dataclasses import dataclass, field, replace
from enum import Enum

Span = tuple[int, int]
HOLDS_FROM = 0.5
"""A relation whose score is under this is marked as one that does not hold."""

PHRASE_TYPES = ("people", "clothing", "bodyparts", "animals", "vehicles", "instruments", "scene", "other")


@dataclass(frozen=True)
class Word:
    """`text` is lower-cased, with plain punctuation. `start` and `end` index the caption as it was given."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Place:
    """Picks one of several like things by where it lies among them, or by its size."""

    directions: tuple[str, ...]
    """Where the count starts: left, right, top, bottom, middle, big or small, or two of them for a corner.

    "start" and "end" are those of the row or column that the things form.
    """
    rank: int = 1
    line: str | None = None
    """Only the row or column on this side is counted: "top" in "second from the left in the top row"."""


@dataclass(frozen=True)
class Mention:
    """A thing that the text names."""

    span: Span
    type: str
    words: range
    """Its position among the caption's words."""
    wording: str
    """The phrase as the detector reads it."""
    noun: str
    """What it names, without modifiers: "goats" for "two brown goats"."""
    count: int | None
    """How many things it names, or None for several."""
    is_every: bool = False
    """It asks for all of its kind: "every bird"."""
    place: Place | None = None
    place_hints: frozenset[str] = frozenset()
    """Every position and size word in or near it, even where they pick out nothing, as in "looks to the left"."""
    negated: bool = False
    """The thing is not asked for: "a helmet" in "a rider without a helmet", "the dog" in "all but the dog"."""

    @property
    def is_worn(self) -> bool:
        return self.type in ("clothing", "bodyparts")


@dataclass(frozen=True)
class Relation:
    """`subject` and `object` index the phrases."""

    subject: int
    predicate: str
    object: int
    score: float | None = field(default=None, compare=False)
    """In a result, the probability that it holds between the two boxes. None if either phrase is absent."""


def fails(relation: Relation) -> bool:
    """Both things are there, but not as the text says."""
    return relation.score is not None and relation.score < HOLDS_FROM


class Link(Enum):
    """How a subject stands to another thing, as far as their boxes can tell. The values are for people to read."""

    IS = "being"
    HAS = "having"
    """Each such thing goes with one subject, as a hat does and a bench does not."""
    TOUCHES = "on or by"
    LEFT = "left of"
    RIGHT = "right of"
    ABOVE = "above"
    BELOW = "below"


@dataclass(frozen=True)
class Condition:
    """What must hold, or must not, of the phrase whose index is `subject`."""

    subject: int
    link: Link
    thing: Mention
    """One of the query's phrases, or a thing that a word implies, as "helmetless" does."""
    wanted: bool
    predicate: str = ""
    """The words that link the two, where the condition is wanted."""


@dataclass(frozen=True)
class Query:
    """It is read once, and can be put to any number of photos."""

    caption: str
    words: tuple[Word, ...]
    passages: tuple[range, ...]
    """Runs of words that are read together: sentences, or the items of a list. No phrase crosses one's edge."""
    mentions: tuple[Mention, ...]
    relations: tuple[Relation, ...]
    main: int | None
    conditions: tuple[Condition, ...] = ()
    denied_relations: frozenset[Relation] = frozenset()

    def texts(self, words: range) -> tuple[str, ...]:
        return tuple(self.words[index].text for index in words)

    def affirmed(self) -> "Query":
        """Without the relations that it denies. A grounder knows only what draws two things together."""
        kept = tuple(relation for relation in self.relations if relation not in self.denied_relations)
        return replace(self, relations=kept, denied_relations=frozenset())
