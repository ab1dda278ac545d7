"""CSV and TSV as people save them: any usual separator and encoding, a title above the header, stray quotes."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from phrasebox.datasets.photos import is_photo_name
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_lines

_SEPARATORS = "\t,;|"
_LINES_SEARCHED = 30
_LINES_PER_ROW = 200

Columns = Mapping[str, Sequence[str]]
"""For each role, the names that its column may have, as `plain_name` writes them. An earlier name wins."""


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def match_columns(header: Sequence[str], columns: Columns) -> dict[str, int]:
    names = list(map(plain_name, header))
    found = {role: [name for name in choices if name in names] for role, choices in columns.items()}
    return {role: names.index(own[0]) for role, own in found.items() if own}


def read_table(
    path: Path, columns: Columns, required: Sequence[str]
) -> Iterator[tuple[str, dict[str, str] | PhraseboxError]]:
    """For each row that is not empty, the words that name its place, then its cells by role or its fault."""
    lines = enumerate(read_lines(path), start=1)
    start = list(itertools.islice((pair for pair in lines if pair[1].strip()), 1))
    start += itertools.islice(lines, _LINES_SEARCHED)
    skipped, separator, width, places = _layout(path, [line for _, line in start], columns, required)
    for number, cells, line in _rows(itertools.chain(start[skipped:], lines), separator):
        if not any(cell.strip() for cell in cells):
            continue
        if any(cells[width:]) and places.get("caption") == width - 1:  # A caption with separators, and no quotes.
            cells[width - 1 :] = [separator.join(line.split(separator)[width - 1 - len(cells) :])]
        if any(cell.strip() for cell in cells[width:]):
            yield f"{path}, line {number}", PhraseboxError(f"{len(cells)} cells, where the header has {width}")
        else:
            yield (
                f"{path}, line {number}",
                {role: "".join(cells[place : place + 1]).strip() for role, place in places.items()},
            )


def _layout(
    path: Path, lines: list[str], columns: Columns, required: Sequence[str]
) -> tuple[int, str, int, dict[str, int]]:
    """The number of lines before the first row, the separator, the number of columns, and each role's column."""
    for number, line in enumerate(lines):
        if (first_row := _first_row(line)) and "photo" in columns:
            if len(required) == 1 or first_row[1] == 2:
                return number, *first_row, {"photo": 0, "caption": first_row[1] - 1}
            break
        splits = [(next(_rows([(0, line)], separator))[1], separator) for separator in _SEPARATORS]
        # Without any separator in the line, the table has one column, and its rows are not cut.
        for header, separator in sorted(splits, key=lambda split: -len(split[0])):
            places = match_columns(header, columns)
            if set(required) <= places.keys():
                if twice := [
                    role
                    for role in required
                    if list(map(plain_name, header)).count(plain_name(header[places[role]])) > 1
                ]:
                    raise PhraseboxError(
                        f"{path}, line {number + 1}: two columns are named {header[places[twice[0]]]!r}"
                    )
                return number + 1, separator, len(header), places
    wanted = "; ".join(f"the {role} in one of: {', '.join(columns[role][:5])}" for role in required)
    hint = ". --photo-column and --caption-column name others" if "photo" in columns else ""
    found = f"The file starts {lines[0].strip()[:80]!r}" if lines else "The file is empty"
    raise PhraseboxError(f"{path}: no header row with the columns needed ({wanted}){hint}. {found}")


def _first_row(line: str) -> tuple[str, int] | None:
    """The separator and the number of columns, if the line starts with a photo's name: the table has no header."""
    for separator in sorted(_SEPARATORS, key=lambda separator: (line + separator).find(separator)):
        cells = next(_rows([(0, line)], separator))[1]
        if cells and is_photo_name(cells[0]):
            return separator, len(cells)
    return None


def _rows(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[tuple[int, list[str], str]]:
    """Each row's number, cells and text. Quotes that make no sense are text, and swallow no later row."""
    source, waiting = iter(lines), deque[tuple[int, str]]()
    while True:
        waiting.extend(itertools.islice(source, _LINES_PER_ROW - len(waiting)))
        if not waiting:
            return
        number, first = waiting[0]
        reader = csv.reader((line for _, line in waiting), delimiter=separator, strict=True, skipinitialspace=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = first.rstrip("\n").split(separator), 1
        if any(is_photo_name(waiting[later][1].split(separator)[0]) for later in range(1, used)):
            cells, used = first.rstrip("\n").split(separator), 1
        yield number, cells, "".join(waiting.popleft()[1] for _ in range(used))
