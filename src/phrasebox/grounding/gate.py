"""Whose box to take for a single thing: the network's, or the detector's.

What the network has learned helps with the nouns of its training, and can spoil the detector's box for others. A
logistic regression, fitted on val, weighs how familiar the noun is against each side's confidence.
"""

from collections.abc import Mapping

import numpy as np

from phrasebox.language.inflection import singular
from phrasebox.values.boxes import iou
from phrasebox.values.query import Entity, Query

FEATURES = ("bias", "log_photos", "is_alone", "log_photos_if_alone", "confidence", "confidence_lead", "iou", "is_any")
MIN_PHOTOS = 5
"""A noun that fewer training photos had counts as never seen."""


def applies_to(entity: Entity) -> bool:
    """The detector knows nothing of groups, places, states or actions."""
    return entity.count == 1 and not entity.place_hints and not any(one.words for one in entity.descriptions)


def features(
    query: Query, index: int, phrase: Mapping[str, np.ndarray], choice: int, familiar: Mapping[str, int]
) -> np.ndarray:
    """In the order of FEATURES. `phrase` holds the network's outputs for the phrase, and `choice` is its candidate."""
    entity, is_related = query.entities[index], any(index in (link.subject, link.object) for link in query.relations)
    photos, is_alone = (
        log_photos(familiar.get(singular(entity.noun), 0)),
        entity.words in query.passages and not is_related,
    )
    overlaps, confidences = iou(phrase["proposal_boxes"][0], phrase["boxes"]), phrase["right_logits"]
    lead = min(confidences[choice] - confidences[overlaps.argmax()], 5)
    # "A fork" by itself asks for any fork, and not for the one that a caption would speak of.
    is_any = is_alone and entity.text.startswith(("a ", "an "))
    return np.array(
        [1, photos, is_alone, photos * is_alone, confidences[choice] / 2, lead / 2, overlaps[choice], is_any]
    )


def log_photos(photos: float) -> float:
    return float(np.log1p(photos) / 3)
