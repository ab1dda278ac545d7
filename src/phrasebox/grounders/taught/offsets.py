"""How far the sides of a box move, in widths and heights of that box."""

import numpy as np

_MOST = 0.45  # So that opposite sides never meet.


def offsets_between(boxes_xyxy: np.ndarray, wanted_xyxy: np.ndarray) -> np.ndarray:
    """(R, 4)."""
    return ((wanted_xyxy - boxes_xyxy) / _sides(boxes_xyxy)).astype(np.float32)


def moved(boxes_xyxy: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return (boxes_xyxy + offsets.clip(-_MOST, _MOST) * _sides(boxes_xyxy)).clip(0, 1)


def grown(boxes_xyxy: np.ndarray, margin: float) -> np.ndarray:
    """With each side moved outward; inward for a negative margin."""
    return boxes_xyxy + np.array([-margin, -margin, margin, margin], np.float32) * _sides(boxes_xyxy)


def _sides(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.tile(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], np.float32(1e-4)), 2)
