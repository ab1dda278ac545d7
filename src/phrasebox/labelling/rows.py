"""The input of `phrasebox label`, whatever its kind, as one stream of rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phrasebox.datasets.example import Dataset
from phrasebox.datasets.formats import find_dataset, first_line
from phrasebox.datasets.photos import PhotoFolder, is_photo_name, photos_under
from phrasebox.datasets.tables import Columns, match_columns, plain_name, read_table
from phrasebox.errors import PhraseboxError
from phrasebox.files import parse_json, read_json, read_lines, read_text, reading
from phrasebox.language.checks import check_caption, checked_spans, checked_text
from phrasebox.values.classes import ObjectClass
from phrasebox.values.query import Span

_PHOTO_NAMES = """image photo imagepath photopath filepath path filename file imagefile photofile imagefilename
    imagename photoname picture img imgpath imageid photoid"""
_CAPTION_NAMES = "caption text sentence description captions alttext alt prompt expression comment"
COLUMNS = {"photo": _PHOTO_NAMES.split(), "caption": _CAPTION_NAMES.split()}


@dataclass(frozen=True)
class Row:
    place: str
    """Where in the input it stands."""
    image: str
    caption: str | None = None
    spans: list[Span] | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Input:
    rows: Iterator[Row]
    photos: PhotoFolder
    classes: tuple[ObjectClass, ...] = ()
    """Those of a detection data set."""


def open_input(path: Path, *, captions: bool, split: str, photos: Path | None, names: dict[str, str | None]) -> Input:
    """Without `captions`, only the photos are wanted. `names` has the user's own column name for a role, if any."""
    if path.is_file() and is_photo_name(path.name):
        return Input(_photo_rows(path, path.name, captions), PhotoFolder(path.parent, []))
    if dataset := find_dataset(path, split, photos):
        return Input(_dataset_rows(dataset), PhotoFolder(None, [dataset.photo_folder]), dataset.classes)
    if path.is_dir():
        rows = (
            row
            for photo in photos_under(path)
            for row in _photo_rows(photo, photo.relative_to(path).as_posix(), captions)
        )
        return Input(rows, PhotoFolder(path, []))
    columns = COLUMNS | {role: [plain_name(name)] for role, name in names.items() if name}
    required = ["photo", "caption"] if captions else ["photo"]
    is_json = first_line(path)[0].startswith("{") or path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return Input((_json_rows if is_json else _table_rows)(path, columns, required), PhotoFolder.of_file(path, photos))


def _photo_rows(photo: Path, image: str, captions: bool) -> Iterator[Row]:
    """Each line of the text file beside the photo is a caption."""
    if not captions:
        yield Row(str(photo), image)
        return
    choices = [photo.with_suffix(".txt"), photo.with_suffix(".TXT"), photo.with_name(f"{photo.name}.txt")]
    try:
        file = next((choice for choice in choices if choice.is_file()), None)
        if file is None:
            raise PhraseboxError(f"no {choices[0].name} beside it; without captions, give --classes or --caption")
        lines = [line.strip() for line in read_text(file).split("\n") if line.strip()]
        yield from (Row(str(file), image, line) for line in lines or [""])
    except PhraseboxError as error:
        yield Row(str(photo), image, fault=str(error))


def _dataset_rows(dataset: Dataset) -> Iterator[Row]:
    for number, example in enumerate(dataset.examples, start=1):
        image = example.photo_id
        if example.photo and not is_photo_name(image) and example.photo.is_relative_to(dataset.photo_folder):
            image = example.photo.relative_to(dataset.photo_folder).as_posix()
        spans = None if example.referring else [target.span for target in example.targets] or None
        yield Row(f"{dataset.name}, record {number}", image, example.caption, spans)


def _table_rows(path: Path, columns: Columns, required: list[str]) -> Iterator[Row]:
    for place, cells in read_table(path, columns, required):
        if isinstance(cells, PhraseboxError):
            yield Row(place, "", fault=str(cells))
        else:
            yield Row(place, cells["photo"], cells.get("caption"))


def _json_rows(path: Path, columns: Columns, required: list[str]) -> Iterator[Row]:
    """JSONL, or one JSON array of the same objects."""
    if first_line(path)[0].startswith("["):
        lines, unit = map(json.dumps, read_json(path)), "record"
    else:
        lines, unit = map(str, read_lines(path)), "line"
    for number, line in enumerate(lines, start=1):
        row = Row(f"{path}, {unit} {number}", "")
        try:
            rows = _from_object(row, parse_json(line, "the row"), columns, required) if line.strip() else []
        except PhraseboxError as error:
            rows = [replace(row, fault=str(error))]
        yield from rows


def _from_object(blank: Row, fields: Any, columns: Columns, required: list[str]) -> list[Row]:
    with reading("the row"):
        keys = list(fields.keys())
        values = {role: fields[keys[place]] for role, place in match_columns(keys, columns).items()}
        if lacking := [role for role in required if role not in values]:
            raise PhraseboxError(
                f"no key for the {lacking[0]}, such as {columns[lacking[0]][0]!r}; --{lacking[0]}-column names another"
            )
        row = replace(blank, image=checked_text(values["photo"], "the photo's name"))
        if "caption" not in required:
            return [row]
        if isinstance(values["caption"], list):
            return [replace(row, caption=checked_text(caption, "a caption")) for caption in values["caption"] or [""]]
        check_caption(values["caption"])
        spans = None if fields.get("spans") is None else checked_spans(values["caption"], fields["spans"])
        return [replace(row, caption=values["caption"], spans=spans)]
