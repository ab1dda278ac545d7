"""A class's name, as people and data sets write it, to an entity. It uses no trained weights.

A name that cannot be read with certainty keeps its plain meaning.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby

from phrasebox.errors import on_item_fault
from phrasebox.language import lexicon, name_forms
from phrasebox.language.checks import check_class
from phrasebox.language.descriptions import class_descriptions
from phrasebox.language.entities import is_colour, noun_type, one_of
from phrasebox.language.inflection import singular
from phrasebox.language.name_forms import LINKS, Vocabulary
from phrasebox.language.parser import found_entities, read_query
from phrasebox.language.places import is_only_place
from phrasebox.language.words import COMMA, STOP, join_words, split_words
from phrasebox.language.writing import find_writings
from phrasebox.progress import counted
from phrasebox.values.classes import ObjectClass, listed
from phrasebox.values.query import Constraint, Entity, Link, Quantifier, Query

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
_POSSIBLE_LINKS = lexicon.HAVING | lexicon.TOUCHING | {"without", "under"}
_PLACEHOLDERS = lexicon.ANYTHING | set("example class label target stuff something other my this that it".split())
_SIDE_OF = re.compile(r"\b(?:(?:to|on) the )?(left|right) of\b")
IsLink = Callable[[Sequence[str], Sequence[str], Sequence[str]], bool]
"""Whether the words between a subject's and a thing's relate the two."""


def class_query(entities: Sequence[Entity]) -> Query:
    """Where two names differ only in a remark, as "bat_(animal)" and "bat_(baseball)" do, it joins their prompts."""
    caption, spans = listed(entity.category.name for entity in entities)
    uses, placed = Counter(entity.prompt for entity in entities), []
    for entity, span in zip(entities, spans, strict=True):
        is_ambiguous = entity.prompt and uses[entity.prompt] > 1 and not entity.constraints
        remark = name_forms.remark_in(entity.category.name) if is_ambiguous else ""
        placed.append(replace(entity, span=span, prompt=f"{remark} {entity.prompt}".lstrip()))
    return Query(caption, tuple(placed), main=0)


def read_class(category: ObjectClass, vocabulary: Vocabulary, is_only_class: bool) -> Entity:
    check_class(category)
    name_forms.check_single(category.name, is_only_class)
    readings = [reading for name in (category.name, *category.synonyms) for reading in _readings(name)]
    readings += [
        replace(one, prompt=apart) for one in readings if (apart := name_forms.taken_apart(one.prompt, vocabulary))
    ]
    return replace(readings[0], category=category, synonyms=tuple(readings[1:]))


def read_few_shot_class(category: ObjectClass, vocabulary: Vocabulary) -> Entity:
    """It is known by its looks, so its name need not be readable, nor say anything. Then it has no prompt."""
    with on_item_fault():
        entity = read_class(category, vocabulary, is_only_class=True)
        if not (category.examples and all(map(_says_nothing, entity.readings))):
            return replace(entity, is_few_shot=True)
    return replace(_readings("thing")[0], prompt="", category=category, is_few_shot=True)


def _says_nothing(reading: Entity) -> bool:
    """As "thing", "my object" and "example 2" do."""
    words = (word for word in reading.prompt.split() if word.isalpha() and len(word) > 1)
    return not reading.constraints and _PLACEHOLDERS.issuperset(words)


def plain_prompts(name: str, vocabulary: Vocabulary) -> list[str]:
    """Those that mean just what the name does: "ski" for "skis", but none for "no-helmet"."""
    entity = read_few_shot_class(ObjectClass(name), vocabulary)
    return [one.prompt for one in entity.readings if one.prompt and not (one.constraints or one.writing)]


def read_as_label(category: ObjectClass) -> Entity:
    """For a class that a detector has under this very name, in whatever language. "No-helmet" is then no person."""
    synonyms = tuple(reading for name in category.synonyms for reading in _readings(name))
    return replace(_readings("thing")[0], prompt=category.name.lower(), category=category, synonyms=synonyms)


def without_descriptions(entity: Entity) -> Entity:
    """For a class whose examples show what "broken" means, better than its name can say."""
    first, *others = (replace(one, descriptions=(), writing="") for one in entity.readings)
    return replace(first, synonyms=tuple(others))


def in_words(entity: Entity) -> str:
    """How a class is read: "person, without helmet" for "no-helmet"."""
    readings = (
        ", ".join(
            [
                one.prompt,
                *[f'that says "{one.writing}"'] * bool(one.writing),
                *map(_constraint_in_words, one.constraints),
            ]
        )
        for one in entity.readings
    )
    by_name, category = "; or ".join(dict.fromkeys(readings)), entity.category
    if not entity.is_few_shot:
        return by_name
    shown = (("like", category.examples, "example"), ("unlike", category.counter_examples, "counter-example"))
    looks = ", ".join(f"{word} {counted(len(some), noun)}" for word, some, noun in shown if some) or "what was taught"
    return f"{looks}; and by name: {by_name}" if entity.prompt else looks


def read_literally(name: str) -> Entity:
    """With the very words of the name, and with a constraint at each word that may be a link."""
    entity = _read(name, lambda subject, link, thing: not _POSSIBLE_LINKS.isdisjoint(link))
    words = [word.text for word in split_words(name) if word.text != STOP]
    constraints = tuple(one for one in entity.constraints if one.thing.words != entity.words)
    prompt = join_words(words[: entity.words.stop] if constraints else words)
    return replace(entity, prompt=prompt, constraints=constraints)


@lru_cache(maxsize=8192)
def _readings(name: str) -> tuple[Entity, ...]:
    writings = [one for one in find_writings(name) if one.is_stated]
    for writing in writings[::-1]:
        name = name[: writing.span[0]] + name[writing.span[1] :]
    written = " ".join(writing.text for writing in writings)
    read = (_read(text, _is_surely_link) for text in name_forms.plain_forms(name))
    entities = (replace(entity, prompt=name_forms.respelled(entity.prompt), writing=written) for entity in read)
    return tuple(replace(entity, descriptions=class_descriptions(entity)) for entity in entities)


def _read(text: str, is_link: IsLink) -> Entity:
    words = tuple(word for word in split_words(text) if word.text != STOP)
    subject = read_query(text, words, found_entities(words, partial(_phrases, is_link))).entities[0]
    entity = replace(subject, quantifier=Quantifier.EVERY, place=None)
    if subject.negated:  # "No entry" is a sign.
        return replace(entity, prompt=join_words([word.text for word in words]), constraints=())
    # Numbers and places belong to a name as often as not: "6 pack", "top hat".
    *modifiers, last = re.sub(r"^(?:all|every|each|any) (?:the )?(?=.)", "", subject.text).split()
    last = "glass" if last == "glasses" and subject.count != 1 else singular(last) if last == subject.noun else last
    return replace(entity, prompt=" ".join([*modifiers, last]))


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
    subject_type = noun_type(subject[-1])
    if link[0].endswith("ing"):
        return (
            subject_type in ("people", "bodyparts")
            or thing[0] == "the"
            or (subject_type == "animals" and link[0] != "riding")
        )
    is_idiom = " ".join([subject[-1], *link, *thing[:2]]).startswith(lexicon.IDIOMS)
    return not is_idiom and subject[-1] not in _PARTICLE_VERBS and not subject[-1].isdigit()


def _constraint_in_words(constraint: Constraint) -> str:
    thing = one_of(constraint.thing) if is_colour(constraint.thing) else constraint.thing.text
    if constraint.link is Link.HAS:
        return f"{'with' if constraint.wanted else 'without'} {thing}"
    link = "" if constraint.link is Link.IS else f"{constraint.link.value} "
    return f"{'' if constraint.wanted else 'not '}{link}{thing}"
