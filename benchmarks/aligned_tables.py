"""The aligned embeddings paper's five tables and two figures, by its protocol but with a small BERT.

    python benchmarks/aligned_tables.py SAMPLES --out runs --only Alpha Control "Table 2" "Table 3" "Table 5"
    python benchmarks/aligned_tables.py SAMPLES --out runs --only "Table 1" "Table 4" "Figure 1" "Figure 2"

The first takes 40 minutes of one core of an Ice Lake Xeon, once its 5,400 photos are encoded; they fill 6 GB of
the scene store. The second then takes about 20 minutes. A process needs under 3 GB of memory.

Encoders learn from COCO's captions alone, and are tested on Flickr30k and RefCOCO+. Flickr30k's val chooses α and the
weights, and each data set's val its layer. The region input is the paper's: no label words, no detector's score.
The same command resumes a run, and several processes that are given it share the rows (add `--threads 1`).
`--photos 8 --steps 2` is a quick trial.
"""

import argparse
import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.files import ASSETS, read_json, write_json
from phrasebox.labelling.rows import open_input
from phrasebox.language.parser import parse_text
from phrasebox.runtime.folder import SETTINGS_FILE
from phrasebox.runtime.session import Compute
from phrasebox.training.aligned.captions import read_captions
from phrasebox.training.aligned.extraction import Case, boxed_cases, photo_ids, right_by_layer
from phrasebox.training.aligned.figures import draw_heat_maps, draw_layers
from phrasebox.training.aligned.model import Aligned, Inputs, open_aligned
from phrasebox.training.aligned.presets import PRESETS, AlignedRecipe
from phrasebox.training.aligned.probe import linear_probe, probe_layers
from phrasebox.training.aligned.regions import RegionSupply, common_nouns, lazy_finder
from phrasebox.training.aligned.train import train_on_boxes, train_on_captions
from phrasebox.training.aligned.transfer import compare, read_questions, transfer

CAPTIONS = "coco-more/annotations/captions_train2017.json"
LABELLED_PHOTOS = 1200  # At most, for the supervised rows and for each of Table 4's tasks.
FIGURE_CAPTION = "a smiling woman in an orange suit with a helmet beside a flag and a rocket"
# Each task's folder, its training and test split, and the most test photos.
TRANSFER_DATA = {
    "retrieval": ("flickr30k", "train", "test", 50),
    "snli-ve": ("snli-ve", "dev", "test", None),
    "vqa": ("vqa", "train", "val", None),
}
OURS, MORE_PRETRAINING = "mlm,mrm,olp,bao", "mlm,itm"
SPLITS = {
    "Flickr train": ("flickr30k", "train"),
    "Flickr val": ("flickr30k", "val"),
    "Flickr test": ("flickr30k", "test"),
    "RefCOCO+ train": ("refcoco-more/refcoco+", "train"),
    "RefCOCO+ val": ("refcoco/refcoco+", "val"),
    "RefCOCO+ testA": ("refcoco/refcoco+", "testA"),
    "RefCOCO+ testB": ("refcoco/refcoco+", "testB"),
}
MEASURED = [split for split in SPLITS if not split.endswith("train")]
TESTS = [split for split in SPLITS if "test" in split]
# Gains are measured on test, since val has chosen α for the row that they are measured from.
GAINS = {"Flickr test": TESTS[:1], "RefCOCO+ testA and testB": TESTS[1:]}
# How a region is chosen: by extraction among detected or among annotated boxes, or by a linear probe.
DETECTED, ANNOTATED, PROBE = "detected", "annotated", "probe"
# Published figures, in the order of each table's columns. Table 1 has the linear probe's after extraction's.
TABLE_1 = {
    "lxmert": [13.62, 10.41, 16.53, 33.33, 36.59, 30.91],
    "uniter": [26.26, 32.62, 18.49, 43.27, 50.90, 35.80],
    "vilbert": [14.47, 10.79, 18.76, 42.14, 48.88, 36.27],
    "visualbert": [33.26, 33.59, 33.34, 43.88, 52.04, 36.56],
    "vl-bert": [23.52, 32.54, 13.93, 42.97, 49.86, 36.19],
}
TABLE_1_SUPERVISED = [70.98, 77.05, 60.73]
TABLE_2 = {
    "VisualBERT": [34.53, 42.19, 35.44],
    "Aligned": [62.10, 47.89, 38.20],
    "VisualBERT, supervised": [71.33, 78.31, 61.98],
    "Aligned, supervised": [72.49, 78.64, 62.86],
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

Table = tuple[list[str], list[Callable[[], list[str]]]]
"""The header, and a function for each row."""


class SharedSupply(RegionSupply):
    def readable(self, items: Iterable) -> list:
        """Each process first encodes in an order of its own, so that the scene store spares it the others' photos."""
        items = list(items)
        super().readable(random.sample(items, len(items)))
        return super().readable(items)


@dataclass(frozen=True)
class SharedInputs(Inputs):
    """Every row has the same regions, so they are chosen and labelled once."""

    supplies: dict[int, RegionSupply] = field(default_factory=dict)

    def supply(self, labels: Callable[[], Sequence[str]], count: int) -> RegionSupply:
        if count not in self.supplies:
            self.supplies[count] = SharedSupply(self.source(), labels(), count)
        return self.supplies[count]


def make_once(path: Path, make: Callable[[], object]) -> None:
    """Call `make` unless `path` is there. Raises Timeout while another process is making it."""
    if not path.exists():
        with FileLock(path.with_name(f".{path.name}.making"), timeout=0):
            if not path.exists():
                make()


def split_of(split: str, part: str) -> str:
    """That part of the same data set, such as "RefCOCO+ val" for "RefCOCO+ testA"."""
    return f"{split.split()[0]} {part}"


class Runs:
    """The models and their measurements, each made when it is first asked for."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.samples, self.photos, steps = arguments.samples, arguments.photos, arguments.steps
        self.recipe = replace(PRESETS[arguments.preset], with_detector=False).with_steps(
            agreement=0, pretraining=steps, alignment=steps, supervision=steps, transfer=steps, retrieval=steps
        )
        self.out = arguments.out / f"{arguments.preset}-{self.photos or 'all'}-photos-{steps or 'all'}-steps"
        self.inputs = SharedInputs(compute := Compute(threads=arguments.threads))
        self.find, self.cases = lazy_finder(compute), cache(self._cases)
        rows = open_input(self.samples / CAPTIONS, captions=True, split=None, photos=None, names={})
        self.captions = read_captions(rows, True, self.photos)
        self.captions = self.open(self.recipe.checkpoint).supply.readable(self.captions)

    def open(self, name: object, architecture: str = "visualbert") -> Aligned:
        torch.manual_seed(0)
        start = replace(self.recipe.start, architecture=architecture, label_words=False)
        texts = [" ".join(caption.words) for caption in self.captions]
        return open_aligned(str(name), self.inputs, start, lambda: common_nouns(texts, self.find))

    def _cases(self, split: str) -> list[Case]:
        name, part = SPLITS[split]
        most = self.photos or (LABELLED_PHOTOS if part == "train" else None)
        return boxed_cases(read_dataset(self.samples / name, part), self.open(self.recipe.checkpoint), most)

    def _on_captions(self, name: str, start: Callable[[], Aligned], recipe: AlignedRecipe) -> Path:
        out, val = self.out / name, self.cases("Flickr val")
        make_once(
            out / SETTINGS_FILE, lambda: train_on_captions(start(), self.captions, val, out, recipe, self.find, 0)
        )
        return out

    def pretrained(self, architecture: str = "visualbert") -> Path:
        start = partial(self.open, self.recipe.checkpoint, architecture)
        return self._on_captions(architecture, start, self.recipe.with_steps(alignment=0))

    def aligned(self, objectives: str = OURS, alpha: float | None = None) -> Path:
        """By default α is the best for the paper's four objectives, so that rows differ in their objectives alone."""
        alpha = (alpha or self.best_alpha()) if "bao" in objectives else 0
        recipe = replace(self.recipe, objectives=tuple(objectives.split(",")), alphas=(alpha,))
        start = partial(self.open, self.pretrained())
        return self._on_captions(f"{objectives}-{alpha:g}", start, recipe.with_steps(pretraining=0))

    def best_alpha(self) -> float:
        return max(self.recipe.alphas, key=lambda alpha: self.right(self.aligned(OURS, alpha), "Flickr val")[0].mean())

    def supervised(self, start: Path, split: str) -> Path:
        """Trained on the boxes of the data set that `split` is of."""
        out, names = self.out / f"{start.name}-{split.split()[0]}", (split_of(split, part) for part in ("train", "val"))
        make_once(
            out / SETTINGS_FILE, lambda: train_on_boxes(self.open(start), *map(self.cases, names), out, self.recipe, 0)
        )
        return out

    def right(self, folder: Path, split: str, method: str = DETECTED) -> tuple[np.ndarray, list[str]]:
        """Whether each phrase is right, at the layer that the data set's val chooses, and its photo."""
        val, found = (self._by_layer(folder, one, method) for one in (split_of(split, "val"), split))
        return np.array(found["right"][np.mean(val["right"], axis=1).argmax()]), found["photos"]

    def _by_layer(self, folder: Path, split: str, method: str) -> dict:
        def measure() -> None:
            model, cases = self.open(folder), self.cases(split)
            if method == PROBE:
                right = linear_probe(model, self.cases(split_of(split, "train")), cases)[None]
            else:
                right = right_by_layer(model, cases, annotated=method == ANNOTATED)
            write_json(path, {"right": right.astype(int).tolist(), "photos": photo_ids(cases)})

        make_once(path := folder / f"{split}, {method}.json", measure)
        return read_json(path)

    def cell(self, folder: Path, split: str, published: float | None = None, method: str = DETECTED) -> str:
        return str(mean_with_interval(*self.right(folder, split, method))) + (
            f" / {published:.1f}" if published else ""
        )

    def gain(self, folder: Path, over: Path, splits: Sequence[str]) -> str:
        """Paired, on those splits together."""
        pairs = [(self.right(folder, split), self.right(over, split)) for split in splits]
        changes = np.concatenate([after - before for (after, _), (before, _) in pairs])
        ids = [photo_id for (_, photos), _ in pairs for photo_id in photos]
        return "" if folder == over else str(mean_with_interval(changes, ids))

    def transferred(self, task: str) -> dict:
        folders, (name, train_split, test_split, most) = (self.aligned(), self.pretrained()), TRANSFER_DATA[task]

        def measure() -> None:
            train = read_questions(task, self.samples / name, train_split, most=self.photos or LABELLED_PHOTOS)
            test = read_questions(task, self.samples / name, test_split, most=self.photos or most)
            scored = [
                transfer(self.open(folder), task, train, test, self.out / task / folder.name, self.recipe, 0)
                for folder in folders
            ]
            figures = {role: str(next(iter(measures.values()))) for role, measures in compare(*scored).items()}
            write_json(path, figures | {"chance": f"{100 * scored[0].chance:.1f}"})

        make_once(path := self.out / f"{task}.json", measure)
        return read_json(path)


def alphas(runs: Runs) -> Table:
    def row(alpha: float) -> list[str]:
        return [f"{alpha:g}", runs.cell(runs.aligned(OURS, alpha), "Flickr val")]

    return ["α", "Flickr val"], [partial(row, alpha) for alpha in runs.recipe.alphas]


def control(runs: Runs) -> Table:
    """Whether as many further steps of pre-training would do as well as alignment."""

    def row(objectives: str | None) -> list[str]:
        folder = runs.aligned(objectives) if objectives else runs.pretrained()
        cells = [runs.cell(folder, split) for split in TESTS]
        return [
            objectives or "None",
            *cells,
            *map(partial(runs.gain, folder, runs.aligned(MORE_PRETRAINING)), GAINS.values()),
        ]

    header = ["After pre-training", *TESTS, *(f"Gain over {MORE_PRETRAINING}, {name}" for name in GAINS)]
    return header, [partial(row, objectives) for objectives in (None, MORE_PRETRAINING, OURS)]


def table_1(runs: Runs) -> Table:
    splits = MEASURED[2:]
    columns = [(split, method) for method in (DETECTED, PROBE) for split in splits]

    def row(name: str) -> list[str]:
        cells = zip(columns, TABLE_1[name], strict=True)
        return [name, *(runs.cell(runs.pretrained(name), split, figure, method) for (split, method), figure in cells)]

    def supervised_row() -> list[str]:
        folder = runs.supervised(runs.pretrained(), splits[0])
        return ["supervised", *map(partial(runs.cell, folder), splits, TABLE_1_SUPERVISED), *[""] * len(splits)]

    header = ["Model", *splits, *(f"{split}, probe" for split in splits)]
    return header, [*(partial(row, name) for name in TABLE_1), supervised_row]


def table_2(runs: Runs) -> Table:
    """The published Flickr30k figures appear to choose among annotated boxes, so that is measured too."""

    def row(name: str) -> list[str]:
        def model(start: Path, split: str) -> Path:
            return runs.supervised(start, split) if "supervised" in name else start

        start = runs.aligned() if "Aligned" in name else runs.pretrained()
        cells = [
            runs.cell(model(start, split), split, figure) for split, figure in zip(TESTS, TABLE_2[name], strict=True)
        ]
        annotated = runs.cell(model(start, TESTS[0]), TESTS[0], method=ANNOTATED)
        gains = [runs.gain(model(start, one[0]), model(runs.pretrained(), one[0]), one) for one in GAINS.values()]
        return [name, *cells, annotated, *gains]

    header = ["Model", *TESTS, "Flickr test, annotated boxes", *(f"Gain over VisualBERT, {name}" for name in GAINS)]
    return header, [partial(row, name) for name in TABLE_2]


def ablation(published: dict[str, list[float]], runs: Runs) -> Table:
    def row(objectives: str) -> list[str]:
        folder = runs.aligned(objectives)
        cells = map(partial(runs.cell, folder), MEASURED, published[objectives])
        return [objectives, *cells, *map(partial(runs.gain, folder, runs.aligned()), GAINS.values())]

    header = ["Objectives", *MEASURED, *(f"Gain over the four, {name}" for name in GAINS)]
    return header, [partial(row, objectives) for objectives in published]


def table_4(runs: Runs) -> Table:
    def row(task: str) -> list[str]:
        figures, (before, after) = runs.transferred(task), TABLE_4[task]
        cells = f"{figures['baseline']} / {before:.1f}", f"{figures['model']} / {after:.1f}"
        return [task, figures["chance"], *cells, figures["gain"]]

    return ["Task", "Chance", "VisualBERT", "Aligned", "Gain"], [partial(row, task) for task in TABLE_4]


def figure_1(runs: Runs) -> Table:
    def row() -> list[str]:
        folders, path = (runs.pretrained(), runs.aligned()), runs.out / "figure-1.png"
        layers = [read_json(folder / SETTINGS_FILE)["settings"]["layer"] for folder in folders]
        photo, query = ASSETS / "examples/astronaut.jpg", parse_text(FIGURE_CAPTION, runs.find())
        case = Case("astronaut", photo, query, np.zeros((0, 4)), np.zeros((0, 4)))
        draw_heat_maps(list(zip(map(runs.open, folders), layers, strict=True)), case, path)
        return [path.name]

    return ["File"], [row]


def figure_2(runs: Runs) -> Table:
    def row() -> list[str]:
        folders, path = [runs.pretrained(name) for name in TABLE_1], runs.out / "figure-2.png"
        probes = [probe_layers(runs.open(folder), runs.cases("RefCOCO+ val"), None) for folder in folders]
        draw_layers(probes, "RefCOCO+ val, after pre-training", path)
        return [path.name]

    return ["File"], [row]


SECTIONS = {
    "Alpha": alphas,
    "Control": control,
    "Table 1": table_1,
    "Table 2": table_2,
    "Table 3": partial(ablation, TABLE_3),
    "Table 4": table_4,
    "Table 5": partial(ablation, TABLE_5),
    "Figure 1": figure_1,
    "Figure 2": figure_2,
}


def cells_by_row(rows: Sequence[Callable[[], list[str]]]) -> dict[Callable, list[str]]:
    """A row that needs what another process is making is put off."""
    done = {}
    while True:
        for row in rows:
            with suppress(Timeout):
                done[row] = done.get(row) or row()
        if len(done) == len(rows):
            return done
        time.sleep(5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path, help="holds coco-more, flickr30k, refcoco, refcoco-more, snli-ve and vqa")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", choices=PRESETS, default="tiny")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--photos", type=int, help="at most so many of each split")
    parser.add_argument("--steps", type=int, help="of each training, in place of the preset's")
    parser.add_argument("--threads", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    runs = Runs(arguments)
    tables = {section: SECTIONS[section](runs) for section in arguments.only}
    cells = cells_by_row([row for _, rows in tables.values() for row in rows])
    print("Each cell: here (95% interval) / published. Gains are paired.\n")
    for section, (header, rows) in tables.items():
        lines = (header, ["---"] * len(header), *map(cells.get, rows))
        print(f"### {section}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


if __name__ == "__main__":
    main()
