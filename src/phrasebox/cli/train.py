"""`phrasebox train` and `phrasebox teach`."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.errors import require_extra
from phrasebox.progress import log
from phrasebox.runtime.session import Compute

if TYPE_CHECKING:
    from phrasebox.training.aligned.model import Inputs
    from phrasebox.training.splits import Splits

_steps = partial(options.count, type=click.IntRange(min=0))
_base = options.model_option(help="The model to start from: graph, graph-open, similarity, or a folder.")


def _start_training(device: str, threads: int | None) -> Compute:
    require_extra("train", "training")
    import torch
    from accelerate import PartialState

    compute = Compute.choose(device, threads)
    # Accelerate joins several processes on CPUs only when it is told that there is no other device.
    if compute.only_cpu or not torch.accelerator.is_available():
        os.environ["ACCELERATE_USE_CPU"] = "true"
    if not PartialState(cpu=os.environ.get("ACCELERATE_USE_CPU") == "true").is_main_process:
        log.setLevel(logging.ERROR)
    if threads:
        torch.set_num_threads(threads)
    return compute


def _splits(split: str, val_split: str | None, val: Path | None, photos: Path | None) -> "Splits":
    from phrasebox.training.splits import Splits

    return Splits(split, val_split, val, photos)


def _inputs(features: Path | None, labels: Path | None, speed: str, device: str, threads: int | None) -> "Inputs":
    compute = _start_training(device, threads)
    from phrasebox.training.aligned.model import Inputs

    return Inputs(compute, speed, features, labels)


_val = options.file("--val", metavar="DATASET", help="Take val from this data set.")
_features = options.file("--features", help="Regions from a bottom-up-attention TSV file.")
_labels = options.file("--labels", help="The names of that file's label numbers.")
_compute = options.group("compute", _start_training, options.device, options.threads)
with_splits = options.group("splits", _splits, options.train_split, options.val_split, _val, options.photos)
with_inputs = options.group("inputs", _inputs, _features, _labels, options.speed, options.device, options.threads)


@click.command()
@click.argument("datasets", metavar="DATASET...", type=options.PATH, nargs=-1, required=True)
@options.model_out
@options.model_option(help="The model to start from: graph, graph-open, or a folder.")
@options.flag("--from-scratch", help="Start from random weights. It takes thousands of photos.")
@options.name("--preset", help="From scratch: cpu, or paper for the published sizes and schedule.")
@options.name("--regions", help="From scratch: owlvit, or a ResNet's hub name such as microsoft/resnet-50.")
@options.count("--epochs", type=float, help="Passes over the data.  [default: by the preset or the data's size]")
@options.max_photos
@with_splits
@options.seed
@_compute
def graph(
    datasets: tuple[Path, ...],
    out: Path,
    model: str,
    from_scratch: bool,
    preset: str | None,
    regions: str | None,
    epochs: float | None,
    max_photos: int | None,
    splits: "Splits",
    seed: int,
    compute: Compute,
) -> None:
    """Fine-tune the graph model on boxes, or train it from scratch.

    Each DATASET holds photos with boxed phrases or classes. The first gives val.
    """
    from phrasebox.training.checkpoint import claimed
    from phrasebox.training.context_graph.train import OWLVIT, Job, choose_start, train_graph

    start, recipe = choose_start(model, from_scratch=from_scratch or bool(regions), preset=preset, epochs=epochs)
    with claimed(out):
        train = [splits.read_train(path) for path in datasets]
        job = Job(out, recipe, compute, regions or OWLVIT, start, max_photos, seed)
        figures = train_graph(train, splits.read_val(train[0], datasets[0]), job)
    report(out, figures)


@click.command()
@click.argument("dataset", type=options.PATH)
@options.model_out
@options.count("--epochs", default=4, help="Passes over the data.")
@options.count("--max-captions", "captions", default=60_000, help="Use at most N captions.")
@options.train_split
@options.val_split
@options.seed
@_compute
def phrases(dataset: Path, out: Path, split: str, val_split: str | None, **settings: Any) -> None:
    """Train the phrase finder on captions with marked phrases.

    DATASET is Flickr30k Entities. Its photos are not needed.
    """
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.training.checkpoint import claimed
    from phrasebox.training.phrase_finder.train import train_phrases

    val, train = read_dataset(dataset, val_split or "val"), read_dataset(dataset, split)
    with claimed(out):
        figures = train_phrases(train, val, out, **settings)
    report(out, [f"Exact-span F1 {figures['f1']:.1f} on {val.name} ({val.split})"])


def report(out: Path, figures: list[str]) -> None:
    from accelerate import PartialState

    PartialState().print(*map(printable, figures), sep="\n")
    log.info(f"Wrote {out}")
    PartialState().destroy_process_group()


@click.command()
@click.argument("dataset", type=options.PATH)
@options.model_out
@options.aligned_preset
@options.name("--model", help="A BERT, VisualBERT or LXMERT by hub name or folder, or an aligned model.")
@options.name(
    "--architecture", default="visualbert", help="From a BERT: visualbert, uniter, vl-bert, vilbert or lxmert."
)
@click.option(
    "--objectives", metavar="LIST", default="mlm,mrm,olp,bao", help="Any of mlm, mrm, olp, bao, mrr, mrc, itm and ot."
)
@click.option(
    "--alpha", metavar="X", type=click.FloatRange(0, 1000), multiple=True, help="A weight of bao to try. Repeatable."
)
@_steps("--steps", help="Steps of training.  [default: the preset's]")
@_steps("--pretrain-steps", help="Steps of mlm and itm first.  [default: the preset's, for a BERT]")
@_steps("--agreement-steps", help="Steps on the detector's own matches last.  [default: the preset's]")
@click.option(
    "--label-words/--no-label-words",
    default=None,
    help="Add its labels' words to a region's input.  [default: with cpu]",
)
@click.option(
    "--detector/--no-detector", default=None, help="Add the detector's score to the encoder's.  [default: with cpu]"
)
@options.flag("--supervised", help="Train a linear head on the data set's boxes.")
@options.max_photos
@with_splits
@options.photo_column
@options.caption_column
@options.seed
@with_inputs
def aligned(
    dataset: Path,
    preset: str,
    architecture: str,
    objectives: str,
    alpha: tuple[float, ...],
    steps: int | None,
    agreement_steps: int | None,
    label_words: bool | None,
    detector: bool | None,
    photo_column: str | None,
    caption_column: str | None,
    **job_fields: Any,
) -> None:
    """Train the aligned embeddings grounder on captions alone.

    DATASET holds photos with captions, in any form that `label` takes.
    """
    from phrasebox.training.aligned.presets import choose_recipe
    from phrasebox.training.aligned.train import AlignedJob, train_aligned
    from phrasebox.training.checkpoint import claimed

    recipe = choose_recipe(preset, architecture, objectives, alphas=alpha, label_words=label_words, detector=detector)
    recipe = recipe.with_steps(alignment=steps, agreement=agreement_steps, supervision=steps or None)
    job = AlignedJob(recipe=recipe, columns={"photo": photo_column, "caption": caption_column}, **job_fields)
    with claimed(job.out):
        figures = train_aligned(dataset, job)
    report(job.out, figures)


@click.command()
@click.argument("datasets", metavar="DATASET...", type=options.PATH, nargs=-1, required=True)
@options.folder("--out", required=True, help="Where the model goes. Give it as --model too, to teach it more.")
@options.flag("--overwrite", help="Replace another model that was taught in --out.")
@options.file("--classes", help="Learn only these classes, with their ids, synonyms and thresholds.")
@options.flag("--tile", help="Also look at tiles, for small things. The model then does so by itself.")
@options.name("--split", default="train", help="The split to learn from, where there are several.")
@options.photos
@options.loader_of(_base, options.detector, options.speed, options.device, options.threads)
def teach(
    datasets: tuple[Path, ...],
    out: Path,
    overwrite: bool,
    classes: Path | None,
    tile: bool,
    split: str,
    photos: Path | None,
    loader: options.Loader,
) -> None:
    """Learn your own classes from a few photos with boxes.

    Each DATASET holds photos in which every thing of its classes is boxed: COCO, YOLO, Pascal VOC, Label Studio or our
    JSONL. Ten photos are a good start.
    """
    from phrasebox.datasets.class_lists import read_classes
    from phrasebox.teaching.job import claimed, read_checked, teach_labelled
    from phrasebox.teaching.lesson import report_notes, report_rows

    with claimed(out, loader.model, overwrite=overwrite):
        given = read_checked(datasets, read_classes(classes, needs_english=False) if classes else None, split, photos)
        lesson = teach_labelled(given, out, loader.load(), tile)
    print(table(report_rows(lesson.classes)), *report_notes(lesson.classes, lesson.photos), sep="\n")
    log.info(f"Wrote {out}")
