"""The result of tracking for one frame of a video, and the lines that store it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from PIL import Image

from phrasebox.files import check_version, reading
from phrasebox.values.boxes import Box, checked_box
from phrasebox.values.grounding import Grounding, photo_of, read_result

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrackedFrame:
    index: int
    """From 0."""
    seconds: float
    """From the video's first frame."""
    grounding: Grounding
    """As from `detect`. Each instance has a `track_id`, and its whole track's score."""
    counts: dict[str, int]
    """For each class, the distinct things up to and including this frame."""
    hidden_boxes: tuple[Box, ...] = field(default=(), repr=False)
    """What `blur` covers: each thing with a margin, also a little before and after its track."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "index": self.index,
            "seconds": self.seconds,
            "grounding": self.grounding.to_dict(),
            "counts": self.counts,
            "hidden_boxes": list(map(list, self.hidden_boxes)),
        }

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "TrackedFrame":
        with reading("the tracked frame"):
            check_version(fields["format_version"], FORMAT_VERSION)
            stored = msgspec.convert(fields, _Stored)
            hidden_boxes = tuple(map(checked_box, stored.hidden_boxes))
            return cls(stored.index, stored.seconds, read_result(stored.grounding), stored.counts, hidden_boxes)

    def draw(self) -> Image.Image:
        """The upright frame, with each thing's box, class and id."""
        from phrasebox.drawing.tracks import draw_tracks

        return draw_tracks(photo_of(self.grounding).decode(), self.grounding)

    def blur(self) -> Image.Image:
        """The upright frame, with `hidden_boxes` covered. Find them with `high_recall=True`."""
        from phrasebox.drawing.edited import cover

        return cover(photo_of(self.grounding).decode(), self.hidden_boxes)


class _Stored(msgspec.Struct):
    index: int
    seconds: float
    grounding: dict[str, Any]
    counts: dict[str, int]
    hidden_boxes: list[Box] = []


def mot_rows(frame: TrackedFrame) -> str:
    """MOTChallenge's lines: frame (from 1), id, left, top, width, height, score, class (from 1), -1, -1."""
    rows = []
    for number, phrase in enumerate(frame.grounding.phrases, start=1):
        for one in phrase.instances:
            left, top, right, bottom = one.box
            box_xywh = f"{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f}"
            rows.append(f"{frame.index + 1},{one.track_id},{box_xywh},{one.score},{number},-1,-1\n")
    return "".join(rows)
