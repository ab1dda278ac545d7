"""Whether a caption's relations hold between the boxes that its phrases got, and whether all of it is true."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from phrasebox.language.constraints import as_constraint
from phrasebox.language.descriptions import affirmed_text, no_things
from phrasebox.solving.constraints import probability_met, referents
from phrasebox.solving.descriptions import probability_described
from phrasebox.solving.places import count_probabilities
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.values.probability import log_odds, sigmoid
from phrasebox.values.query import Entity, Query

_UNCHECKED = 0.5  # A word that was not checked is as likely false as true.
_LEAST_PART = 1e-3
_PHRASE_WORDS = 3  # So many carry no doubt.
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


class Evidence(NamedTuple):
    """All that `match` is computed from. scripts/fit_match.py has an array of each."""

    surprisal: float
    """The sum of -log p over the caption's parts: its things, actions, relations, numbers and negations."""
    things: int
    words: int
    caption_logit: float
    """Of the whole caption on the whole photo, by an image-text model. NaN where none was asked."""
    bound: float
    """A text is no likelier than any of its things, nor than a word that was not checked."""


class Calibration(NamedTuple):
    """The parts give exp(-surprisal / things ** decay - doubt × words), and the caption's logit shifts its log-odds.

    A plain product would make every long caption unlikely, since some of its parts are true and yet not seen. And
    each word may be false in a way that no part shows. For a lone noun, `match` is its presence.
    """

    decay: float
    doubt: float
    caption_slope: float
    caption_intercept: float

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        surprisal, things, words, caption_logit, bound = np.array(evidence, dtype=np.float64)
        by_parts = np.exp(-surprisal / things**self.decay - self.doubt * np.maximum(words - _PHRASE_WORDS, 0))
        shift = np.nan_to_num(self.caption_slope * caption_logit + self.caption_intercept)
        return np.minimum(sigmoid(log_odds(by_parts) + shift), bound)


CALIBRATION = Calibration(0.735, 0.049, 0.155, 0.955)
"""From scripts/fit_match.py."""


def match_score(
    query: Query, estimates: Sequence[Estimate], relations: Sequence[float], scorer: Scorer | None
) -> float:
    """The probability that the whole text is true. `relations` are from `relation_scores`.

    Without a scorer, nothing is checked but the things and their relations.
    """
    if scorer is None:
        things, links = _stated(query, estimates, relations)
        return min([*links, *(estimate.presence for _, estimate in things)], default=1.0)
    return float(CALIBRATION.probabilities(evidence_of(query, estimates, relations, scorer)))


def evidence_of(query: Query, estimates: Sequence[Estimate], relations: Sequence[float], scorer: Scorer) -> Evidence:
    things, links = _stated(query, estimates, relations)
    parts = [*(part for entity, estimate in things for part in _parts(entity, estimate, scorer)), *links]
    parts += _negations(query, estimates, scorer)
    descriptions = [one for entity in query.entities for one in entity.descriptions]
    # A lone phrase has been checked on its own box, and the rest of the photo says nothing more of it.
    says_more = any(len(things) > 1 or not one.is_attribute for one in descriptions)
    shown = scorer.shows(affirmed_text(query)) if says_more else None
    words = sum(map(len, query.passages)) if says_more or len(things) > 1 else 0
    surprisal = -np.log(np.maximum(parts, _LEAST_PART)).sum()
    bounds = [estimate.presence for _, estimate in things] + [_UNCHECKED] * any(map(scorer.unchecked, query.entities))
    caption_logit = np.nan if shown is None else float(log_odds(shown))
    return Evidence(surprisal, max(1, len(things)), words, caption_logit, min(bounds, default=1))


def _stated(
    query: Query, estimates: Sequence[Estimate], relations: Sequence[float]
) -> tuple[list[tuple[Entity, Estimate]], list[float]]:
    """The things that the text says are there, and the scores of the relations between those."""
    left_out = no_things(query) | {index for index, entity in enumerate(query.entities) if entity.negated}
    things = [pair for index, pair in enumerate(zip(query.entities, estimates, strict=True)) if index not in left_out]
    links = zip(query.relations, relations, strict=True)
    return things, [score for link, score in links if left_out.isdisjoint((link.subject, link.object))]


def _parts(entity: Entity, estimate: Estimate, scorer: Scorer) -> Iterator[float]:
    yield estimate.presence
    # An attribute is in `presence` too, but leniently, since a true phrase must not lose its box.
    descriptions = [one for one in entity.descriptions if one.words]
    yield probability_described(descriptions, estimate.instances.or_whole_photo().boxes_xyxy, scorer).max()
    if (entity.count or 0) > 1:
        yield _number(entity, scorer)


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
