"""`phrasebox probe` and `phrasebox transfer`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.cli.train import with_inputs
from phrasebox.errors import check_choice
from phrasebox.outputs import check_ours
from phrasebox.progress import log

if TYPE_CHECKING:
    from phrasebox.training.aligned.model import Inputs

_ENCODER = "A folder from `train aligned`, or a VisualBERT or LXMERT by hub name or folder."


@click.command()
@click.argument("dataset", type=options.PATH)
@options.name("--model", "models", multiple=True, required=True, help=f"{_ENCODER} Repeatable.")
@options.folder("--out", help="Write layers.png and heat-map.png here.")
@options.file("--linear", metavar="DATASET", help="Also fit a linear probe, on this set's train split.")
@options.count("--example", default=1, help="The caption that the heat map shows.")
@options.name("--split", default="val", help="The split to measure on.")
@options.max_photos
@options.photos
@options.as_json
@with_inputs
def probe(
    dataset: Path,
    models: tuple[str, ...],
    out: Path | None,
    linear: Path | None,
    example: int,
    split: str,
    max_photos: int | None,
    photos: Path | None,
    as_json: bool,
    inputs: "Inputs",
) -> None:
    """Measure the grounding in each layer of an encoder.

    DATASET has boxed phrases. Needs the train extra.
    """
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.training.aligned.figures import draw_heat_maps, draw_layers, is_figure
    from phrasebox.training.aligned.probe import probe_models

    for path in (out / "layers.png", out / "heat-map.png") if out else ():
        options.check_output(path)
        check_ours(path, is_figure)
    measured = read_dataset(dataset, split, photos)
    train = read_dataset(linear, "train", photos) if linear else None
    probed = probe_models(models, inputs, measured, train, max_photos, example)

    title = f"{measured.name} ({measured.split}), {probed.photo_count:,} of {measured.photo_count:,} photos"
    if as_json:
        facts = {"dataset": measured.name, "split": measured.split, "photos": probed.photo_count}
        print(json.dumps({"format_version": 1, **facts, "models": probed.probes}, default=asdict))
    else:
        print(printable(f"{title}; given spans, merged boxes, IoU >= 0.5. In brackets: 95% intervals over photos."))
        print(*(f"\n{_layer_table(figures)}" for figures in probed.probes), sep="\n")
    if out:
        draw_layers(probed.probes, title, out / "layers.png")
        draw_heat_maps(probed.best_layers, probed.example, out / "heat-map.png")
        log.info(f"Wrote layers.png and heat-map.png in {out}")


def _layer_table(figures: dict[str, Any]) -> str:
    layers = zip(figures["detected_regions"], figures["annotated_boxes"], strict=True)
    rows = [(figures["model"], "Detected regions", "Annotated boxes")]
    rows += [(f"Layer {number}", str(detected), str(annotated)) for number, (detected, annotated) in enumerate(layers)]
    if figures["linear_probe"]:
        rows.append(("Linear probe", str(figures["linear_probe"]), ""))
    return table(rows)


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
@options.photos
@options.as_json
@options.seed
@with_inputs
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
    photos: Path | None,
    as_json: bool,
    seed: int,
    inputs: "Inputs",
) -> None:
    """Measure what alignment costs or gains on another task.

    It fine-tunes an encoder for TASK: retrieval, snli-ve or vqa. DATASET is any with captions for retrieval, and else
    the task's own folder. Needs the train extra.
    """
    from phrasebox.training.aligned import transfer as tasks
    from phrasebox.training.aligned.model import open_to_measure
    from phrasebox.training.aligned.presets import PRESETS

    check_choice("task", task, tasks.TASKS)
    check_choice("preset", preset, PRESETS)
    recipe = PRESETS[preset].with_steps(transfer=steps, retrieval=steps)
    test_split = test_split or ("val" if task == tasks.VQA else "test")
    train = tasks.read_questions(task, dataset, split, photos, not inputs.features, max_photos)
    test = tasks.read_questions(task, dataset, test_split, photos, not inputs.features, max_test_photos)
    texts = [question.text for question in train]
    scored = {
        role: tasks.transfer(open_to_measure(name, inputs, texts), task, train, test, out / task / role, recipe, seed)
        for role, name in {"model": model, "baseline": baseline}.items()
        if name
    }

    result, figures = scored["model"], tasks.compare(**scored)
    photo_count, chance = len(set(result.photo_ids)), round(100 * result.chance, 2)
    facts = {"task": task, "split": test_split, "photos": photo_count, "chance": chance}
    if as_json:
        print(json.dumps({"format_version": 1, **facts, **figures}, default=asdict))
    else:
        title = "{task} ({split}), {photos:,} photos; chance is {chance}. In brackets: 95% intervals.".format(**facts)
        rows = [(name, *(str(part[name]) for part in figures.values())) for name in result.measures]
        print(printable(title), table([("", *figures), *rows]), sep="\n")
