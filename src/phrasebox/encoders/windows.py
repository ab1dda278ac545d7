"""A text that is longer than a tower reads is the mean of its windows, so that none of it is lost."""

import math
from collections.abc import Sequence

import numpy as np


def in_windows(texts: Sequence[list[int]], most: int) -> tuple[list[list[int]], list[int]]:
    """Each text's tokens in windows of nearly equal length, and for each window the index of its text."""
    windows, owners = [], []
    for owner, tokens in enumerate(texts):
        count = math.ceil(len(tokens) / most)
        parts = [part.tolist() for part in np.array_split(tokens, count)] if count > 1 else [tokens]
        windows += parts
        owners += [owner] * len(parts)
    return windows, owners


def mean_by_owner(vectors: np.ndarray, owners: Sequence[int]) -> list[np.ndarray]:
    """From the (W, E) vectors of the windows to a unit vector for each text."""
    sums = np.add.reduceat(vectors, np.flatnonzero(np.diff(owners, prepend=-1)))
    return [total / np.sqrt(np.square(total).sum()) for total in sums]
