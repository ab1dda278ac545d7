"""From polygons to pixels and back. A pixel (x, y) is the square from (x, y) to (x + 1, y + 1)."""

from collections.abc import Sequence

import numpy as np

_FINENESS = 5
_STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
"""Right, down, left and up: each is a right turn from the one before."""
_BRIDGE_CHOICES = 200


def polygon_flips(polygon: Sequence[float], width: int, height: int) -> np.ndarray:
    """Where its sides cross the middles of the photo's columns, as column × height + row, in no order.

    It rounds as COCO does, which draws the sides on a finer grid. Any other way would give another mask AP.
    """
    starts = np.trunc(_FINENESS * np.reshape(polygon, (-1, 2)) + 0.5).astype(np.int64)
    stops = np.roll(starts, -1, axis=0)
    sides = np.arange(len(starts))
    longer_axes = np.abs(stops - starts).argmax(axis=1)
    lengths = np.abs(stops - starts).max(axis=1)
    # A side is rounded from its lower end, so it has the same points whichever way it is walked.
    is_backwards = (stops - starts)[sides, longer_axes] < 0
    lower, upper = np.where(is_backwards[:, None], [stops, starts], [starts, stops])
    slopes = (upper - lower) / np.maximum(lengths, 1)[:, None]

    side_of = np.repeat(sides, lengths + 1)
    steps = np.arange(len(side_of)) - (np.cumsum(lengths + 1) - lengths - 1)[side_of]
    steps = np.where(is_backwards[side_of], lengths[side_of] - steps, steps)
    rounding = 0.5 * (np.arange(2) != longer_axes[side_of, None])
    xs, ys = np.trunc(lower[side_of] + slopes[side_of] * steps[:, None] + rounding).astype(np.int64).T

    columns, rest = np.divmod(np.minimum(xs[1:], xs[:-1]), _FINENESS)
    crosses = (xs[1:] != xs[:-1]) & (rest == _FINENESS // 2) & (columns >= 0) & (columns < width)
    rows = np.ceil((np.minimum(ys[1:], ys[:-1]) + 0.5) / _FINENESS - 0.5).clip(0, height).astype(np.int64)
    return (columns * height + rows)[crosses]


def rings_of(pixels: np.ndarray) -> list[np.ndarray]:
    """(n, 2) corners around each part and each hole of (height, width) bool pixels.

    A ring joins the middles of the pixels' borders, so it holds just their centres, and a staircase is one line.
    """
    padded, stride = np.pad(pixels, 1), pixels.shape[1] + 1
    top_left, top_right, bottom_left, bottom_right = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    # A border is walked with the inside on the right. Its number is four times its first corner's, plus its direction.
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
    """The rings as one, for formats with one polygon to a thing. A bridge is walked both ways, so has no area."""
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
