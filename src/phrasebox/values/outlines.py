"""Tracing a mask's contours as polygons. A pixel (x, y) is the square from (x, y) to (x + 1, y + 1)."""

from collections.abc import Sequence

import numpy as np

_STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
"""Right, down, left and up: each is a right turn from the one before."""
_BRIDGE_CHOICES = 200


def rings_of(pixels: np.ndarray) -> list[np.ndarray]:
    """(n, 2) corners around each part and each hole of (height, width) bool pixels.

    As in marching squares, a ring joins the midpoints of the pixels' edges. So it encloses exactly the centres of the
    mask's pixels, and a diagonal edge becomes one straight line.
    """
    padded, stride = np.pad(pixels, 1), pixels.shape[1] + 1
    top_left, top_right, bottom_left, bottom_right = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    # Each edge is walked with the mask on its right, and is numbered 4 × (index of its first corner) + direction.
    inside_and_outside = [
        (bottom_right, top_right),
        (bottom_left, bottom_right),
        (top_left, bottom_left),
        (top_right, top_left),
    ]
    borders = np.sort(
        np.concatenate([4 * np.flatnonzero(right > left) + way for way, (right, left) in enumerate(inside_and_outside)])
    )
    corners, ways = np.divmod(borders, 4)
    onward = 4 * (corners + _STEPS[ways] @ [1, stride])[:, None] + (ways[:, None] + [1, 0, 3]) % 4
    following = np.searchsorted(borders, onward[np.arange(len(borders)), np.isin(onward, borders).argmax(axis=1)])
    middles = np.stack([corners % stride, corners // stride], axis=1) + _STEPS[ways] / 2

    rings, unvisited = [], dict(enumerate(following.tolist()))
    for border in range(len(borders)):
        walk = []
        while border in unvisited:
            walk.append(border)
            border = unvisited.pop(border)
        if walk:
            rings.append(_without_straight_corners(middles[walk]))
    return rings


def bridged(rings: Sequence[np.ndarray]) -> np.ndarray:
    """The rings as one polygon. Each is joined to the rest by a line that is walked there and back, so adds no area."""
    whole, *others = sorted(rings, key=len, reverse=True)
    for ring in others:
        steps = [len(corners) // _BRIDGE_CHOICES + 1 for corners in (whole, ring)]
        distances = np.square(whole[:: steps[0], None] - ring[:: steps[1]]).sum(axis=2)
        leave, enter = np.multiply(np.unravel_index(distances.argmin(), distances.shape), steps)
        whole = np.concatenate([whole[: leave + 1], ring[enter:], ring[: enter + 1], whole[leave:]])
    return whole


def _without_straight_corners(ring: np.ndarray) -> np.ndarray:
    steps = np.diff(ring, axis=0, prepend=ring[-1:], append=ring[:1])
    return ring[(steps[1:] != steps[:-1]).any(axis=1)]
