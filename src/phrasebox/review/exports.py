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
from typing import NamedTuple

from phrasebox.datasets.labels import Labels, Record, result_of_classes
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.errors import PhraseboxError
from phrasebox.files import write_lines
from phrasebox.labelling.exports import FORMATS, Output
from phrasebox.progress import LeftOut, log
from phrasebox.review.classes import as_object_class
from phrasebox.review.jobs import Export, Steps
from phrasebox.review.origins import DATA_FOLDER, DATA_STEM, MODEL, ORIGINS_FILE, BoxOrigin, PhotoOrigins, origin_lines
from phrasebox.review.project import Project
from phrasebox.review.records import Unknown, printable
from phrasebox.review.suggester import Suggester
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, ScoredBox

_FOLDER = "exports"
_BEST_GUESS = 0.9999  # A score of 1 marks a person's box.


@dataclass(frozen=True)
class ExportOptions:
    format: str
    masks: bool = False
    suggestions: bool = False
    """Also the photos that are not reviewed, with the model's boxes."""
    val_share: float | None = None


class _Row(NamedTuple):
    record: Record
    origins: PhotoOrigins
    crowds: list[tuple[str, ScoredBox]]
    split: str | None


def check_exportable(project: Project, options: ExportOptions) -> None:
    _output(project.folder / _FOLDER / ".check", options)
    if not project.classes.all():
        raise PhraseboxError("there is no class to export yet")
    if not options.suggestions and not project.photos.counts().reviewed:
        raise PhraseboxError("no photo is reviewed yet; review some, or include the suggestions")


def export(suggester: Suggester, options: ExportOptions, steps: Steps) -> Export:
    """Each export gets a new folder, which appears only once it is whole."""
    project = suggester.project
    number = max(export_folders(project), default=0) + 1
    folder, staged = project.folder / _FOLDER / f"{number}-{options.format}", project.folder / _FOLDER / ".partial"
    shutil.rmtree(staged, ignore_errors=True)
    try:
        with _warnings() as warnings:
            output, classes = _output(staged, options), list(map(as_object_class, project.classes.all()))
            rows = _rows(suggester, classes, replace(options, masks=options.masks or output.needs_masks), steps)
            destination = folder.resolve() / output.path.name
            output.write(replace(_labels(rows, project.photos.folder), destination=destination))
            write_lines(staged / ORIGINS_FILE, origin_lines(row.origins for row in rows))
        steps.check(can_stop=False)
        staged.rename(folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return Export(number, printable(folder.absolute()), len(rows), warnings)


def zipped(project: Project, number: int) -> Iterator[bytes]:
    """An export as a ZIP file, in pieces. It is never held whole, in memory or on the disk."""
    if not (folder := export_folders(project).get(number)):
        raise Unknown(f"no export has the number {number}")
    return _zip_pieces(folder)


def export_folders(project: Project) -> dict[int, Path]:
    """By their numbers."""
    named = ((re.match(r"\d+(?=-)", path.name), path) for path in (project.folder / _FOLDER).glob("*"))
    return {int(number.group()): path for number, path in named if number and path.is_dir()}


def _output(folder: Path, options: ExportOptions) -> Output:
    output = Output(folder / DATA_FOLDER, options.format, val_share=options.val_share)
    return output if output.is_folder else replace(output, path=folder / f"{DATA_STEM}{FORMATS[output.format].suffix}")


def _rows(suggester: Suggester, classes: Sequence[ObjectClass], options: ExportOptions, steps: Steps) -> list[_Row]:
    photos, rows, left_out = suggester.project.photos, [], LeftOut()
    names, splits = {category.id: category.name for category in classes}, photos.splits()
    photo_ids = photos.ids() if options.suggestions else photos.reviewed_ids()
    model_name = suggester.model.name if options.suggestions and photos.ids(is_done=False) else ""
    boxed = photos.reviewed_class_ids()
    for photo_id in steps.through(photo_ids, "Making masks" if options.masks else "Gathering boxes", "Writing"):
        with left_out.on_fault("photos that cannot be used"):
            file, name = photos.files.open(photo_id), photos.files.name(photo_id)
            photo = suggester.refresh(photo_id, cache=False) if options.suggestions else photos.record(photo_id)
            if photo.fault:
                raise PhraseboxError(photo.fault)
            unchecked = photos.marks.unchecked(photo.decisions)
            if not options.suggestions and (unchecked & boxed or not photo.decisions.is_reviewed):
                left_out.add("photos that are not reviewed for every class", name)
                continue
            if {one.class_id for one in (*photo.decisions.boxes, *photo.suggestions)} - names.keys():
                raise PhraseboxError(f"{name}: has a class that was added during the export")
            boxes = [BoxOrigin(names[one.class_id], one.origin, 1.0, one.box) for one in photo.decisions.boxes]
            for one in photo.suggestions if options.suggestions else ():
                boxes.append(BoxOrigin(names[one.class_id], MODEL, min(one.score, _BEST_GUESS), one.box))
            result = replace(_result((file.width, file.height), classes, boxes), model=model_name)
            if options.masks:
                result = replace(suggester.model.add_masks(file, result), _photo=None)
            is_reviewed = photo.decisions.is_reviewed and not (options.suggestions and unchecked)
            crowds = [(names[one.class_id], ScoredBox(one.box, 1.0)) for one in photo.decisions.crowds]
            record = Record(name, result, file.image_digest)
            rows.append(_Row(record, PhotoOrigins(name, is_reviewed, boxes), crowds, splits.get(photo_id)))
    if not rows:
        raise PhraseboxError(f"no photo is left without the {left_out}")
    left_out.warn(suggester.project.folder.resolve().name)
    return rows


def _result(frame: tuple[int, int], classes: Sequence[ObjectClass], boxes: Sequence[BoxOrigin]) -> Grounding:
    marked: dict[str, tuple[ScoredBox, ...]] = {}
    for one in boxes:
        marked[one.class_name] = (*marked.get(one.class_name, ()), ScoredBox(one.box_xyxy, one.score))
    return result_of_classes(frame, classes, marked)


def _labels(rows: Sequence[_Row], photos: Path) -> Labels:
    return Labels(
        lambda: (row.record for row in rows),
        PhotoFolder(photos, []),
        splits={row.record.image: row.split for row in rows if row.split},
        crowds={row.record.image: row.crowds for row in rows if row.crowds},
        names_folder=True,
        are_photos_checked=True,
    )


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
