"""Whether a caption's relations hold between the boxes that its phrases got, and whether all of it is true."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phrasebox.grounders.appraisal import appraised_wording
from phrasebox.grounders.conditions import chance_met
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.grounder import Estimate
from phrasebox.grounders.links import linked
from phrasebox.grounders.order import chance_of_counts
from phrasebox.language import lexicon
from phrasebox.language.conditions import link_of
from phrasebox.values.query import Condition, Link, Mention, Query, Relation

_BY_GEOMETRY = (0.1, 0.9)  # Without judges: the score where the boxes do not lie as the words say, and where they do.
_UNCOUNTED = 0.25  # How likely a stated number is to leave some out, as "two men" does the passers-by.


def relation_chances(query: Query, estimates: Sequence[Estimate], evidence: Evidence) -> list[float]:
    """The probability that each relation holds as the text has it: a denied one holds where the link does not."""
    if not query.relations:
        return []
    affirmed = [replace(link, predicate=_without_denial(link.predicate)) for link in query.relations]
    if evidence.judges:
        boxes_xyxy = np.array([estimate.candidates.boxes_xyxy[:1] for estimate in estimates])
        subjects_xyxy, objects_xyxy = boxes_xyxy[np.array([(link.subject, link.object) for link in affirmed]).T]
        chances = evidence.relation_chances([link.predicate for link in affirmed], subjects_xyxy, objects_xyxy).ravel()
    else:
        chances = np.array([_BY_GEOMETRY[_lies_so(link, query, estimates)] for link in affirmed])
    return np.where([link in query.denied_relations for link in query.relations], 1 - chances, chances).tolist()


def match(query: Query, estimates: Sequence[Estimate], chances: Sequence[float], evidence: Evidence) -> float:
    """The probability that the whole text is true: that of its least likely part. `chances` are its relations'.

    A product would make every long caption unlikely, since each true part has some doubt.
    """
    parts = [
        chance
        for link, chance in zip(query.relations, chances, strict=True)
        if not (query.mentions[link.subject].negated or query.mentions[link.object].negated)
    ]
    parts += [
        estimate.presence for mention, estimate in zip(query.mentions, estimates, strict=True) if not mention.negated
    ]
    if evidence.source.reads_text:
        parts += _lacks(query, estimates, evidence)
        parts += [_chance_of_number(mention, evidence) for mention in query.mentions if _states_number(mention)]
    return min(parts, default=1.0)


def _without_denial(predicate: str) -> str:
    words = ["with" if word in lexicon.WITHOUT else word for word in predicate.split() if word not in lexicon.NOT]
    return " ".join(words)


def _lies_so(link: Relation, query: Query, estimates: Sequence[Estimate]) -> bool:
    thing = query.mentions[link.object]
    condition = Condition(link.subject, link_of(link.predicate.split(), thing) or Link.TOUCHES, thing, wanted=True)
    return bool(
        linked(condition, estimates[link.subject].candidates[:1], estimates[link.object].candidates.boxes_xyxy[:1])
    )


def _lacks(query: Query, estimates: Sequence[Estimate], evidence: Evidence) -> Iterator[float]:
    """That each subject lacks what it is denied, and that the photo lacks what is denied of no subject."""
    denied = [condition for condition in query.conditions if not condition.wanted]
    for condition in denied:
        yield float(chance_met(condition, estimates[condition.subject].instances, evidence).mean())
    attached = {condition.thing.words for condition in denied}
    # "Two dogs but no cats" is about the whole photo.
    listed = {
        link.object for link in query.relations if link.predicate == "no" and not query.mentions[link.object].is_worn
    }
    for index, mention in enumerate(query.mentions):
        if mention.negated and (index in listed or mention.words not in attached):
            yield 1 - evidence.presence(appraised_wording(mention))


def _states_number(mention: Mention) -> bool:
    return not mention.negated and (mention.count or 0) > 1


def _chance_of_number(mention: Mention, evidence: Evidence) -> float:
    """The stated number against the likeliest other one."""
    counts = chance_of_counts(evidence.things(appraised_wording(mention)))
    stated = mention.count or 0
    fits = counts[stated : stated + 1].sum() + _UNCOUNTED * counts[stated + 1 :].sum()
    return float(fits / (fits + counts[np.arange(len(counts)) != stated].max(initial=0) / 2 + 1e-9))
