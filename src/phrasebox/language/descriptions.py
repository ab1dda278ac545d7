"""A class's description, read by rule alone: "worker in a vest but no helmet" is a worker, and two conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from phrasebox.language import lexicon
from phrasebox.language.mentions import describe, is_only_place, singular
from phrasebox.language.words import STOP, split_words
from phrasebox.values.query import Mention

_OWNING = lexicon.WEARING | {"with", "without", "lacking", "has", "have", "holding", "carrying", "riding", "using"}
_LINKS = _OWNING | {"in", "inside", "on", "at", "near", "beside", "next", "under", "behind", "pushing", "pulling"}
_BETWEEN = _LINKS | lexicon.NEGATIONS | lexicon.RELATIVE_PRONOUNS | lexicon.CONJUNCTIONS | {"is", "are", "to", "does"}


@dataclass(frozen=True)
class Condition:
    thing: Mention
    wanted: bool
    owned: bool
    """Each such thing goes with one subject, as a hat does and a bench does not."""

    @property
    def worn(self) -> bool:
        return self.thing.type in ("clothing", "bodyparts")

    @property
    def on_head(self) -> bool:
        return singular(self.thing.noun) in lexicon.HEADWEAR


@dataclass(frozen=True)
class Description:
    subject: Mention
    conditions: tuple[Condition, ...]


@lru_cache(maxsize=8192)
def read_description(name: str) -> Description:
    texts = [word.text for word in split_words(name) if word.text != STOP]
    parts: list[list[str]] = [[]]
    links: list[list[str]] = []
    runs = [list(run) for _, run in groupby(texts, _BETWEEN.__contains__)]
    for run in runs:
        goes_on = (
            bool(links) and run[0] in lexicon.CONJUNCTIONS and parts[-1][-1:] and parts[-1][-1] not in lexicon.COLOURS
        )
        if parts[-1] and run is not runs[-1] and (set(run) & _LINKS or goes_on):
            # "without a hat or a scarf" carries its link on; "with a hat but no scarf" turns it.
            links.append(run if set(run) & (_LINKS | lexicon.NEGATIONS) else links[-1])
            parts.append([])
        else:
            parts[-1] += run
    subject, *things = parts
    conditions = tuple(
        condition(_mention(thing), link, wanted=not set(link) & lexicon.NEGATIONS)
        for link, thing in zip(links, things, strict=True)
        if not is_only_place(thing)
    )
    return Description(_mention(subject), conditions)


def condition(thing: Mention, link: Sequence[str], wanted: bool) -> Condition:
    """`link` holds the words that lead from the subject to the thing."""
    return Condition(thing, wanted, thing.type in ("clothing", "bodyparts") or bool(set(link) & (_OWNING | {"no"})))


def _mention(texts: list[str]) -> Mention:
    return describe((0, 0), range(0), [text for text in texts if text != "any"] or texts)
