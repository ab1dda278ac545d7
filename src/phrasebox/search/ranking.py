"""The best photos for a target: a first stage over them all, then a check of those that it ranks first."""

import heapq
from collections.abc import Callable, Iterable

import numpy as np

from phrasebox.progress import progress
from phrasebox.search.blocks import Block
from phrasebox.search.store import Store
from phrasebox.search.targets import Target

_CHECKED_PER_HIT = 5
_ROUNDING = 1e-3  # A bound and a logit come from sums in different orders.


def best_photos(
    target: Target,
    blocks: Iterable[Block],
    store: Store,
    top: int | None,
    least_logit: float,
    exhaustive: bool,
    is_current: Callable[[int], bool],
) -> list[tuple[float, int]]:
    """The logit and id of each, best first. An exhaustive search checks every photo that its bound does not rule out.

    `is_current` is asked of a photo's id before that gets a place.
    """
    scored = [(block.ids, *target.first_stage(block)) for block in blocks]
    ids, priority, bound = map(np.concatenate, zip(*scored, strict=True))
    order = np.argsort(-priority, kind="stable")
    checks_left = len(ids) if exhaustive or top is None else max(target.shortlist, _CHECKED_PER_HIT * top)
    best: list[tuple[float, int]] = []  # A heap. Its ids are negated, so that the earlier photo wins a tie.
    cutoff, order = least_logit, order[bound[order] + _ROUNDING >= least_logit]
    for place in progress(order, "Checking", unit="photo") if top is None else order:
        if bound[place] + _ROUNDING < cutoff:
            continue
        photo_id = int(ids[place])
        if (logit := target.logit(store.entries([photo_id])[0], cutoff)) >= cutoff and is_current(photo_id):
            (heapq.heappushpop if len(best) == top else heapq.heappush)(best, (logit, -photo_id))
            cutoff = best[0][0] if len(best) == top else cutoff
        if not (checks_left := checks_left - 1):
            break
    return [(logit, -negated_id) for logit, negated_id in sorted(best, reverse=True)]
