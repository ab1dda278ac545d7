"""Entities that may not share a box: competing classes, and two phrases that a caption tells apart."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from phrasebox.language import lexicon
from phrasebox.solving.results import Estimate
from phrasebox.solving.scorer import Scorer
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, SAME_BOX, SAME_THING, nms_indices
from phrasebox.values.query import Entity, Quantifier, Query

# A pizza may fill its plate's box, but no person fills another's.
_SOLID = ("people", "animals", "vehicles")
_LIKENING = lexicon.AUXILIARIES | {"as", "like", "of"}


def one_class_each(
    found: Sequence[Instances], entities: Sequence[Entity], thresholds: Sequence[float]
) -> list[Instances]:
    """Class-agnostic NMS: where classes would report the same box, its score becomes 0 for all but the best."""
    for group in competing_groups(entities, thresholds):
        found = _one_each(found, group, thresholds)
    return list(found)


def competing_groups(entities: Sequence[Entity], thresholds: Sequence[float]) -> list[list[int]]:
    """The indices of classes of which a thing can be only one, in the order of their names, which decides a tie.

    A described class competes only with others of its sort: "open door" with "closed door", but not with "door".
    Two sorts take no part. A class with constraints, since a worker may be a worker without a helmet too; and one
    whose threshold is 0, which asks for every guess, as average precision does.
    """
    taking_part = {
        index: entity
        for index, entity in enumerate(entities)
        if entity.quantifier is Quantifier.EVERY and not entity.is_constrained and thresholds[index] > 0
    }
    by_name = sorted(taking_part, key=lambda index: entities[index].category.name)
    is_described = {index: bool(one.descriptions or one.writing) for index, one in taking_part.items()}
    return [[index for index in by_name if is_described[index] == sort] for sort in (False, True)]


def _one_each(found: Sequence[Instances], group: Sequence[int], thresholds: Sequence[float]) -> Sequence[Instances]:
    reported = {index: rows for index in group if len(rows := (found[index].scores >= thresholds[index]).nonzero()[0])}
    if len(reported) < 2:
        return found
    joined = Instances.joined([found[index][rows] for index, rows in reported.items()])
    owners = [(index, row) for index, rows in reported.items() for row in rows]
    kept = nms_indices(joined.boxes_xyxy, joined.scores, NEAR_DUPLICATE, len(joined))
    scores = {index: found[index].scores.copy() for index in reported}
    for index, row in (owners[number] for number in set(range(len(joined))).difference(kept.tolist())):
        scores[index][row] = 0
    return [one.with_scores(scores[index]).best_first() if index in scores else one for index, one in enumerate(found)]


def told_apart_pairs(query: Query) -> list[tuple[int, int]]:
    """Single things of one type that a caption relates, as in "a woman next to a man", or joins with "and"."""
    entities = query.entities
    singles = {index for index, one in enumerate(entities) if one.quantifier is Quantifier.THE and one.count == 1}
    in_order = sorted(range(len(entities)), key=lambda index: entities[index].words.start)
    pairs = [
        (first, second)
        for first, second in pairwise(in_order)
        if query.texts(range(entities[first].words.stop, entities[second].words.start))[-1:] == ("and",)
        and entities[second].words.start - entities[first].words.stop <= 2
        and entities[first].type != "scene"
    ]
    pairs += [
        (link.subject, link.object)
        for link in query.relations
        if entities[link.subject].type in _SOLID or entities[link.subject].noun == entities[link.object].noun
        if _LIKENING.isdisjoint(link.predicate.split()[:1])
    ]
    return [
        (first, second)
        for first, second in pairs
        if {first, second} <= singles
        and (entities[first].type == entities[second].type or entities[first].noun == entities[second].noun)
    ]


def loser_of(pair: tuple[int, int], estimates: Sequence[Estimate], query: Query, scorer: Scorer) -> int | None:
    """The phrase that has to find another thing: of two with the same box, the one that fits it less well.

    Of two with the same prompt it is always the later, since one cup is no evidence of a second.
    """
    first, second = (query.entities[index] for index in pair)
    if (first.prompt, first.writing) == (second.prompt, second.writing):
        return max(pair)
    first_xyxy, second_xyxy = (estimates[index].candidates.boxes_xyxy[:1] for index in pair)
    if iou(first_xyxy, second_xyxy) < SAME_BOX:
        return None
    as_classes = scorer.instances([replace(entity, quantifier=Quantifier.EVERY) for entity in (first, second)])
    first_fit, second_fit = (
        found.scores[iou(first_xyxy, found.boxes_xyxy) > SAME_THING].max(initial=0) for found in as_classes
    )
    return pair[0] if first_fit < second_fit else pair[1]
