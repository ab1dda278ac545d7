"""The baseline: the detector's own score of each region for each phrase. It learns nothing."""

import numpy as np

from phrasebox.grounders.distinct import distinct_candidates, pick_instances
from phrasebox.grounders.grounder import Estimate, sigmoid
from phrasebox.grounders.rules import Rules
from phrasebox.values.boxes import enclosing
from phrasebox.values.instances import Instances
from phrasebox.values.query import Mention, Query
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

# Slopes and intercepts that turn the best logit into probabilities, from scripts/calibrate_similarity.py.
_PRESENCE = (1.457, 5.2562)
_SCORE = (0.426, 2.1572)
_MIN_INSTANCE_SHARE = 0.5


class Similarity:
    name = "similarity"
    threshold = 0.5

    def __init__(self, source: RegionSource) -> None:
        self.source = source

    def estimate(self, regions: Regions, query: Query, top_k: int, rules: Rules) -> list[Estimate]:
        logits = regions.logits(self.source.embed([mention.wording for mention in query.mentions]))
        return [
            estimate_from_logits(regions.boxes_xyxy, row, mention, top_k, rules)
            for row, mention in zip(logits, query.mentions, strict=True)
        ]


def estimate_from_logits(
    boxes_xyxy: np.ndarray, logits: np.ndarray, mention: Mention, top_k: int, rules: Rules
) -> Estimate:
    best = logits.max()
    scores = sigmoid(_SCORE[0] * best + _SCORE[1]) * np.exp(logits - best)
    instances = pick_instances(Instances(boxes_xyxy, scores), mention.count, _MIN_INSTANCE_SHARE, rules)
    around = Instances(enclosing(instances.boxes_xyxy)[None], scores.max(keepdims=True))
    candidates = distinct_candidates(Instances.joined([around, Instances(boxes_xyxy, scores)]), top_k)
    return Estimate(float(sigmoid(_PRESENCE[0] * best + _PRESENCE[1])), candidates, instances)
