"""What a search asks of a photo: a `Query`, read as a claim about the whole of it."""

import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.appraisal import appraised_wording, bare_noun
from phrasebox.grounders.pipeline import Pipeline
from phrasebox.language import lexicon
from phrasebox.language.checks import check_caption
from phrasebox.language.conditions import link_of
from phrasebox.language.inflection import singular
from phrasebox.language.words import COMMA, join_words
from phrasebox.search.search_words import PICTURES, PlainText, Range, plain_text
from phrasebox.values.query import Condition, Link, Mention, Query, Span

MAX_CHARACTERS = 1000
_COMMON_NOUNS = frozenset(lexicon.EVERYDAY).union(*lexicon.KINDS.values())
_ENGLISH = lexicon.SURELY_ENGLISH | {"a", "an"}
_DENYING = lexicon.NOT | lexicon.WITHOUT | {"except", "excluding"}
_GRAMMAR = (
    (lexicon.DETERMINERS | lexicon.CONJUNCTIONS | lexicon.RELATIVE_PRONOUNS | lexicon.AUXILIARIES | lexicon.FILLERS)
    | (lexicon.PREPOSITIONS | lexicon.PLACING | lexicon.PLACE_FILLERS | _DENYING)
    | {"has", "have"}
)


@dataclass(frozen=True)
class Wanted:
    """A thing that the photo has to show."""

    phrase: int
    """Its index among the query's mentions."""
    count: Range | None
    """None for any number."""
    conditions: tuple[Condition, ...]


@dataclass(frozen=True)
class Request:
    query: Query
    gist: str
    """The text for SigLIP 2, without what it denies: to SigLIP 2, "no people" means people. It may be empty."""
    wordings: tuple[str, ...] = ()
    """For each mention, the words for one such thing."""
    wanted: tuple[tuple[Wanted, ...], ...] = ()
    """One thing of each group has to be there. A group has several where they are joined by "or"."""
    lacked: tuple[int, ...] = ()
    """The mentions that may be nowhere in the photo."""
    detail: float = math.inf
    """How much it says that boxes check badly: verbs, modifiers, settings, rare nouns, and a third thing."""


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise PhraseboxError(f"a query is a string or an ObjectClass, not {type(text).__name__}")
    if not any(character.isalnum() or unicodedata.category(character) == "So" for character in text):
        raise PhraseboxError("the query is empty" if not text.strip() else "the query has no words")
    if len(text) > MAX_CHARACTERS:
        raise PhraseboxError(f"the query has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    check_caption(text)


def foreign_request(text: str) -> Request:
    """It has no phrases, so SigLIP 2 alone judges it."""
    return Request(Query(text, (), (), (), (), None), text)


def read_request(text: str, pipeline: Pipeline) -> Request:
    plain = plain_text(text)
    query = replace(_parse(plain, pipeline), caption=text)
    mentions, conditions = query.mentions, _conditions(query)
    groups: list[list[Wanted]] = []
    for index, mention in enumerate(mentions):
        if not (mention.negated or _is_the_photo(index, query)):
            if not (groups and groups[-1][-1].phrase == index - 1 and _is_alternative(query, index)):
                groups.append([])
            its_conditions = tuple(condition for condition in conditions if condition.subject == index)
            groups[-1].append(Wanted(index, _count(mention, plain), its_conditions))
    denied_of_things = {condition.thing for condition in conditions if not condition.wanted}
    lacked = [index for index, thing in enumerate(mentions) if thing.negated and thing not in denied_of_things]
    wordings = tuple(map(appraised_wording, mentions))
    detail = _detail(query, [group[0].phrase for group in groups], wordings, pipeline)
    return Request(query, _gist(query), wordings, tuple(map(tuple, groups)), tuple(lacked), detail)


def _parse(plain: PlainText, pipeline: Pipeline) -> Query:
    query = pipeline.parse(plain.text)
    spans = [span for mention in query.mentions for span in _things_in(mention, query)]
    if spans != [mention.span for mention in query.mentions]:
        query = pipeline.parse(plain.text, spans)
    mentions = [
        replace(mention, wording="person", noun="person", negated=True)
        if mention.noun == "nobody"
        else replace(mention, negated=mention.negated or mention.span[0] in plain.excluded)
        for mention in query.mentions
    ]
    return replace(query, mentions=tuple(mentions))


def _things_in(mention: Mention, query: Query) -> Iterator[Span]:
    """The phrase finder may take "people or dogs" for one phrase, as it rightly does "a red or blue car"."""
    start, end = mention.span
    if _GRAMMAR.issuperset(query.texts(mention.words)):  # It may also take a "no" for one.
        return
    for before, word, after in (query.words[at - 1 : at + 2] for at in mention.words[1:-1]):
        is_choice = word.text in ("or", "nor") and before.text not in lexicon.ATTRIBUTES
        if is_choice or (word.text == "of" and singular(before.text) in PICTURES):
            yield start, before.end
            start = after.start
    yield start, end


def _is_the_photo(index: int, query: Query) -> bool:
    """As in "a blurry photo" and "an old photo of a dog", but not in "a photo on a wall"."""
    if index or singular(query.mentions[0].noun) not in PICTURES:
        return False
    return len(query.mentions) == 1 or not {"of", "with", "without"}.isdisjoint(_gap(query, 1))


def _is_alternative(query: Query, index: int) -> bool:
    """To the mention before it, as the last two are in "a cat, a dog or a horse"."""
    gaps = (_gap(query, later) for later in range(index, len(query.mentions)))
    return next((gap for gap in gaps if gap != (COMMA,)), ())[-1:] == ("or",)


def _conditions(query: Query) -> list[Condition]:
    """What the things are denied, and every relation that is stated of them."""
    conditions = [one for one in query.conditions if not (one.wanted or _is_about_the_photo(one, query))]
    for relation in query.affirmed().relations:
        if not (thing := query.mentions[relation.object]).negated:
            link = link_of(relation.predicate.split(), thing) or Link.TOUCHES
            conditions.append(Condition(relation.subject, link, thing, wanted=True, predicate=relation.predicate))
    return conditions


def _detail(query: Query, things: list[int], wordings: tuple[str, ...], pipeline: Pipeline) -> float:
    nouns = {index: bare_noun(wordings[index]) for index in things}
    familiar = pipeline.judges.appraiser.nouns if pipeline.judges else _COMMON_NOUNS
    is_known = pipeline.finder().is_known
    # A foreign word or two pass for English, and SigLIP 2 reads them where the detector does not.
    has_known_noun = any(noun in familiar or is_known(noun.split()[-1]) for noun in nouns.values())
    if not (has_known_noun or (nouns and not _ENGLISH.isdisjoint(word.text for word in query.words))):
        return math.inf
    in_phrase = {at for index, one in enumerate(query.mentions) if not _is_the_photo(index, query) for at in one.words}
    loose = [word.text for at, word in enumerate(query.words) if at not in in_phrase]
    vague = sum(query.mentions[index].type == "scene" or noun not in familiar for index, noun in nouns.items())
    modifiers = sum(wordings[index].count(" ") - noun.count(" ") for index, noun in nouns.items())
    unchecked = sum(text.isalnum() and text not in _GRAMMAR for text in loose)
    return 2 * (unchecked + vague + max(0, len(things) - 2)) + modifiers


def _gap(query: Query, index: int) -> tuple[str, ...]:
    """The words between a mention and the one before."""
    return query.texts(range(query.mentions[index - 1].words.stop if index else 0, query.mentions[index].words.start))


def _is_about_the_photo(condition: Condition, query: Query) -> bool:
    """ "A man without a hat" denies it of the man. "A street without cars" and "a man but no hat" deny it of all."""
    subject, thing = query.mentions[condition.subject], condition.thing
    if not thing.negated or thing not in query.mentions:
        return False
    if condition.link is Link.IS:
        return singular(thing.noun) != singular(subject.noun) and singular(subject.noun) not in lexicon.KINDS
    gap = _gap(query, query.mentions.index(thing))
    if any(text.isalpha() and text not in _GRAMMAR for text in gap):  # "A man not riding a horse."
        return False
    is_added = not {"but", "and"}.isdisjoint(gap) or _is_the_photo(condition.subject, query)
    can_have = thing.is_worn or (subject.type != "scene" and thing.type not in ("people", "animals", "vehicles"))
    return condition.link is Link.HAS and (is_added or not can_have)


def _count(mention: Mention, plain: PlainText) -> Range | None:
    words = mention.wording.split()
    if stated := [numbers for at, numbers in plain.ranges.items() if at in range(*mention.span)]:
        return stated[0]
    if mention.count is None:
        is_many = not (lexicon.GROUPS | {"many", "several", "multiple", "numerous"}).isdisjoint(words)
        return (2, math.inf) if is_many and singular(mention.noun) not in lexicon.PAIRED else None
    is_stated = mention.count > 1 or not {"one", "1", "single", "lone"}.isdisjoint(words[:2])
    return (mention.count, mention.count) if is_stated else None


def _gist(query: Query) -> str:
    if not query.words:
        return query.caption
    denied: set[int] = set()
    for index, mention in enumerate(query.mentions):
        if mention.negated:
            gap = _gap(query, index)
            first = next((at for at, text in enumerate(gap) if text in _DENYING), len(gap))
            while first and gap[first - 1] in _GRAMMAR | lexicon.WEARING:
                first -= 1
            denied.update(range(mention.words.start - len(gap) + first, mention.words.stop))
    if denied:
        return join_words([word.text for at, word in enumerate(query.words) if at not in denied]).strip(" ,")
    return query.caption[query.words[0].start :]
