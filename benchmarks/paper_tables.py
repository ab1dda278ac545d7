"""The context graph paper's tables and its Figure 2, at CPU scale. Rows that are done already are skipped.

OWL-ViT's regions are `accurate` ones, which no later speed-up will change. No row uses a hand-set rule.
Usage: python benchmarks/paper_tables.py SAMPLES_FOLDER --out FOLDER
"""

import argparse
import json
import logging
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from ablations import without_rules
from paper_figure import draw_figure

from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.predictions import run_model
from phrasebox.evaluation.scoring import outcomes_of, summarise
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.files import read_json, write_json
from phrasebox.grounding.context_graph import Decision
from phrasebox.loading import open_model
from phrasebox.runtime.session import Compute
from phrasebox.training.context_graph.calibration import correctness, labelled_photo_ids
from phrasebox.training.context_graph.task import GraphRecipe, GraphTask
from phrasebox.training.context_graph.train import OWLVIT, Job, prepare_task, training_photos, write_graph_model
from phrasebox.values.query import PHRASE_TYPES

RESNET = "microsoft/resnet-50"
SPEED = "accurate"
FLICKR = "flickr30k"
# Each column's folder and splits.
VAL = {"Flickr30k": (FLICKR, ("val", "sharp")), "RefCOCO": ("refcoco/refcoco", ("val",))}


@dataclass(frozen=True)
class Variant:
    """A network with some of the paper's parts: PGN, PP and VOGN."""

    parts: str
    regions: str = OWLVIT
    relations: bool = True
    candidates: int = 10
    extras: bool = False
    """The shipped model's hand-made features and candidate attention."""

    @property
    def name(self) -> str:
        words = [self.regions.split("/")[-1], *self.parts.split(), f"K{self.candidates}"]
        return "-".join(words + ["no-relations"] * (not self.relations) + ["extras"] * self.extras)

    def recipe(self, base: GraphRecipe) -> GraphRecipe:
        parts = self.parts.split()
        architecture = replace(
            base.architecture,
            phrase_graph="PGN" in parts,
            pruning="PP" in parts,
            object_graph="VOGN" in parts,
            phrase_relations=self.relations,
            object_relations=self.relations,
            candidates=self.candidates,
            rival_layers=base.architecture.rival_layers * self.extras,
            cues=self.extras,
            word_dropout=base.architecture.word_dropout * (self.regions == OWLVIT),
        )
        return replace(base, architecture=architecture)


@dataclass(frozen=True)
class Row:
    label: str
    variant: Variant
    published: float | None
    against: str | None = None
    """The label of the row in the same table that the gain is measured from."""
    structured: bool = False


ALL = "PGN PP VOGN"


def ladder(regions: str, published: list[float]) -> list[Row]:
    steps = {"Baseline": "", "+ PGN": "PGN", "+ PP": "PGN PP", "+ VOGN": ALL, "+ SP": ALL}
    return [
        Row(label, Variant(parts, regions), figure, before, structured=label == "+ SP")
        for (label, parts), figure, before in zip(steps.items(), published, [None, *steps], strict=False)
    ]


TABLES = {
    "Table 3": [
        *ladder(OWLVIT, [73.46, 74.40, 75.50, 75.85, 76.19]),
        Row("+ PGN, no relation features", Variant("PGN", relations=False), 74.11, "+ PGN"),
        Row("+ PP, no relation features", Variant("PGN PP", relations=False), 75.32, "+ PP"),
        Row("+ VOGN, no relation features", Variant(ALL, relations=False), 75.44, "+ VOGN"),
        Row("+ the additions", Variant(ALL, extras=True), None, "+ SP", structured=True),
    ],
    "Table 4": [
        Row("K = 5", Variant(ALL, candidates=5), 74.97, "K = 10", structured=True),
        Row("K = 10", Variant(ALL), 76.19, structured=True),
        Row("K = 20", Variant(ALL, candidates=20), 76.07, "K = 10", structured=True),
    ],
    "Supplement, Table 1": ladder(RESNET, [60.31, 62.45, 67.51, 67.77, 68.12]),
    "Supplement, Table 2": [
        Row("Baseline", Variant(""), 73.46),
        Row("+ PP", Variant("PP"), 74.60, "Baseline"),
        Row("+ VOGN", Variant("PP VOGN"), 75.59, "+ PP"),
        Row("+ VOGN, no relation features", Variant("PP VOGN", relations=False), 74.80, "+ VOGN"),
    ],
}
PUBLISHED_CATEGORIES = {
    "Published, ResNet-50": [67.90, 83.06, 63.35, 24.28, 84.94, 78.25, 55.56, 61.67, 52.05],
    "Published, ResNet-101": [76.74, 86.82, 79.92, 53.54, 90.73, 84.75, 63.58, 77.12, 58.65],
}


class Tables:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.samples, self.epochs, self.seed = arguments.samples, arguments.epochs, arguments.seed
        self.train_counts = {FLICKR: arguments.photos, "refcoco-more/refcoco": arguments.photos // 3}
        self.val = {
            column: [read_dataset(self.samples / name, split) for split in splits]
            for column, (name, splits) in VAL.items()
        }
        self.out = arguments.out / f"{arguments.photos}-photos-{self.epochs:g}-epochs-seed-{self.seed}"
        self.compute = Compute.choose("auto", arguments.threads)
        self.task = cache(self._task)

    def _task(self, regions: str) -> GraphTask:
        train = [
            training_photos(read_dataset(self.samples / name, "train"), datasets[0], count)
            for (name, count), datasets in zip(self.train_counts.items(), self.val.values(), strict=True)
        ]
        recipe = GraphRecipe(epochs=self.epochs, augment=False)
        recipe = replace(recipe, schedule=replace(recipe.schedule, validations=1))
        val = [examples for datasets in self.val.values() for dataset in datasets for examples in dataset.by_photo()]
        # The ResNet's proposal network lives in the folder of the full model, which Table 2 then runs.
        out = self.out / Variant(ALL, regions).name
        return prepare_task(train, val, Job(out, recipe, self.compute, regions, speed=SPEED))

    def result(self, variant: Variant) -> dict:
        """Whether each val phrase is right, with and without structured prediction."""
        folder = self.out / variant.name
        if not (folder / "result.json").exists():
            logging.info(f"Training {variant.name}")
            task = self.task(variant.regions)
            task = replace(task, recipe=variant.recipe(task.recipe), is_final=True)
            network, decision = task.fit(folder, self.seed)
            answers, _ = task.answers(network, task.val)
            result = {
                "plain": correctness(answers, Decision()),
                "structured": correctness(answers, decision),
            }
            write_graph_model(folder, network, decision, task.is_final, f"# {variant.name}\n")
            write_json(folder / "result.json", result | {"beta": decision.beta, "photos": labelled_photo_ids(answers)})
        return read_json(folder / "result.json")

    def ablation(self, rows: list[Row]) -> list[list[str]]:
        results = {row.label: self.result(row.variant) for row in rows}
        right = {
            row.label: np.array(results[row.label]["structured" if row.structured else "plain"], int) for row in rows
        }
        lines = [["Row", "Gain over", "Published", *(title for column in VAL for title in (column, "Paired gain"))]]
        for row in rows:
            label = f"{row.label} (β = {results[row.label]['beta']:g})" if row.structured else row.label
            lines.append([label, row.against or "", f"{row.published:.2f}" if row.published else ""])
            photos = np.array(results[row.label]["photos"])
            for datasets in self.val.values():
                inside = np.isin(photos, [example.photo_id for dataset in datasets for example in dataset.examples])
                here, ids = right[row.label][inside], photos[inside].tolist()
                gain = str(mean_with_interval(here - right[row.against][inside], ids)) if row.against else ""
                lines[-1] += [f"{100 * here.mean():.1f}", gain]
        return lines

    def categories(self) -> list[list[str]]:
        resnet = Variant(ALL, RESNET)
        self.result(resnet)
        lines = [["Model", "all", *PHRASE_TYPES]]
        lines += [[name, *(f"{figure:.2f}" for figure in row)] for name, row in PUBLISHED_CATEGORIES.items()]
        for name, model in {"ResNet-50": self.out / resnet.name, "similarity": "similarity", "graph": "graph"}.items():
            path = self.out / f"test-{name}.json"
            if not path.exists():
                test = read_dataset(self.samples / FLICKR, "test")
                run = run_model(without_rules(open_model(model, SPEED, self.compute)), test, end_to_end=False)
                write_json(path, json.loads(json.dumps(summarise(test, run, outcomes_of(run)), default=asdict)))
            summary = read_json(path)
            figures = [summary["accuracy"], *(summary["categories"].get(kind) for kind in PHRASE_TYPES)]
            cells = ["{value:.1f} ({low:.0f}–{high:.0f})".format(**figure) if figure else "" for figure in figures]
            lines.append([f"Here, {name}", *cells])
        return lines


def main() -> None:
    sections = ["Table 2", *TABLES, "Figure 2"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="holds flickr30k, refcoco and refcoco-more")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=600, help="Flickr30k photos; RefCOCO adds a third as many")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if arguments.threads:
        torch.set_num_threads(arguments.threads)

    tables = Tables(arguments)
    for section in arguments.only:
        if section == "Figure 2":
            model = without_rules(open_model("graph", SPEED, tables.compute))
            text = draw_figure(model, tables.val["Flickr30k"][0], tables.out / "figure-2")
        else:
            header, *lines = tables.categories() if section == "Table 2" else tables.ablation(TABLES[section])
            text = "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))
        print(f"### {section}\n\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
