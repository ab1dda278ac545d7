"""A class's name, as people and data sets write it, to a query. It uses no trained weights.

A name that cannot be read with certainty keeps its plain meaning.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby

from phrasebox.language import lexicon
from phrasebox.language.checks import check_class
from phrasebox.language.inflection import singular
from phrasebox.language.mentions import is_colour, noun_type, one_of
from phrasebox.language.name_forms import (
    LINKS,
    Vocabulary,
    check_single,
    plain_forms,
    remark_in,
    respelled,
    taken_apart,
)
from phrasebox.language.parser import found_mentions, read_query
from phrasebox.language.places import is_only_place
from phrasebox.language.words import COMMA, STOP, join_words, split_words
from phrasebox.values.classes import ObjectClass
from phrasebox.values.query import Condition, Link, Mention

_BETWEEN = LINKS | lexicon.RELATIVE_PRONOUNS | lexicon.CONJUNCTIONS | {"is", "are", "to", "does", "than"}
# Each is as often part of a name: "clip on tie", "horse riding helmet".
_DOUBTFUL = frozenset(
    "in on at by over under behind riding carrying holding eating pushing pulling using missing".split()
)
_PARTICLE_VERBS = frozenset(
    """add all bolt built buy carry check clamp clip dine drive drop fill glue hang hands hook iron lace lock log paint
    plug pop press pull push put ride roll rub run screw sew sign sit slide slip snap spray stand step stick strap tie
    try tuck two three four walk wrap zip cross flip fold hold pass take turn voice""".split()
)
_SIDE_OF = re.compile(r"\b(?:(?:to|on) the )?(left|right) of\b")


@dataclass(frozen=True)
class Description:
    """What one wording of a class asks for."""

    wording: str
    """For the detector."""
    subject: Mention
    conditions: tuple[Condition, ...] = ()
    kinds: tuple[str, ...] = ()
    """More wordings, where the subject is a general word: "dog" and "cat" for "animal"."""

    def __str__(self) -> str:
        return ", ".join([self.wording, *map(_in_words, self.conditions)])


@dataclass(frozen=True)
class ClassQuery:
    kind: ObjectClass
    descriptions: tuple[Description, ...]
    """Of its name first, and then of its synonyms."""

    @property
    def has_conditions(self) -> bool:
        return any(description.conditions for description in self.descriptions)

    def __str__(self) -> str:
        return "; or ".join(dict.fromkeys(map(str, self.descriptions)))


def read_class(kind: ObjectClass, vocabulary: Vocabulary, is_only_class: bool) -> ClassQuery:
    check_class(kind)
    check_single(kind.name, is_only_class)
    descriptions = [description for name in (kind.name, *kind.synonyms) for description in _read_name(name)]
    spaced = (replace(one, wording=apart) for one in descriptions if (apart := taken_apart(one.wording, vocabulary)))
    return ClassQuery(kind, (*descriptions, *spaced))


def told_apart(queries: Sequence[ClassQuery]) -> list[ClassQuery]:
    """Where two names differ only in a remark, as "bat_(animal)" and "bat_(baseball)" do, it joins their wordings."""
    uses = Counter(query.descriptions[0].wording for query in queries)
    distinct = []
    for query in queries:
        first, *others = query.descriptions
        if uses[first.wording] > 1 and not first.conditions and (remark := remark_in(query.kind.name)):
            first = replace(first, wording=f"{remark} {first.wording}")
        distinct.append(replace(query, descriptions=(first, *others)))
    return distinct


def read_learned_class(kind: ObjectClass) -> ClassQuery:
    """A model's head corrects the scores of the very words that it learned with, so they are not tidied."""
    return ClassQuery(kind, tuple(map(_read_literally, (kind.name, *kind.synonyms))))


@lru_cache(maxsize=8192)
def _read_name(name: str) -> tuple[Description, ...]:
    descriptions = (_read(text, _is_surely_link) for text in plain_forms(name))
    return tuple(
        replace(
            one,
            wording=respelled(one.wording),
            kinds=tuple(lexicon.KINDS.get(one.wording, ()) if one.conditions else ()),
        )
        for one in descriptions
    )


@lru_cache(maxsize=8192)
def _read_literally(name: str) -> Description:
    description = _read(
        name,
        lambda subject, link, thing: not (lexicon.HAVING | lexicon.TOUCHING | {"without", "under"}).isdisjoint(link),
    )
    words = [word.text for word in split_words(name) if word.text != STOP]
    subject = description.subject.words
    conditions = tuple(one for one in description.conditions if one.thing.words != subject)
    return Description(join_words(words[: subject.stop] if conditions else words), description.subject, conditions)


IsLink = Callable[[Sequence[str], Sequence[str], Sequence[str]], bool]
"""Whether the words between a subject's and a thing's relate the two."""


def _read(text: str, is_link: IsLink) -> Description:
    words = tuple(word for word in split_words(text) if word.text != STOP)
    query = read_query(text, words, found_mentions(words, partial(_phrases, is_link)))
    subject = query.mentions[0]
    is_about_subject = [one for one in query.conditions if one.subject == 0]
    if subject.negated:  # "No entry" lacks nothing.
        return Description(join_words([word.text for word in words]), subject)
    # Numbers and places belong to a name as often as not: "6 pack", "top hat".
    *modifiers, last = re.sub(r"^(?:all|every|each|any) (?:the )?(?=.)", "", subject.wording).split()
    last = "glass" if last == "glasses" and subject.count != 1 else singular(last) if last == subject.noun else last
    return Description(" ".join([*modifiers, last]), subject, tuple(is_about_subject))


def _phrases(is_link: IsLink, texts: tuple[str, ...]) -> list[tuple[range, str | None]]:
    """The subject, and each thing after a link."""
    between = [text in _BETWEEN for text in texts]
    joined = " ".join(texts)
    for match in re.finditer(rf"{_SIDE_OF.pattern}|\b(?:other than|apart from|in front of|on top of)\b", joined):
        first = joined.count(" ", 0, match.start())
        between[first : first + len(match[0].split())] = [True] * len(match[0].split())
    runs = [list(run) for _, run in groupby(range(len(texts)), between.__getitem__)]
    phrases = [range(0)]
    for run, following in zip(runs, [*runs[1:], []], strict=True):
        before, link, after = ([texts[index] for index in part] for part in (phrases[-1], run, following))
        # "Without a hat or a scarf" goes on, but "in a black and white dress" does not.
        goes_on = len(phrases) > 1 and bool(before) and before[-1] not in lexicon.COLOURS
        if between[run[0]] and before and after and (goes_on or is_link(before, link, after)):
            phrases.append(range(following[0], following[0]))
        else:
            phrases[-1] = range(phrases[-1].start, run[-1] + 1)
    things = [words for words in phrases[1:] if not is_only_place(texts[words.start : words.stop])]
    return [(words, None) for words in [phrases[0], *things] if any(texts[index] != COMMA for index in words)]


def _is_surely_link(subject: Sequence[str], link: Sequence[str], thing: Sequence[str]) -> bool:
    if LINKS.isdisjoint(link) and link[-1] not in ("of", "than", "from"):
        return False
    if len(link) > 1 or link[0] not in _DOUBTFUL or thing[0] in ("a", "an"):
        return True
    kind = noun_type(subject[-1])
    if link[0].endswith("ing"):
        return kind in ("people", "bodyparts") or thing[0] == "the" or (kind == "animals" and link[0] != "riding")
    is_idiom = " ".join([subject[-1], *link, *thing[:2]]).startswith(lexicon.IDIOMS)
    return not is_idiom and subject[-1] not in _PARTICLE_VERBS and not subject[-1].isdigit()


def _in_words(condition: Condition) -> str:
    thing = one_of(condition.thing) if is_colour(condition.thing) else condition.thing.wording
    if condition.link is Link.HAS:
        return f"{'with' if condition.wanted else 'without'} {thing}"
    link = "" if condition.link is Link.IS else f"{condition.link.value} "
    return f"{'' if condition.wanted else 'not '}{link}{thing}"
