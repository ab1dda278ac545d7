"""A region's features for few-shot learning, from OWL-ViT and DINOv2, and the space in which a kernel compares them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.encoders.dinov2 import Dinov2
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.encoders.tiles import Mirrored, TiledDetail, tiled
from phrasebox.values.boxes import sides_of
from phrasebox.values.scene import Scene, layers_of

Multiply = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The (Q, R) inner products of the rows of (Q, E) and (R, E): `inner`, or a `Product` of the runtime."""
_MARGINS = (-0.2, 0, 0.3)  # Of a box's side: for its core, for itself, and for it with its surroundings.
_BOXES_AT_ONCE = 512  # Bounds the memory that a large map of tiles takes.
WEIGHTS = {"embedding": 1.0, "feature": 1.0, "core": 1.5, "contrast": 0.7, "size": 0.3}
"""Each feature's part in the squared distance of two regions."""
_AXES = 160
_WHITENING = 10  # Axes whose variance is over so many times the mean are evened out.

Features = Mapping[str, np.ndarray]
"""(R, D) for each name of WEIGHTS."""


@dataclass(frozen=True, eq=False)
class View:
    regions: Regions
    patches: np.ndarray
    """(rows, columns, C) float16, stretched over the whole photo."""


@dataclass(frozen=True)
class Viewer:
    source: RegionSource
    detail: Dinov2
    tile: bool

    def with_tiles(self, scene: Scene) -> Scene:
        """The scene whose regions are those of all the views."""
        return tiled(scene, self.source) if self.tile else scene

    def views(self, scene: Scene) -> list[View]:
        """Of the whole photo, and then of its tiles."""
        layers, whole = layers_of(scene), regions_of(scene)
        views = [View(whole, layers.get(self.detail).feature_map)]
        of_tiles = regions_of(self.with_tiles(scene))[len(whole.boxes_xyxy) :]
        if len(of_tiles.boxes_xyxy):
            views.append(View(of_tiles, layers.get(TiledDetail(self.detail)).feature_map))
        return views

    def mirror_view(self, scene: Scene) -> View:
        layers = layers_of(scene)
        return View(layers.get(Mirrored(self.source)), layers.get(Mirrored(self.detail)).feature_map)


def describe(view: View, multiply: Multiply) -> dict[str, np.ndarray]:
    """(R, D) by name. Two are OWL-ViT's, and two DINOv2's: what lies in a box, and how that differs from its rim."""
    boxes_xyxy = view.regions.boxes_xyxy
    outward = np.array([-1, -1, 1, 1], np.float32) * sides_of(boxes_xyxy)
    around_xyxy = np.vstack([boxes_xyxy + np.float32(margin) * outward for margin in _MARGINS])
    core, whole, wide = np.split(unit(pooled(view.patches.astype(np.float32), around_xyxy, multiply)), 3)
    return {
        "embedding": unit(view.regions.matcher().embeddings),
        "feature": unit(view.regions.features()),
        "core": core,
        "contrast": whole - wide,
        "size": np.log(np.maximum(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], np.float32(1e-3))),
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
    channels, means = np.ascontiguousarray(patches.reshape(-1, width).T), []
    for first in range(0, len(boxes_xyxy), _BOXES_AT_ONCE):
        left, top, right, bottom = boxes_xyxy[first : first + _BOXES_AT_ONCE].T
        weights = coverage(top, bottom, rows)[:, :, None] * coverage(left, right, columns)[:, None]
        means.append(multiply(weights.reshape(len(left), -1), channels))
    return np.concatenate(means)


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
