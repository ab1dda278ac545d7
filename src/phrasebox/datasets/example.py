"""One caption of one photo, with its annotated phrases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.values.boxes import Box, as_box, enclosing
from phrasebox.values.phrase_graph import Span


@dataclass(frozen=True)
class Target:
    span: Span
    types: tuple[str, ...]
    boxes_xyxy: tuple[Box, ...]
    """In the annotation's frame. Empty for a phrase that nobody drew a box for."""

    @property
    def merged_xyxy(self) -> np.ndarray:
        return enclosing(np.array(self.boxes_xyxy))


@dataclass(frozen=True)
class Example:
    photo_id: str
    photo: Path | None
    """None when the file is missing."""
    frame: tuple[int, int]
    """The (width, height) that the boxes were drawn in. The file may be a resized copy."""
    caption: str
    targets: tuple[Target, ...]
    referring: bool = False
    """The whole caption refers to one thing, its only target."""

    def fractions(self, boxes_xyxy: np.ndarray | Sequence[Box]) -> np.ndarray:
        return np.asarray(boxes_xyxy, dtype=np.float32) / np.array(self.frame * 2, dtype=np.float32)


@dataclass(frozen=True)
class Dataset:
    name: str
    split: str
    examples: tuple[Example, ...]
    photo_folder: Path
    """Where the photos were looked for."""

    def by_photo(self) -> list[list[Example]]:
        """The examples of each photo that is present."""
        photos: dict[str, list[Example]] = {}
        for example in self.examples:
            if example.photo:
                photos.setdefault(example.photo_id, []).append(example)
        if not photos:
            raise PhraseboxError(
                f"{self.photo_folder}: none of the photos of {self.name} {self.split} is here, such as "
                f"{self.examples[0].photo_id}.jpg; --photos names another folder"
            )
        return list(photos.values())

    @property
    def photo_count(self) -> int:
        return len({example.photo_id for example in self.examples})


def checked_box(values: Sequence[float]) -> Box:
    left, top, right, bottom = box = as_box(values)
    if not all(map(math.isfinite, box)) or right < left or bottom < top:
        raise PhraseboxError(f"{list(box)} is not a box [left, top, right, bottom]")
    return box


def checked_frame(width: str | float | None, height: str | float | None) -> tuple[int, int]:
    frame = int(float(width or 0)), int(float(height or 0))
    if min(frame) < 1:
        raise PhraseboxError(f"the photo's size is given as {width}×{height}")
    return frame


class PhotoFolder:
    """Finds photos by name, whatever their extension and its letter case."""

    def __init__(self, chosen: Path | None, usual: Sequence[Path]) -> None:
        if chosen and not chosen.is_dir():
            raise PhraseboxError(f"{chosen}: not a folder of photos")
        self.path = chosen or next((folder for folder in usual if folder.is_dir()), usual[0])
        extensions = (".jpg", ".jpeg", ".png", ".webp", ".heic", ".avif", ".tif", ".tiff", ".bmp")
        self._paths = {path.stem: path for path in sorted(self.path.rglob("*")) if path.suffix.lower() in extensions}

    def find(self, stem: str) -> Path | None:
        return self._paths.get(stem)
