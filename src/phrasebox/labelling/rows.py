"""The input of `phrasebox label`, whatever its kind, as one stream of rows."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from phrasebox.datasets.example import Dataset
from phrasebox.datasets.formats import find_dataset, first_line, is_photo_folder
from phrasebox.datasets.photos import (
    CLASSES_FILE,
    PhotoFolder,
    is_photo_name,
    is_photo_or_video_name,
    photos_and_frames_under,
    photos_under,
    without_drawings,
)
from phrasebox.datasets.tables import Columns, is_workbook, match_columns, plain_name, read_table
from phrasebox.datasets.video_frames import file_of
from phrasebox.datasets.walk import Patterns
from phrasebox.datasets.yolo_labels import is_box_line
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_text, is_binary, parse_json, read_json, read_lines, read_text, reading
from phrasebox.language.checks import check_caption
from phrasebox.progress import LeftOut, log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import checked_spans
from phrasebox.values.query import Span
from phrasebox.video.names import frame_name, is_video_name, moment_of
from phrasebox.video.sampling import check_every, frames_of

_PHOTO_NAMES = """image photo imagepath photopath filepath path filename file imagefile photofile imagefilename
    imagename photoname picture img imgpath imageid photoid"""
_CAPTION_NAMES = "caption text sentence description captions alttext alt prompt expression comment"
COLUMNS = {"photo": _PHOTO_NAMES.split(), "caption": _CAPTION_NAMES.split()}
_SETTING_NAMES = frozenset("threshold thresh classes topk tile speed spans span".split())


@dataclass(frozen=True)
class Row:
    place: str
    """Where in the input it stands."""
    image: str
    caption: str | None = None
    spans: list[Span] | None = None
    fault: str | None = None
    lacks_photo: bool = False
    """Its data set's reader found no photo, so none is to be sought. Training on stored features needs none."""


@dataclass(frozen=True)
class Input:
    rows: Iterator[Row]
    photos: PhotoFolder
    classes: tuple[ObjectClass, ...] = ()
    """Those of a detection data set."""
    is_dataset: bool = False


def open_input(
    path: Path,
    *,
    captions: bool,
    split: str | None,
    photos: Path | None,
    names: dict[str, str | None],
    exclude: Sequence[str] = (),
    takes_videos: bool = False,
    every: float | None = None,
) -> Input:
    """Without `captions`, only the photos are wanted. `names` has the user's own column name for a role, if any.

    A photo that a pattern of `exclude` fits has no row. With `takes_videos`, a video stands for its frames, one in
    `every` seconds.
    """
    check_every(every)
    # Labels among the photos may cover only some of them, and all are to be labelled.
    wants_every_photo = not captions and not split and is_photo_folder(path)
    if path.is_file() and is_photo_name(path.name):
        opened = Input(_photo_rows(path, path.name, captions), PhotoFolder(path.parent, []))
    elif takes_videos and is_video_name(file_of(path).name) and file_of(path).is_file():
        frames = _frames_of(path, every) if is_video_name(path.name) else [path]
        rows = (row for frame in frames for row in _photo_rows(frame, frame.name, captions))
        opened = Input(rows, PhotoFolder(path.parent, []))
    elif (
        not wants_every_photo
        and not is_workbook(path)
        and (dataset := find_dataset(path, split, photos, wants_all=not split))
    ):
        folder = PhotoFolder(dataset.photo_folder if dataset.photo_folder.is_dir() else None, [dataset.photo_folder])
        opened = Input(_dataset_rows(dataset, folder), folder, dataset.classes, is_dataset=True)
        if every:
            log.warning(f"{path}: is read as a data set, which names its own photos, so --every takes no frames")
    elif path.is_dir():
        left_out = LeftOut()
        if takes_videos:
            listed = photos_and_frames_under(path, exclude, left_out, every)
        else:
            listed = without_drawings(photos_under(path, exclude, left_out), path, left_out)
        return Input(folder_rows(path, listed, captions, left_out), PhotoFolder(path, []))
    else:
        opened = _open_table(path, captions, photos, names)
    opened = replace(opened, rows=_without_excluded(path, opened, exclude)) if exclude else opened
    return replace(opened, rows=_with_frames(opened, every)) if takes_videos and not opened.is_dataset else opened


def _frames_of(video: Path, every: float | None) -> list[Path]:
    """Of a video that the user has named, so that taking none is a fault."""
    if every is None:
        raise PhraseboxError(
            f"{video}: is a video; --every SECONDS labels some of its frames, and `phrasebox track` follows or blurs "
            "things in all of them"
        )
    if not (frames := frames_of(video, every, left_out := LeftOut())):
        raise PhraseboxError(f"left out: {left_out}")
    return frames


def _with_frames(opened: Input, every: float | None) -> Iterator[Row]:
    """A row that names a video becomes one for each of its frames."""
    frames_in = lru_cache(maxsize=1)(_frames_of)  # A video's captions mostly stand together.
    for row in opened.rows:
        rows = [row]
        if not row.fault and is_video_name(row.image) and (video := opened.photos.find_if_clear(row.image)):
            try:
                moments = filter(None, (moment_of(str(frame)) for frame in frames_in(video, every)))
                rows = [replace(row, image=frame_name(row.image.strip(), moment.seconds)) for moment in moments]
            except PhraseboxError as error:
                rows = [replace(row, fault=str(error))]
        yield from rows


def _without_excluded(path: Path, opened: Input, exclude: Sequence[str]) -> Iterator[Row]:
    """A pattern may fit the name that the row gives, or the place where its photo is found."""
    folder, left_out = opened.photos, LeftOut()
    patterns = Patterns(exclude, path if path.is_dir() else folder.path)
    for row in opened.rows:
        places = (folder.path / row.image, folder.find_if_clear(row.image)) if row.image else ()
        if any(place and patterns.fit(place) for place in places):
            left_out.add("rows whose photo --exclude names", row.image)
        else:
            yield row
    left_out.warn(path)
    patterns.warn_of_unused()


def _open_table(path: Path, captions: bool, photos: Path | None, names: dict[str, str | None]) -> Input:
    if not is_workbook(path) and is_binary(path):
        raise PhraseboxError(f"{path}: not a table, a data set or a photo")
    columns = COLUMNS | {role: [plain_name(name)] for role, name in names.items() if name}
    required, folder = ["photo", "caption"] if captions else ["photo"], PhotoFolder.of_file(path, photos)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if is_json or (not is_workbook(path) and first_line(path)[0].startswith("{")):
        return Input(_json_rows(path, columns, required), folder)
    return Input(_table_rows(path, columns, required, folder), folder)


def folder_rows(folder: Path, listed: Iterable[Path], captions: bool, left_out: LeftOut) -> Iterator[Row]:
    for photo in listed:
        yield from _photo_rows(photo, photo.relative_to(folder).as_posix(), captions)
    left_out.warn(folder)


def _photo_rows(photo: Path, image: str, captions: bool) -> Iterator[Row]:
    """Each line of the text file beside the photo, or beside a frame's video, is a caption."""
    if not captions:
        yield Row(str(photo), image)
        return
    source = file_of(photo)
    choices = [source.with_suffix(".txt"), source.with_suffix(".TXT"), source.with_name(f"{source.name}.txt")]
    try:
        file = next((choice for choice in choices if choice.is_file()), None)
        if file is None:
            raise PhraseboxError(f"no {choices[0].name} beside it; without captions, give --classes or --caption")
        lines = [line.strip() for line in read_text(file).split("\n") if line.strip()]
        if any(map(is_box_line, lines)):
            raise PhraseboxError(f"{file.name} holds YOLO boxes, not captions; add {CLASSES_FILE}, or give --classes")
        yield from (Row(str(file), image, line) for line in lines or [""])
    except PhraseboxError as error:
        yield Row(str(photo), image, fault=str(error))


def _dataset_rows(dataset: Dataset, folder: PhotoFolder) -> Iterator[Row]:
    """The data set's reader has settled which file each photo is, so its row has a name that leads to no other."""
    for number, example in enumerate(dataset.examples, start=1):
        image, place = example.photo_id, f"{dataset.name}, record {number}"
        if example.photo and (not is_photo_name(image) or folder.find_if_clear(image) != example.photo):
            image = folder.name_of(example.photo)
        spans = None if example.referring else [target.span for target in example.targets] or None
        yield Row(place, image, example.caption, spans, lacks_photo=not example.photo)


def _table_rows(path: Path, columns: Columns, required: list[str], folder: PhotoFolder) -> Iterator[Row]:
    table = read_table(
        path, columns, required, lambda name: is_photo_or_video_name(name) or bool(folder.find_if_clear(name))
    )
    _warn_of_settings(path, table.unused_columns)
    for place, cells in table.rows:
        if isinstance(cells, PhraseboxError):
            yield Row(place, "", fault=str(cells))
        else:
            yield Row(place, cells["photo"], cells.get("caption"))


def _warn_of_settings(path: Path, unused: Iterable[str]) -> None:
    if named := [name for name in unused if plain_name(name) in _SETTING_NAMES]:
        log.warning(f"{path}: ignoring {', '.join(map(repr, named))}; `phrasebox label --help` lists a run's settings")


def _json_rows(path: Path, columns: Columns, required: list[str]) -> Iterator[Row]:
    """JSONL, or one JSON array of the same objects."""
    if first_line(path)[0].startswith("["):
        lines, unit = map(json.dumps, read_json(path)), "record"
    else:
        lines, unit = map(str, read_lines(path)), "line"
    settings: set[str] = set()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        row = Row(f"{path}, {unit} {number}", "")
        try:
            rows = _from_object(row, fields := parse_json(line, "the row"), columns, required)
            settings |= {key for key in fields if key != "spans" and plain_name(key) in _SETTING_NAMES}
        except PhraseboxError as error:
            rows = [replace(row, fault=str(error))]
        yield from rows
    _warn_of_settings(path, sorted(settings))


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
