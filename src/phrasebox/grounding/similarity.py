"""The baseline: the detector's own score of each region for each phrase. It learns nothing."""

from dataclasses import dataclass

from phrasebox.grounding.grounder import members
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.results import Estimate
from phrasebox.values.boxes import enclosing
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, nms
from phrasebox.values.query import Entity, Query

_MIN_MEMBER_SHARE = 0.5


@dataclass(frozen=True)
class Similarity:
    name = "similarity"
    is_final: bool = False

    def estimate(self, scorer: ZeroShotScorer, query: Query, top_k: int) -> list[Estimate]:
        scored = scorer.phrase_scores([entity.text for entity in query.entities])
        return [estimate_from(entity, *each, top_k) for entity, each in zip(query.entities, scored, strict=True)]


def estimate_from(entity: Entity, presence: float, regions: Instances, top_k: int) -> Estimate:
    """The best region; for a plural, the box around those that score near the best."""
    instances = members(regions, entity.count, _MIN_MEMBER_SHARE)
    around = Instances(enclosing(instances.boxes_xyxy)[None], regions.scores.max(keepdims=True))
    return Estimate(presence, nms(Instances.joined([around, regions]), NEAR_DUPLICATE, top_k), instances)
