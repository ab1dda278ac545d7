"""A `paper` preset at its published sizes, for some minutes: does it learn and resume, and what would a run cost?

    python benchmarks/full_size.py graph SAMPLES --out runs --minutes 60 --threads 1
    python benchmarks/full_size.py aligned SAMPLES --out runs --minutes 60 --threads 1

On one core of an Ice Lake Xeon, `graph` takes about 75 minutes in all, 3 GB of memory and 1.7 GB of the scene store.
`aligned` takes about 65 minutes, up to 10 GB of memory and 4 GB of disk. Reading and encoding photos is not timed.

Each preset has two phases, of which the first alone would take days. So each gets half of the minutes, at the start of
its real schedule, and the second goes on from the first one's weights. Each is killed halfway, and resumed.
The same command resumes this benchmark, or prints its report again. It needs `fork`, so it does not run on Windows.
"""

import argparse
import json
import logging
import multiprocessing
import os
import resource
import signal
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.files import example_photos, write_json
from phrasebox.grounding.context_graph import Decision
from phrasebox.labelling.rows import open_input
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.outputs import locked
from phrasebox.runtime.folder import SETTINGS_FILE
from phrasebox.runtime.session import Compute
from phrasebox.training.aligned import presets as aligned_presets
from phrasebox.training.aligned.captions import read_captions
from phrasebox.training.aligned.model import Inputs, open_aligned
from phrasebox.training.aligned.regions import common_nouns, lazy_finder
from phrasebox.training.aligned.train import pretraining_task
from phrasebox.training.checkpoint import CHECKPOINT_FILE
from phrasebox.training.context_graph import task as graph_task
from phrasebox.training.context_graph.train import Job, prepare_task, training_photos, write_graph_model
from phrasebox.training.loop import fit
from phrasebox.training.splits import hold_out, spread

CARD = "# The `paper` preset, stopped early\n"


class Graph:
    """On Flickr30k, with ResNet-50's regions and a proposal network that is trained first. An item is a photo."""

    recipe = graph_task.PRESETS["paper"]
    schedule = recipe.schedule
    first_steps = round(recipe.first_stage * schedule.steps)
    phases = (("pruning", first_steps), ("whole network", schedule.steps - first_steps))
    photos = 300

    def __init__(self, samples: Path, photos: int, out: Path, compute: Compute) -> None:
        train, val = (read_dataset(samples / "flickr30k", split) for split in ("train", "val"))
        job = Job(out, self.recipe, compute, "microsoft/resnet-50")
        self.task = prepare_task([training_photos(train, val, photos)], spread(val.by_photo(), min(photos, 20)), job)
        self.tasks = [self.task, replace(self.task, recipe=replace(self.task.recipe, first_stage=0))]
        self.network, self.held_out = ContextGraph(self.task.recipe.architecture), self.task.val

    def write(self, out: Path) -> None:
        write_graph_model(out, self.network, self.task.calibrated(self.network, Decision()), self.task.is_final, CARD)


class Aligned:
    """On COCO's captions, from BERT base, with the paper's α of 0.1. An item is a caption."""

    recipe = aligned_presets.PRESETS["paper"]
    schedule = recipe.alignment  # Pre-training's has the same steps, batch and rate.
    phases = (("pre-training", recipe.pretraining.steps), ("alignment", schedule.steps))
    photos = 208

    def __init__(self, samples: Path, photos: int, out: Path, compute: Compute) -> None:
        path = samples / "coco-more/annotations/captions_train2017.json"
        captions = read_captions(open_input(path, captions=True, split=None, photos=None, names={}), True, photos)
        train, self.held_out = hold_out(captions, most=13, every=16)
        # An epoch is cut into equal batches, so only a multiple of the batch size fills them.
        train = train[: len(train) - len(train) % self.schedule.batch_size] or train
        nouns = common_nouns([" ".join(caption.words) for caption in train], lazy_finder(compute))
        self.model = open_aligned(self.recipe.checkpoint, Inputs(compute), self.recipe.start, lambda: nouns)
        task = pretraining_task(self.model, self.model.supply.readable(train), [], self.recipe)
        self.network, self.tasks = self.model.network, [task, replace(task, weights=self.recipe.weights(0.1))]

    def write(self, out: Path) -> None:
        self.model.write(out, len(self.network.layers), None, CARD)


PRESETS = {"graph": Graph, "aligned": Aligned}


def read_record(folder: Path) -> dict:
    """A phase's `steps` by their number, and the fixed batches' losses at each of its `starts` and `kills`."""
    path = folder / "record.json"
    return json.loads(path.read_text()) if path.exists() else {"steps": {}, "starts": [], "kills": []}


class Timed:
    """A task that records its steps, and kills its process at the first checkpoint after the time is up."""

    def __init__(self, task, held_out, total_steps: int, folder: Path, seconds: float) -> None:
        self.task, self.train, self.validate = task, task.train, task.validate
        self.fixed = {"training": spread(list(task.train), len(held_out)), "held-out": held_out}
        self.total_steps, self.folder, self.seconds = total_steps, folder, seconds
        self.record, self.began = read_record(folder), None

    def losses(self, network, items, done, rng):
        step, steps, checkpoint = round(done * self.total_steps), self.record["steps"], self.folder / CHECKPOINT_FILE
        is_over = False
        if self.began is None:
            self.record["starts"].append({"step": step, "losses": self._fixed_losses(network)})
        else:
            seconds = time.time() - self.began
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            steps[str(step)] = {"seconds": seconds, "batch": len(items), "gigabytes": peak / 1e9}
            is_saved = checkpoint.exists() and checkpoint.stat().st_mtime > self.began
            is_over = is_saved and sum(one["seconds"] for one in steps.values()) + seconds / 2 > self.seconds
        if is_over:
            self.record["kills"].append({"step": step, "losses": self._fixed_losses(network)})
        write_json(self.folder / "record.json", self.record)
        if is_over:
            os.kill(os.getpid(), signal.SIGKILL)
        self.began = time.time()
        return self.task.losses(network, items, done, rng)

    def _fixed_losses(self, network) -> dict[str, dict[str, float]]:
        """Without dropout, and with the same masks each time, since a step's own loss is mostly its batch's noise.

        The graph's node and edge losses count only phrases with a fitting candidate, so they can rise with recall.
        """
        totals = {name: Counter() for name in self.fixed}
        for name, items in self.fixed.items():
            with torch.no_grad(), torch.random.fork_rng():
                torch.manual_seed(0)
                task = replace(self.task, train=items)
                losses = task.losses(network.eval(), list(range(len(items))), 0, np.random.default_rng(0))
                for terms in [part() for part in losses] if isinstance(losses, list) else [losses]:
                    totals[name].update({term: loss.item() for term, loss in terms.items()})
        network.train()
        return {name: dict(total) for name, total in totals.items()}


def open_preset(arguments: argparse.Namespace, after: Path | None):
    """With the weights of the checkpoint in `after`."""
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    compute = Compute.choose("cpu", arguments.threads)
    preset = PRESETS[arguments.preset](arguments.samples, arguments.photos, arguments.out / "model", compute)
    if after:
        stored = load_file(after / CHECKPOINT_FILE)
        preset.network.load_state_dict({name: stored[f"network/{name}"] for name in preset.network.state_dict()})
    preset.network.eval()
    return preset


def train(arguments: argparse.Namespace, folders: list[Path], phase: int, seconds: float) -> None:
    with locked(arguments.out):
        preset = open_preset(arguments, folders[phase - 1] if phase else None)
        task = Timed(preset.tasks[phase], preset.held_out, preset.schedule.steps, folders[phase], seconds)
        fit(preset.network, task, preset.schedule, folders[phase], seed=0, run={})


def report(name: str, whole_steps: int, record: dict) -> float:
    """Print a phase's figures, and return the days that all of it would take."""
    steps, (halfway, end) = list(record["steps"].values()), record["kills"]
    seconds = np.mean([step["seconds"] for step in steps])
    print(
        f"\n{name}: {end['step']:,} of {whole_steps:,} steps in {len(steps) * seconds / 60:.1f} minutes, "
        f"batches of {min(step['batch'] for step in steps)}, {seconds:.1f} s a step, "
        f"at most {max(step['gigabytes'] for step in steps):.1f} GB"
    )
    resumed = [start for start in record["starts"] if start["step"] == halfway["step"]][-1]
    for event, row in {"start": record["starts"][0], "killed": halfway, "resumed": resumed, "end": end}.items():
        for batch, terms in row["losses"].items():
            each = ", ".join(f"{term} {loss:.3f}" for term, loss in terms.items())
            print(f"  {event:7} step {row['step']:<4} {batch:8} loss {sum(terms.values()):.4f} ({each})")
    return whole_steps * seconds / 86_400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("preset", choices=PRESETS)
    parser.add_argument("samples", type=Path, help="holds flickr30k and coco-more")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=60, help="of steps, in both phases together")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--photos", type=int, help="too few leave the batches short of their published size")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("phrasebox").setLevel(logging.INFO)
    os.environ["ACCELERATE_USE_CPU"] = "true"
    preset = PRESETS[arguments.preset]
    arguments.photos = arguments.photos or preset.photos
    arguments.out /= "{preset}-{photos}-photos-{minutes:g}-minutes-{threads}-threads".format(**vars(arguments))

    folders, model = [arguments.out / name for name, _ in preset.phases], arguments.out / "model"
    for phase, folder in enumerate(folders):
        for kills in range(len(read_record(folder)["kills"]), 2):
            seconds = 60 * arguments.minutes / len(folders) * (kills + 1) / 2
            process = multiprocessing.get_context("fork").Process(
                target=train, args=(arguments, folders, phase, seconds)
            )
            process.start()
            process.join()
            if len(read_record(folder)["kills"]) == kills:
                sys.exit(f"{folder}: the training ended by itself, with status {process.exitcode}")
    if not (model / SETTINGS_FILE).exists():
        open_preset(arguments, folders[-1]).write(model)

    print(f"{arguments.out.name}; the preset's batch is {preset.schedule.batch_size}")
    days = [report(*phase, read_record(folder)) for phase, folder in zip(preset.phases, folders, strict=True)]
    print(f"\nAll steps would take {' + '.join(f'{part:.1f}' for part in days)} = {sum(days):.1f} days at this pace")
    photo = example_photos()["example:coffee"]
    result = phrasebox.load(model, threads=arguments.threads).ground(photo, "a cup on a saucer", threshold=0)
    print("The model loads, and grounds:", *(f"{one.text} {np.round(one.box).tolist()}" for one in result.phrases))


if __name__ == "__main__":
    main()
