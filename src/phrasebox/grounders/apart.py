"""Two phrases that the text tells apart, and that may have been given the same thing."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from phrasebox.grounders.appraisal import appraised_wording
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.grounder import Estimate
from phrasebox.language import lexicon
from phrasebox.values.boxes import iou
from phrasebox.values.query import Query

_SAME_BOX = 0.8
# A pizza may fill its plate's box, but no person fills another's.
_SOLID = ("people", "animals", "vehicles")
_LIKENING = lexicon.AUXILIARIES | {"as", "like", "of"}


def told_apart_pairs(query: Query) -> list[tuple[int, int]]:
    """Single things of one type that the text relates, as in "a woman next to a man", or joins with "and"."""
    mentions = query.mentions
    in_order = sorted(range(len(mentions)), key=lambda index: mentions[index].words.start)
    pairs = [
        (first, second)
        for first, second in pairwise(in_order)
        if query.texts(range(mentions[first].words.stop, mentions[second].words.start))[-1:] == ("and",)
        and mentions[second].words.start - mentions[first].words.stop <= 2
        and mentions[first].type != "scene"
    ]
    pairs += [
        (link.subject, link.object)
        for link in query.relations
        if mentions[link.subject].type in _SOLID or mentions[link.subject].noun == mentions[link.object].noun
        if _LIKENING.isdisjoint(link.predicate.split()[:1])
    ]
    return [
        (first, second)
        for first, second in pairs
        if (mentions[first].type == mentions[second].type or mentions[first].noun == mentions[second].noun)
        and all(mentions[index].count == 1 and not mentions[index].negated for index in (first, second))
    ]


def loser_of(pair: tuple[int, int], estimates: Sequence[Estimate], query: Query, evidence: Evidence) -> int | None:
    """The phrase that has to be shown a thing of its own: of two with the same box, the one that fits it less well.

    Of two in the same words it is the later in any case, since the first thing is no sign that there is a second.
    """
    wordings = [appraised_wording(query.mentions[index]) for index in pair]
    if wordings[0] == wordings[1]:
        return max(pair)
    first_xyxy, second_xyxy = (estimates[index].candidates.boxes_xyxy[0] for index in pair)
    if iou(first_xyxy, second_xyxy) < _SAME_BOX:
        return None
    logits = (
        np.array([one.logits for one in evidence.appraisals(wordings)])
        if evidence.judges
        else evidence.logits(wordings)
    )
    overlaps = iou(first_xyxy, evidence.regions.boxes_xyxy)
    first_fit, second_fit = logits[:, overlaps >= min(0.5, overlaps.max())].max(axis=1)
    return pair[0] if first_fit < second_fit else pair[1]
