"""The runs of words that a grounder reads together. Words that say nothing of the photo are left out."""

from collections.abc import Iterable, Sequence, Set
from itertools import pairwise

from phrasebox.language import lexicon
from phrasebox.language.words import STOP
from phrasebox.values.query import Entity

_DESCRIBING = lexicon.PREPOSITIONS | lexicon.CONJUNCTIONS | lexicon.ARTICLES | lexicon.PLACING | lexicon.PLACE_FILLERS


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
