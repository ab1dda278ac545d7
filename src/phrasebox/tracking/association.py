"""Which detection continues which track: ByteTrack, from `trackers`, with a similarity that includes appearance."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import supervision as sv
from trackers import BaseIoU, BIoU, ByteTrackTracker

Track = TypeVar("Track")
LOST_SECONDS = 2
"""A track ends when its thing has not been detected for so long."""
overlap = BIoU(buffer_ratio=0.3).compute
"""(N, M): the IoU of boxes that are grown by 30% on each side, since things move far between keyframes."""
_SCALE = 1000  # The Kalman filter's noise is meant for pixels.
_HIGH, _LOW = 0.9, 0.3  # On either side of ByteTrack's thresholds. Which detections are which is decided per class.
_BANDS, _LEVELS = 3, 4


def colour_histogram(pixels: np.ndarray, box_xyxy: np.ndarray) -> np.ndarray:
    """A unit vector for the colours at the top, the middle and the bottom of a box, in fractions of the RGB frame.

    The dot product of two is their Bhattacharyya coefficient. The box's rim is left out, as mostly background.
    """
    size, rim = np.array(pixels.shape[1::-1]), (box_xyxy[2:] - box_xyxy[:2]) * [0.2, 0.1]
    left, top = np.minimum((box_xyxy[:2] + rim) * size, size - 1).astype(int)
    right, bottom = ((box_xyxy[2:] - rim) * size).astype(int) + 1
    colours = (pixels[top:bottom, left:right] // (256 // _LEVELS)) @ _LEVELS ** np.arange(3)
    bands = np.arange(len(colours))[:, None] * _BANDS // len(colours)
    counts = np.bincount((colours + bands * _LEVELS**3).ravel(), minlength=_BANDS * _LEVELS**3)
    return np.sqrt(counts / counts.sum())


class Association(BaseIoU, Generic[Track]):
    """For one shot. It is its tracker's IoU, which the tracker asks with boxes alone, so it looks up whose they are."""

    def __init__(self, keyframes_per_second: float) -> None:
        self._tracker = ByteTrackTracker(
            lost_track_buffer=30 * LOST_SECONDS,  # It counts in frames at 30 a second, whatever the rate.
            frame_rate=keyframes_per_second,
            minimum_consecutive_frames=1,
            iou=self,
        )
        self._tracks: dict[Any, Track] = {}
        """By the tracker's own tracklets."""

    @property
    def tracks(self) -> list[Track]:
        """Those that have not ended."""
        return list(self._tracks.values())

    def update(
        self,
        seconds: float,
        boxes_xyxy: np.ndarray,
        may_start: np.ndarray,
        similarity: Callable[[Track, np.ndarray], np.ndarray],
        start: Callable[[int], Track],
    ) -> list[tuple[Track, int]]:
        """The tracks that go on, each with its row of `boxes_xyxy` (N, 4). `start` makes a track of any new row.

        `similarity` takes a track and its predicted box, and gives (N,) values from 0 to 1.
        """
        self._boxes_xyxy, self._similarity = boxes_xyxy * _SCALE, similarity
        detections = sv.Detections(
            self._boxes_xyxy, confidence=np.where(may_start, _HIGH, _LOW), class_id=np.arange(len(boxes_xyxy))
        )
        matched: Any = self._tracker.update(detections, timestamp=seconds)
        rows = dict(zip(matched.tracker_id, matched.class_id, strict=True))
        known, self._tracks, continued = self._tracks, {}, []
        for tracklet in self._tracker.tracks:
            if tracklet in known:
                self._tracks[tracklet] = known[tracklet]
                if tracklet.time_since_update == 0:
                    continued.append((known[tracklet], int(rows[tracklet.tracker_id])))
            else:
                self._tracks[tracklet] = start(_nearest(tracklet.get_state_bbox()[None], self._boxes_xyxy)[0])
        return continued

    def _compute(self, boxes_1: np.ndarray, boxes_2: np.ndarray) -> np.ndarray:
        tracklets = self._tracker.tracks
        owners = _nearest(boxes_1, np.array([tracklet.get_state_bbox() for tracklet in tracklets]))
        pairs = zip(owners, boxes_1 / _SCALE, strict=True)
        similarities = np.array([self._similarity(self._tracks[tracklets[owner]], box) for owner, box in pairs])
        return similarities[:, _nearest(boxes_2, self._boxes_xyxy)]


def _nearest(boxes_xyxy: np.ndarray, among_xyxy: np.ndarray) -> list[int]:
    return np.abs(boxes_xyxy[:, None] - among_xyxy).sum(axis=2).argmin(axis=1).tolist()
