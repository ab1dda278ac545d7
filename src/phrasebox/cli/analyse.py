"""`phrasebox probe` and `phrasebox transfer`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.cli.train import start_training
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.grounders.loading import open_finder
from phrasebox.language.word_states import WordEncoder
from phrasebox.progress import log

if TYPE_CHECKING:
    from phrasebox.training.aligned.model import Aligned, Inputs

_ENCODER = "A folder from `train aligned`, or a VisualBERT or LXMERT by hub name or folder."


@click.command()
@click.argument("dataset", type=options.PATH)
@options.name("--model", "models", multiple=True, required=True, help=f"{_ENCODER} Repeatable.")
@options.folder("--out", help="Write layers.png and heat-map.png here.")
@options.file("--linear", metavar="DATASET", help="Also fit a linear probe, on this set's train split.")
@options.count("--example", default=1, help="The caption that the heat map shows.")
@options.measured_split
@options.max_photos
@options.features
@options.labels
@options.photos
@options.as_json
@options.speed
@options.device
@options.threads
def probe(
    dataset: Path,
    models: tuple[str, ...],
    out: Path | None,
    linear: Path | None,
    example: int,
    split: str,
    max_photos: int | None,
    features: Path | None,
    labels: Path | None,
    photos: Path | None,
    as_json: bool,
    speed: str,
    device: str,
    threads: int | None,
) -> None:
    """Measure the grounding in each layer of an encoder.

    DATASET has boxed phrases. Needs the train extra.
    """
    compute = start_training(device, threads)
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.training.aligned.extraction import boxed_cases
    from phrasebox.training.aligned.figures import draw_heat_maps, draw_layers
    from phrasebox.training.aligned.model import Inputs
    from phrasebox.training.aligned.probe import probe_layers
    from phrasebox.training.splits import without

    options.check_output(out and out / "layers.png")
    examples = read_dataset(dataset, split, photos)
    train = without(read_dataset(linear, "train", photos), examples) if linear else None
    probes, best = [], []
    for name in models:
        model = _open(name, Inputs(compute, speed, features, labels), [own.caption for own in examples.examples])
        model.network.layout = replace(model.network.layout, supervised=False)
        cases = boxed_cases(examples, model, max_photos)
        if example > len(cases):
            raise PhraseboxError(f"--example is {example:,}, and there are {len(cases):,} captions")
        probes.append(probe_layers(model, cases, boxed_cases(train, model, max_photos or 300) if train else None))
        values = [figure.value for figure in probes[-1]["detected_regions"]]
        best.append((model, values.index(max(values))))

    present = len({case.photo_id for case in cases})
    title = f"{examples.name} ({examples.split}), {present:,} of {examples.photo_count:,} photos"
    if as_json:
        facts = {"dataset": examples.name, "split": examples.split, "photos": present}
        print(json.dumps({"format_version": 1, **facts, "models": probes}, default=asdict))
    else:
        print(printable(f"{title}; given spans, merged boxes, IoU >= 0.5. In brackets: 95% intervals over photos."))
        for own in probes:
            layers = enumerate(zip(own["detected_regions"], own["annotated_boxes"], strict=True))
            rows = [
                (own["model"], "Detected regions", "Annotated boxes"),
                *((f"Layer {n}", *map(str, pair)) for n, pair in layers),
            ]
            print("", table(rows + [("Linear probe", str(own["linear_probe"]), "")] * bool(train)), sep="\n")
    if out:
        draw_layers(probes, title, out / "layers.png")
        draw_heat_maps(best, cases[example - 1], out / "heat-map.png")
        log.info(f"Wrote layers.png and heat-map.png in {out}")


@click.command()
@click.argument("task")
@click.argument("dataset", type=options.PATH)
@options.name("--model", required=True, help=_ENCODER)
@options.folder("--out", required=True, help="For checkpoints. The same command resumes a run.")
@options.name("--baseline", help="An encoder to compare with, such as MODEL/pretrained.")
@options.aligned_preset
@options.count("--steps", help="Steps of training.  [default: the preset's]")
@options.train_split
@options.name("--test-split", help="The split to measure on.  [default: test; val for vqa]")
@options.max_photos
@options.count(
    "--max-test-photos",
    type=click.IntRange(min=2),
    help="Measure on at most N photos. Retrieval's time grows with the square of N.",
)
@options.features
@options.labels
@options.photos
@options.as_json
@options.seed
@options.speed
@options.device
@options.threads
def transfer(
    task: str,
    dataset: Path,
    model: str,
    out: Path,
    baseline: str | None,
    preset: str,
    steps: int | None,
    split: str,
    test_split: str | None,
    max_photos: int | None,
    max_test_photos: int | None,
    features: Path | None,
    labels: Path | None,
    photos: Path | None,
    as_json: bool,
    seed: int,
    speed: str,
    device: str,
    threads: int | None,
) -> None:
    """Measure what alignment costs or gains on another task.

    It fine-tunes an encoder for TASK: retrieval, snli-ve or vqa. DATASET is any with captions for retrieval, and else
    the task's own folder. Needs the train extra.
    """
    compute = start_training(device, threads)
    from phrasebox.training.aligned import transfer as tasks
    from phrasebox.training.aligned.model import Inputs
    from phrasebox.training.aligned.presets import PRESETS

    check_choice("task", task, tasks.TASKS)
    check_choice("preset", preset, PRESETS)
    recipe = PRESETS[preset].with_steps(transfer=steps, retrieval=steps)
    test_split = test_split or ("val" if task == tasks.VQA else "test")
    train, test = (
        tasks.read_questions(task, dataset, own, photos, not features, most)
        for own, most in ((split, max_photos), (test_split, max_test_photos))
    )
    scored = {}
    for role, name in {"model": model, "baseline": baseline}.items():
        if name:
            encoder = _open(name, Inputs(compute, speed, features, labels), [own.text for own in train])
            scored[role] = tasks.transfer(encoder, task, train, test, out / task / role, recipe, seed)

    own, figures = scored["model"], tasks.compare(**scored)
    facts = {"task": task, "split": test_split, "photos": len(set(own.photo_ids)), "chance": round(100 * own.chance, 2)}
    if as_json:
        print(json.dumps({"format_version": 1, **facts, **figures}, default=asdict))
    else:
        title = "{task} ({split}), {photos:,} photos; chance is {chance}. In brackets: 95% intervals.".format(**facts)
        rows = [(name, *(str(part[name]) for part in figures.values())) for name in own.measures]
        print(printable(title), table([("", *figures), *rows]), sep="\n")


def _open(name: str, inputs: "Inputs", texts: Sequence[str]) -> "Aligned":
    import torch
    from accelerate import PartialState

    from phrasebox.training.aligned.model import Start, open_aligned
    from phrasebox.training.aligned.regions import common_nouns

    torch.manual_seed(0)
    find = cache(lambda: open_finder(WordEncoder(inputs.compute), inputs.compute))
    model = open_aligned(name, inputs, Start(), lambda: common_nouns(texts, find))
    model.network.to(PartialState().device)
    return model
