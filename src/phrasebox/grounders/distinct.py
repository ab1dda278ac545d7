"""Tell single things apart among overlapping boxes."""

import numpy as np

from phrasebox.grounders.rules import Rules
from phrasebox.values.boxes import area, intersection, suppress_overlaps
from phrasebox.values.instances import Instances

MAX_INSTANCES = 100
_SAME, _SAME_IF_NESTED = 0.5, 0.3
_NESTED = 0.85
_SAME_CANDIDATE = 0.7


def distinct_instances(found: Instances, rules: Rules) -> Instances:
    """Drop each box that repeats a better one. One inside or around a better one, a part or a group, is discounted."""
    scores, areas = found.scores.astype(np.float64), np.maximum(area(found.boxes_xyxy), 1e-12)
    remaining, kept = np.arange(len(scores)), []
    while len(remaining):
        best = remaining[scores[remaining].argmax()]
        kept.append(best)
        shared = intersection(found.boxes_xyxy[best], found.boxes_xyxy[remaining])
        overlap = shared / (areas[best] + areas[remaining] - shared)
        is_nested = shared > _NESTED * np.minimum(areas[best], areas[remaining])
        is_other = (overlap <= np.where(is_nested, _SAME_IF_NESTED, _SAME)) & (remaining != best)
        scores[remaining[is_other & is_nested]] *= rules.nested_discount
        remaining = remaining[is_other]
    return found.with_scores(scores)[np.array(kept, dtype=np.int64)]


def pick_instances(found: Instances, count: int | None, min_share: float, rules: Rules) -> Instances:
    """The things that a phrase refers to, best first.

    Each scores at least `min_share` of the best. Where the phrase states a `count`, a quarter of that is enough.
    """
    if count == 1:
        return found[found.scores.argmax(axis=0, keepdims=True)]
    floor = found.scores.max() * (min_share / 4 if count else min_share)
    distinct = distinct_instances(found[found.scores >= floor], rules)
    distinct = distinct[distinct.scores >= floor]
    return distinct[: count or MAX_INSTANCES]


def distinct_candidates(choices: Instances, top_k: int) -> Instances:
    """The best choices for a phrase's box, without those that nearly repeat a better one."""
    return choices[suppress_overlaps(choices.boxes_xyxy, choices.scores, _SAME_CANDIDATE, top_k)]
