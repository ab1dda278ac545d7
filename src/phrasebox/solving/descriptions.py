"""An entity's descriptions, as probabilities for its boxes."""

from collections.abc import Iterable

import numpy as np

from phrasebox.solving.scorer import Scorer
from phrasebox.values.instances import Instances
from phrasebox.values.query import Description, Entity

_LEAST_SHARE = 0.005  # Of the best score. Each box costs a pass of a network, which the hopeless ones are spared.


def probability_described(descriptions: Iterable[Description], boxes_xyxy: np.ndarray, scorer: Scorer) -> np.ndarray:
    """(B,): that each box fits them all."""
    return np.prod([np.ones(len(boxes_xyxy)), *(scorer.described(one, boxes_xyxy) for one in descriptions)], axis=0)


def probabilities_of(entity: Entity, things: Instances, scorer: Scorer) -> np.ndarray:
    """(len(things),): that each fits all that is said of the entity."""
    probabilities = np.ones(len(things))
    if entity.descriptions and len(things):
        is_likely = things.scores >= _LEAST_SHARE * things.scores.max()
        probabilities[is_likely] = probability_described(entity.descriptions, things.boxes_xyxy[is_likely], scorer)
        probabilities[~is_likely] = probabilities[is_likely].min()
    return probabilities


def probability_of_attributes(entity: Entity, found: Instances, scorer: Scorer) -> float:
    """That what was found is as its phrase has it. Of several things, the best is enough to bear the phrase out."""
    attributes = [one for one in entity.descriptions if one.is_attribute]
    return float(probability_described(attributes, found.boxes_xyxy, scorer).max()) if len(found) else 1.0
