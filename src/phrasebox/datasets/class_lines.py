"""Classes as people type them: one on each line, perhaps after a number or a bullet, with synonyms after bars."""

import re
from pathlib import Path

from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.values.classes import ObjectClass

_NUMBERED = re.compile(r"(\d{1,9})(\s*[\t:,;=)]\s*|\.\s+|\s+-\s+|\s+)(\S.*)")
_NUMBER_LAST = re.compile(r"(.*\D)[\s:=]\d+")
_BULLET = re.compile(r"[-*•]\s+")
_SEPARATOR = re.compile(r"[,;\t]|\s\.\s")


def classes_of_lines(path: Path, lines: list[tuple[int, str]]) -> list[ObjectClass]:
    """`lines` are (line number, text), without the blank ones."""
    lines = [(number, line.strip(",;\t ")) for number, line in lines if line.strip("|,;\t ") and line[0] != "#"]
    ids, texts = _split_ids(path, [line for _, line in lines])
    texts = [_BULLET.sub("", text, count=1) if _BULLET.match(text) else text for text in texts]
    places = [f"{path}, line {number}" for number, _ in lines]
    lists = [(place, text) for place, text in zip(places, texts, strict=True) if _SEPARATOR.search(_unquoted(text)[1])]
    if lists:
        doubt = "{}: {!r:.60} may be one class or several".format(*lists[0])
        if len(lists) == len(lines):
            raise PhraseboxError(
                f"{doubt}: give each class a line of its own, with synonyms after bars, or put one name in quotes"
            )
        log.warning(f"{doubt}, and is taken for one")
    names = [match[1] for match in map(_NUMBER_LAST.fullmatch, texts) if match]
    if len(set(names)) == len(texts) > 1 and ids[0] is None:
        log.warning(f"{places[0]}: the number in {texts[0]!r} is taken for a part of the name; an id goes before it")
    names_by_line = [synonyms_in(_unquoted(text)[0]) or [""] for text in texts]
    return [ObjectClass(name, number, others) for number, (name, *others) in zip(ids, names_by_line, strict=True)]


def synonyms_in(text: str) -> list[str]:
    return [part.strip() for part in text.split("|") if part.strip()]


def _split_ids(path: Path, lines: list[str]) -> tuple[list[int | None], list[str]]:
    """Numbers are ids if every line has one. With only a space after them ("10 euro") they must run 0, 1, 2 too."""
    matches = [match for match in map(_NUMBERED.fullmatch, lines) if match]
    if not lines or len(matches) < len(lines):
        if marked := next((match for match in matches if match[2].strip(" ")), None):
            raise PhraseboxError(f"{path}: {marked[0]!r:.60} starts with an id, and other lines do not")
        return [None] * len(lines), lines
    ids = [int(match[1]) for match in matches]
    counts_lines = ids[0] < 2 and ids == list(range(ids[0], ids[0] + len(ids)))
    if not counts_lines and not all(match[2].strip(" ") for match in matches):
        raise PhraseboxError(
            f"{path}: the number in {lines[0]!r:.60} may be an id or a part of the name: put a colon after each id, "
            "or each name in quotes"
        )
    return [*ids], [match[3] for match in matches]


def _unquoted(text: str) -> tuple[str, str]:
    """The text without its surrounding quotes, and the text to search for separators: none, if it was quoted."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text[0] not in text[1:-1]
    return (text[1:-1], "") if is_quoted else (text, text)
