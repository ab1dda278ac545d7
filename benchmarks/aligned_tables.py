"""The aligned embeddings paper's five tables and two figures, at CPU scale. Rows that are done already are skipped.

Every encoder gets the paper's own region input, with no label words and no detector's score. The regions are
`accurate` ones, which no later speed-up will change.
Usage: python benchmarks/aligned_tables.py SAMPLES_FOLDER --out FOLDER
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch

from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.files import ASSETS, write_json
from phrasebox.labelling.rows import open_input
from phrasebox.language.parser import parse_text
from phrasebox.runtime.session import Compute
from phrasebox.training.aligned.captions import Captioned, read_captions
from phrasebox.training.aligned.extraction import Case, boxed_cases, photo_ids, right_by_layer
from phrasebox.training.aligned.figures import draw_heat_maps, draw_layers
from phrasebox.training.aligned.model import Aligned, Inputs, open_aligned
from phrasebox.training.aligned.presets import PRESETS, AlignedRecipe
from phrasebox.training.aligned.probe import linear_probe, probe_layers
from phrasebox.training.aligned.regions import RegionSupply, common_nouns, lazy_finder
from phrasebox.training.aligned.train import train_on_boxes, train_on_captions
from phrasebox.training.aligned.transfer import compare, read_questions, transfer

FIGURE_CAPTION = "a smiling woman in an orange suit with a helmet beside a flag and a rocket"
# Each task's folder, its training and test split, and the most test photos.
TRANSFER_DATA = {
    "retrieval": ("flickr30k", "train", "test", 50),
    "snli-ve": ("snli-ve", "dev", "test", None),
    "vqa": ("vqa", "train", "val", None),
}
OURS = "mlm,mrm,olp,bao"
SPLITS = {
    "Flickr val": ("flickr30k", "val"),
    "Flickr test": ("flickr30k", "test"),
    "RefCOCO+ val": ("refcoco/refcoco+", "val"),
    "testA": ("refcoco/refcoco+", "testA"),
    "testB": ("refcoco/refcoco+", "testB"),
}
# Published figures, in the order of each table's columns. Table 1 has the linear probe's after extraction's.
TABLE_1 = {
    "lxmert": [13.62, 10.41, 16.53, 33.33, 36.59, 30.91],
    "uniter": [26.26, 32.62, 18.49, 43.27, 50.90, 35.80],
    "vilbert": [14.47, 10.79, 18.76, 42.14, 48.88, 36.27],
    "visualbert": [33.26, 33.59, 33.34, 43.88, 52.04, 36.56],
    "vl-bert": [23.52, 32.54, 13.93, 42.97, 49.86, 36.19],
}
TABLE_3 = {
    OURS: [59.59, 62.10, 42.79, 47.89, 38.20],
    "mrm,olp,bao": [50.53, 52.71, 39.14, 42.54, 35.66],
    "mlm,olp,bao": [51.21, 53.49, 40.58, 44.53, 36.87],
    "mlm,mrm,bao": [48.38, 50.17, 40.06, 42.32, 38.84],
    "mlm,mrm,olp": [57.20, 59.19, 41.49, 44.48, 37.12],
}
TABLE_4 = {"retrieval": (58.94, 59.84), "snli-ve": (76.41, 76.83), "vqa": (69.68, 69.89)}
TABLE_5 = {
    f"{OURS},mrr": [57.77, 60.52, 41.80, 46.32, 37.38],
    f"{OURS},mrc": [58.13, 60.35, 41.96, 46.32, 37.81],
    f"{OURS},itm": [52.72, 55.42, 41.10, 45.41, 37.22],
    f"{OURS},ot": [43.44, 45.33, 39.98, 43.40, 35.62],
    "mlm,mrr,olp,bao": [50.98, 52.50, 40.71, 45.96, 35.93],
    "mlm,mrm,mrc,bao": [48.75, 50.98, 40.39, 43.77, 37.44],
    "mlm,mrm,olp,ot": [43.00, 44.78, 39.63, 43.17, 35.71],
}


@dataclass(frozen=True)
class SharedInputs(Inputs):
    """Every row has the same regions, so they are chosen and labelled once."""

    supplies: dict[int, RegionSupply] = field(default_factory=dict)

    def supply(self, labels: Callable[[], Sequence[str]], count: int) -> RegionSupply:
        if count not in self.supplies:
            self.supplies[count] = super().supply(labels, count)
        return self.supplies[count]


class Tables:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.samples, self.photos, self.recipe = arguments.samples, arguments.photos, PRESETS[arguments.preset]
        self.out = arguments.out / f"{arguments.preset}-{self.photos}-photos"
        self.inputs = SharedInputs(compute := Compute(threads=arguments.threads), speed="accurate")
        self.find = lazy_finder(compute)
        self.cases = cache(self._cases)

    @cached_property
    def captions(self) -> list[Captioned]:
        return read_captions(
            open_input(self.samples / "flickr30k", captions=True, split="train", photos=None, names={}),
            True,
            self.photos,
        )

    def open(self, name: object, architecture: str = "visualbert") -> Aligned:
        torch.manual_seed(0)
        start = replace(self.recipe.start, architecture=architecture, label_words=False)
        return open_aligned(
            str(name),
            self.inputs,
            start,
            lambda: common_nouns([" ".join(caption.words) for caption in self.captions], self.find),
        )

    def _cases(self, name: str, split: str) -> list[Case]:
        return boxed_cases(read_dataset(self.samples / name, split), self.open(self.recipe.checkpoint), self.photos)

    def on_captions(self, name: str, start: Callable[[], Aligned], recipe: AlignedRecipe) -> Path:
        if not (self.out / name / "model.json").exists():
            recipe = replace(recipe, with_detector=False).with_steps(agreement=0)
            train_on_captions(
                start(), self.captions, self.cases("flickr30k", "val"), self.out / name, recipe, self.find, 0
            )
        return self.out / name

    def pretrained(self, architecture: str = "visualbert") -> Path:
        recipe = self.recipe.with_steps(alignment=0)
        return self.on_captions(architecture, lambda: self.open(self.recipe.checkpoint, architecture), recipe)

    def aligned(self, objectives: str = OURS) -> Path:
        """α is the paper's 0.1 in every row, so that rows differ in their objectives alone."""
        recipe = replace(self.recipe, objectives=tuple(objectives.split(",")), alphas=(0.1,)).with_steps(pretraining=0)
        return self.on_captions(objectives, lambda: self.open(self.pretrained()), recipe)

    def supervised(self, start: Path, split: str) -> Path:
        """The samples have no RefCOCO+ training split, so RefCOCO's stands in."""
        name = "flickr30k" if "Flickr" in split else "refcoco/refcoco"
        out, recipe = self.out / f"{start.name}-on-{Path(name).name}", replace(self.recipe, with_detector=False)
        if not (out / "model.json").exists():
            train_on_boxes(self.open(start), self.cases(name, "train"), self.cases(name, "val"), out, recipe, 0)
        return out

    def right(self, folder: Path, split: str, probe: bool = False) -> tuple[np.ndarray, list[str]]:
        """Whether each phrase is right, at the layer that the data set's val chooses, and its photo."""
        path = folder / f"{split}{'-probe' * probe}.json"
        if not path.exists():
            model, cases = self.open(folder), self.cases(*SPLITS[split])
            train = self.cases("refcoco/refcoco", "train") if probe else []
            right = linear_probe(model, train, cases)[None] if probe else right_by_layer(model, cases)
            write_json(path, {"right": right.astype(int).tolist(), "photos": photo_ids(cases)})
        found, val = json.loads(path.read_text()), "Flickr val" if "Flickr" in split else "RefCOCO+ val"
        if split != val:
            self.right(folder, val, probe)
        layer = np.mean(json.loads((folder / f"{val}{'-probe' * probe}.json").read_text())["right"], axis=1).argmax()
        return np.array(found["right"][layer]), found["photos"]

    def cell(self, folder: Path, split: str, published: float | None, probe: bool = False) -> str:
        return str(mean_with_interval(*self.right(folder, split, probe))) + (f" / {published:.1f}" if published else "")

    def gain(self, folder: Path, over: Path) -> str:
        (after, photos), (before, _) = (self.right(model, "Flickr val") for model in (folder, over))
        return str(mean_with_interval(after - before, photos))

    def table_1(self) -> list[list[str]]:
        splits = list(SPLITS)[2:]
        columns = [(split, probe) for probe in (False, True) for split in splits]
        rows = [["Model", *(split + ", probe" * probe for split, probe in columns)]]
        for name, published in TABLE_1.items():
            cells = zip(columns, published, strict=True)
            rows.append(
                [name, *(self.cell(self.pretrained(name), split, figure, probe) for (split, probe), figure in cells)]
            )
        cells = zip(splits, (70.98, 77.05, 60.73), strict=True)
        return [
            *rows,
            [
                "supervised",
                *(self.cell(self.supervised(self.pretrained(), split), split, figure) for split, figure in cells),
            ],
        ]

    def table_2(self) -> list[list[str]]:
        splits, rows = ["Flickr test", "testA", "testB"], []
        for name, start, is_supervised, published in (
            ("VisualBERT", self.pretrained(), False, (34.53, 42.19, 35.44)),
            ("Aligned", self.aligned(), False, (62.10, 47.89, 38.20)),
            ("VisualBERT, supervised", self.pretrained(), True, (71.33, 78.31, 61.98)),
            ("Aligned, supervised", self.aligned(), True, (72.49, 78.64, 62.86)),
        ):
            folders = [self.supervised(start, split) if is_supervised else start for split in splits]
            rows.append([name, *map(self.cell, folders, splits, published)])
        return [["Model", *splits], *rows]

    def ablation(self, published: dict[str, list[float]]) -> list[list[str]]:
        rows = [["Objectives", *SPLITS, "Paired gain over the four, Flickr val"]]
        for objectives, figures in published.items():
            folder = self.aligned(objectives)
            rows.append(
                [
                    objectives,
                    *(self.cell(folder, *pair) for pair in zip(SPLITS, figures, strict=True)),
                    self.gain(folder, self.aligned()),
                ]
            )
        return rows

    def control(self) -> list[list[str]]:
        folders = {"Step 0": self.pretrained(), "More mlm,itm": self.aligned("mlm,itm"), OURS: self.aligned()}
        rows = [
            [name, self.cell(folder, "Flickr val", None), self.gain(folder, self.aligned("mlm,itm"))]
            for name, folder in folders.items()
        ]
        return [["Training", "Flickr val", "Paired gain over more mlm,itm"], *rows]

    def transferred(self, task: str) -> dict:
        if not (path := self.out / f"{task}.json").exists():
            name, *splits, most = TRANSFER_DATA[task]
            train, test = (
                read_questions(task, self.samples / name, split, most=limit)
                for split, limit in zip(splits, (self.photos, most), strict=True)
            )
            scored = [
                transfer(self.open(folder), task, train, test, self.out / task / folder.name, self.recipe, 0)
                for folder in (self.aligned(), self.pretrained())
            ]
            figures = {role: str(next(iter(measures.values()))) for role, measures in compare(*scored).items()}
            write_json(path, figures | {"chance": f"{100 * scored[0].chance:.1f}"})
        return json.loads(path.read_text())

    def table_4(self) -> list[list[str]]:
        rows = [["Task", "Chance", "VisualBERT", "Aligned", "Paired gain"]]
        for task, (before, after) in TABLE_4.items():
            figures = self.transferred(task)
            rows.append(
                [
                    task,
                    figures["chance"],
                    f"{figures['baseline']} / {before:.1f}",
                    f"{figures['model']} / {after:.1f}",
                    figures["gain"],
                ]
            )
        return rows

    def figure_1(self) -> list[list[str]]:
        folders, path = (self.pretrained(), self.aligned()), self.out / "figure-1.png"
        layers = [json.loads((folder / "model.json").read_text())["settings"]["layer"] for folder in folders]
        photo, query = ASSETS / "examples/astronaut.jpg", parse_text(FIGURE_CAPTION, self.find())
        case = Case("astronaut", photo, query, np.zeros((0, 4)), np.zeros((0, 4)))
        draw_heat_maps(list(zip(map(self.open, folders), layers, strict=True)), case, path)
        return [["File"], [path.name]]

    def figure_2(self) -> list[list[str]]:
        cases, path = self.cases(*SPLITS["RefCOCO+ val"]), self.out / "figure-2.png"
        probes = [probe_layers(self.open(self.pretrained(name)), cases, None) for name in TABLE_1]
        draw_layers(probes, "RefCOCO+ val, after pre-training", path)
        return [["File"], [path.name]]


SECTIONS = {
    "Control": Tables.control,
    "Table 1": Tables.table_1,
    "Table 2": Tables.table_2,
    "Table 3": lambda tables: tables.ablation(TABLE_3),
    "Table 4": Tables.table_4,
    "Table 5": lambda tables: tables.ablation(TABLE_5),
    "Figure 1": Tables.figure_1,
    "Figure 2": Tables.figure_2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="holds flickr30k, refcoco, snli-ve and vqa")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=600, help="training photos for each row")
    parser.add_argument("--preset", choices=PRESETS, default="tiny")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--threads", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    tables = Tables(arguments)
    print("Each cell: here (95% interval) / published.\n")
    for section in arguments.only:
        header, *rows = SECTIONS[section](tables)
        text = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        print(f"### {section}\n\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
