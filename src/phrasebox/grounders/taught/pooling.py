"""Means of a map of patches over boxes, which are fractions of the photo."""

from collections.abc import Callable

import numpy as np

Multiply = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The (Q, R) inner products of the rows of (Q, E) and (R, E): `inner`, or a `runtime.product.Product`."""
_BOXES_AT_ONCE = 512  # Bounds the memory that a large map of tiles takes.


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
    """(R, C), from (rows, columns, C) float32."""
    rows, columns, width = patches.shape
    channels, means = np.ascontiguousarray(patches.reshape(-1, width).T), []
    for first in range(0, len(boxes_xyxy), _BOXES_AT_ONCE):
        left, top, right, bottom = boxes_xyxy[first : first + _BOXES_AT_ONCE].T
        weights = coverage(top, bottom, rows)[:, :, None] * coverage(left, right, columns)[:, None]
        means.append(multiply(weights.reshape(len(left), -1), channels))
    return np.concatenate(means)
