"""What each hand-set rule is worth: the paired change in each figure when it alone is turned off.

Usage: python benchmarks/ablations.py SAMPLES_FOLDER [RULE...]

It uses the tuning cases of behaviour.py and RefCOCO's val. A rule is turned off by patching the constant or the
function that holds it, so the product has no switches for this.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from behaviour import all_cases, by_kind, outcomes
from behaviour_cases.coco import read_boxed

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.predictions import run_model
from phrasebox.evaluation.scoring import compare, outcomes_of
from phrasebox.evaluation.statistics import Figure, mean_with_interval
from phrasebox.grounding.context_graph import GraphGrounder
from phrasebox.solving.solve import _beyond_prior
from phrasebox.training.default_model.samples import with_article
from phrasebox.values.boxes import iou


class Rule(NamedTuple):
    target: str
    """In the package."""
    off: object
    kinds: tuple[str, ...]
    """The starts of the names of the cases' kinds that it bears on, "RefCOCO" or "lone names"."""
    model: str = "graph"


def without_sides(entity, scorer):
    kept = tuple(one for one in entity.constraints if not one.wanted or entity.is_all)
    return _beyond_prior(replace(entity, constraints=kept), scorer)


PLACED = ("ordinals", "places", "hyphenated", "RefCOCO")
RULES = {
    "Places by geometry": Rule(
        "solving.solve._beyond_prior", lambda one, scorer: _beyond_prior(replace(one, place=None), scorer), PLACED
    ),
    "Sides by geometry": Rule("solving.solve._beyond_prior", without_sides, ("relations", "RefCOCO")),
    "From three things on, the grounder's box plays no part": Rule(
        "solving.plurals._COUNTED_FROM", np.inf, ("stated counts", "counts")
    ),
    "The prior's weight on a place": Rule("solving.solve._PRIOR_WEIGHT_ON_PLACES", 0, PLACED),
    "Small things count less in an order": Rule("solving.places._SMALL", 0, PLACED),
    "Phrases that are told apart share no box": Rule("solving.solve.told_apart_pairs", lambda query: [], ("two",)),
    "A negation's subject is a whole thing": Rule(
        "solving.constraints._probability_whole", lambda *_: 1, ("exclusion", "negation")
    ),
    "Box voting": Rule("grounding.context_graph.SAME_THING", 1, ("lone names", "RefCOCO")),
    "The gate": Rule("grounding.gate.applies_to", lambda _: False, ("lone names", "RefCOCO")),
    "Presence rises where the detector is sure": Rule(
        "scoring.rescoring._DOUBTFUL_LOGIT", np.inf, ("questions", "look-alikes", "ordinals", "every")
    ),
    "A likely thing is enough for a negation": Rule("solving.solve._LEFT", 1, ("exclusion", "negation")),
    "A likely thing is enough for a rank": Rule("solving.solve._AT_RANK", 1, ("ordinals",)),
    "Hair as proof of no helmet": Rule("language.lexicon.COVERS", {}, ("negation",)),
    "The ensemble of templates": Rule("scoring.prompts._TEMPLATES", ("{}",), ("exclusion", "negation")),
    "Colours compete, in `similarity`": Rule("scoring.zero_shot._COLOUR_PENALTY", 0, ("colour in",), "similarity"),
}


def without_rules(model: phrasebox.Model) -> phrasebox.Model:
    """As in the context graph paper: eq. 12's choice is final, with no gate."""
    grounder = replace(model.grounder, is_final=True)
    if isinstance(grounder, GraphGrounder):
        grounder = replace(grounder, decision=replace(grounder.decision, gate=()))
    return replace(model, grounder=grounder)


def lone_names(model: phrasebox.Model, samples: Path) -> tuple[np.ndarray, list[str]]:
    """Whether each of COCO's classes but "person" is boxed rightly by its name, and on which photo."""
    right, photo_ids, coco = [], [], samples / "coco"
    for split in ("train2017", "val2017"):
        for photo in read_boxed(coco / f"annotations/instances_{split}.json", coco / split)[0]:
            scene = model.encode(photo.picture.source, cache=True)
            for name in sorted(photo.boxes.keys() - {"person"}):
                text = with_article(name)
                (phrase,) = model.ground(scene, text, spans=[(0, len(text))], threshold=0).phrases
                box_xyxy = np.divide(phrase.box, (scene.width, scene.height) * 2)
                right.append(iou(box_xyxy, np.array(photo.boxes[name])).max() >= 0.5)
                photo_ids.append(photo.picture.name)
    return np.array(right, int), photo_ids


def changes(rule: Rule, samples: Path, cases: list) -> dict[str, Figure]:
    model, off = phrasebox.load(rule.model), patch(f"phrasebox.{rule.target}", rule.off)
    cases = [case for case in cases if case.kind.startswith(rule.kinds)]
    right = np.fromiter(outcomes(model, cases), int)
    with off:
        figures = by_kind(cases, np.fromiter(outcomes(model, cases), int) - right)
    if "RefCOCO" in rule.kinds:
        dataset = read_dataset(samples / "refcoco/refcoco", "val")
        usual = run_model(model, dataset, end_to_end=False)
        with off:
            figures["RefCOCO"] = compare(outcomes_of(run_model(model, dataset, end_to_end=False)), usual)["gain"]
    if "lone names" in rule.kinds:
        usual, photo_ids = lone_names(model, samples)
        with off:
            figures["lone names"] = mean_with_interval(lone_names(model, samples)[0] - usual, photo_ids)
    return figures


def main(samples: str, *names: str) -> None:
    cases = all_cases(Path(samples), tuning=True)
    print("| Rule | Changes outside their intervals, without it |\n|---|---|")
    for name in names or RULES:
        figures = changes(RULES[name], Path(samples), cases)
        clear = [f"{kind} {change}" for kind, change in figures.items() if change.low > 0 or change.high < 0]
        print(f"| {name} | {'; '.join(clear) or 'none'} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
