"""Intervals and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.values.probability import sigmoid

_RESAMPLES = 2000


@dataclass(frozen=True)
class Figure:
    """A mean in percent, with its 95% interval and the number of values behind it."""

    value: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


def mean_with_interval(values: Sequence[float] | np.ndarray, photo_ids: Sequence[str]) -> Figure:
    """Bootstrap over photos, since the phrases of one photo stand or fall together.

    For a paired comparison, give the differences between two models on the same phrases.
    """
    _, photos = np.unique(photo_ids, return_inverse=True)
    sums, counts = np.bincount(photos, np.asarray(values, dtype=float)), np.bincount(photos)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    interval = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    mean, low, high = (round(100 * float(share), 2) for share in (sums.sum() / counts.sum(), *interval))
    return Figure(mean, low, high, len(photos))


def balanced_weights(truth: np.ndarray) -> np.ndarray:
    """Weights under which true and false cases count the same in all."""
    return np.where(truth, 1 / max(truth.sum(), 1), 1 / max((~truth).sum(), 1))


def calibration_error(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Expected calibration error over ten bins of equal width."""
    weights = np.ones(len(truth)) if weights is None else weights
    bins = np.minimum((probabilities * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, weights * (probabilities - truth))).sum() / weights.sum())


def fit_logistic(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Platt scaling: the slope and intercept with the most likelihood, by Newton's method.

    A weak L2 penalty towards slope 1 and intercept 0 keeps both finite on few or separable cases.
    """
    slope, intercept = fit_weights(np.stack([logits, np.ones(len(logits))], axis=1), truth, np.array([1, 0]), weights)
    return slope, intercept


def fit_weights(
    inputs: np.ndarray, truth: np.ndarray, prior: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, ...]:
    """Logistic regression on (cases, D) inputs, with an L2 penalty of ½ |w - prior|²."""
    weights = np.ones(len(truth)) if weights is None else weights / weights.mean()
    fitted = np.zeros(len(prior))
    for _ in range(50):
        probabilities = sigmoid(inputs @ fitted)
        gradient = inputs.T @ (weights * (probabilities - truth)) + fitted - prior
        curvature = (inputs.T * weights * probabilities * (1 - probabilities)) @ inputs + np.eye(len(prior))
        fitted -= np.linalg.solve(curvature, gradient)
    return tuple(fitted.round(4).tolist())
