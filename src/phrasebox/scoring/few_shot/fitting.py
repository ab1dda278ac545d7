"""Kernel ridge regression in closed form, on a sample of centres (Nyström's method).

The samples are summed into normal equations, so the time is in step with their number. Each fold has its own sums, so
a head without one fold costs only one more solve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.runtime.batches import batched
from phrasebox.scoring.few_shot.features import Space, inner, kernel
from phrasebox.scoring.few_shot.head import Head
from phrasebox.scoring.few_shot.samples import Samples

_CENTRES = (1000, 3000)
_CENTRES_PER_VIEW = 25
_VIEWS_AT_ONCE = 16
_RIDGE, _OFFSET_RIDGE = 0.3, 0.25
_JITTER = 1e-4  # Above the rounding of the penalty, which is singular where two centres are the same.
_ON_A_THING = 0.3  # The least target of a region that counts as one of its class.
_LINEAR_FLOOR = 0.3


class _Sums:
    """The normal equations of a weighted least-squares fit."""

    def __init__(self, width: int, outputs: int) -> None:
        self.gram, self.moments = np.zeros((width, width), np.float64), np.zeros((width, outputs), np.float64)

    def add(self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        # Like regions make the equations nearly singular. Single precision would make them indefinite.
        roots = np.sqrt(weights, dtype=np.float64)[:, None]
        weighted = inputs * roots
        self.gram += weighted.T @ weighted
        self.moments += weighted.T @ (targets * roots)


def _solve(parts: Sequence[_Sums], penalty: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(outputs, width). Only the inputs `used` get a weight."""
    gram, moments = sum((part.gram for part in parts), penalty), np.sum([part.moments for part in parts], axis=0)
    gram = gram[np.ix_(used, used)]
    gram[np.diag_indices_from(gram)] += _JITTER
    weights = np.zeros(moments.shape, np.float32)
    weights[used] = np.linalg.solve(gram, moments[used])
    return np.ascontiguousarray(weights.T)


@dataclass(frozen=True)
class _Centres:
    points: np.ndarray
    folds: np.ndarray
    on_things: int
    """So many come first, and they alone give offsets."""


class Fit:
    def __init__(self, space: Space, folds: Sequence[Sequence[Samples]]) -> None:
        everything = [samples for fold in folds for samples in fold]
        self._space, self._centres = space, _choose_centres(folds)
        self._class_lines = _fit_linear(space, everything)
        centres, on_things = self._centres.points, self._centres.on_things
        self._penalty = kernel(centres, centres, inner).astype(np.float64)
        self._scores = [_Sums(len(centres), len(self._class_lines)) for _ in folds]
        self._offsets = [_Sums(on_things, 4) for _ in folds]
        for fold, scores, offsets in zip(folds, self._scores, self._offsets, strict=True):
            for part in _joined(fold):
                inputs = kernel(part.points.astype(np.float32), centres, inner)
                scores.add(inputs, part.targets, part.weights)
                offsets.add(inputs[part.box_rows, :on_things], part.offsets, part.box_weights)

    def head(self, without_fold: int | None = None) -> Head:
        used, count = self._centres.folds != without_fold, self._centres.on_things
        scores, offsets = (
            [sums for fold, sums in enumerate(by_fold) if fold != without_fold]
            for by_fold in (self._scores, self._offsets)
        )
        score_weights = _solve(scores, _RIDGE * self._penalty, used)
        offset_weights = _solve(offsets, _OFFSET_RIDGE * self._penalty[:count, :count], used[:count])
        offset_weights = np.pad(offset_weights, ((0, 0), (0, len(used) - count)))
        centres = self._centres.points
        return Head(self._space, centres, score_weights, offset_weights, self._class_lines)


def _joined(parts: Sequence[Samples]) -> Iterator[Samples]:
    """A few at a time, for larger products."""
    for some in batched(parts, _VIEWS_AT_ONCE):
        arrays = {name: np.concatenate([getattr(part, name) for part in some]) for name in vars(some[0])}
        starts = np.cumsum([0, *(len(part.points) for part in some[:-1])])
        arrays["box_rows"] += np.repeat(starts, [len(part.box_rows) for part in some])
        yield Samples(**arrays)


def _choose_centres(folds: Sequence[Sequence[Samples]]) -> _Centres:
    """Up to two thirds lie on things, where the classes take turns so that a rare one is not crowded out."""
    parts = [samples for fold in folds for samples in fold]
    count = int(np.clip(_CENTRES_PER_VIEW * len(parts), *_CENTRES))
    columns = np.concatenate([np.where(one.targets.max(1) > _ON_A_THING, one.targets.argmax(1), -1) for one in parts])
    order = np.random.default_rng(0).permutation(len(columns))
    turns = np.zeros(len(columns))
    for column in np.unique(columns):
        rows = order[columns[order] == column]
        turns[rows] = np.arange(len(rows))
    on_things = order[columns[order] >= 0]
    on_things = on_things[np.argsort(turns[on_things], kind="stable")][: count * 2 // 3]
    chosen = np.concatenate([on_things, order[columns[order] < 0]])[:count]
    fold_of = np.repeat(np.arange(len(folds)), [sum(len(one.points) for one in fold) for fold in folds])
    points = np.concatenate([one.points for one in parts])[chosen].astype(np.float32)
    return _Centres(points, fold_of[chosen], len(on_things))


def _discriminants(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(C, K + 1): Fisher's linear discriminants, bias last, scaled to 0 at the mean region and 1 at a class's mean."""
    mean, shares = points.mean(axis=0), targets**2
    covariance = np.cov(points, rowvar=False)
    gaps = shares.T @ (points - mean) / np.maximum(shares.sum(axis=0), 1e-6)[:, None]
    ridge = covariance.diagonal().mean() + 1e-9
    slopes = np.linalg.solve(covariance + ridge * np.eye(len(mean)), gaps.T).T
    slopes /= (slopes * gaps).sum(axis=1, keepdims=True) + 1e-9
    return np.column_stack([slopes, -slopes @ mean]).astype(np.float32)


def _fit_linear(space: Space, parts: Sequence[Samples]) -> np.ndarray:
    axes = space.axes["embedding"]
    points = np.concatenate([part.points[:, : len(axes)] for part in parts], dtype=np.float32)
    lines = _discriminants(points, np.concatenate([part.targets for part in parts], dtype=np.float32))
    slopes = lines[:, :-1] @ axes
    lines = np.column_stack([slopes, lines[:, -1] - slopes @ space.means["embedding"]])
    # A linear score wanders well above 0 on the background, so the range from the floor to 1 becomes that from 0 to 1.
    lines[:, -1] -= _LINEAR_FLOOR
    return lines / (1 - _LINEAR_FLOOR)
