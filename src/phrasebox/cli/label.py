"""`phrasebox label` and `phrasebox convert`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.grounders.loading import DEFAULT_MODEL
from phrasebox.grounders.pipeline import check_options
from phrasebox.language.checks import check_caption
from phrasebox.progress import log

Out = Annotated[Path, typer.Option(metavar="PATH", help="The file to write; for yolo and pictures, the folder.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help="jsonl, mdetr, coco, odvg, yolo, label-studio, csv or pictures.  [default: jsonl; csv for a .csv]",
    ),
]
UrlPrefix = Annotated[
    str | None, typer.Option(metavar="URL", help="For label-studio: where the photos' folder is served.")
]


def label(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A CSV, TSV or JSONL of photo and caption, a data set, or a folder.")
    ],
    out: Out,
    format_name: Format = None,
    classes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Find every instance of these classes, in place of captions.")
    ] = None,
    caption: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Ground this in every photo. Repeatable.")
    ] = None,
    tile: options.Tile = False,
    threshold: options.Threshold = None,
    photos: options.Photos = None,
    photo_column: options.PhotoColumn = None,
    caption_column: options.CaptionColumn = None,
    split: Annotated[str, typer.Option(metavar="NAME", help="The split of a data set.")] = "val",
    url_prefix: UrlPrefix = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Drop earlier results, and replace the file.")] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Run on a Ray cluster; without an address, on this machine.")
    ] = None,
    model: options.ModelName = DEFAULT_MODEL,
    speed: options.Speed = "balanced",
    device: options.Device = "auto",
    threads: options.Threads = None,
    phrases: options.Phrases = None,
) -> None:
    """Label a whole collection. The same command resumes a run that was stopped."""
    from phrasebox.datasets.class_lists import read_classes
    from phrasebox.labelling import run
    from phrasebox.labelling.exports import choose_format
    from phrasebox.labelling.rows import open_input
    from phrasebox.labelling.worker import Settings

    if ray:
        require_extra("ray", "--ray")
    if classes and caption:
        raise PhraseboxError("give --classes or --caption, not both")
    check_options(threshold)
    for text in caption or ():
        check_caption(text)
    output = run.Output(out, choose_format(format_name, out), url_prefix, overwrite)
    options.check_output(None if out.is_dir() else out, source, classes)
    if format_name in ("yolo", "pictures") and source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise PhraseboxError(f"{out}: lies inside {source}, so its photos would be labelled too; choose another --out")
    kinds = read_classes(classes) if classes else ()
    names = {"photo": photo_column, "caption": caption_column}
    opened = open_input(source, captions=not (kinds or caption), split=split, photos=photos, names=names)
    kinds = kinds or (() if caption else opened.classes)
    if tile and not kinds:
        raise PhraseboxError("--tile goes with --classes")
    run.label(
        opened, caption or [], Settings(model, speed, device, threads, phrases, threshold, kinds, tile), output, ray
    )


def convert(
    source: Annotated[Path, typer.Argument(metavar="RUN", help="The output of a finished `phrasebox label`.")],
    out: Out,
    format_name: Format = None,
    least_certain: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the N photos that most need a review.")
    ] = None,
    photos: options.Photos = None,
    url_prefix: UrlPrefix = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a finished run's results in another format."""
    from phrasebox.labelling import exports, run

    name = exports.choose_format(format_name, out)
    options.check_output(None if out.is_dir() else out, source)
    exports.check_replaceable(out, overwrite)
    with run.finished_run(source, photos, url_prefix) as labels:
        exports.export(exports.least_certain(labels, least_certain) if least_certain else labels, name, out)
    log.info(f"Wrote {out}")


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare `--ray` is given its default here."""
    completed = []
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        is_bare = argument == "--ray" and not re.fullmatch(r"auto|local|(\w+://)?[\w.\[\]:-]+:\d+", following)
        completed.append("--ray=local" if is_bare else argument)
    return completed
