"""The seam that every grounder shares."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from phrasebox.grounders.appraisal import Appraisal
from phrasebox.grounders.rules import Rules
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource


@dataclass(frozen=True)
class Estimate:
    """A grounder's answer for one phrase."""

    presence: float
    candidates: Instances
    """The first is the phrase's box."""
    instances: Instances
    appraisal: Appraisal | None = None
    """The phrase's, where the grounder asked for it, so that it is not worked out twice."""


class Grounder(Protocol):
    name: str
    source: RegionSource
    threshold: float
    """The default threshold on `presence`."""

    def estimate(self, regions: Regions, query: Query, top_k: int, rules: Rules) -> list[Estimate]:
        """One estimate for each of the graph's phrases, of which there is at least one."""


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(np.asarray(logits, dtype=np.float64) / 2)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
