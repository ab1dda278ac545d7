"""Cut a caption into words and sentences, so that typed text and data set text come out the same."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from phrasebox.values.query import Span, Word

_LETTER = r"(?:[^\W_]|[\u0300-\u036f])"
_CLITIC = rf"['’]s(?!{_LETTER})"
_TOKEN = re.compile(
    rf"""(?:[a-z]\.){{2,}} | (?:st|mr|mrs|ms|dr|mt)\.         # Full stops that end no sentence.
       | \d+(?:[.,]\d+)+
       | {_CLITIC}
       | {_LETTER}+(?:(?!{_CLITIC})['’\-‐‑]{_LETTER}+)*
       | [.!?;…。\n]+ | [,:&|/()•—–，、] | (?<!\S)-+(?!\S)""",
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN = str.maketrans({"’": "'", "‐": "-", "‑": "-"})
STOP, COMMA = ".", ","


def split_words(caption: str) -> tuple[Word, ...]:
    """Words, and punctuation reduced to STOP and COMMA. Quotes, emoji and other symbols are passed over."""
    return tuple(Word(_plain(match.group()), *match.span()) for match in _TOKEN.finditer(caption))


def _plain(token: str) -> str:
    if token == "&":
        return "and"
    if any(character.isalnum() for character in token):
        return unicodedata.normalize("NFKC", token).lower().translate(_PLAIN)
    return STOP if token[0] in ".!?;…。\n" else COMMA


def sentences(words: Sequence[Word]) -> list[range]:
    """The runs of words between full stops, without the stops."""
    stops = [-1, *(index for index, word in enumerate(words) if word.text == STOP), len(words)]
    return [range(before + 1, stop) for before, stop in pairwise(stops) if stop > before + 1]


def words_in(words: Sequence[Word], span: Span) -> range:
    """The words that a span touches, without punctuation at either end. It is empty where there are none."""
    touched = [
        index
        for index, word in enumerate(words)
        if word.start < span[1] and word.end > span[0] and word.text not in (STOP, COMMA)
    ]
    return range(touched[0], touched[-1] + 1) if touched else range(0)


def join_words(texts: Sequence[str]) -> str:
    return " ".join(texts).replace(" 's", "'s").replace(" ,", ",")
