"""Cut a long query into parts. The network's work grows with the square of its phrases, and the parts' in step."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from phrasebox.values.query import Query, Relation

_MAX_PHRASES = 32
_CONTEXT = 20  # The words that a part keeps on either side of its phrases.


def parts_of(query: Query) -> Iterator[tuple[list[int], Query]]:
    """Each part, after the indices of its phrases. A relation between two parts is in neither."""
    if len(query.mentions) <= _MAX_PHRASES:
        yield list(range(len(query.mentions))), query
        return
    passage_of = {word: passage for passage in query.passages for word in passage}
    in_order = sorted(range(len(query.mentions)), key=lambda index: query.mentions[index].words.start)
    groups: list[list[int]] = [[]]
    for _, members in groupby(in_order, lambda index: passage_of[query.mentions[index].words.start]):
        indices = list(members)
        # A passage is cut only if it is too long by itself.
        for first in range(0, len(indices), _MAX_PHRASES):
            some = indices[first : first + _MAX_PHRASES]
            if len(groups[-1]) + len(some) > _MAX_PHRASES:
                groups.append([])
            groups[-1] += some
    for indices in groups:
        mentions = tuple(query.mentions[index] for index in indices)
        start, stop = mentions[0].words.start - _CONTEXT, max(one.words.stop for one in mentions) + _CONTEXT
        touched = dict.fromkeys(passage_of[mention.words.start] for mention in mentions)
        passages = tuple(range(max(start, passage.start), min(stop, passage.stop)) for passage in touched)
        numbers = {index: number for number, index in enumerate(indices)}
        relations = tuple(
            Relation(numbers[link.subject], link.predicate, numbers[link.object])
            for link in query.relations
            if link.subject in numbers and link.object in numbers
        )
        yield (
            indices,
            replace(query, passages=passages, mentions=mentions, relations=relations, main=None, conditions=()),
        )
