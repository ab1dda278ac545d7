"""A region's features for few-shot learning, from OWL-ViT and DINOv2, and the space in which a kernel compares them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.encoders.dinov2 import Dinov2
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.source import FURTHER_SPEED
from phrasebox.runtime.session import Compute
from phrasebox.scoring.views import SceneViews
from phrasebox.values.boxes import sides_of
from phrasebox.values.views import WHOLE, View

Multiply = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The (Q, R) inner products of the rows of (Q, E) and (R, E): `inner`, or a `Product` of the runtime."""
_MARGINS = (-0.2, 0, 0.3)  # Of a box's side: for its core, for itself, and for it with its surroundings.
WEIGHTS = {"embedding": 1.0, "feature": 1.0, "core": 1.5, "contrast": 0.7, "size": 0.3}
"""Each feature's part in the squared distance of two regions."""
_AXES = 160
_WHITENING = 10  # Axes whose variance is over so many times the mean are evened out.

Features = Mapping[str, np.ndarray]
"""(R, D) for each name of WEIGHTS."""


@dataclass(frozen=True, eq=False)
class ViewLayers:
    view: View
    regions: Regions
    """In fractions of the view."""
    patches: np.ndarray
    """(rows, columns, C) float16, stretched over the view."""

    def __getitem__(self, chosen: np.ndarray) -> "ViewLayers":
        return replace(self, regions=self.regions[chosen])


class Details:
    """DINOv2 for each view of a scene."""

    def __init__(self, speed: str, compute: Compute) -> None:
        self._first = Dinov2(speed, compute)
        self._further = Dinov2(FURTHER_SPEED, compute) if speed == "accurate" else self._first

    def of(self, views: SceneViews) -> list[ViewLayers]:
        return [self.in_view(views, view) for view in views.views]

    def in_view(self, views: SceneViews, view: View) -> ViewLayers:
        patches = views.layer(self._first if view == WHOLE else self._further, view).feature_map
        return ViewLayers(view, regions_of(views.scene_in(view)), patches)


def describe(layers: ViewLayers, multiply: Multiply) -> dict[str, np.ndarray]:
    """(R, D) by name. Two are OWL-ViT's, and two DINOv2's: what lies in a box, and how that differs from its rim."""
    boxes_xyxy = layers.regions.boxes_xyxy
    outward = np.array([-1, -1, 1, 1], np.float32) * sides_of(boxes_xyxy)
    around_xyxy = np.vstack([boxes_xyxy + np.float32(margin) * outward for margin in _MARGINS])
    core, whole, wide = np.split(unit(pooled(layers.patches.astype(np.float32), around_xyxy, multiply)), 3)
    return {
        "embedding": unit(layers.regions.matcher().embeddings),
        "feature": unit(layers.regions.features()),
        "core": core,
        "contrast": whole - wide,
        "size": np.log(np.maximum((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) * layers.view.sides, np.float32(1e-3))),
    }


def inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first @ second.T


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32, copy=False)
    return vectors / np.sqrt(np.einsum("...e,...e->...", vectors, vectors) + np.float32(1e-12))[..., None]


def coverage(starts: np.ndarray, stops: np.ndarray, count: int) -> np.ndarray:
    """(..., count): each patch's share of each stretch. One narrower than a patch interpolates between two."""
    centres = np.clip((starts + stops)[..., None] * (count / 2), 0.5, count - 0.5)
    halves = np.maximum((stops - starts)[..., None] * (count / 2), 0.5)
    edges = np.arange(count, dtype=np.float32)
    lengths = np.maximum(np.minimum(centres + halves, edges + 1) - np.maximum(centres - halves, edges), 0)
    return lengths / lengths.sum(axis=-1, keepdims=True)


def pooled(patches: np.ndarray, boxes_xyxy: np.ndarray, multiply: Multiply) -> np.ndarray:
    """(R, C): the mean of a (rows, columns, C) float32 map over each box, which is in fractions of the photo."""
    rows, columns, width = patches.shape
    left, top, right, bottom = boxes_xyxy.T
    weights = coverage(top, bottom, rows)[:, :, None] * coverage(left, right, columns)[:, None]
    return multiply(weights.reshape(-1, rows * columns), np.ascontiguousarray(patches.reshape(-1, width).T))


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
