"""Whether each of some things has another on it or by it: the evidence for descriptions and for negation."""

import re
from collections.abc import Sequence

import numpy as np

from phrasebox.grounders.grounder import sigmoid
from phrasebox.language import lexicon
from phrasebox.language.descriptions import Condition
from phrasebox.values.boxes import area, intersection, iou, share_inside, suppress_overlaps
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

_COLOURS = sorted(lexicon.COLOURS - {"grey"} | {"orange"})
_WORDINGS = ("{}", "a {}", "a photo of a {}")  # Their mean finds much more than a bare noun does.
_SEEN_LOGIT = -3.2  # Near the logit at which `similarity` takes a thing to be present.
_MAX_THINGS = 100


def phrase_logits(source: RegionSource, regions: Regions, texts: Sequence[str]) -> np.ndarray:
    """The detector's (len(texts), R) logits. It scores any vest well for "yellow vest", so other colours compete."""
    groups = [[text, *_recoloured(text)] for text in texts]
    names = [re.sub(r"^(an?|the) (?=.)", "", text) for group in groups for text in group]
    queries = source.embed([wording.format(name) for name in names for wording in _WORDINGS])
    queries = queries.reshape(len(names), len(_WORDINGS), -1).sum(axis=1)
    logits = regions.logits(queries / np.linalg.norm(queries, axis=1, keepdims=True))
    rows = np.split(logits, np.cumsum([len(group) for group in groups])[:-1])
    return np.stack([own[0] - 2 * (own.max(axis=0) - own[0]) for own in rows])


def chance_met(source: RegionSource, regions: Regions, subjects: Instances, condition: Condition) -> np.ndarray:
    """For each of the subjects, the probability that the condition holds."""
    thing = condition.thing
    text = f"{thing.wording} shirt" if thing.noun in lexicon.COLOURS else thing.wording  # "a man in blue"
    (logits,) = phrase_logits(source, regions, [text])
    likely = np.flatnonzero(logits > _SEEN_LOGIT - 2)
    likely = likely[suppress_overlaps(regions.boxes_xyxy[likely], logits[likely], 0.5, _MAX_THINGS)]
    attached = _attached(subjects, regions.boxes_xyxy[likely], condition)
    has = (attached * sigmoid(3 * (logits[likely] - _SEEN_LOGIT))).max(axis=1, initial=0)
    return has if condition.wanted else 1 - has


def _attached(subjects: Instances, things_xyxy: np.ndarray, condition: Condition) -> np.ndarray:
    """(subjects, things): whether the thing is on or by the subject."""
    own, things = subjects.boxes_xyxy[:, None], things_xyxy[None]
    sides = np.maximum(own[..., 2:] - own[..., :2], 1e-6)
    reach = own + np.concatenate([-sides, sides], axis=2) * (0.05 if condition.worn else 0.15)
    place = ((things[..., :2] + things[..., 2:]) / 2 - own[..., :2]) / sides
    if condition.worn:
        fit = share_inside(things, reach)
        attached = fit > 0.7
    else:
        fit = intersection(things, reach) / np.maximum(np.minimum(area(things), area(own)), 1e-12)
        attached = fit > 0.15
    if condition.on_head:
        attached &= place[..., 1] < 0.4
    attached &= iou(own, things) < 0.85  # The subject itself often scores well for what it might wear.
    if not condition.owned:
        return attached
    fit = np.where(attached, fit - np.abs(place[..., 0] - 0.5), -np.inf)
    # A thing goes to the subject that it sits on best, but an unlikely subject takes nothing from a likely one.
    rivals = (subjects.scores > 0.5 * subjects.scores[:, None]) & (iou(own, subjects.boxes_xyxy) < 0.5)
    best_rival = np.stack([fit[row].max(axis=0, initial=-np.inf) for row in rivals])
    return attached & (fit >= best_rival - 0.05)


def _recoloured(text: str) -> list[str]:
    words = text.replace("grey", "gray").split()
    named = [place for place, word in enumerate(words[:-1]) if word in _COLOURS]
    if len(named) != 1:
        return []
    return [" ".join([*words[: named[0]], colour, *words[named[0] + 1 :]]) for colour in _COLOURS]
