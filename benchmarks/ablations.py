"""What each hand-set rule of decoding is worth: the paired change in each figure when it alone is turned off.

Usage: python benchmarks/ablations.py SAMPLES_FOLDER [RULE...]

It uses the tuning cases of behaviour.py, Flickr30k's and RefCOCO's val, and COCO's training photos.
"""

import sys
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import numpy as np
from behaviour import all_cases, by_kind, judged

from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.detection import detect_dataset, summarise_detections
from phrasebox.evaluation.predictions import run_model
from phrasebox.evaluation.scoring import compare, outcomes_of
from phrasebox.evaluation.statistics import Figure
from phrasebox.grounders.loading import load_pipeline
from phrasebox.grounders.rules import NO_RULES, Rules
from phrasebox.model import Model
from phrasebox.runtime.session import Compute

# No rule bears on these kinds.
UNMOVED = ("names with and", "lists", "other languages", "colour, true", "colour, swapped", "look-alikes")
DETECT_ALONE = ("rivalry", "nested_discount", "whole_subjects", "proof_of_lack")
IN_BOTH = ("templates", "colour_rivalry")
# Where there are judges they do these rules' work, so the AP is that of a model without any, as `similarity` is.
WITHOUT_JUDGES = ("rivalry", "nested_discount", "templates")


def remembered(run: Callable[..., dict[str, np.ndarray]]) -> Callable[..., dict[str, np.ndarray]]:
    """The rules act after the network, so it need run only once for each case."""
    outputs = {}

    def cached(**inputs: np.ndarray) -> dict[str, np.ndarray]:
        key = tuple(
            hash(array.tobytes()) for name, array in inputs.items() if name not in ("feature_map", "embeddings")
        )
        if key not in outputs:
            outputs[key] = run(**inputs)
        return outputs[key]

    return cached


class Figures:
    def __init__(self, samples: Path) -> None:
        pipeline = load_pipeline("graph", "balanced", Compute.choose(threads=1))
        grounder, finder = pipeline.grounder, pipeline.finder()
        words, finder.find = cache(grounder.words), cache(finder.find)
        grounder = replace(grounder, run=remembered(grounder.run), words=lambda passages: words(tuple(passages)))
        self.pipeline = replace(pipeline, grounder=grounder)
        self.cases = [case for case in all_cases(samples, tuning=True) if not case.kind.startswith(UNMOVED)]
        self.captioned = [read_dataset(samples / name, "val") for name in ("flickr30k", "refcoco/refcoco")]
        self.coco = read_dataset(samples / "coco", "train")
        model = Model(self.pipeline)
        self.right = np.fromiter(judged(model, self.cases), int)
        self.runs = [run_model(model, dataset, end_to_end=False) for dataset in self.captioned]
        self.found = detect_dataset(Model(replace(self.pipeline, judges=None)), self.coco)

    def changes(self, rule: str) -> dict[str, Figure]:
        pipeline = replace(self.pipeline, rules=replace(Rules(), **{rule: getattr(NO_RULES, rule)}))
        model = Model(pipeline)
        in_ground, in_detect = rule not in DETECT_ALONE, rule in DETECT_ALONE + IN_BOTH
        chosen = [index for index, case in enumerate(self.cases) if (in_detect if case.is_class else in_ground)]
        cases = [self.cases[index] for index in chosen]
        changes = by_kind(cases, np.fromiter(judged(model, cases), int) - self.right[chosen])
        for dataset, usual in zip(self.captioned, self.runs, strict=True) if in_ground else ():
            changes[dataset.name] = compare(outcomes_of(run_model(model, dataset, end_to_end=False)), usual)["gain"]
        if rule in WITHOUT_JUDGES:
            found = detect_dataset(Model(replace(pipeline, judges=None)), self.coco)
            changes["`similarity`'s AP"] = summarise_detections(self.coco, found, self.found)["baseline"]["gain"]
        return changes


def main(samples: str, *names: str) -> None:
    figures = Figures(Path(samples))
    print("| Without | Flickr30k val | Changes outside their intervals |\n|---|---|---|")
    for name in names or [rule.name for rule in fields(Rules)]:
        changes = figures.changes(name)
        flickr = changes.pop(figures.captioned[0].name, "")
        clear = [f"{kind} {change}" for kind, change in changes.items() if change.low > 0 or change.high < 0]
        print(f"| `{name}` | {flickr} | {'; '.join(clear) or 'none'} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
