"""A hit's evidence: the boxes that bear a request out, as the same result that `ground` gives."""

from dataclasses import replace

import numpy as np

from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.grounder import Estimate
from phrasebox.grounders.verdict import relation_chances
from phrasebox.search.checks import chances_linked, fitting_things, likely_things
from phrasebox.search.request import Request, Wanted
from phrasebox.values.boxes import as_box, enclosing
from phrasebox.values.grounding import Grounding, Phrase, as_scored_boxes
from phrasebox.values.instances import Instances
from phrasebox.values.query import Mention

_SHOWN = 0.25  # The least presence that gets a box. SigLIP 2 has vouched for a hit, so it is under that of `ground`.
_COUNTED = 0.5


def grounding_of(request: Request, evidence: Evidence, size: tuple[int, int], model: str, score: float) -> Grounding:
    query, chosen = request.query, _chosen_things(request, evidence)
    presences = [
        0 if mention.negated else evidence.presence(wording)
        for mention, wording in zip(query.mentions, request.wordings, strict=True)
    ]
    least = min(_SHOWN, max(presences, default=0))  # Every hit shows its likeliest thing.
    phrases, estimates = [], []
    for mention, presence, things in zip(query.mentions, presences, chosen, strict=True):
        instances = as_scored_boxes(things.scaled(*size)) if presence >= least and not mention.negated else ()
        box = as_box(enclosing(np.array([one.box for one in instances]))) if instances else None
        text, best = query.caption[slice(*mention.span)], round(float(things.scores[0]), 4)
        phrases.append(Phrase(text, mention.span, mention.type, round(presence, 4), best, box, instances))
        estimates.append(Estimate(presence, Instances(enclosing(things.boxes_xyxy)[None], things.scores[:1]), things))
    relations = tuple(
        replace(link, score=round(chance, 4) if phrases[link.subject].box and phrases[link.object].box else None)
        for link, chance in zip(query.relations, relation_chances(query, estimates, evidence), strict=True)
    )
    return Grounding(
        model, *size, query.caption, query.main, tuple(phrases), relations, match=score if phrases else None
    )


def _chosen_things(request: Request, evidence: Evidence) -> list[Instances]:
    """For each mention. A subject is chosen first, and then its objects from the things that it is linked to."""
    mentions, chosen = request.query.mentions, [likely_things(wording, evidence) for wording in request.wordings]
    asked = [wanted for group in request.wanted for wanted in group]
    for wanted in asked:
        things = fitting_things(wanted, request, evidence)
        for link in (link for other in asked if other.phrase < wanted.phrase for link in other.conditions):
            if link.wanted and link.thing == mentions[wanted.phrase]:
                scores = things.scores * (
                    chances_linked(link, chosen[link.subject], things, evidence).max(axis=0) + 1e-3
                )
                things = things.with_scores(scores / scores.max()).best_first()
        things = things[: _number(wanted, mentions[wanted.phrase], things)]
        chosen[wanted.phrase] = things.with_scores(things.scores * evidence.presence(request.wordings[wanted.phrase]))
    return chosen


def _number(wanted: Wanted, mention: Mention, things: Instances) -> int:
    seen = int((things.scores >= _COUNTED).sum())
    return int(np.clip(seen, *wanted.count)) if wanted.count else 1 if mention.count == 1 else seen
