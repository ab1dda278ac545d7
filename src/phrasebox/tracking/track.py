"""One thing's path and the evidence of its class, while it is followed."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from phrasebox.scoring.few_shot.features import unit
from phrasebox.tracking.association import overlap
from phrasebox.tracking.keyframes import Thumbnail
from phrasebox.tracking.targets import Detections

_OTHER_LIGHT = 0.2  # The similarity that is left with no colour in common, as when a thing enters the shade.
_MOMENTUM = 0.8  # Of the moving averages of a track's colours and classes, for each detection.


class Position(NamedTuple):
    """Boxes are in fractions of the frame."""

    number: int
    """The frame's."""
    seconds: float
    box_xyxy: np.ndarray
    bounds_xyxy: np.ndarray
    """Around all the places where the thing may be."""

    @classmethod
    def at(cls, frame: Thumbnail, box_xyxy: np.ndarray) -> "Position":
        return cls(frame.number, frame.seconds, box_xyxy, box_xyxy)


class Evidence(NamedTuple):
    """Sums over detections. Each is weighted by its visibility, since a half-hidden car says little of its class."""

    detections: int = 0
    weight: float = 0
    scores: np.ndarray = np.zeros(1)
    shares: np.ndarray = np.zeros(1)

    def plus(self, found: Detections, row: int) -> "Evidence":
        weight = found.visibility[row].max()
        scores, shares = self.scores + weight * found.scores[row], self.shares + weight * found.shares[row]
        return Evidence(self.detections + 1, self.weight + weight, scores, shares)


@dataclass(eq=False)
class Track:
    key: int
    """Every track has one. Only those that are reported get a `track_id`."""
    first_number: int
    """Of the first frame in which it has a position."""
    path: list[Position] = field(default_factory=list)
    """Its last detection, and then where optical flow has taken that."""
    confident_seconds: tuple[float, float] | None = None
    """Of its first and last confident detections. It is reported between these."""
    evidence: Evidence = field(default_factory=Evidence)
    """Of that stretch."""
    must_be_hidden: bool = False
    is_lost: bool = False
    """It was missed in the last keyframe."""
    _running: Evidence = field(default_factory=Evidence)
    _colours: np.ndarray = field(default_factory=lambda: np.zeros(1))
    _visibility: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def similarity(self, predicted_xyxy: np.ndarray, found: Detections, colours: np.ndarray) -> np.ndarray:
        """(N,): to each detection, by place, colours and class. `predicted_xyxy` is the Kalman filter's box."""
        # Flow keeps up with quick things and a shaking camera, but follows whatever has hidden a lost thing.
        guesses_xyxy = [predicted_xyxy] if self.is_lost else [predicted_xyxy, self.path[-1].box_xyxy]
        place = overlap(np.array(guesses_xyxy), found.boxes_xyxy).mean(axis=0)
        # A box in the very place is the same thing, even if it was a car and is now a truck.
        same_class = np.maximum(unit(np.sqrt(found.visibility)) @ unit(np.sqrt(self._visibility)), place)
        same_colours = (colours @ unit(self._colours)) ** 2
        return place * (_OTHER_LIGHT + (1 - _OTHER_LIGHT) * same_colours) * same_class

    def add(self, frame: Thumbnail, found: Detections, row: int, colours: np.ndarray) -> list[Position]:
        """Take a detection. It gives the positions since the last one, which are now final."""
        detected = Position.at(frame, found.boxes_xyxy[row])
        positions = _bridged(self.path, detected.box_xyxy, not self.is_lost) if self.path else [detected]
        self.path, self.is_lost = [detected], False
        self._colours = _MOMENTUM * self._colours + colours * found.visibility[row].max()
        self._visibility = _MOMENTUM * self._visibility + found.visibility[row]
        self.must_be_hidden |= bool(found.must_be_hidden[row])
        if found.is_confident[row] or self.confident_seconds:
            self._running = self._running.plus(found, row)
        if found.is_confident[row]:
            first = self.confident_seconds[0] if self.confident_seconds else frame.seconds
            self.confident_seconds, self.evidence = (first, frame.seconds), self._running
        return positions


def _bridged(path: list[Position], end_xyxy: np.ndarray, trusts_flow: bool) -> list[Position]:
    """The path after its first position, made to end at a detection: by spreading flow's drift, or in a line."""
    seconds, flowed_xyxy = np.array([one.seconds for one in path]), np.array([one.box_xyxy for one in path])
    elapsed = ((seconds - seconds[0]) / (seconds[-1] - seconds[0]))[:, None]
    curve_xyxy = flowed_xyxy + elapsed * (end_xyxy - flowed_xyxy[-1])
    line_xyxy = flowed_xyxy[0] + elapsed * (end_xyxy - flowed_xyxy[0])
    bounds_xyxy = np.hstack([np.minimum(curve_xyxy, line_xyxy)[:, :2], np.maximum(curve_xyxy, line_xyxy)[:, 2:]])
    triples = zip(path, curve_xyxy if trusts_flow else line_xyxy, bounds_xyxy, strict=True)
    return [one._replace(box_xyxy=box, bounds_xyxy=bounds) for one, box, bounds in triples][1:]
