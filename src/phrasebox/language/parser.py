"""From a text to a query. Its phrases come from the phrase finder, the caller or a class's name; the rest is shared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.checks import MAX_PHRASES, MAX_RELATIONS, MAX_SPANNED, check_caption, check_count
from phrasebox.language.conditions import Denial, denied_condition, find_denials, implied_conditions, link_of
from phrasebox.language.english import check_english
from phrasebox.language.inflection import is_its_own_plural
from phrasebox.language.mentions import describe
from phrasebox.language.passages import find_passages
from phrasebox.language.places import loose_words, read_place
from phrasebox.language.relations import find_relations
from phrasebox.language.words import STOP, ends_with, sentences, split_words, words_in
from phrasebox.values.grounding import checked_spans
from phrasebox.values.query import Condition, Link, Mention, Query, Relation, Word

FindPhrases = Callable[[tuple[str, ...]], list[tuple[range, str | None]]]
"""From a sentence's words to the words of each phrase, and its type if that is known."""


def parse_text(caption: str, find: FindPhrases, is_known: Callable[[str], bool] | None = None) -> Query:
    """`is_known` tells a common English word, and lets more kinds of foreign text be refused."""
    check_caption(caption)
    words = split_words(caption)
    check_english(words, is_known)
    return read_query(caption, words, found_mentions(words, find))


def parse_spans(caption: str, spans: Iterable[Sequence[int]]) -> Query:
    """With the caller's phrases, in the caller's order. It uses no trained weights."""
    check_caption(caption)
    pairs = checked_spans(caption, spans)
    check_count("phrases", len(pairs), MAX_PHRASES)
    check_count("characters in its spans", sum(end - start for start, end in pairs), MAX_SPANNED)
    words = split_words(caption)
    check_english(words)
    mentions = []
    for start, end in pairs:
        touched = words_in(words, (start, end))
        if not touched:
            raise PhraseboxError(f"span ({start}, {end}) holds no word: {caption[start:end]!r}")
        # A span may cut a word, as "bus" in "minibus" does. The phrase is then the part that was asked for.
        texts = [word.text for word in split_words(caption[start:end])]
        mentions.append(describe((start, end), touched, texts or [words[index].text for index in touched]))
    return read_query(caption, words, mentions)


def found_mentions(words: Sequence[Word], find: FindPhrases) -> list[Mention]:
    mentions = []
    for sentence in sentences(words):
        texts = tuple(words[index].text for index in sentence)
        for found, phrase_type in find(texts):
            indices = sentence[found.start : found.stop]
            span = (words[indices[0]].start, words[indices[-1]].end)
            mentions.append(describe(span, indices, texts[found.start : found.stop], phrase_type))
    check_count("phrases", len(mentions), MAX_PHRASES)
    return mentions


def read_query(caption: str, words: tuple[Word, ...], mentions: Sequence[Mention]) -> Query:
    """Given the phrases, read their number, their places, their relations and what is denied."""
    texts = [word.text for word in words]
    in_phrase = {index for mention in mentions for index in mention.words}
    mentions = [_in_context(texts, mention, in_phrase) for mention in mentions]
    relations, main = find_relations(texts, mentions)
    check_count("relations", len(relations), MAX_RELATIONS)
    denials, conditions = find_denials(texts, mentions), []
    for index, mention in enumerate(mentions):
        if index in denials and denials[index].hides_thing:
            mentions[index] = replace(
                mention, wording=mention.wording.removeprefix("no ").removeprefix("any "), negated=True
            )
        else:
            mentions[index], implied = implied_conditions(texts, index, mention, in_phrase)
            conditions += implied
    denied = frozenset(link for link in relations if link.object in denials or mentions[link.subject].negated)
    for link in relations:
        thing = mentions[link.object]
        if link not in denied and (kind := link_of(link.predicate.split(), thing)):
            conditions.append(Condition(link.subject, kind, thing, wanted=True, predicate=link.predicate))
    conditions += _denied_conditions(texts, mentions, relations, denials)
    if main is not None and mentions[main].negated:  # "Not the dog but the cat."
        main = next((index for index, mention in enumerate(mentions) if not mention.negated), main)
    passages = find_passages(texts, mentions, (denial.words for denial in denials.values()))
    return Query(caption, words, passages, tuple(mentions), relations, main, tuple(conditions), denied)


def _in_context(texts: Sequence[str], mention: Mention, in_phrase: set[int]) -> Mention:
    """Add what the words around a phrase say of it."""
    before, _ = loose_words(texts, mention.words, in_phrase)
    is_several = mention.count != 1 or (is_its_own_plural(mention.noun) and texts[mention.words.start] != "a")
    is_counted = is_several and (
        ends_with(before, lexicon.COUNTING)
        or not lexicon.COUNTING_VERBS.isdisjoint(before)
        or mention.wording.startswith("how many ")
    )
    if is_counted or before[-1:] in (["every"], ["each"]):
        mention = replace(mention, count=None if mention.count == 1 else mention.count, is_every=True)
    is_bare = texts[mention.words.start] not in lexicon.DETERMINERS
    if is_bare and mention.noun in lexicon.NAMED_COLOURS and before[-1:] and before[-1] in {"in", *lexicon.WEARING}:
        mention = replace(mention, type="clothing")
    place, hints = read_place(texts, mention, in_phrase)
    return replace(mention, place=place, place_hints=hints)


def _denied_conditions(
    texts: Sequence[str], mentions: Sequence[Mention], relations: Sequence[Relation], denials: dict[int, Denial]
) -> list[Condition]:
    subjects = defaultdict(list)
    for link in relations:
        if not mentions[link.subject].negated:
            subjects[link.object].append(link.subject)
    conditions = []
    for index, denial in denials.items():
        thing = mentions[index]
        # "Two dogs but no people" says nothing of the dogs, but "person (no helmet)" does of the person.
        if not subjects[index] and (denial.link is Link.IS or thing.is_worn):
            subjects[index] = _nearest_asked_for(texts, mentions, thing)
        if denial.link:
            conditions += [denied_condition(subject, mentions, thing, denial.link) for subject in subjects[index]]
    return conditions


def _nearest_asked_for(texts: Sequence[str], mentions: Sequence[Mention], denied: Mention) -> list[int]:
    """The index of the nearest phrase of the same sentence that is not denied, if there is one."""
    starts = {index: mention.words.start for index, mention in enumerate(mentions) if not mention.negated}
    at = denied.words.start
    nearest = sorted(starts, key=lambda index: (starts[index] > at, abs(starts[index] - at)))[:1]
    return [index for index in nearest if STOP not in texts[min(at, starts[index]) : max(at, starts[index])]]
