"""The space in which regions are compared: a few kinds of description, each cut to its main axes and weighted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.grounders.taught.offsets import grown
from phrasebox.grounders.taught.pooling import Multiply, pooled, unit
from phrasebox.grounders.taught.views import View

WEIGHTS = {"embedding": 1.0, "feature": 1.0, "core": 1.5, "contrast": 0.7, "size": 0.3}
"""Each description's part in the squared distance of two regions."""
_MARGINS = (-0.2, 0, 0.3)  # Of a box's side: for its core, for itself, and for it with its surroundings.
_AXES = 160
_WHITENING = 10  # Axes whose variance is over so many times the mean are evened out.

Descriptions = Mapping[str, np.ndarray]
"""(R, D) for each name of WEIGHTS."""


def describe(view: View, multiply: Multiply) -> dict[str, np.ndarray]:
    """Two are OWL-ViT's, and two DINOv2's: what lies in a box, and how that stands out from what lies around it."""
    boxes_xyxy = view.regions.boxes_xyxy
    around_xyxy = np.vstack([grown(boxes_xyxy, margin) for margin in _MARGINS])
    core, whole, wide = np.split(unit(pooled(view.patches.astype(np.float32), around_xyxy, multiply)), 3)
    return {
        "embedding": unit(view.regions.matcher().embeddings),
        "feature": unit(view.regions.features()),
        "core": core,
        "contrast": whole - wide,
        "size": np.log(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], np.float32(1e-3))),
    }


@dataclass(frozen=True, eq=False)
class Space:
    means: Mapping[str, np.ndarray]
    axes: Mapping[str, np.ndarray]
    """(K, D) for each description. They are scaled so that the mean squared length of a point is 1."""

    @classmethod
    def fit(cls, sample: Descriptions) -> "Space":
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

    def points(self, descriptions: Descriptions, multiply: Multiply) -> np.ndarray:
        """(R, K) float32. The embedding's coordinates come first."""
        return np.hstack([multiply(descriptions[name] - self.means[name], self.axes[name]) for name in WEIGHTS])


def likeness(points: np.ndarray, centres: np.ndarray, multiply: Multiply) -> np.ndarray:
    """(R, M): the Gaussian kernel."""
    exponents = multiply(points, centres)
    exponents -= np.einsum("rk,rk->r", points, points)[:, None] / 2
    exponents -= np.einsum("mk,mk->m", centres, centres) / 2
    return np.exp(exponents, out=exponents)
