"""Results as CSV: a row for each instance, and one for each phrase without one."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from phrasebox.datasets.labels import Labels
from phrasebox.datasets.video_frames import FRAME_FIELDS, frame_fields
from phrasebox.files import write_lines

_HEADER = """image width height caption phrase start end class_id type presence score left top right bottom excluded
    unchecked""".split()
_NO_INSTANCE: tuple = (None,) * 5


def write(labels: Labels, out: Path) -> None:
    write_lines(out, _lines(labels))


def _lines(labels: Labels) -> Iterator[str]:
    yield "\ufeff"  # Without it, Excel does not take the file for UTF-8.
    frame_columns = FRAME_FIELDS if labels.has_frames else ()
    yield csv_line([*_HEADER, *frame_columns])
    for record in labels.records():
        result = record.result
        photo = [record.image, result.width, result.height, "" if labels.is_detection else result.caption]
        rows: list[list[object]] = []
        for phrase in result.phrases:
            span = (None, None) if labels.is_detection else phrase.span
            about = [*photo, phrase.text, *span, phrase.class_id, phrase.type, phrase.presence]
            found = [(one.score, *one.box) for one in phrase.instances] or [_NO_INSTANCE] * (not labels.is_detection)
            caveats = "yes" if phrase.excluded else "no", " ".join(phrase.unchecked)
            rows += [[*about, *cells, *caveats] for cells in found]
        frame = list(map(frame_fields(record.image).get, frame_columns))
        yield from (csv_line([*row, *[None] * (len(_HEADER) - len(row)), *frame]) for row in rows or [photo])


def csv_line(cells: list) -> str:
    text = io.StringIO()
    # Text is always quoted, or a spreadsheet that splits at semicolons could find a formula inside a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and (cell[:1] in ("\t", "\r") or cell.lstrip()[:1] in tuple("=+-@＝＋－＠"))
    return f"'{cell}" if is_formula else cell
