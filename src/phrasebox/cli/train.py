"""`phrasebox train`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from phrasebox.cli import options
from phrasebox.cli.terminal import printable
from phrasebox.errors import PhraseboxError, check_choice, require_extra
from phrasebox.runtime.session import Compute

Out = Annotated[Path, typer.Option(metavar="FOLDER", help="Where the model goes. The same command resumes a run.")]
Split = Annotated[str, typer.Option(metavar="NAME", help="The split to train on.")]
ValSplit = Annotated[str, typer.Option(metavar="NAME", help="The split that chooses the best weights.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, max=2**32, help="Fixes all that is random.")]


def graph(
    datasets: Annotated[list[Path], typer.Argument(help="One or more data sets with boxes. The first gives val.")],
    out: Out,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="cpu, or paper for the published sizes and schedule.")
    ] = "cpu",
    regions: Annotated[
        str, typer.Option(metavar="NAME", help="owlvit, or a ResNet's hub name such as microsoft/resnet-50.")
    ] = "owlvit",
    epochs: Annotated[
        float | None, typer.Option(metavar="N", help="Passes over the data.  [default: the preset's]")
    ] = None,
    max_photos: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use at most N photos of each set.")
    ] = None,
    split: Split = "train",
    val_split: ValSplit = "val",
    photos: options.Photos = None,
    seed: Seed = 0,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Train the context graph grounder on photos with boxed phrases."""
    compute = _start(device, threads)
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.training.graph import train_graph
    from phrasebox.training.graph_task import PRESETS

    check_choice("preset", preset, PRESETS)
    if epochs is not None and not 0 < epochs <= 10_000:
        raise PhraseboxError(f"--epochs must be above 0 and at most 10,000, not {epochs}")
    recipe = PRESETS[preset] if epochs is None else replace(PRESETS[preset], epochs=epochs)
    val = read_dataset(datasets[0], val_split, photos)
    train = [read_dataset(path, split, photos) for path in datasets]
    accuracy = train_graph(
        train, val, out, recipe=recipe, regions=regions, max_photos=max_photos, seed=seed, compute=compute
    )
    print(printable(f"{out}: accuracy {accuracy} on {val.name} {val_split}"))


def phrases(
    dataset: Annotated[Path, typer.Argument(help="Flickr30k Entities. Its photos are not needed.")],
    out: Out,
    epochs: Annotated[int, typer.Option(metavar="N", min=1, help="Passes over the data.")] = 4,
    max_captions: Annotated[int, typer.Option(metavar="N", min=1, help="Use at most N captions.")] = 60_000,
    split: Split = "train",
    val_split: ValSplit = "val",
    seed: Seed = 0,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Train the phrase finder on captions with marked phrases."""
    compute = _start(device, threads)
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.training.phrases import train_phrases

    val, train = read_dataset(dataset, val_split), read_dataset(dataset, split)
    figures = train_phrases(train, val, out, captions=max_captions, epochs=epochs, seed=seed, compute=compute)
    print(printable(f"{out}: exact-span F1 {figures['f1']:.1f} on {val.name} {val_split}"))


def _start(device: str, threads: int | None) -> Compute:
    require_extra("train", "training")
    compute = Compute.choose(device, threads)
    if device == "cpu":
        os.environ["ACCELERATE_USE_CPU"] = "true"
    if threads:
        import torch

        torch.set_num_threads(threads)
    return compute
