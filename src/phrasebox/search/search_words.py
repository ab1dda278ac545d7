"""The words that people type into a search and never into a caption: "photos of", "at least", "-cats".

They are replaced letter for letter, mostly by spaces, so that the spans of the rest stay those of the text.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from phrasebox.language import lexicon

Range = tuple[float, float]
"""The fewest and the most things that will do."""
PICTURES = lexicon.PICTURE - {"frame", "screen", "scene"}

_SOME_PICTURES = rf"(?:(?:an?|all|any|the|some|my) )*(?:{'|'.join(sorted(PICTURES))})s?"
_FILLERS = (
    r"^\s*(?:(?:show|find|give|get) me|find|search for|look for) ",
    rf"^\s*{_SOME_PICTURES} (?:(?:of|with|showing|containing|where|in which) |(?=without ))",
    r"(?<= )in (?:it|them|the (?:photo|picture|image))\W*$",
    r"\b(?:both(?= an? )|only(?=(?: \w+)?\W*$))",
)
_NUMBER = rf"\b([0-9]{{1,2}}|{'|'.join(lexicon.NUMBERS)})\b"
_FIRST = r"(?:^|(?<=with)|(?<=and)|(?<=but))\s*\b"  # Elsewhere these words say where a thing is: "over two boats".
_RANGES: dict[str, Callable[[list[int]], Range]] = {
    rf"\bbetween {_NUMBER} and {_NUMBER}": lambda ends: (min(ends), max(ends)),
    rf"\bat least {_NUMBER},? (?:but|and) (?:at most|no more than) {_NUMBER}": lambda ends: (ends[0], ends[1]),
    rf"{_NUMBER}(?: or | to |[-–]){_NUMBER}(?= )": lambda ends: (min(ends), max(ends)),
    rf"\b(?:at least|not? (?:fewer|less) than) {_NUMBER}": lambda ends: (ends[0], math.inf),
    rf"{_NUMBER}(?:\+| or more\b)": lambda ends: (ends[0], math.inf),
    rf"(?:\bat most|\bnot? more than|{_FIRST}up to) {_NUMBER}": lambda ends: (1, ends[0]),
    rf"{_NUMBER} or (?:fewer|less)\b": lambda ends: (1, ends[0]),
    rf"(?:\bmore than|{_FIRST}over) {_NUMBER}": lambda ends: (ends[0] + 1, math.inf),
    rf"(?:\b(?:fewer|less) than|{_FIRST}under) {_NUMBER}": lambda ends: (1, ends[0] - 1),
    rf"\b(?:exactly|only|just) {_NUMBER}": lambda ends: (ends[0], ends[0]),
}
_PLAINER = {r"\b(?:neither|zero)(?= \w)": "no", r"\bno[ -]one\b": "nobody", r"(?<!\S)0 (?=\w)": " -"}
_MINUS = re.compile(r"(?<!\S)-(?=[^\W\d])")


@dataclass(frozen=True)
class PlainText:
    """A text as the parser can read it, and what its other words said."""

    text: str
    ranges: dict[int, Range]
    """By the position of the one number that is left of each."""
    excluded: frozenset[int]
    """The positions of the words that had a minus sign."""


def plain_text(text: str) -> PlainText:
    plain, ranges = text, {}
    for pattern in _FILLERS:
        plain = re.sub(pattern, lambda match: " " * len(match[0]), plain, flags=re.IGNORECASE)
    for pattern, range_of in _RANGES.items():
        for match in re.finditer(pattern, plain, re.IGNORECASE | re.ASCII):
            start, end = match.span(len(match.groups()))
            ranges[start] = range_of([lexicon.NUMBERS.get(word.lower()) or int(word) for word in match.groups()])
            kept = plain[start:end].rjust(end - match.start()).ljust(len(match[0]))
            plain = plain[: match.start()] + kept + plain[match.end() :]
    for pattern, word in _PLAINER.items():
        for match in re.finditer(pattern, plain, re.IGNORECASE):
            plain = plain[: match.start()] + word.ljust(len(match[0])) + plain[match.end() :]
    excluded = frozenset(match.end() for match in _MINUS.finditer(plain))
    return PlainText(_MINUS.sub(",", plain) if plain.strip() else text, ranges, excluded)
