"""Checks of text and spans that come from a caller or a file."""

import operator
from collections.abc import Iterable, Sequence

from phrasebox.errors import PhraseboxError
from phrasebox.values.query import Span


def checked_text(value: object, what: str) -> str:
    """A field of a file that has to be a string."""
    if not isinstance(value, str):
        raise PhraseboxError(f"{what} must be text, not {value!r:.40}")
    return value


def checked_spans(caption: str, spans: Iterable[Sequence[int]]) -> list[Span]:
    try:
        pairs = [(operator.index(start), operator.index(end)) for start, end in spans]
    except (TypeError, ValueError):
        raise PhraseboxError("spans are pairs of whole numbers, such as [(0, 6), (30, 35)]") from None
    for start, end in pairs:
        if not 0 <= start < end <= len(caption):
            raise PhraseboxError(f"span ({start}, {end}) is not a part of the caption's {len(caption)} characters")
    return pairs
