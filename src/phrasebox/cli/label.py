"""`phrasebox label` and `phrasebox convert`."""

from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.grounders.pipeline import check_options
from phrasebox.language.checks import check_caption
from phrasebox.progress import log

_out = options.file("--out", metavar="PATH", required=True, help="The file to write; for yolo and pictures, a folder.")
_format = options.name(
    "--format",
    "format_name",
    help="jsonl, mdetr, coco, odvg, yolo, label-studio, csv or pictures.  [default: jsonl; csv for a .csv]",
)
_url_prefix = click.option("--url-prefix", metavar="URL", help="For label-studio: where the photos' folder is served.")


@click.command()
@click.argument("source", metavar="INPUT", type=options.PATH)
@_out
@_format
@options.file("--classes", help="Find every instance of these classes, in place of captions.")
@click.option("--caption", "captions", metavar="TEXT", multiple=True, help="Ground this in every photo. Repeatable.")
@options.tile
@options.threshold
@options.photos
@options.photo_column
@options.caption_column
@options.name("--split", default="val", help="The split of a data set.")
@_url_prefix
@options.flag("--overwrite", help="Drop earlier results, and replace the file.")
@click.option(
    "--ray",
    metavar="[ADDRESS]",
    is_flag=False,
    flag_value="local",
    help="Run on a Ray cluster; without an address, on this machine.",
)
@options.model
@options.speed
@options.device
@options.threads
@options.phrases
def label(
    source: Path,
    out: Path,
    format_name: str | None,
    classes: Path | None,
    captions: tuple[str, ...],
    tile: bool,
    threshold: float | None,
    photos: Path | None,
    photo_column: str | None,
    caption_column: str | None,
    split: str,
    url_prefix: str | None,
    overwrite: bool,
    ray: str | None,
    model: str,
    speed: str,
    device: str,
    threads: int | None,
    phrases: Path | None,
) -> None:
    """Label a whole collection.

    INPUT is a CSV, TSV or JSONL of photo and caption, a data set, or a folder of photos. The same command resumes a run
    that was stopped.
    """
    from phrasebox.datasets.class_lists import read_classes
    from phrasebox.labelling import run
    from phrasebox.labelling.exports import choose_format
    from phrasebox.labelling.rows import open_input
    from phrasebox.labelling.worker import LabelSettings

    if ray:
        require_extra("ray", "--ray")
    if classes and captions:
        raise PhraseboxError("give --classes or --caption, not both")
    check_options(threshold)
    for text in captions:
        check_caption(text)
    output = run.Output(out, choose_format(format_name, out), url_prefix, overwrite)
    options.check_output(None if out.is_dir() else out, source, classes)
    if format_name in ("yolo", "pictures") and source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise PhraseboxError(f"{out}: lies inside {source}, so its photos would be labelled too; choose another --out")
    kinds = read_classes(classes) if classes else ()
    names = {"photo": photo_column, "caption": caption_column}
    opened = open_input(source, captions=not (kinds or captions), split=split, photos=photos, names=names)
    kinds = kinds or (() if captions else opened.classes)
    if tile and not kinds:
        raise PhraseboxError("--tile goes with --classes")
    run.label(
        opened,
        list(captions),
        LabelSettings(model, speed, device, threads, phrases, threshold, kinds, tile),
        output,
        ray,
    )


@click.command()
@click.argument("source", metavar="RUN", type=options.PATH)
@_out
@_format
@options.count("--least-certain", help="Only the N photos that most need a review.")
@options.photos
@_url_prefix
@options.flag("--overwrite", help="Replace the file if it exists.")
def convert(
    source: Path,
    out: Path,
    format_name: str | None,
    least_certain: int | None,
    photos: Path | None,
    url_prefix: str | None,
    overwrite: bool,
) -> None:
    """Write a finished run's results in another format.

    RUN is the output of `phrasebox label`.
    """
    from phrasebox.labelling import exports, run

    name = exports.choose_format(format_name, out)
    options.check_output(None if out.is_dir() else out, source)
    exports.check_replaceable(out, overwrite)
    with run.finished_run(source, photos, url_prefix) as labels:
        exports.export(exports.least_certain(labels, least_certain) if least_certain else labels, name, out)
    log.info(f"Wrote {out}")
