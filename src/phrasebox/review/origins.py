"""The table beside an export that says where each box came from, which most formats have no place for."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple, get_args

import numpy as np

from phrasebox.datasets.spreadsheet import csv_line
from phrasebox.datasets.video_frames import frame_stem
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_lines, reading
from phrasebox.review.records import Origin
from phrasebox.values.boxes import Box, checked_box, iou

ORIGINS_FILE = "origins.csv"
DATA_FOLDER, DATA_STEM = "data", "annotations"
"""What an export holds beside the table: a folder, or files."""
MODEL = "model"
_HEADER = ["image", "reviewed", "class", "origin", "score", "left", "top", "right", "bottom"]
_SAME_BOX = 0.8  # By IoU. Some formats round to whole pixels.


class BoxOrigin(NamedTuple):
    class_name: str
    origin: str
    score: float
    box_xyxy: Box


class PhotoOrigins(NamedTuple):
    image: str
    is_reviewed: bool
    boxes: list[BoxOrigin]

    def origin_of(self, class_name: str, box_xyxy: Box) -> BoxOrigin | None:
        """None for a box that was made after the export, in some other tool."""
        overlaps = iou(np.array(box_xyxy), np.reshape([one.box_xyxy for one in self.boxes], (-1, 4)))
        near = [
            (_plain(one.class_name) == _plain(class_name), overlap, one)
            for one, overlap in zip(self.boxes, overlaps, strict=True)
            if overlap > _SAME_BOX or np.allclose(one.box_xyxy, box_xyxy, atol=1)
        ]
        return max(near)[2] if near else None


def origin_lines(photos: Iterable[PhotoOrigins]) -> Iterator[str]:
    yield "\ufeff" + csv_line(_HEADER)
    for photo in photos:
        about = [photo.image, "yes" if photo.is_reviewed else "no"]
        cells = [[one.class_name, one.origin, one.score, *one.box_xyxy] for one in photo.boxes]
        yield from (csv_line([*about, *row]) for row in cells or [[None] * 7])


def data_of_export(path: Path) -> Path:
    """The data set in an export's folder. Any other path is itself."""
    held = [path / DATA_FOLDER, path / f"{DATA_STEM}.json", path / f"{DATA_STEM}.jsonl"]
    return next(filter(Path.exists, held), path) if _is_table(path / ORIGINS_FILE) else path


class Origins:
    """The origins table of the export that `source` lies in. Empty if it lies in none."""

    def __init__(self, source: Path) -> None:
        self._by_stem: dict[str, dict[str, PhotoOrigins]] = defaultdict(dict)
        whole = source.resolve()
        for part in (whole, *whole.parents):
            is_data = part.name == DATA_FOLDER or part.name.startswith(f"{DATA_STEM}.")
            if is_data and _is_table(table := part.with_name(ORIGINS_FILE)):
                self._read(table)
                break

    def of_photo(self, image: str, boxes: Iterable[tuple[str, Box]]) -> PhotoOrigins | None:
        """An export may have renamed "b/1.png" to "1-2.jpg", so among like names the one whose boxes fit is taken."""
        stem, boxes = _stem(image), list(boxes)
        named = self._by_stem.get(stem, {}) | self._by_stem.get(re.sub(r"-\d+$", "", stem), {})

        def fit(photo: PhotoOrigins) -> tuple[int, bool, bool, bool]:
            known = sum(photo.origin_of(*box) is not None for box in boxes)
            is_named = _plain(photo.image) == _plain(image)
            return 2 * known - len(photo.boxes), is_named, _stem(photo.image) == stem, not photo.is_reviewed

        return max(named.values(), key=fit, default=None)

    def _read(self, table: Path) -> None:
        rows = csv.reader(read_lines(table))
        next(rows)
        for row in filter(any, rows):
            with reading(f"{table}, line {rows.line_num}"):
                image, reviewed, class_name, origin, score, *sides = row
                photo = self._by_stem[_stem(image)].setdefault(image, PhotoOrigins(image, reviewed == "yes", []))
                if origin not in ("", MODEL, *get_args(Origin)):
                    raise PhraseboxError(f"{origin!r} is no origin")
                if origin:
                    photo.boxes.append(BoxOrigin(class_name, origin, float(score), checked_box([*map(float, sides)])))


def _is_table(path: Path) -> bool:
    return path.is_file() and next(csv.reader(read_lines(path)), None) == _HEADER


def _plain(text: str) -> str:
    """Without the apostrophe that keeps a cell from being a formula."""
    return text.lstrip("'").lower()


def _stem(image: str) -> str:
    return _plain(frame_stem(image.lstrip("'")) or PurePosixPath(image).stem)
