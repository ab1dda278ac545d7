"""Write a project's boxes in one of the output formats, with a table that says where each box came from."""

import io
import logging
import os
import re
import shutil
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from phrasebox.datasets.annotations import result_of_classes
from phrasebox.datasets.labels import Labels, Record
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.datasets.spreadsheet import csv_line
from phrasebox.errors import PhraseboxError
from phrasebox.files import write_lines
from phrasebox.labelling.exports import Output
from phrasebox.progress import Skipped, log
from phrasebox.review.classes import as_object_class
from phrasebox.review.jobs import Export, Steps
from phrasebox.review.project import Project
from phrasebox.review.records import PhotoRecord, Unknown, printable
from phrasebox.review.suggester import Suggester
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, ScoredBox

_FOLDER, _ORIGINS_FILE = "exports", "origins.csv"
_SUFFIXES = {"jsonl": ".jsonl", "odvg": ".jsonl", "csv": ".csv"}
_BEST_GUESS = 0.9999  # A score of 1 marks a person's box.


@dataclass(frozen=True)
class ExportOptions:
    format: str
    masks: bool = False
    suggestions: bool = False
    """Also the photos that are not reviewed, with the model's boxes."""
    val_share: float | None = None


def check_exportable(project: Project, options: ExportOptions) -> None:
    _output(project.folder / _FOLDER / ".check", options)
    if not project.classes.all():
        raise PhraseboxError("there is no class to export yet")
    if not options.suggestions and not project.photos.counts().reviewed:
        raise PhraseboxError("no photo is reviewed yet; review some, or include the suggestions")


def export(suggester: Suggester, options: ExportOptions, steps: Steps) -> Export:
    """Each export gets a new folder, which appears only once it is whole."""
    project = suggester.project
    number = max(_exports(project), default=0) + 1
    folder, staged = project.folder / _FOLDER / f"{number}-{options.format}", project.folder / _FOLDER / ".partial"
    shutil.rmtree(staged, ignore_errors=True)
    try:
        with _warnings() as warnings:
            output, classes = _output(staged, options), list(map(as_object_class, project.classes.all()))
            rows = _rows(suggester, classes, replace(options, masks=options.masks or output.needs_masks), steps)
            records = [record for _, record in rows]
            output.write(Labels(lambda: iter(records), PhotoFolder(project.photos.folder, []), names_folder=True))
            write_lines(staged / _ORIGINS_FILE, _origin_lines(rows, classes))
        staged.rename(folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return Export(number, printable(folder.absolute()), len(rows), warnings)


def zipped(project: Project, number: int) -> Iterator[bytes]:
    """An export as a ZIP file, in pieces. It is never held whole, in memory or on the disk."""
    if not (folder := _exports(project).get(number)):
        raise Unknown(f"no export has the number {number}")
    return _zip_pieces(folder)


def _exports(project: Project) -> dict[int, Path]:
    named = ((re.match(r"\d+(?=-)", path.name), path) for path in (project.folder / _FOLDER).glob("*"))
    return {int(number.group()): path for number, path in named if number and path.is_dir()}


def _output(folder: Path, options: ExportOptions) -> Output:
    output = Output.checked(folder / "data", options.format, None, False, options.val_share)
    name = "annotations" + _SUFFIXES.get(options.format, ".json")
    return output if output.is_folder else replace(output, path=folder / name)


def _rows(
    suggester: Suggester, classes: Sequence[ObjectClass], options: ExportOptions, steps: Steps
) -> list[tuple[PhotoRecord, Record]]:
    photos, rows, skipped = suggester.project.photos, [], Skipped("photos that cannot be read")
    photo_ids = photos.ids(is_reviewed=None if options.suggestions else True)
    model_name = suggester.model.name if len(photo_ids) > photos.counts().reviewed else ""
    for photo_id in steps(photo_ids, "Making masks" if options.masks else "Gathering boxes", "Writing"):
        with skipped.on_fault():
            photos.check_file(photo_id)
            photo = suggester.refresh(photo_id, cache=False)
            if photo.fault:
                raise PhraseboxError(photo.fault)
            result = replace(_result(photo, classes), model=model_name)
            if options.masks:
                result = replace(suggester.model.add_masks(photos.open(photo_id), result), _photo=None)
            rows.append((photo, Record(photos.name(photo_id), result)))
    skipped.report(is_any_left=bool(rows), otherwise="none of the photos can be read")
    return rows


def _marks(photo: PhotoRecord) -> Iterator[tuple[int, ScoredBox, str]]:
    """Each box with its class's id and its origin."""
    yield from ((one.class_id, ScoredBox(one.box, 1.0), one.origin) for one in photo.decisions.boxes)
    yield from ((one.class_id, ScoredBox(one.box, min(one.score, _BEST_GUESS)), "model") for one in photo.suggestions)


def _result(photo: PhotoRecord, classes: Sequence[ObjectClass]) -> Grounding:
    assert photo.width and photo.height
    marks = list(_marks(photo))
    if {class_id for class_id, _, _ in marks} - {kind.id for kind in classes}:
        raise PhraseboxError(f"{photo.name}: has a class that was added during the export")
    marked = {kind.name: tuple(one for class_id, one, _ in marks if class_id == kind.id) for kind in classes}
    return result_of_classes((photo.width, photo.height), classes, marked)


def _origin_lines(rows: Sequence[tuple[PhotoRecord, Record]], classes: Sequence[ObjectClass]) -> Iterator[str]:
    names = {kind.id: kind.name for kind in classes}
    yield "\ufeff" + csv_line(["image", "reviewed", "class", "origin", "score", "left", "top", "right", "bottom"])
    for photo, record in rows:
        about = [record.image, "yes" if photo.decisions.is_reviewed else "no"]
        cells = [[names[class_id], origin, one.score, *one.box] for class_id, one, origin in _marks(photo)]
        yield from (csv_line([*about, *row]) for row in cells or [[None] * 7])


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Those that this thread logs meanwhile. The person at the page does not see the terminal."""
    messages, thread = [], threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.WARNING:
            messages.append(printable(record.getMessage()))
        return True

    log.addFilter(note)
    try:
        yield messages
    finally:
        log.removeFilter(note)


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` writes straight through."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _zip_pieces(folder: Path) -> Iterator[bytes]:
    pipe = _Pipe()
    # Some readers take a streamed entry only if it is deflated. The lowest level wastes the least time on photos.
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(path, os.fsencode(path.relative_to(folder)).decode(errors="replace"))
            yield pipe.drain()
    yield pipe.drain()
