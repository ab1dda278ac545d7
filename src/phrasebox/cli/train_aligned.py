"""`phrasebox train aligned`."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.cli.train import report, start_training
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.grounders.loading import open_finder
from phrasebox.language.word_states import WordEncoder

_steps = partial(options.count, type=click.IntRange(min=0))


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
@options.features
@options.labels
@options.max_photos
@options.train_split
@options.val_split
@options.val
@options.photos
@options.photo_column
@options.caption_column
@options.seed
@options.speed
@options.device
@options.threads
def aligned(
    dataset: Path,
    out: Path,
    preset: str,
    model: str | None,
    architecture: str,
    objectives: str,
    alpha: tuple[float, ...],
    steps: int | None,
    pretrain_steps: int | None,
    agreement_steps: int | None,
    label_words: bool | None,
    detector: bool | None,
    supervised: bool,
    features: Path | None,
    labels: Path | None,
    max_photos: int | None,
    split: str,
    val_split: str | None,
    val: Path | None,
    photos: Path | None,
    photo_column: str | None,
    caption_column: str | None,
    seed: int,
    speed: str,
    device: str,
    threads: int | None,
) -> None:
    """Train the aligned embeddings grounder on captions alone.

    DATASET holds photos with captions, in any form that `label` takes.
    """
    compute = start_training(device, threads)
    import torch

    from phrasebox.datasets.formats import read_dataset
    from phrasebox.labelling.rows import open_input
    from phrasebox.networks.aligned.network import OBJECTIVES
    from phrasebox.networks.aligned.settings import ARCHITECTURES
    from phrasebox.training.aligned import train
    from phrasebox.training.aligned.captions import hold_out, read_captions
    from phrasebox.training.aligned.extraction import boxed_cases
    from phrasebox.training.aligned.model import Inputs, open_aligned
    from phrasebox.training.aligned.presets import PRESETS
    from phrasebox.training.aligned.regions import common_nouns
    from phrasebox.training.checkpoint import check_out_folder
    from phrasebox.training.splits import boxed_val, val_part, without

    check_choice("preset", preset, PRESETS)
    check_choice("architecture", architecture, ARCHITECTURES)
    chosen = tuple(dict.fromkeys(name.strip().lower() for name in objectives.split(",")))
    for name in chosen:
        check_choice("objective", name, OBJECTIVES)
    recipe = PRESETS[preset]
    start = replace(
        recipe.start,
        architecture=architecture,
        label_words=recipe.start.label_words if label_words is None else label_words,
    )
    check_out_folder(out)
    names = {"photo": photo_column, "caption": caption_column}
    captions = read_captions(
        open_input(dataset, captions=True, split=split, photos=photos, names=names), not features, max_photos
    )
    find = cache(lambda: open_finder(WordEncoder(compute), compute))
    torch.manual_seed(seed)
    encoder = open_aligned(
        model or recipe.checkpoint,
        Inputs(compute, speed, features, labels),
        start,
        lambda: common_nouns([" ".join(own.words) for own in captions], find),
    )
    recipe = replace(recipe, objectives=chosen, alphas=alpha or recipe.alphas)
    recipe = replace(recipe, with_detector=recipe.with_detector if detector is None else detector).with_steps(
        pretraining=0 if pretrain_steps is None and encoder.has_seen_regions else pretrain_steps,
        alignment=steps,
        agreement=agreement_steps,
        supervision=steps or None,
    )

    checked_on = read_dataset(val, val_split or "val", photos) if val else None
    if supervised:
        boxed = read_dataset(dataset, split, photos)
        checked_on = checked_on or val_part(boxed, dataset, val_split, photos)
        cases = boxed_cases(without(boxed, checked_on), encoder, max_photos)
        return report(out, train.train_on_boxes(encoder, cases, boxed_cases(checked_on, encoder), out, recipe, seed))
    if encoder.network.layout.supervised:
        raise PhraseboxError(f"{model}: is supervised, so it goes on only with --supervised")
    if checked_on := checked_on or boxed_val(dataset, val_split, photos):
        cases = boxed_cases(checked_on, encoder)
        held = {case.photo or case.photo_id for case in cases}
        captions = encoder.supply.readable(own for own in captions if (own.photo or own.photo_id) not in held)
    else:
        captions, cases = hold_out(encoder.supply.readable(captions), find())
    return report(out, train.train_on_captions(encoder, captions, cases, out, recipe, find, seed))
