"""Whose box to take for a single thing: the network's, or the detector's.

The network's habits help with the nouns that it learned from, and can spoil the detector's box for others. A logistic
gate, fitted on val, weighs how familiar the noun is against how sure each side is.
"""

from collections.abc import Mapping

import numpy as np

from phrasebox.grounders.choice import Outputs
from phrasebox.language.inflection import singular
from phrasebox.values.boxes import iou
from phrasebox.values.query import Query

CUES = ("bias", "log_photos", "is_alone", "log_photos_if_alone", "right_logit", "right_logit_lead", "iou", "is_any")
# A model from before the gate: the photos that a noun needs before the network answers, alone and in a sentence.
_WELL_KNOWN, KNOWN = 300, 5


def has_choice(query: Query, index: int) -> bool:
    """The detector knows nothing of groups or places."""
    return query.mentions[index].count == 1 and not query.mentions[index].place_hints


def gate_cues(query: Query, index: int, phrase: Outputs, choice: int, familiar: Mapping[str, int]) -> np.ndarray:
    """In the order of CUES. `phrase` holds the network's outputs for the phrase, and `choice` is its candidate."""
    log_photos, is_alone = np.log1p(_photos(query, index, familiar)) / 3, _is_alone(query, index)
    overlaps, right_logits = iou(phrase["proposal_boxes"][0], phrase["boxes"]), phrase["right_logits"]
    lead = min(right_logits[choice] - right_logits[overlaps.argmax()], 5)
    # "A fork" by itself asks for any fork, and not for the one that a caption would speak of.
    is_any = is_alone and query.mentions[index].wording.startswith(("a ", "an "))
    sureness = [right_logits[choice] / 2, lead / 2]
    return np.array([1, log_photos, is_alone, log_photos * is_alone, *sureness, overlaps[choice], is_any])


def is_unfamiliar(query: Query, index: int, familiar: Mapping[str, int]) -> bool:
    """For a model that has no gate."""
    return _photos(query, index, familiar) < (_WELL_KNOWN if _is_alone(query, index) else KNOWN)


def _photos(query: Query, index: int, familiar: Mapping[str, int]) -> int:
    return familiar.get(singular(query.mentions[index].noun), 0)


def _is_alone(query: Query, index: int) -> bool:
    is_related = any(index in (link.subject, link.object) for link in query.relations)
    return query.mentions[index].words in query.passages and not is_related
