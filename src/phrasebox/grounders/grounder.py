"""The seam that every grounder shares."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from phrasebox.values.phrase_graph import PhraseGraph
from phrasebox.values.scene import Regions
from phrasebox.vision.source import RegionSource


@dataclass(frozen=True)
class Ranked:
    """Boxes as fractions of the photo, best first."""

    boxes_xyxy: np.ndarray
    scores: np.ndarray

    def __getitem__(self, chosen: slice | np.ndarray) -> "Ranked":
        return Ranked(self.boxes_xyxy[chosen], self.scores[chosen])

    def sorted(self) -> "Ranked":
        return self[np.argsort(-self.scores, kind="stable")]


@dataclass(frozen=True)
class Estimate:
    """A grounder's answer for one phrase."""

    presence: float
    candidates: Ranked
    """The first is the phrase's box."""
    instances: Ranked


class Grounder(Protocol):
    name: str
    source: RegionSource
    threshold: float
    """The default threshold on `presence`."""

    def estimate(self, regions: Regions, graph: PhraseGraph, top_k: int) -> list[Estimate]:
        """One estimate for each of the graph's phrases, of which there is at least one."""


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(np.asarray(logits, dtype=np.float64) / 2)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
