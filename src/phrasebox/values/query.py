"""What is asked. A caption, a class list and a search are each read into a `Query`, before any photo is seen."""

from dataclasses import dataclass, field, replace
from enum import Enum

from phrasebox.values.classes import ObjectClass

Span = tuple[int, int]
HOLDS_FROM = 0.5
"""A relation whose score is under this is marked as one that does not hold."""

PHRASE_TYPES = ("people", "clothing", "bodyparts", "animals", "vehicles", "instruments", "scene", "other")
_NO_CLASS = ObjectClass("")


@dataclass(frozen=True)
class Word:
    """`text` is lower-cased, with plain punctuation. `start` and `end` index the caption as it was given."""

    text: str
    start: int
    end: int


class Quantifier(Enum):
    """Which of an entity's instances are asked for."""

    THE = "the"
    """Those that a caption means. It takes for granted that they are there, even in "every bird"."""
    EVERY = "every"
    """All that a class has, however few."""
    SOME = "some"
    """Any that satisfy a search."""
    NONE = "none"
    """It is negated: "a helmet" in "a rider without a helmet", "the dog" in "all but the dog"."""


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


class Link(Enum):
    """How a subject stands to another thing, as far as their boxes can tell. The values are for people to read."""

    IS = "being"
    HAS = "having"
    """Each such thing goes with one subject, as a hat does and a bench does not."""
    PART = "part of"
    TOUCHES = "on or by"
    LEFT = "left of"
    RIGHT = "right of"
    ABOVE = "above"
    BELOW = "below"


@dataclass(frozen=True)
class Constraint:
    """What must hold of an entity's instances or, if it is not `wanted`, must not."""

    link: Link
    thing: "Entity"
    """One of the query's entities, or one that a word implies, as "helmetless" does."""
    wanted: bool
    predicate: str = ""
    """The words that link the two, where the constraint is wanted."""


@dataclass(frozen=True)
class Description:
    """What is said of an entity in words that neither a detector nor geometry can check."""

    words: tuple[str, ...]
    """Those words: ("broken",) or ("pouring",)."""
    text: str
    """The entity with them: "broken plate", "man pouring wine"."""
    baseline: str
    """The entity without them: "plate", "man". Empty where the noun itself is in question."""
    is_attribute: bool = False
    """It is within the phrase, so a thing that does not fit is not the phrase's thing."""
    wanted: bool = True


@dataclass(frozen=True)
class Entity:
    """A thing that is asked about: a caption's phrase, or a class."""

    span: Span
    type: str
    words: range
    """Its position among the caption's words."""
    text: str
    """Its words, lower-cased: "the two brown goats"."""
    noun: str
    """What it names, without modifiers: "goats"."""
    count: int | None
    """How many things it names, or None for several."""
    is_all: bool = False
    """It means all of its category: "every bird"."""
    place: Place | None = None
    place_hints: frozenset[str] = frozenset()
    """Every position and size word in or near it, even where they pick out nothing, as in "looks to the left"."""
    quantifier: Quantifier = Quantifier.THE
    prompt: str = ""
    """The words for one instance, which a Scorer looks for: "brown goat". Empty for a class's unreadable name."""
    constraints: tuple[Constraint, ...] = field(default=(), compare=False)
    descriptions: tuple[Description, ...] = field(default=(), compare=False)
    writing: str = ""
    """What is written on it, as the text has it: "Broadway"."""

    # Of a class.
    category: ObjectClass = field(default=_NO_CLASS, compare=False)
    """With its name, its id and its examples."""
    synonyms: tuple["Entity", ...] = ()
    """Its other names, each with a prompt and constraints of its own."""
    is_few_shot: bool = False
    """It was taught or has examples, so its looks count beside its names."""

    # Of a search.
    count_range: tuple[float, float] | None = None
    """The fewest and the most instances that will do. None for any number."""
    is_alternative: bool = False
    """It is joined to the entity before it by "or"."""

    @property
    def negated(self) -> bool:
        return self.quantifier is Quantifier.NONE

    @property
    def is_worn(self) -> bool:
        return self.type in ("clothing", "bodyparts")

    @property
    def readings(self) -> tuple["Entity", ...]:
        return (self, *self.synonyms)

    @property
    def is_constrained(self) -> bool:
        return any(reading.constraints for reading in self.readings)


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


@dataclass(frozen=True)
class Query:
    """It is read once, and can be put to any number of photos."""

    caption: str
    entities: tuple[Entity, ...] = ()
    main: int | None = None
    """The index of the entity that it is about."""
    relations: tuple[Relation, ...] = ()
    negated_relations: frozenset[Relation] = frozenset()
    words: tuple[Word, ...] = ()
    passages: tuple[range, ...] = ()
    """Runs of words that are read together: sentences, or the items of a list. No phrase crosses one's edge."""

    def texts(self, words: range) -> tuple[str, ...]:
        return tuple(self.words[index].text for index in words)

    def affirmed(self) -> "Query":
        """Without its negated relations. A grounder knows only what draws two things together."""
        kept = tuple(relation for relation in self.relations if relation not in self.negated_relations)
        return replace(self, relations=kept, negated_relations=frozenset())
