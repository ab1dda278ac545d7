"""Whether a caption's relations hold between the boxes that its phrases got, and whether all of it is true."""

from collections.abc import Iterator, Sequence

import numpy as np

from phrasebox.language.constraints import as_constraint
from phrasebox.solving.constraints import probability_met, referents
from phrasebox.solving.places import count_probabilities
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.values.query import Entity, Query

_UNCOUNTED = 0.25  # How likely a stated number is to leave some out, as "two men" does the passers-by.


def relation_scores(query: Query, estimates: Sequence[Estimate], scorer: Scorer) -> list[float]:
    """The probability that each relation is as the text has it: a negated one is true where its link does not hold."""
    if not query.relations:
        return []
    holds = scorer.relations(
        [as_constraint(link, query.entities) for link in query.relations],
        [estimates[link.subject].candidates[:1] for link in query.relations],
        [estimates[link.object].candidates[:1] for link in query.relations],
    ).ravel()
    return np.where([link in query.negated_relations for link in query.relations], 1 - holds, holds).tolist()


def match_score(
    query: Query, estimates: Sequence[Estimate], relations: Sequence[float], scorer: Scorer | None
) -> float:
    """The probability that the whole text is true: that of its least likely part.

    A product would make every long caption unlikely, since each true part has some doubt. `relations` are from
    `relation_scores`. Without a scorer, negations and numbers are not checked.
    """
    entities = query.entities
    parts = [estimate.presence for entity, estimate in zip(entities, estimates, strict=True) if not entity.negated]
    parts += [
        score
        for link, score in zip(query.relations, relations, strict=True)
        if not (entities[link.subject].negated or entities[link.object].negated)
    ]
    if scorer:
        parts += _negations(query, estimates, scorer)
        parts += [_number(entity, scorer) for entity in entities if not entity.negated and (entity.count or 0) > 1]
    return min(parts, default=1.0)


def _negations(query: Query, estimates: Sequence[Estimate], scorer: Scorer) -> Iterator[float]:
    """That each negated constraint is met, and that the photo has none of what is negated of no subject."""
    attached = set()
    for entity, estimate in zip(query.entities, estimates, strict=True):
        for constraint in (one for one in entity.constraints if not one.wanted):
            attached.add(constraint.thing.words)
            yield float(probability_met(constraint, estimate.instances, scorer).mean())
    # "Two dogs but no cats" is about the whole photo.
    listed = {
        link.object for link in query.relations if link.predicate == "no" and not query.entities[link.object].is_worn
    }
    for index, entity in enumerate(query.entities):
        if entity.negated and (index in listed or entity.words not in attached):
            yield 1 - scorer.presence([entity])[0]


def _number(entity: Entity, scorer: Scorer) -> float:
    """The stated number against the likeliest other one."""
    counts, stated = count_probabilities(referents(entity, scorer)), entity.count or 0
    fits = counts[stated : stated + 1].sum() + _UNCOUNTED * counts[stated + 1 :].sum()
    return float(fits / (fits + counts[np.arange(len(counts)) != stated].max(initial=0) / 2 + 1e-9))
