"""`phrasebox probe` and `phrasebox transfer`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.cli.train import Seed, start_training
from phrasebox.cli.train_aligned import Features, Labels, Preset, Steps
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.grounders.loading import open_finder
from phrasebox.language.word_states import WordEncoder
from phrasebox.progress import log

if TYPE_CHECKING:
    from phrasebox.training.aligned.model import Aligned, Inputs

_ENCODER = "A folder from `train aligned`, or a VisualBERT or LXMERT by hub name or folder."


def probe(
    dataset: Annotated[Path, typer.Argument(help="A data set with boxed phrases.")],
    models: Annotated[list[str], typer.Option("--model", metavar="NAME", help=f"{_ENCODER} Repeatable.")],
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write layers.png and heat-map.png here.")] = None,
    linear: Annotated[
        Path | None, typer.Option(metavar="DATASET", help="Also fit a linear probe, on this set's train split.")
    ] = None,
    example: Annotated[int, typer.Option(metavar="N", min=1, help="The caption that the heat map shows.")] = 1,
    split: Annotated[str, typer.Option(metavar="NAME", help="The split to measure on.")] = "val",
    max_photos: options.MaxPhotos = None,
    features: Features = None,
    labels: Labels = None,
    photos: options.Photos = None,
    as_json: options.AsJson = False,
    speed: options.Speed = "balanced",
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Measure the grounding in each layer of a vision-and-language encoder. Needs the train extra."""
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


def transfer(
    task: Annotated[str, typer.Argument(help="retrieval, snli-ve or vqa.")],
    dataset: Annotated[Path, typer.Argument(help="For retrieval a data set with captions; else the task's folder.")],
    model: Annotated[str, typer.Option(metavar="NAME", help=_ENCODER)],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For checkpoints. The same command resumes a run.")],
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="An encoder to compare with, such as MODEL/pretrained.")
    ] = None,
    preset: Preset = "cpu",
    steps: Steps = None,
    split: Annotated[str, typer.Option(metavar="NAME", help="The split to train on.")] = "train",
    test_split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The split to measure on.  [default: test; val for vqa]")
    ] = None,
    max_photos: options.MaxPhotos = None,
    max_test_photos: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Retrieval's time grows with its square.")
    ] = None,
    features: Features = None,
    labels: Labels = None,
    photos: options.Photos = None,
    as_json: options.AsJson = False,
    seed: Seed = 0,
    speed: options.Speed = "balanced",
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Fine-tune an encoder for another task, to see what alignment costs or gains there. Needs the train extra."""
    compute = start_training(device, threads)
    from phrasebox.training.aligned import transfer as tasks
    from phrasebox.training.aligned.model import Inputs
    from phrasebox.training.aligned.presets import PRESETS

    check_choice("task", task, tasks.TASKS)
    check_choice("preset", preset, PRESETS)
    recipe = PRESETS[preset].with_steps(transfer=steps or None, retrieval=steps or None)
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
