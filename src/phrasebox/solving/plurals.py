"""Which things a plural phrase means. The text makes a doubtful thing likelier, but it makes none up."""

from dataclasses import replace

import numpy as np

from phrasebox.solving.results import Estimate
from phrasebox.values.boxes import share_inside
from phrasebox.values.instances import Instances
from phrasebox.values.query import Entity

MEMBER = 0.5
"""The least score of one of several things."""
_COUNTED_FROM = 3  # A grounder boxes a pair well enough. From this stated number on, its box plays no part.
_INSIDE = 0.7  # The share of one box in another from which it lies within that one.
_OUTSIDE = 0.7  # The factor on the score of a thing that lies outside the grounder's box.
# The least score of a second thing; of one that may be a part of the first, or a box around it; and, once there are
# two, of those that make up a stated number. Chosen on coco/'s training photos and Flickr30k's val.
_SECOND, _SECOND_IF_NESTED, _STATED = 0.3, 0.8, 0.02


def select_several(entity: Entity, things: Instances, prior: Estimate, sees_more: bool = False) -> Estimate:
    """The grounder's box stands while the members bear it out, since it also holds those that are too small to see."""
    is_free = sees_more or bool(entity.is_all or entity.constraints or entity.writing)
    is_free |= (entity.count or 0) >= _COUNTED_FROM
    is_inside = is_free | (share_inside(things.boxes_xyxy, prior.candidates.boxes_xyxy[0]) > _INSIDE)
    scores = things.scores * np.where(is_inside, 1, _OUTSIDE)
    order = np.argsort(-scores, kind="stable")
    things, scores, is_inside = things[order], scores[order], is_inside[order]

    first_xyxy, boxes_xyxy = things.boxes_xyxy[0], things.boxes_xyxy
    is_nested = np.maximum(share_inside(boxes_xyxy, first_xyxy), share_inside(first_xyxy, boxes_xyxy)) > _INSIDE
    margins = (scores / np.where(is_nested, _SECOND_IF_NESTED, _SECOND))[1:]
    if entity.is_all:
        chosen = np.flatnonzero(scores >= min(MEMBER, scores[0]))
    elif (margins >= 1).any():
        further = np.flatnonzero(scores >= _STATED if entity.count else is_inside & (scores >= MEMBER))
        chosen = np.array(list(dict.fromkeys([0, 1 + (margins >= 1).argmax(), *further])))[: entity.count]
    else:
        chosen = np.array([0])

    is_surely_one = is_inside[0] and margins.max(initial=0) < 0.5
    if is_free or is_surely_one or (len(chosen) > 1 and not is_inside[chosen].all()):
        return prior.with_instances(things[chosen])
    return replace(prior, instances=things[chosen] if is_inside[0] else prior.candidates[:1])
