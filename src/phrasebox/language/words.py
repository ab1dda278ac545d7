"""Cut a caption into words and sentences, so that typed text and data set text come out the same."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from phrasebox.language import lexicon
from phrasebox.values.query import Span, Word

_LETTER = r"(?:[^\W_]|[\u0300-\u036f])"
_CLITIC = rf"['’]s(?!{_LETTER})"
_TOKEN = re.compile(
    rf"""(?:[a-z]\.){{2,}} | (?:st|mr|mrs|ms|dr|mt)\.         # Full stops that end no sentence.
       | w/o(?:ut)?(?!{_LETTER}) | w/(?=[\s_])
       | \d+(?:[.,]\d+)+
       | {_CLITIC}
       | {_LETTER}+(?:(?!{_CLITIC})['’\-‐‑]{_LETTER}+)*
       | [.!?;…。\n]+ | [,:&|/()•·—–，、+→] | (?<!\S)(?:-+>?|\*+)(?!\S)""",
    re.VERBOSE | re.IGNORECASE,
)
_ITEM_MARK = re.compile(r"(?<![^\s,;:])\(?(\d{1,3}|[a-z])[.)](?!\d)(?=\s*\w)", re.IGNORECASE)
_JOINED_CORNER = re.compile(r"(top|upper|bottom|lower|far)(left|right)")
_PLAIN = str.maketrans({"’": "'", "‐": "-", "‑": "-"})
_SHORT_FORMS = {"&": "and", "w/o": "without", "w/out": "without", "w/": "with"}
STOP, COMMA = ".", ","


def split_words(caption: str) -> tuple[Word, ...]:
    """Words, and punctuation reduced to STOP and COMMA. Quotes, emoji and other symbols are passed over."""
    matches = _TOKEN.finditer(_without_item_marks(caption))
    return tuple(part for match in matches for part in _parts(Word(_plain(match.group()), *match.span())))


def _without_item_marks(caption: str) -> str:
    """The numbers of "1. dog 2. cat", or the letters of "a) dog b) cat", become full stops of the same length."""
    marks: list[re.Match[str]] = []
    for mark in _ITEM_MARK.finditer(caption):
        opens = bool(marks) or mark[1] == "1" or caption[: mark.start()].strip()[-1:] in ("", ":")  # Not an initial.
        if opens and mark[1].lower() in (str(len(marks) + 1), chr(ord("a") + len(marks))):
            marks.append(mark)
    characters = list(caption)
    for mark in marks if len(marks) > 1 else ():
        characters[mark.start() : mark.end()] = ";" * len(mark[0])
    return "".join(characters)


def _plain(token: str) -> str:
    if token.lower() in _SHORT_FORMS:
        return _SHORT_FORMS[token.lower()]
    if any(character.isalnum() for character in token):
        return unicodedata.normalize("NFKC", token).lower().translate(_PLAIN)
    return STOP if token[0] in ".!?;…。\n" else COMMA


def _parts(word: Word) -> Iterator[Word]:
    """A place that is typed as one word, such as "bottom-left" or "topright", reads as it does with spaces."""
    joined = _JOINED_CORNER.fullmatch(word.text)
    parts = list(joined.groups()) if joined else word.text.split("-")
    is_place = not lexicon.PLACING.isdisjoint(parts) and (lexicon.PLACING | lexicon.PLACE_FILLERS).issuperset(parts)
    if len(parts) == 1 or not is_place or word.text in lexicon.PLACES or len(word.text) != word.end - word.start:
        yield word
        return
    start = word.start
    for part in parts:
        yield Word(part, start, start + len(part))
        start += len(part) + (not joined)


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


def ends_with(texts: Sequence[str], endings: Sequence[tuple[str, ...]]) -> bool:
    return any(tuple(texts[-len(ending) :]) == ending for ending in endings)
