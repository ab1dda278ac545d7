"""Places as plain geometry: which of some things is the third from the left, the middle one, or in a corner."""

from functools import reduce

import numpy as np

from phrasebox.values.boxes import area
from phrasebox.values.instances import Instances
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Place, Quantifier

_TOWARDS = {"left": (-1, 0), "right": (1, 0), "top": (0, -1), "bottom": (0, 1)}
_MIDDLE = 1 / 6  # How far the middle third of a photo reaches from its centre.
_SOFTNESS = 0.03  # Of the border between two parts of a photo, as a share of its side.
_SMALL = 0.5  # Of the usual area of its category. A thing of half that counts half in an order.


def at_place(place: Place, things: Instances, quantifier: Quantifier) -> tuple[Instances, float]:
    """The things, scored by being real and at the place; and the probability that any is.

    Every photo of a dog has a leftmost dog, so a search for "a dog on the left" asks for the left half of the photo.
    """
    offsets = (things.boxes_xyxy[:, :2] + things.boxes_xyxy[:, 2:]) / 2 - 0.5
    halves = {int(bool(down)): across + down for across, down in filter(None, map(_TOWARDS.get, place.directions))}
    margins = [way * offsets[:, axis] for axis, way in halves.items()]
    if "middle" in place.directions:
        margins.append(_MIDDLE - np.abs(offsets[:, int(0 in halves)]))
    if quantifier is Quantifier.SOME and place.rank == 1 and margins:
        scores = things.scores * sigmoid(np.array(margins) / _SOFTNESS).prod(axis=0)
        return things.with_scores(scores), float(scores.max())
    scores = in_order(place, things)
    return things.with_scores(scores), float(scores.sum())


def in_order(place: Place, things: Instances) -> np.ndarray:
    """`probability_at`, as people count: the things that stand out, and not the specks behind them."""
    areas = area(things.boxes_xyxy)
    salience = np.minimum(1, areas / (_SMALL * np.average(areas, weights=things.scores**2) + 1e-9))
    return probability_at(place, things.with_scores(things.scores * salience))


def probability_at(place: Place, things: Instances) -> np.ndarray:
    """For each of the things, the probability that it is the one at the place.

    Each is real with the probability of its score. The third from the left is one that is real, and has exactly two
    real ones to its left.
    """
    real = things.scores * (_in_line(place.line, things) if place.line else 1)
    order = np.argsort(-_nearness(place.directions, things, real), kind="stable")
    before = _counts_before(real[order])
    if place.directions == ("middle",):
        after = _counts_before(real[order][::-1])[::-1]
        # With an even number there is no middle one, and both of the inner two come close.
        nearly = (before[:, 1:] * after[:, :-1] + before[:, :-1] * after[:, 1:]).sum(axis=1)
        fits = (before * after).sum(axis=1) + nearly / 2
    else:
        fits = before[:, place.rank - 1] if place.rank <= len(things) else np.zeros(len(things))
    return real * fits[np.argsort(order)]


def count_probabilities(things: Instances) -> np.ndarray:
    """(N + 1,): the probability that exactly 0, 1, 2 ... of the N things are real."""
    return reduce(np.convolve, np.column_stack([1 - things.scores, things.scores]), np.ones(1))


def _counts_before(real: np.ndarray) -> np.ndarray:
    """(N, N): for each of N things in a queue, the probability that exactly 0, 1, 2 ... real ones stand before it."""
    counts = np.zeros((len(real), len(real)))
    counts[0, 0] = 1
    for index, probability in enumerate(real[:-1]):
        counts[index + 1] = (1 - probability) * counts[index] + probability * np.roll(counts[index], 1)
    return counts


def _nearness(directions: tuple[str, ...], things: Instances, real: np.ndarray) -> np.ndarray:
    """Higher for the things that are counted first."""
    if sizes := [direction for direction in directions if direction in ("big", "small")]:
        return area(things.boxes_xyxy) * (1 if sizes[0] == "big" else -1)
    centres = (things.boxes_xyxy[:, :2] + things.boxes_xyxy[:, 2:]) / 2
    weights = real + 1e-9
    offsets = centres - np.average(centres, axis=0, weights=weights)
    sides = np.average(things.boxes_xyxy[:, 2:] - things.boxes_xyxy[:, :2], axis=0, weights=weights) + 1e-6
    spread = np.average(offsets**2, axis=0, weights=weights) / sides**2
    towards = np.sum([_TOWARDS[direction] for direction in directions if direction in _TOWARDS] or [(0, 0)], axis=0)
    if not towards.any():  # Along the row or the column that they form.
        return offsets[:, spread.argmax()] * (1 if "end" in directions else -1)
    # "Top middle" is near the top, and near the middle of the other axis.
    off_middle = np.abs(offsets) @ (towards == 0) if "middle" in directions else 0
    return offsets @ towards - off_middle


def _in_line(side: str, things: Instances) -> np.ndarray:
    """Whether each lies in the outermost row or column on that side."""
    outermost = things.boxes_xyxy[probability_at(Place((side,)), things).argmax()]
    axis = int(side in ("top", "bottom"))
    centres = (things.boxes_xyxy[:, axis] + things.boxes_xyxy[:, axis + 2]) / 2
    return (outermost[axis] <= centres) & (centres <= outermost[axis + 2])
