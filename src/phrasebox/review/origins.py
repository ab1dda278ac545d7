"""The table beside an export that says where each box came from, which most formats have no place for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple, get_args

import numpy as np

from phrasebox.datasets.photos import folded
from phrasebox.datasets.spreadsheet import csv_line
from phrasebox.datasets.tables import NoHeader, read_table
from phrasebox.datasets.video_frames import frame_stem
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_score, reading
from phrasebox.review.records import Origin
from phrasebox.values.boxes import Box, checked_box, iou

ORIGINS_FILE = "origins.csv"
DATA_FOLDER, DATA_STEM = "data", "annotations"
"""What an export holds beside the table: a folder, or files."""
MODEL = "model"
_HEADER = ["image", "reviewed", "class", "origin", "score", "left", "top", "right", "bottom"]
_COLUMNS = {name: [name] for name in _HEADER}
_SAME_BOX = 0.8  # By IoU. Some formats round to whole pixels.


class BoxOrigin(NamedTuple):
    class_name: str
    origin: str
    score: float
    box_xyxy: Box


@dataclass(frozen=True)
class PhotoOrigins:
    image: str
    is_reviewed: bool
    boxes: list[BoxOrigin]

    @cached_property
    def _boxes_xyxy(self) -> np.ndarray:
        return np.reshape([one.box_xyxy for one in self.boxes], (-1, 4))

    def origin_of(self, class_name: str, box_xyxy: Box) -> BoxOrigin | None:
        """None for a box that was made after the export, in some other tool."""
        overlaps = iou(np.array(box_xyxy), self._boxes_xyxy)
        is_near = (overlaps > _SAME_BOX) | (np.abs(self._boxes_xyxy - box_xyxy) <= 1).all(axis=1)
        near = [
            (_plain(self.boxes[row].class_name) == _plain(class_name), overlaps[row], self.boxes[row])
            for row in np.flatnonzero(is_near)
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

        return max(named.values(), key=fit) if len(named) > 1 else next(iter(named.values()), None)

    def _read(self, table: Path) -> None:
        for place, cells in read_table(table, _COLUMNS, _HEADER).rows:
            with reading(place):
                if isinstance(cells, PhraseboxError):
                    raise cells
                image, reviewed, class_name, origin, score, *sides = (cells[name] for name in _HEADER)
                if reviewed.lower() not in ("yes", "no"):
                    raise PhraseboxError(f"reviewed is yes or no, not {reviewed!r:.40}")
                if (origin := origin.lower()) not in ("", MODEL, *get_args(Origin)):
                    raise PhraseboxError(f"{origin!r:.40} is no origin")
                blank = PhotoOrigins(image, reviewed.lower() == "yes", [])
                photo = self._by_stem[_stem(image)].setdefault(image, blank)
                if origin:
                    box_xyxy = checked_box([*map(float, sides)])
                    photo.boxes.append(BoxOrigin(class_name, origin, checked_score(score), box_xyxy))


def _is_table(path: Path) -> bool:
    """Also once a spreadsheet has saved it again, with other separators."""
    try:
        return path.is_file() and bool(read_table(path, _COLUMNS, _HEADER))
    except NoHeader:
        return False


def _plain(text: str) -> str:
    """Without the apostrophe that keeps a cell from being a formula."""
    return folded(text.lstrip("'").strip())


def _stem(image: str) -> str:
    return _plain(frame_stem(image.lstrip("'")) or PurePosixPath(image).stem)
