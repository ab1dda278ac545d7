"""Put the language stage together: words, phrases, relations and places."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.checks import check_caption, check_english, check_phrase_count, checked_spans
from phrasebox.language.mentions import describe, places_among
from phrasebox.language.negation import cut_out, negated_phrases
from phrasebox.language.relations import find_relations
from phrasebox.language.words import STOP, sentences, split_words, words_in
from phrasebox.values.query import Mention, Query, Word

FindPhrases = Callable[[tuple[str, ...]], list[tuple[range, str]]]


def parse_text(caption: str, find: FindPhrases) -> Query:
    """The graph of the phrases that `find` sees in each sentence."""
    check_caption(caption)
    words = split_words(caption)
    check_english(words)
    mentions = []
    for sentence in sentences(words):
        texts = tuple(words[index].text for index in sentence)
        for found, phrase_type in find(texts):
            own = sentence[found.start : found.stop]
            span = (words[own[0]].start, words[own[-1]].end)
            mentions.append(describe(span, own, texts[found.start : found.stop], phrase_type))
    check_phrase_count(len(mentions))
    return _graph(caption, words, mentions)


def parse_spans(caption: str, spans: Iterable[Sequence[int]]) -> Query:
    """The graph of the caller's phrases, in the caller's order. It uses no trained weights."""
    check_caption(caption)
    pairs = checked_spans(caption, spans)
    check_phrase_count(len(pairs))
    words = split_words(caption)
    check_english(words)
    mentions = []
    for start, end in pairs:
        own = words_in(words, (start, end))
        if not own:
            raise PhraseboxError(f"span ({start}, {end}) holds no word: {caption[start:end]!r}")
        # A span may cut a word, as "bus" in "minibus" does. The phrase is then the part that was asked for.
        texts = [word.text for word in split_words(caption[start:end])]
        mentions.append(describe((start, end), own, texts or [words[index].text for index in own]))
    return _graph(caption, words, mentions)


def _graph(caption: str, words: tuple[Word, ...], mentions: list[Mention]) -> Query:
    texts = [word.text for word in words]
    relations, main = find_relations(texts, mentions)
    in_phrase = {index for mention in mentions for index in mention.words}
    denied = negated_phrases(texts, mentions)
    marked = tuple(
        replace(_without_no(mention), negated=True) if index in denied else mention
        for index, mention in enumerate(mentions)
    )
    marked = tuple(replace(mention, places=_places(texts, mention.words, in_phrase)) for mention in marked)
    passages = cut_out(_passages(texts, mentions, in_phrase), denied.values(), mentions)
    return Query(caption, words, passages, marked, relations, main)


def _without_no(mention: Mention) -> Mention:
    return replace(mention, wording=mention.wording.removeprefix("no ").removeprefix("any "))


def _places(texts: Sequence[str], own: range, in_phrase: set[int]) -> frozenset[str]:
    """Position words in the phrase, or loose after it, unless they lead on to another phrase: "left of the man"."""
    stop = own.stop
    while stop < len(texts) and stop not in in_phrase and texts[stop] != STOP:
        stop += 1
    start = own.start
    while start > 0 and start - 1 not in in_phrase and texts[start - 1] in lexicon.PLACES:
        start -= 1
    after = list(texts[own.stop : stop])
    if stop in in_phrase and after[-1:] in (["of"], ["to"]):
        after = []
    inside = list(texts[start : own.stop])
    # A tank top and a man's back are things, not places.
    if inside[-1] in ("top", "back") and len(inside) > 1:
        inside.pop()
    return places_among(inside + after)


def _passages(texts: Sequence[str], mentions: list[Mention], in_phrase: set[int]) -> tuple[range, ...]:
    """Sentences; but a sentence that only lists things is cut into its items, so that their order cannot matter."""
    joined = {index for mention in mentions for index in mention.words[1:]}
    stops = [index for index, text in enumerate(texts) if text == STOP and index not in in_phrase]
    passages = []
    for before, stop in pairwise([-1, *stops, len(texts)]):
        sentence = range(before + 1, stop)
        if not any(index in in_phrase for index in sentence):
            continue
        if any(index not in in_phrase and texts[index] not in lexicon.CONJUNCTIONS for index in sentence):
            passages.append(sentence)
            continue
        for index in sentence:
            if index in joined:
                passages[-1] = range(passages[-1].start, index + 1)
            elif index in in_phrase:
                passages.append(range(index, index + 1))
    return tuple(passages)
