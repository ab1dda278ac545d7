"""From a search's text to a `Query`, which is read as a claim about a whole photo."""

import math
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.checks import check_caption
from phrasebox.language.constraints import as_constraint
from phrasebox.language.descriptions import affirmed_text
from phrasebox.language.inflection import singular
from phrasebox.language.words import COMMA
from phrasebox.model import Model
from phrasebox.scoring.prompts import bare_noun
from phrasebox.search.search_words import PICTURES, PlainText, Range, plain_text
from phrasebox.solving.claims import wanted_groups
from phrasebox.values.query import Constraint, Entity, Link, Quantifier, Query, Span

MAX_CHARACTERS = 1000
_ENGLISH = lexicon.SURELY_ENGLISH | {"a", "an"}


def check_text(text: str) -> None:
    if not any(character.isalnum() or unicodedata.category(character) == "So" for character in text):
        raise PhraseboxError("the query is empty" if not text.strip() else "the query has no words")
    if len(text) > MAX_CHARACTERS:
        raise PhraseboxError(f"the query has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    check_caption(text)


def read_search(text: str, model: Model) -> Query:
    """As a caption is read, but each thing is asked for as SOME, and each of its relations is a constraint."""
    plain = plain_text(text)
    query = model.read_caption(plain.text)
    spans = [span for entity in query.entities for span in _things_in(entity, query)]
    if spans != [entity.span for entity in query.entities]:
        query = model.read_caption(plain.text, spans)
    entities: list[Entity] = []
    for index, entity in enumerate(query.entities):
        if entity.noun == "nobody":
            entity = replace(entity, text="person", noun="person", prompt="person", quantifier=Quantifier.NONE)
        elif entity.span[0] in plain.excluded:
            entity = replace(entity, quantifier=Quantifier.NONE)
        elif not (entity.negated or _is_the_photo(index, query)):
            is_alternative = index > 0 and entities[-1].quantifier is Quantifier.SOME and _is_alternative(query, index)
            entity = replace(
                entity, quantifier=Quantifier.SOME, count_range=_count(entity, plain), is_alternative=is_alternative
            )
        entities.append(entity)
    query = replace(query, caption=text, entities=tuple(entities))
    constrained = (replace(entity, constraints=_constraints(index, query)) for index, entity in enumerate(entities))
    return replace(query, entities=tuple(constrained))


def _things_in(entity: Entity, query: Query) -> Iterator[Span]:
    """The phrase finder may take "people or dogs" for one phrase, as it rightly does "a red or blue car"."""
    start, end = entity.span
    if lexicon.GRAMMAR.issuperset(query.texts(entity.words)):  # It may also take a "no" for one.
        return
    for before, word, after in (query.words[at - 1 : at + 2] for at in entity.words[1:-1]):
        is_choice = word.text in ("or", "nor") and before.text not in lexicon.ATTRIBUTES
        if is_choice or (word.text == "of" and singular(before.text) in PICTURES):
            yield start, before.end
            start = after.start
    yield start, end


def _is_the_photo(index: int, query: Query) -> bool:
    """As in "a blurry photo" and "an old photo of a dog", but not in "a photo on a wall"."""
    if index or singular(query.entities[0].noun) not in PICTURES:
        return False
    return len(query.entities) == 1 or not {"of", "with", "without"}.isdisjoint(_gap(query, 1))


def _is_alternative(query: Query, index: int) -> bool:
    """To the entity before it, as the last two are in "a cat, a dog or a horse"."""
    gaps = (_gap(query, later) for later in range(index, len(query.entities)))
    return next((gap for gap in gaps if gap != (COMMA,)), ())[-1:] == ("or",)


def _constraints(subject: int, query: Query) -> tuple[Constraint, ...]:
    entity = query.entities[subject]
    negated = [one for one in entity.constraints if not (one.wanted or _is_about_the_photo(subject, one, query))]
    stated = [as_constraint(link, query.entities) for link in query.affirmed().relations if link.subject == subject]
    return *negated, *(one for one in stated if entity.quantifier is Quantifier.SOME and not one.thing.negated)


def detail(query: Query, model: Model) -> float:
    """How much it says that boxes check badly: verbs, modifiers, settings, rare nouns, and a third thing.

    It is infinite where the detector cannot read it.
    """
    nouns = {group[0]: bare_noun(group[0].prompt) for group in wanted_groups(query)}
    familiar, is_known = model.familiar_nouns(), model.finder().is_known
    # A foreign word or two pass for English, and SigLIP 2 reads them where the detector does not.
    has_known_noun = any(noun in familiar or is_known(noun.split()[-1]) for noun in nouns.values())
    if not (has_known_noun or (nouns and not _ENGLISH.isdisjoint(word.text for word in query.words))):
        return math.inf
    in_phrase = {at for index, one in enumerate(query.entities) if not _is_the_photo(index, query) for at in one.words}
    loose = [word.text for at, word in enumerate(query.words) if at not in in_phrase]
    vague = sum(entity.type == "scene" or noun not in familiar for entity, noun in nouns.items())
    modifiers = sum(entity.prompt.count(" ") - noun.count(" ") for entity, noun in nouns.items())
    unchecked = sum(text.isalnum() and text not in lexicon.GRAMMAR for text in loose)
    unchecked += sum(bool(entity.writing) for entity in query.entities)
    return 2 * (unchecked + vague + max(0, len(nouns) - 2)) + modifiers


def _gap(query: Query, index: int) -> tuple[str, ...]:
    """The words between an entity and the one before."""
    return query.texts(range(query.entities[index - 1].words.stop if index else 0, query.entities[index].words.start))


def _is_about_the_photo(index: int, constraint: Constraint, query: Query) -> bool:
    """ "A man without a hat" is about the man. "A street without cars" and "a man but no hat" are about all."""
    subject, thing = query.entities[index], constraint.thing
    if not thing.negated or thing not in query.entities:
        return False
    if constraint.link is Link.IS:
        return singular(thing.noun) != singular(subject.noun) and singular(subject.noun) not in lexicon.HYPONYMS
    gap = _gap(query, query.entities.index(thing))
    if any(text.isalpha() and text not in lexicon.GRAMMAR for text in gap):  # "A man not riding a horse."
        return False
    is_added = not {"but", "and"}.isdisjoint(gap) or _is_the_photo(index, query)
    can_have = thing.is_worn or (subject.type != "scene" and thing.type not in ("people", "animals", "vehicles"))
    return constraint.link is Link.HAS and (is_added or not can_have)


def _count(entity: Entity, plain: PlainText) -> Range | None:
    words = entity.text.split()
    if stated := [numbers for at, numbers in plain.ranges.items() if at in range(*entity.span)]:
        return stated[0]
    if entity.count is None:
        is_many = not (lexicon.GROUPS | {"many", "several", "multiple", "numerous"}).isdisjoint(words)
        return (2, math.inf) if is_many and singular(entity.noun) not in lexicon.PAIRED else None
    is_stated = entity.count > 1 or not {"one", "1", "single", "lone"}.isdisjoint(words[:2])
    return (entity.count, entity.count) if is_stated else None


def text_to_embed(query: Query) -> str:
    """For SigLIP 2: as it was typed, unless it negates something. It may be empty."""
    if any(entity.negated for entity in query.entities):
        return affirmed_text(query)
    return query.caption[query.words[0].start if query.words else 0 :]
