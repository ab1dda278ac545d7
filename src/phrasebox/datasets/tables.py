"""Tables as people save them: a workbook, or text with any usual separator, a title above the header, stray quotes."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from python_calamine import CalamineError, CalamineSheet, SheetVisibleEnum, load_workbook

from phrasebox.datasets.photos import is_photo_name, is_photo_or_video_name
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes, read_lines
from phrasebox.progress import log

_SEPARATORS = "\t,;|"
_LINES_SEARCHED = 30
_MAX_CELL_CHARACTERS = 2**31 - 1

Columns = Mapping[str, Sequence[str]]
"""For each role, the names that its column may have, as `plain_name` writes them. An earlier name wins."""
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class NoHeader(PhraseboxError):
    """No row names the columns that are needed."""


@dataclass(frozen=True)
class Table:
    unused_columns: list[str]
    rows: Iterator[tuple[str, dict[str, str] | PhraseboxError]]
    """For each row that is not empty: its place, such as "a.csv, line 3", and its cells by role or its fault."""


class _Layout(NamedTuple):
    lines_before: int
    """How many lie above the first row."""
    separator: str
    header: list[str]
    """Blank where the table has none."""
    places: dict[str, int]
    """Each role's column."""


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def match_columns(header: Sequence[str], columns: Columns) -> dict[str, int]:
    names = list(map(plain_name, header))
    found = {role: [name for name in choices if name in names] for role, choices in columns.items()}
    return {role: names.index(matches[0]) for role, matches in found.items() if matches}


def read_table(
    path: Path, columns: Columns, required: Sequence[str], names_photo: Callable[[str], bool] = is_photo_name
) -> Table:
    """`names_photo` tells the lines that are rows from those that go on with a quoted cell."""
    if is_workbook(path):
        return _read_workbook(path, columns, required)
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    lines = enumerate(read_lines(path), start=1)
    start = list(itertools.islice((pair for pair in lines if pair[1].strip()), 1))
    start += itertools.islice(lines, _LINES_SEARCHED)
    splits = [{separator: _split(line, separator) for separator in _SEPARATORS} for _, line in start]
    layout = _layout(str(path), splits, columns, required)
    if layout is None:
        raise _no_header(path, start[0][1] if start else "", columns, required)
    rows = _text_rows(itertools.chain(start[layout.lines_before :], lines), layout, names_photo)
    return _table(f"{path}, line", rows, layout)


def _read_workbook(path: Path, columns: Columns, required: Sequence[str]) -> Table:
    """The first sheet that has the columns."""
    tables, sheets = {}, read_sheets(path)
    for name, rows in sheets.items():
        start = [{"": cells} for _, cells in rows[:_LINES_SEARCHED]]
        if layout := _layout(f"{path}, sheet {name}", start, columns, required):
            tables[name] = _table(f"{path}, sheet {name}, row", rows[layout.lines_before :], layout)
    if not tables:
        first = next((rows[0][1] for rows in sheets.values() if rows), [])
        raise _no_header(path, ",".join(first), columns, required)
    name, *others = tables
    if others:
        log.warning(f"{path}: only the sheet {name!r} is read, and not {', '.join(map(repr, others))}")
    return tables[name]


def _table(source: str, rows: Iterable[tuple[int, list[str]]], layout: _Layout) -> Table:
    def by_role(cells: list[str]) -> dict[str, str] | PhraseboxError:
        if any(cell.strip() for cell in cells[len(layout.header) :]):
            return PhraseboxError(f"{len(cells)} cells, where the header has {len(layout.header)}")
        return {role: "".join(cells[place : place + 1]).strip() for role, place in layout.places.items()}

    unused = [name for place, name in enumerate(layout.header) if name.strip() and place not in layout.places.values()]
    return Table(unused, ((f"{source} {number}", by_role(cells)) for number, cells in rows if "".join(cells).strip()))


def _layout(
    source: str, lines: list[dict[str, list[str]]], columns: Columns, required: Sequence[str]
) -> _Layout | None:
    """`lines` has the cells of each of the first lines, as each separator would cut them."""
    for number, splits in enumerate(lines):
        # A line that starts with a photo's name is a row, so the table has no header.
        rows = [(separator, cells) for separator, cells in splits.items() if cells and is_photo_or_video_name(cells[0])]
        if rows and "photo" in columns:
            separator, cells = min(rows, key=lambda row: len(row[1][0]))
            if len(required) > 1 and len(cells) != 2:
                return None
            return _Layout(number, separator, [""] * len(cells), {"photo": 0, "caption": len(cells) - 1})
        # Without any separator in the line, the table has one column, and its rows are cut at tabs only.
        for separator, header in sorted(splits.items(), key=lambda split: -len(split[1])):
            places = match_columns(header, columns)
            if set(required) <= places.keys():
                names = list(map(plain_name, header))
                if twice := [header[places[role]] for role in required if names.count(names[places[role]]) > 1]:
                    raise PhraseboxError(f"{source}: two columns are named {twice[0]!r}")
                return _Layout(number + 1, separator, header, places)
    return None


def _no_header(path: Path, first_line: str, columns: Columns, required: Sequence[str]) -> NoHeader:
    wanted = "; ".join(f"the {role} in one of: {', '.join(columns[role][:5])}" for role in required)
    hint = ". --photo-column and --caption-column name others" if "photo" in columns else ""
    found = f"The file starts {first_line.strip()[:80]!r}" if first_line else "The file is empty"
    return NoHeader(f"{path}: no header row with the columns needed ({wanted}){hint}. {found}")


def _parse(lines: Iterable[str], separator: str) -> list[str] | None:
    """The cells of the first row, which takes as many lines as it needs. None if its quotes make no sense."""
    try:
        return next(csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def _split(line: str, separator: str) -> list[str]:
    """The cells of a line by itself. Quotes that make no sense are text."""
    return _parse([line], separator) or line.rstrip("\n").split(separator)


def _text_rows(
    lines: Iterator[tuple[int, str]], layout: _Layout, names_photo: Callable[[str], bool]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells. A quoted cell may go on over lines, but swallows no line that is a row itself."""
    separator, width, photo_place = layout.separator, len(layout.header), layout.places.get("photo")
    unread: deque[tuple[int, str]] = deque()

    def has_photo(line: str) -> bool:
        if photo_place is None:
            return False
        pieces = line.split(separator)
        # Separators in a caption push the columns after it to the right.
        places = [photo_place, photo_place - width] if len(pieces) >= width else [photo_place]
        return any(names_photo(pieces[place].strip().strip('"')) for place in places if place < len(pieces))

    def lines_of_row(taken: list[tuple[int, str]]) -> Iterator[str]:
        yield taken[0][1]
        photo_count = int(has_photo(taken[0][1]))
        while pair := (unread.popleft() if unread else next(lines, None)):
            taken.append(pair)
            photo_count += has_photo(pair[1])
            if photo_count > 1:
                return
            yield pair[1]

    while first := (unread.popleft() if unread else next(lines, None)):
        taken = [first]
        cells = _parse(lines_of_row(taken), separator)
        if cells is None:
            unread.extendleft(reversed(taken[1:]))
            taken, cells = [first], _split(first[1], separator)
        if any(cells[width:]) and layout.places.get("caption") == width - 1:  # A caption with separators, unquoted.
            pieces = "".join(line for _, line in taken).split(separator)
            cells[width - 1 :] = [separator.join(pieces[width - 1 - len(cells) :])]
        yield first[0], cells


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOK_SUFFIXES


def read_sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    """By the name of each visible sheet, (row number, cells) for the rows that are not empty."""
    try:
        book = load_workbook(io.BytesIO(read_bytes(path)))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return {name: _sheet_rows(book.get_sheet_by_name(name)) for name in names}
    except CalamineError as error:
        raise PhraseboxError(f"{path}: not a readable workbook: {error}") from None


def _sheet_rows(sheet: CalamineSheet) -> list[tuple[int, list[str]]]:
    first_number = (sheet.start or (0, 0))[0] + 1
    rows = ([_cell_text(value) for value in row] for row in sheet.to_python())
    return [(number, cells) for number, cells in enumerate(rows, first_number) if "".join(cells).strip()]


def _cell_text(value: object) -> str:
    """A workbook holds every number as a float, also a photo's or a class's id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
