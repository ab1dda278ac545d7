"""A line of YOLO labels: a class's index, then a box, a box with keypoints, or a polygon.

Ultralytics may add a score, and after that a track id, to what it predicts.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.datasets.example import Thing
from phrasebox.datasets.frames import UNKNOWN_FRAME
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import checked_box, cxcywh_to_xyxy
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.masks import Mask

_EXPECTED = (
    "expected a class index, then centre x, centre y, width and height from 0 to 1, or a polygon; "
    "keypoints need kpt_shape in data.yaml"
)


@dataclass(frozen=True)
class Columns:
    """What the lines of one split hold. A line alone may not tell: seven numbers are a triangle, or a tracked box."""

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
