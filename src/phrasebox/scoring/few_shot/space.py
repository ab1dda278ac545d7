"""The space in which regions are compared: each of their features is reduced by PCA, partly whitened, and weighted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.scoring.few_shot.features import Multiply

WEIGHTS = {"embedding": 1.0, "feature": 1.0, "core": 1.5, "contrast": 0.7, "size": 0.3}
"""Each feature's part in the squared distance of two regions."""
_AXES = 160
_WHITENING = 10  # Axes whose variance is over so many times the mean are evened out.

Features = Mapping[str, np.ndarray]
"""(R, D) for each name of WEIGHTS."""


@dataclass(frozen=True, eq=False)
class Space:
    means: Mapping[str, np.ndarray]
    axes: Mapping[str, np.ndarray]
    """(K, D) for each feature. They are scaled so that the mean squared length of a point is 1."""

    @classmethod
    def fit(cls, sample: Features) -> "Space":
        means, axes = {}, {}
        for name, weight in WEIGHTS.items():
            means[name] = sample[name].mean(axis=0)
            centred = sample[name] - means[name]
            variances, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
            variances = np.maximum(variances, 1e-8)
            scales = (variances + _WHITENING * variances.mean())[-_AXES:] ** -0.5
            scales *= np.sqrt(weight / sum(WEIGHTS.values()) / (variances[-_AXES:] * scales**2).sum())
            axes[name] = np.ascontiguousarray((vectors[:, -_AXES:] * scales).T)
        return cls(means, axes)

    def points(self, features: Features, multiply: Multiply) -> np.ndarray:
        """(R, K) float32. The embedding's coordinates come first."""
        return np.hstack([multiply(features[name] - self.means[name], self.axes[name]) for name in WEIGHTS])


def kernel(points: np.ndarray, centres: np.ndarray, multiply: Multiply) -> np.ndarray:
    """(R, M): the Gaussian kernel."""
    exponents = multiply(points, centres)
    exponents -= np.einsum("rk,rk->r", points, points)[:, None] / 2
    exponents -= np.einsum("mk,mk->m", centres, centres) / 2
    return np.exp(exponents, out=exponents)
