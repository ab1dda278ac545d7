"""From a text to a query. Its phrases come from the phrase finder, the caller or a class's name; the rest is shared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import pairwise

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.checks import MAX_PHRASES, MAX_RELATIONS, MAX_SPANNED, check_caption, check_count, check_english
from phrasebox.language.constraints import (
    Negation,
    as_constraint,
    find_negations,
    implied_constraints,
    link_of,
    negated_constraint,
)
from phrasebox.language.descriptions import with_descriptions
from phrasebox.language.entities import describe, with_prompt
from phrasebox.language.inflection import is_its_own_plural
from phrasebox.language.places import loose_words, read_place
from phrasebox.language.relations import find_relations
from phrasebox.language.words import STOP, ends_with, sentences, split_words, words_in
from phrasebox.language.writing import find_writings, spanning_writing, with_writings, without_writings
from phrasebox.values.grounding import checked_spans
from phrasebox.values.query import Constraint, Entity, Link, Quantifier, Query, Relation, Word

FindPhrases = Callable[[tuple[str, ...]], list[tuple[range, str | None]]]
"""From a sentence's words to the words of each phrase, and its type if that is known."""
_DESCRIBING = lexicon.PREPOSITIONS | lexicon.CONJUNCTIONS | lexicon.ARTICLES | lexicon.PLACING | lexicon.PLACE_FILLERS


def parse_text(caption: str, find: FindPhrases, is_known: Callable[[str], bool] | None = None) -> Query:
    """`is_known` tells a common English word, and lets more kinds of foreign text be refused."""
    check_caption(caption)
    writings = find_writings(caption)
    words = without_writings(split_words(caption), writings)
    check_english(words, is_known)
    entities = with_writings(found_entities(words, find), writings, words)
    return read_query(caption, words, [spanning_writing(entity, writings) for entity in entities])


def parse_spans(caption: str, spans: Iterable[Sequence[int]]) -> Query:
    """With the caller's phrases, in the caller's order. It uses no trained weights."""
    check_caption(caption)
    pairs = checked_spans(caption, spans)
    check_count("phrases", len(pairs), MAX_PHRASES)
    check_count("characters in its spans", sum(end - start for start, end in pairs), MAX_SPANNED)
    # Writing that the caller has made a phrase of stays one.
    writings = [
        one for one in find_writings(caption) if not any(one.span[0] <= start < one.span[1] for start, _ in pairs)
    ]
    words = without_writings(split_words(caption), writings)
    check_english(words)
    entities = []
    for start, end in pairs:
        touched = words_in(words, (start, end))
        if not touched:
            raise PhraseboxError(f"span ({start}, {end}) holds no word: {caption[start:end]!r}")
        # A span may cut a word, as "bus" in "minibus" does. The phrase is then the part that was asked for.
        first, last = words[touched[0]], words[touched[-1]]
        is_cut = first.start < start or last.end > end
        texts = [word.text for word in split_words(caption[start:end])] if is_cut else []
        entities.append(describe((start, end), touched, texts or [words[index].text for index in touched]))
    return read_query(caption, words, with_writings(entities, writings, words))


def found_entities(words: Sequence[Word], find: FindPhrases) -> list[Entity]:
    entities = []
    for sentence in sentences(words):
        texts = tuple(words[index].text for index in sentence)
        for found, phrase_type in find(texts):
            indices = sentence[found.start : found.stop]
            span = (words[indices[0]].start, words[indices[-1]].end)
            entities.append(describe(span, indices, texts[found.start : found.stop], phrase_type))
    check_count("phrases", len(entities), MAX_PHRASES)
    return entities


def read_query(caption: str, words: tuple[Word, ...], entities: Sequence[Entity]) -> Query:
    """Given the phrases, read their number, their places, their relations and what is negated."""
    texts = [word.text for word in words]
    in_phrase = {index for entity in entities for index in entity.words}
    entities = [_in_context(texts, entity, in_phrase) for entity in entities]
    relations, main = find_relations(texts, entities)
    check_count("relations", len(relations), MAX_RELATIONS)
    negations, constraints = find_negations(texts, entities), defaultdict[int, list[Constraint]](list)
    for index, entity in enumerate(entities):
        if index in negations and negations[index].hides_thing:
            entity = replace(
                entity, text=entity.text.removeprefix("no ").removeprefix("any "), quantifier=Quantifier.NONE
            )
        else:
            entity, constraints[index] = implied_constraints(texts, entity, in_phrase)
        entities[index] = with_prompt(entity)
    negated = frozenset(link for link in relations if link.object in negations or entities[link.subject].negated)
    for link in relations:
        if link not in negated and link_of(link.predicate.split(), entities[link.object], entities[link.subject]):
            constraints[link.subject].append(as_constraint(link, entities))
    for subject, constraint in _negated_constraints(texts, entities, relations, negations):
        constraints[subject].append(constraint)
    if main is not None and entities[main].negated:  # "Not the dog but the cat."
        main = next((index for index, entity in enumerate(entities) if not entity.negated), main)
    passages = find_passages(texts, entities, (negation.words for negation in negations.values()))
    constrained = (replace(entity, constraints=tuple(constraints[index])) for index, entity in enumerate(entities))
    return with_descriptions(Query(caption, tuple(constrained), main, relations, negated, words, passages))


def _in_context(texts: Sequence[str], entity: Entity, in_phrase: set[int]) -> Entity:
    """Add what the words around a phrase say of it."""
    before, _ = loose_words(texts, entity.words, in_phrase)
    is_several = entity.count != 1 or (is_its_own_plural(entity.noun) and texts[entity.words.start] != "a")
    is_counted = is_several and (
        ends_with(before, lexicon.COUNTING)
        or not lexicon.COUNTING_VERBS.isdisjoint(before)
        or entity.text.startswith("how many ")
    )
    if is_counted or before[-1:] in (["every"], ["each"]):
        entity = replace(entity, count=None if entity.count == 1 else entity.count, is_all=True)
    is_bare = texts[entity.words.start] not in lexicon.DETERMINERS
    if is_bare and entity.noun in lexicon.NAMED_COLOURS and before[-1:] and before[-1] in {"in", *lexicon.WEARING}:
        entity = replace(entity, type="clothing")
    place, hints = read_place(texts, entity, in_phrase)
    return replace(entity, place=place, place_hints=hints)


def _negated_constraints(
    texts: Sequence[str], entities: Sequence[Entity], relations: Sequence[Relation], negations: dict[int, Negation]
) -> Iterator[tuple[int, Constraint]]:
    """Each after the index of its subject."""
    subjects = defaultdict(list)
    for link in relations:
        if not entities[link.subject].negated:
            subjects[link.object].append(link.subject)
    for index, negation in negations.items():
        thing = entities[index]
        # "Two dogs but no people" says nothing of the dogs, but "person (no helmet)" does of the person.
        if not subjects[index] and (negation.link is Link.IS or thing.is_worn):
            subjects[index] = _nearest_asked_for(texts, entities, thing)
        if negation.link:
            yield from ((one, negated_constraint(entities[one], thing, negation.link)) for one in subjects[index])


def _nearest_asked_for(texts: Sequence[str], entities: Sequence[Entity], negated: Entity) -> list[int]:
    """The index of the nearest phrase of the same sentence that is not negated, if there is one."""
    starts = {index: entity.words.start for index, entity in enumerate(entities) if not entity.negated}
    at = negated.words.start
    nearest = sorted(starts, key=lambda index: (starts[index] > at, abs(starts[index] - at)))[:1]
    return [index for index in nearest if STOP not in texts[min(at, starts[index]) : max(at, starts[index])]]


def find_passages(texts: Sequence[str], entities: Sequence[Entity], negations: Iterable[range]) -> tuple[range, ...]:
    """Sentences, without a request's own words. These are cut further:

    - A sentence that only lists things is cut into its items, so that their order cannot matter.
    - A negation stands alone, or the words about a helmet would draw the rider towards one.
    """
    in_phrase = {index for entity in entities for index in entity.words}
    joined = {index for entity in entities for index in entity.words[1:]}
    cuts = {edge for negation in negations for edge in (negation.start, negation.stop)} - joined
    stops = [index for index, text in enumerate(texts) if text == STOP and index not in in_phrase]
    passages: list[range] = []
    for before, stop in pairwise([-1, *stops, len(texts)]):
        sentence = _without_request(texts, range(before + 1, stop), in_phrase)
        is_list = all(index in in_phrase or texts[index] in lexicon.CONJUNCTIONS for index in sentence)
        words = [index for index in sentence if index in in_phrase or not is_list]
        for index in words:
            if index == words[0] or index in cuts or (is_list and index not in joined):
                passages.append(range(index, index + 1))
            else:
                passages[-1] = range(passages[-1].start, index + 1)
    return tuple(passage for passage in passages if not in_phrase.isdisjoint(passage))


def _without_request(texts: Sequence[str], sentence: range, in_phrase: Set[int]) -> range:
    """Of "can you find the cat for me", "the cat"."""
    named = [index for index in sentence if index in in_phrase]
    if not named:
        return range(0)
    opening, ending = texts[sentence.start : named[0]], texts[named[-1] + 1 : sentence.stop]
    is_request = not _DESCRIBING.issuperset(opening)
    has_ending = not lexicon.PLACING.isdisjoint(ending) or (not is_request and lexicon.PICTURE.isdisjoint(ending))
    return range(named[0] if is_request else sentence.start, sentence.stop if has_ending else named[-1] + 1)
