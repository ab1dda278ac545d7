"""Median flow: a box moves from one frame to the next as most of the points inside it do."""

import cv2
import numpy as np

_SPREAD = np.linspace(0.2, 0.8, 4)
_GRID = np.stack(np.meshgrid(_SPREAD, _SPREAD), axis=-1).reshape(-1, 2)
"""(16, 2), as shares of a box's width and height. Its rim is mostly background."""


def moved(boxes_xyxy: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(N, 4) in fractions of the frame, from the RGB frame `before` to `after`. A box with no texture stays."""
    if not len(boxes_xyxy):
        return boxes_xyxy
    size = np.array(before.shape[1::-1])
    corners, sides = boxes_xyxy[:, None, :2], boxes_xyxy[:, None, 2:] - boxes_xyxy[:, None, :2]
    points = ((corners + _GRID * sides) * size).astype(np.float32)
    first, second = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, after))
    found, status, _ = cv2.calcOpticalFlowPyrLK(first, second, points.reshape(-1, 2), None, winSize=(15, 15))
    steps, is_found = (found.reshape(points.shape) - points) / size, status.reshape(points.shape[:2]) > 0
    shifts = [np.median(own[ok], axis=0) if ok.any() else np.zeros(2) for own, ok in zip(steps, is_found, strict=True)]
    return boxes_xyxy + np.tile(shifts, 2)
