"""The cells of an Excel or OpenDocument workbook, as text."""

import io
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, SheetVisibleEnum, load_workbook

from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    """By the name of each visible sheet, its rows that are not empty, each after its number."""
    try:
        book = load_workbook(io.BytesIO(read_bytes(path)))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return {name: _rows(book.get_sheet_by_name(name)) for name in names}
    except CalamineError as error:
        raise PhraseboxError(f"{path}: not a readable workbook: {error}") from None


def _rows(sheet: CalamineSheet) -> list[tuple[int, list[str]]]:
    first_number = (sheet.start or (0, 0))[0] + 1
    rows = ([_text(value) for value in row] for row in sheet.to_python())
    return [(number, cells) for number, cells in enumerate(rows, first_number) if "".join(cells).strip()]


def _text(value: object) -> str:
    """A workbook holds every number as a float, also a photo's or a class's id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
