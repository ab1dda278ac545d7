"""What the YOLO layouts share: a text file of boxes for each photo, and splits that are folders or lists of photos."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from phrasebox.datasets.example import Dataset, Thing, detection_example
from phrasebox.datasets.frames import UNKNOWN_FRAME, header_of
from phrasebox.datasets.photos import CLASSES_FILE, PhotoFolder, folded, photos_under, without_extension
from phrasebox.datasets.splits import USUAL_SPLITS, by_split_folder, usual_name
from phrasebox.datasets.walk import exists, files_under, folders_in, inside
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_text, reading
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import checked_box, cxcywh_to_xyxy
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.masks import Mask

MISSING_PLACES = "folders and lists of splits that are empty or not there"
_LABEL_STUDIO_FILE = "notes.json"
_PHOTO_FOLDERS = ("images", "jpegimages")
_BOX_LINE = re.compile(r"\s*\d+(\.0*)?(\s+-?\d*\.?\d+(e-?\d+)?){4,}\s*")
_EXPECTED = (
    "expected a class index, then centre x, centre y, width and height from 0 to 1, or a polygon; "
    "keypoints need kpt_shape in data.yaml"
)


class Entry(NamedTuple):
    photo: Path
    """Where it belongs. Of one that is not there, the extension may be unknown."""
    label_file: Path


def is_box_line(line: str) -> bool:
    return bool(_BOX_LINE.fullmatch(line))


def entries_in(photo_folder: Path, label_folder: Path) -> list[Entry]:
    """Each photo, and each file of labels that has lost its photo."""

    def stem(path: Path, folder: Path) -> str:
        return "/".join(path.parts[len(folder.parts) :]).rpartition(".")[0]

    files = {stem(file, label_folder): file for file in files_under(label_folder, ".txt")}
    stems = {photo: stem(photo, photo_folder) for photo in photos_under(photo_folder)}
    unpaired = files.keys() - stems.values()
    in_other_case = {folded(name): files[name] for name in sorted(unpaired)}
    entries, owners = [], dict[Path, Path]()
    for photo, name in stems.items():
        file = files.get(name) or in_other_case.get(folded(name))
        if file and owners.setdefault(file, photo) != photo:
            raise PhraseboxError(f"{file}: may be for {owners[file].name} or for {photo.name}")
        entries.append(Entry(photo, file or label_folder / f"{name}.txt"))
    strays = (Entry(photo_folder / name, file) for name, file in files.items() if file not in owners)
    return entries + [entry for entry in strays if _holds_labels(entry.label_file, photo_folder != label_folder)]


def entries_at(root: Path, place: str) -> list[Entry]:
    """`place` is a folder of photos or a file that lists them, as a settings file under `root` names it."""
    path = next((choice for choice in _choices(root, place) if exists(choice) or exists(_labels_of(choice))), None)
    if path is None:
        return []
    if not path.is_file():
        return entries_in(path, _labels_of(path))
    labels_of = cache(_labels_of)

    def listed(line: str) -> Entry:
        photos = [*_choices(path.parent, line), *_choices(root, line)]
        entries = [Entry(photo, _label_file(labels_of(photo.parent), photo)) for photo in photos]
        return next((entry for entry in entries if any(map(exists, entry))), entries[0])

    return list(map(listed, dict.fromkeys(filter(None, map(str.strip, read_text(path).splitlines())))))


def label_folders(root: Path) -> list[Path]:
    """`labels/`, or one in each split's folder."""
    if (labels := inside(root, "labels")).is_dir():
        return [labels]
    return [labels for folder in folders_in(root) if (labels := inside(folder, "labels")).is_dir()]


def entries_by_folder(root: Path) -> dict[str, list[Entry]]:
    """By split, where no file says what the splits are. Without `labels/`, the labels lie beside the photos."""
    pairs = [(_photos_of(labels), labels) for labels in label_folders(root)] or [(root, root)]
    entries = (entry for pair in pairs for entry in entries_in(*pair))
    return by_split_folder((entry.photo.relative_to(root), entry) for entry in entries)


def count_unlisted(root: Path, listed: Collection[Entry], left_out: LeftOut) -> None:
    """Count what lies in the data set's usual folders, or beside a listed photo, and is not among those `listed`."""
    resolved, is_there = cache(Path.resolve), cache(exists)
    taken = {(resolved(path.parent), path.name) for entry in listed for path in entry if is_there(path.parent)}
    labels = {*label_folders(root), *(entry.label_file.parent for entry in listed)}
    photos = {*map(_photos_of, label_folders(root)), *(entry.photo.parent for entry in listed)}
    photos |= {images for folder in (root, *folders_in(root)) if (images := inside(folder, "images")).is_dir()}

    def unlisted(folders: set[Path], find: Callable[[Path], Iterator[Path]]) -> Iterator[Path]:
        paths = (path for folder in sorted(_outermost(folders)) for path in find(folder))
        return (path for path in paths if (resolved(path.parent), path.name) not in taken)

    for photo in unlisted(photos, photos_under):
        left_out.add("photos that are in no split", _name(photo, resolved(root)))
    apart = _outermost(labels) - _outermost(photos)
    for file in unlisted(labels, partial(files_under, suffix=".txt")):
        if _holds_labels(file, False) or (file.name != CLASSES_FILE and not apart.isdisjoint(file.parents)):
            left_out.add("label files that are in no split", _name(file, resolved(root)))


def read_entries(
    root: Path,
    split: str,
    entries: Sequence[Entry],
    classes: Sequence[ObjectClass],
    photos: Path | None,
    keypoint_numbers: int = 0,
) -> Dataset:
    """`keypoint_numbers` is how many follow the box on each line."""
    left_out = LeftOut()
    if entries and not any(exists(entry.label_file) for entry in entries):  # Not negatives, but never labelled.
        left_out.add(f"photos of {split!r}, where none has a file of labels", entries[0].label_file, len(entries))
        entries = []
    folder, by_index, examples = PhotoFolder(photos, [root]), {category.id: category for category in classes}, []
    find = folder.find_upload if (root / _LABEL_STUDIO_FILE).is_file() else folder.find
    texts = [read_text(file).splitlines() if exists(file) else [] for _, file in entries]
    columns = Columns.of([line for lines in texts for line in lines if line.strip()], keypoint_numbers)
    for entry, lines in zip(entries, texts, strict=True):
        name = _name(entry.photo, root)
        if photos:
            photo = find(name) or find(name.removeprefix("images/"))
        else:
            photo = entry.photo if exists(entry.photo) else None
        header, things = header_of(photo), []
        frame = header.upright_size if header else UNKNOWN_FRAME
        for number, line in enumerate(lines, start=1):
            if line.strip():
                with reading(f"{entry.label_file}, line {number}"):
                    things.append(columns.thing(line, by_index, frame, left_out))
        examples.append(detection_example(name, photo if header else None, frame, things))
    return Dataset(root.absolute().name, split, tuple(examples), folder.path, tuple(classes), left_out)


def _name(path: Path, root: Path) -> str:
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:  # On Windows, no relative path leads to another drive.
        return path.absolute().as_posix()


def _outermost(folders: Iterable[Path]) -> set[Path]:
    resolved = {folder.resolve() for folder in folders if exists(folder)}
    return {folder for folder in resolved if resolved.isdisjoint(folder.parents)}


def _choices(root: Path, place: str) -> Iterator[Path]:
    """The paths to try: as written, then without a prefix from Roboflow ("../"), CVAT ("data/") or another machine."""
    place = place.replace("\\", "/")
    yield root / place
    parts = [part for part in place.split("/") if part]
    if PureWindowsPath(place).anchor or parts[:1] == [".."]:
        # The name of the split stays, or the path could lead to another one.
        kept = next((count for count in (1, 2, 3) if usual_name("".join(parts[-count:][:1])) in USUAL_SPLITS), 1)
        yield from (root.joinpath(*parts[start:]) for start in range(1, len(parts) - kept + 1))
    elif parts[:1] == ["data"]:
        yield root.joinpath(*parts[1:])


def _label_file(label_folder: Path, photo: Path) -> Path:
    files = [label_folder / f"{without_extension(photo.name)}{suffix}" for suffix in (".txt", ".TXT")]
    return next(filter(exists, files), files[0])


def _labels_of(photo_folder: Path) -> Path:
    """Ultralytics has `labels` in place of the last `images`, and Darknet has the labels beside the photos."""
    whole = photo_folder.absolute()
    images = next((folder for folder in (whole, *whole.parents) if folder.name.lower() in _PHOTO_FOLDERS), None)
    if images and exists(labels := inside(images.parent, "labels")):
        return labels / whole.relative_to(images)
    return photo_folder


def _photos_of(label_folder: Path) -> Path:
    """Ultralytics leaves the photos that it has predicted on beside `labels/`."""
    images = inside(label_folder.parent, *_PHOTO_FOLDERS)
    return label_folder.parent if not exists(images) and any(photos_under(label_folder.parent)) else images


def _holds_labels(file: Path, may_be_empty: bool) -> bool:
    try:
        first_line = read_text(file).strip().partition("\n")[0]
    except PhraseboxError:
        return False
    return is_box_line(first_line) if first_line else may_be_empty


@dataclass(frozen=True)
class Columns:
    """What the lines of one split hold: a class's index, then a box, a box with keypoints, or a polygon.

    Ultralytics may add a score, and then a track id. So one line may not tell: seven numbers are a triangle or a track.
    """

    keypoint_numbers: int
    is_tracked: bool = False
    may_be_poses: bool = False

    @classmethod
    def of(cls, lines: Sequence[str], keypoint_numbers: int) -> "Columns":
        if keypoint_numbers or not lines:
            return cls(keypoint_numbers)
        is_tracked = any(_is_id(line.split()[-1], least=2) for line in lines if len(line.split()) > 5)
        return cls(0, is_tracked or all(map(_is_first_track, lines)), _may_be_poses(lines))

    def thing(
        self, line: str, classes: Mapping[int | None, ObjectClass], frame: tuple[int, int], left_out: LeftOut
    ) -> Thing:
        index, *values = map(float, line.split())
        if index not in classes:
            raise PhraseboxError(f"no class has the index {index:g}")
        if self.may_be_poses:
            raise PhraseboxError(_EXPECTED)
        if self.keypoint_numbers and len(values) - self.keypoint_numbers in (4, 5, 6):
            left_out.add("boxes' keypoints")
            del values[4 : 4 + self.keypoint_numbers]
        elif self.keypoint_numbers and len(values) > 5:
            raise PhraseboxError(f"expected a box and, by kpt_shape, {self.keypoint_numbers} numbers of keypoints")
        if len(values) > 4 and _is_id(line.split()[-1], least=0 if self.is_tracked or self.keypoint_numbers else 2):
            left_out.add("track ids")
            values.pop()
        score = values.pop() if len(values) % 2 else 1.0
        if len(values) < 4 or not all(-0.1 <= value <= 1.1 for value in values) or not 0 <= score <= 1:
            raise PhraseboxError(_EXPECTED)
        if len(values) == 4:
            box_xyxy = cxcywh_to_xyxy(np.array(values)) * (frame * 2)
            return Thing(classes[int(index)], ScoredBox(checked_box(box_xyxy.tolist()), score))
        corners_xy = np.reshape(values, (-1, 2)) * frame
        mask = None if frame == UNKNOWN_FRAME else Mask.of_polygons([corners_xy.round(2).ravel().tolist()], frame)
        box = checked_box([*corners_xy.min(axis=0), *corners_xy.max(axis=0)])
        return Thing(classes[int(index)], ScoredBox(box, score, compact_mask=mask))


def _is_id(word: str, least: int) -> bool:
    """A fraction of the photo is never 2 or more."""
    return bool(re.fullmatch(r"\d+(\.0*)?", word)) and float(word) >= least


def _is_first_track(line: str) -> bool:
    """Whether it is a box and a score with the id 1, which is all that a video of one thing gives."""
    words = line.split()
    return len(words) == 7 and words[-1] == "1" and not any(map(str.isdecimal, words[1:-1]))


def _may_be_poses(lines: Sequence[str]) -> bool:
    """Whether the lines may be boxes with keypoints (x, y, visibility), which would be misread as polygons."""
    count = len(lines[0].split())
    if count < 8 or (count - 5) % 3 or any(len(line.split()) != count for line in lines):
        return False
    thirds = {word.rstrip("0").rstrip(".") if "." in word else word for line in lines for word in line.split()[7::3]}
    are_flags = thirds <= {"0", "1", "2"}
    return (are_flags or count > 8) if count % 2 == 0 else (are_flags and "2" in thirds)
