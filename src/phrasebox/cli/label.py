"""`phrasebox label` and `phrasebox convert`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from phrasebox.cli import options
from phrasebox.cli.ground import log_readings
from phrasebox.errors import PhraseboxError
from phrasebox.loading import taught_classes
from phrasebox.progress import log

if TYPE_CHECKING:
    from phrasebox.labelling.exports import Output


def _checked_output(
    out: Path | None, format_name: str | None, url_prefix: str | None, overwrite: bool, val_share: float | None
) -> "Output | None":
    from phrasebox.labelling.exports import Output

    usual = "csv" if out and out.suffix.lower() == ".csv" else "jsonl"
    return Output(out, format_name or usual, url_prefix, overwrite, val_share) if out else None


def _output(*, required: bool, overwrite_help: str) -> options.Decorator:
    names = "jsonl, mdetr, coco, odvg, yolo, voc, labelme, label-studio or csv; as images: pictures, cutouts or blurred"
    out_help = "The file to write; for yolo, voc, labelme and images, a folder."
    return options.group(
        "output",
        _checked_output,
        options.file("--out", metavar="PATH", required=required, help=out_help),
        options.name("--format", "format_name", help=f"{names}.  [default: jsonl; csv for a .csv]"),
        options.share("--val-share", help="For yolo, coco, voc and labelme: put this share of the photos in val."),
        click.option("--url-prefix", metavar="URL", help="For label-studio: where the photos' folder is served."),
        options.flag("--overwrite", help=overwrite_help),
    )


@click.command()
@click.argument("source", metavar="INPUT", type=options.PATH)
@_output(required=False, overwrite_help="Drop earlier results, and replace the file.")
@options.file("--classes", help="Find every instance of these classes, in place of captions.")
@click.option("--caption", "captions", metavar="TEXT", multiple=True, help="Ground this in every photo. Repeatable.")
@options.flag("--explain", help="Only say how each class is read, and label nothing.")
@options.tile
@options.masks
@options.threshold
@options.photos
@options.exclude
@options.every
@options.photo_column
@options.caption_column
@options.split
@options.ray
@options.loader_with_phrases
def label(
    source: Path,
    output: "Output | None",
    classes: Path | None,
    captions: tuple[str, ...],
    explain: bool,
    tile: bool,
    masks: bool,
    threshold: float | None,
    photos: Path | None,
    exclude: tuple[str, ...],
    every: float | None,
    photo_column: str | None,
    caption_column: str | None,
    split: str | None,
    ray: str | None,
    loader: options.Loader,
) -> None:
    """Label a whole collection.

    INPUT is a CSV, TSV or JSONL of photo and caption, a data set, a folder of photos and videos, or one video. The same
    command resumes a run that was stopped.
    """
    from phrasebox.datasets.class_lists import read_classes
    from phrasebox.datasets.photos import has_videos
    from phrasebox.labelling import run
    from phrasebox.labelling.exports import VIDEOS_NOT_BLURRED
    from phrasebox.labelling.rows import open_input
    from phrasebox.labelling.worker import LabelSettings

    if output is None and not explain:
        raise click.UsageError("Missing option '--out'.")
    taught = tuple(taught_classes(loader.model))
    categories = read_classes(classes, needs_english=not taught) if classes else () if captions else taught
    settings = LabelSettings(**asdict(loader), threshold=threshold, classes=categories, tile=tile)
    run.check_request(captions, settings, ray)
    names = {"photo": photo_column, "caption": caption_column}
    opened = open_input(
        source,
        captions=not (categories or captions),
        split=split,
        photos=photos,
        names=names,
        exclude=exclude,
        takes_videos=True,
        every=every,
    )
    categories = categories or (() if captions else opened.classes)
    if explain:
        if not categories:
            raise PhraseboxError("--explain goes with --classes")
        log_readings(loader.load(), categories)
    elif output:
        _check_out(output.path, source, classes)
        masks, high_recall = masks or output.needs_masks, output.format == "blurred"
        settings = replace(settings, classes=categories, masks=masks, high_recall=high_recall)
        if high_recall and every is None and source.is_dir() and has_videos(source):
            log.warning(VIDEOS_NOT_BLURRED)  # With frames, the export says so.
        run.label(opened, captions, settings, output, ray)


@click.command()
@click.argument("source", metavar="INPUT", type=options.PATH)
@_output(required=True, overwrite_help="Replace the file, or a folder that phrasebox exported.")
@options.name("--split", help="The split of a data set.  [default: all]")
@options.count("--least-certain", help="Only the N photos that most need a review.")
@click.option(
    "--masks/--no-masks", default=None, help="Give each box a mask, or drop all masks.  [default: keep those there are]"
)
@options.photos
@options.loader_of(options.speed, options.device, options.threads)
def convert(
    source: Path,
    output: "Output",
    split: str | None,
    least_certain: int | None,
    masks: bool | None,
    photos: Path | None,
    loader: options.Loader,
) -> None:
    """Write a run's results, or a data set, in another format.

    INPUT is the output of `phrasebox label`, or any data set that `phrasebox evaluate` reads.
    """
    from phrasebox.labelling import convert

    _check_out(output.path, source)
    convert.convert(source, output, split, photos, least_certain, masks, loader.load)


def _check_out(out: Path, *inputs: Path | None) -> None:
    (options.check_not_input if out.is_dir() else options.check_output)(out, *inputs)
