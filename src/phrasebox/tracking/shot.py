"""The tracks of one shot, from keyframe to keyframe."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from phrasebox.tracking.association import Association, colour_histogram
from phrasebox.tracking.backlog import Backlog
from phrasebox.tracking.flow import moved
from phrasebox.tracking.keyframes import Thumbnail
from phrasebox.tracking.targets import Detections, Targets
from phrasebox.tracking.track import Position, Track

PADDING_SECONDS = 0.5
"""A thing is hidden for so long before its first detection and after its last, since it is missed while half seen."""
_LEAST_DETECTIONS = 2


class Shot:
    """It writes positions to the backlog as they become final, and a track's classes when it ends."""

    def __init__(self, targets: Targets, backlog: Backlog, keys: Iterator[int], keyframes_per_second: float) -> None:
        self._targets, self._backlog, self._keys = targets, backlog, keys
        self._half_interval = 0.5 / keyframes_per_second
        self._association = Association[Track](keyframes_per_second)
        self._recent: deque[Thumbnail] = deque()
        """The frames that a track which starts now would reach back to."""
        self._keyframe_count = 0

    @property
    def first_open(self) -> int:
        """The number of the first frame whose result may still change."""
        return min([self._recent[0].number, *(track.first_number for track in self._association.tracks)])

    def update(self, frames: list[Thumbnail], found: Detections) -> None:
        """`found` is of the last of the frames."""
        self._keyframe_count += 1
        self._backlog.add_frames(frames)
        before, keyframe = self._association.tracks, frames[-1]
        for frame in frames:
            self._follow(before, frame)
        colours = np.array([colour_histogram(keyframe.pixels, box_xyxy) for box_xyxy in found.boxes_xyxy])
        started: list[tuple[Track, int]] = []

        def start(row: int) -> Track:
            started.append((Track(next(self._keys), self._recent[0].number), row))
            return started[-1][0]

        continued = self._association.update(
            keyframe.seconds,
            found.boxes_xyxy,
            found.is_confident | found.must_be_hidden,
            lambda track, predicted_xyxy: track.similarity(predicted_xyxy, found, colours),
            start,
        )
        for track in before:
            track.is_lost |= all(track is not other for other, _ in continued)
        for track, row in continued + started:
            self._backlog.add_positions(track.key, track.add(keyframe, found, row, colours[row]))
        self._follow_back([track for track, _ in started])
        for track in set(before).difference(self._association.tracks):
            self._end(track)

    def end(self) -> None:
        for track in self._association.tracks:
            self._end(track)

    def _follow(self, tracks: list[Track], frame: Thumbnail) -> None:
        if tracks:
            boxes_xyxy = np.array([track.path[-1].box_xyxy for track in tracks])
            for track, box_xyxy in zip(tracks, moved(boxes_xyxy, self._recent[-1].pixels, frame.pixels), strict=True):
                track.path.append(Position.at(frame, box_xyxy))
        self._recent.append(frame)
        while frame.seconds - self._recent[0].seconds > PADDING_SECONDS:
            self._recent.popleft()

    def _follow_back(self, tracks: list[Track]) -> None:
        boxes_xyxy = np.array([track.path[0].box_xyxy for track in tracks])
        for later, frame in pairwise(reversed(self._recent)):
            boxes_xyxy = moved(boxes_xyxy, later.pixels, frame.pixels)
            for track, box_xyxy in zip(tracks, boxes_xyxy, strict=True):
                self._backlog.add_positions(track.key, [Position.at(frame, box_xyxy)])

    def _end(self, track: Track) -> None:
        last, *flowed = track.path
        self._backlog.add_positions(track.key, (one for one in flowed if one.seconds - last.seconds <= PADDING_SECONDS))
        scores, evidence = {}, track.evidence
        if evidence.detections >= min(_LEAST_DETECTIONS, self._keyframe_count):
            scores = self._targets.classes_of(evidence.scores / evidence.weight, evidence.shares / evidence.weight)
        if scores or track.must_be_hidden:
            # On average a thing comes and goes halfway between two keyframes.
            first, last_seen = track.confident_seconds or (0, 0)
            self._backlog.keep_track(track.key, (first - self._half_interval, last_seen + self._half_interval), scores)
