"""Whether a photo satisfies a search, claim by claim, so that ranking can stop at the first that rules it out."""

from collections.abc import Iterator
from enum import Enum
from math import prod

import numpy as np

from phrasebox.solving.constraints import find, given_presence, likely, referents
from phrasebox.solving.places import count_probabilities
from phrasebox.solving.scorer import Scorer
from phrasebox.solving.spatial import SIDES
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING
from phrasebox.values.query import Entity, Quantifier, Query

_CLEAR_ODDS = 55  # The odds of presence at which a thing is as likely plain to see as not.


class Claim(Enum):
    """Boxes are better evidence of some than of others, so each has its own weight in a hit's score."""

    PRESENCE = "presence"
    CLARITY = "clarity"
    """That a thing is plain to see, which orders the photos that all surely have it."""
    ABSENCE = "absence"
    LAYOUT = "layout"
    """A place, a side, or a negated constraint."""
    RELATION = "relation"
    COUNT = "count"


def wanted_groups(query: Query) -> list[list[Entity]]:
    """The photo has to show one entity of each group. A group has several where they are joined by "or"."""
    groups: list[list[Entity]] = []
    for entity in (one for one in query.entities if one.quantifier is Quantifier.SOME):
        groups.append([*groups.pop(), entity] if entity.is_alternative else [entity])
    return groups


def unwanted(query: Query) -> list[Entity]:
    """The entities that may be nowhere in the photo. In "a man without a hat", another man may have one."""
    constraints = [one for entity in query.entities for one in entity.constraints if not one.wanted]
    return [entity for entity in query.entities if entity.negated and all(entity != one.thing for one in constraints)]


def claims(query: Query, scorer: Scorer) -> Iterator[tuple[Claim, float]]:
    """The probability of each claim, given those before it. The cheap ones come first."""
    presence, groups = dict(zip(query.entities, scorer.presence(query.entities), strict=True)), wanted_groups(query)
    for group in groups:
        yield Claim.PRESENCE, (best := max(presence[entity] for entity in group))
        yield Claim.CLARITY, float(clarity(best))
    for entity in unwanted(query):
        yield Claim.ABSENCE, 1 - presence[entity] * _probability_of_another(entity, query, scorer)
    for group in groups:
        further = {entity: list(_further_claims(entity, scorer)) for entity in group}
        chosen = max(group, key=lambda entity: presence[entity] * prod(value for _, value in further[entity]))
        if presence[chosen] < (best := max(presence[entity] for entity in group)):
            yield Claim.PRESENCE, presence[chosen] / best
        yield from further[chosen]


def clarity(presence: np.ndarray | float) -> np.ndarray:
    return np.divide(presence, presence + (1 - presence) * _CLEAR_ODDS)


def _probability_of_another(entity: Entity, query: Query, scorer: Scorer) -> float:
    """Given that there is such a thing. In "a dog and no other animals", the dog itself does not count."""
    wanted = [one for group in wanted_groups(query) for one in group]
    if not wanted or "other" not in query.texts(entity.words):
        return 1
    things, *asked = (likely(referents(one, scorer)) for one in (entity, *wanted))
    joined = Instances.joined(asked)
    is_asked = (iou(things.boxes_xyxy[:, None], joined.boxes_xyxy) > SAME_THING) * joined.scores
    return float((things.scores * (1 - is_asked.max(axis=1))).max())


def _further_claims(entity: Entity, scorer: Scorer) -> Iterator[tuple[Claim, float]]:
    if not (entity.constraints or entity.place or entity.count_range):
        return
    (found,) = find([entity], scorer)
    for constraint, probability in found.met:
        yield Claim.RELATION if constraint.wanted and constraint.link not in SIDES else Claim.LAYOUT, probability
    if entity.place:
        yield Claim.LAYOUT, found.placed
    if entity.count_range:
        (fewest, most), counts = entity.count_range, count_probabilities(given_presence(found.things))
        numbers = np.arange(len(counts))
        yield Claim.COUNT, float(counts[(fewest <= numbers) & (numbers <= most)].sum())
