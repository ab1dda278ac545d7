"""Between logits and probabilities."""

from typing import NamedTuple

import numpy as np


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, dtype=np.float64)))


def log_odds(probabilities: np.ndarray | float) -> np.ndarray:
    """The inverse of `sigmoid`. It is finite for 0 and 1 too."""
    clipped = np.asarray(probabilities, dtype=np.float64).clip(1e-30, 1 - 1e-15)
    return np.log(clipped) - np.log1p(-clipped)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


class Platt(NamedTuple):
    """Platt scaling: a raw score x is calibrated to the probability sigmoid(slope · x + intercept)."""

    slope: float
    intercept: float

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.intercept

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return sigmoid(self.logits(scores))
