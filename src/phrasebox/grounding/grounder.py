"""The interface of a grounder."""

from typing import Protocol

from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.results import Estimate
from phrasebox.values.instances import Instances
from phrasebox.values.nms import MAX_INSTANCES, soft_nms
from phrasebox.values.query import Query


class Grounder(Protocol):
    @property
    def is_final(self) -> bool:
        """As in `Prior`."""

    def estimate(self, scorer: ZeroShotScorer, query: Query, top_k: int) -> list[Estimate]:
        """One for each of the query's entities, of which there is at least one."""


def members(found: Instances, count: int | None, min_share: float) -> Instances:
    """The things that a phrase refers to, best first.

    Each scores at least `min_share` of the best. Where the phrase states a `count`, a quarter of that is enough.
    """
    if count == 1:
        return found[found.scores.argmax(axis=0, keepdims=True)]
    return soft_nms(found, found.scores.max() * (min_share / 4 if count else min_share))[: count or MAX_INSTANCES]
