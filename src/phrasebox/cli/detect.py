"""`phrasebox detect`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.cli.one_photo import (
    BOX_HEADING,
    box_cell,
    check_edits,
    photo_path,
    picture_paths,
    write_edits,
    write_pictures,
)
from phrasebox.cli.terminal import printable, table
from phrasebox.grounders.pipeline import check_options
from phrasebox.model import load
from phrasebox.progress import log
from phrasebox.values.classes import checked_classes
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import open_photo


@click.command()
@click.argument("photo")
@click.argument("classes", metavar="CLASS...", nargs=-1, required=True)
@options.file("--draw", help="Write a picture.")
@options.masks
@options.cutouts
@options.blur
@options.as_json
@options.flag("--explain", help="Also say how each class is read.")
@click.option("--threshold", metavar="P", type=float, help="The least score of an instance.  [default: 0.25]")
@options.tile
@options.model
@options.speed
@options.device
@options.threads
def detect(
    photo: str,
    classes: tuple[str, ...],
    draw: Path | None,
    masks: bool,
    cutouts: Path | None,
    blur: Path | None,
    as_json: bool,
    explain: bool,
    threshold: float | None,
    tile: bool,
    model: str,
    speed: str,
    device: str,
    threads: int | None,
) -> None:
    """Find every instance of each class in a photo.

    PHOTO is a path, or example:coffee, example:astronaut or example:cat. Each CLASS is a noun, or a description in
    quotes, such as "worker without a helmet".
    """
    # All that can be checked at once is checked before the model loads.
    path = photo_path(photo)
    opened = open_photo(path)
    check_options(threshold)
    checked_classes(classes)
    pictures = picture_paths(draw, 1, path)
    check_edits(cutouts, blur, path)
    masks = masks or bool(cutouts or blur)

    loaded = load(model, speed=speed, device=device, threads=threads)
    if explain:
        log_readings(classes, loaded.explain(classes))
    result = loaded.detect(opened, classes, threshold=threshold, tile=tile, masks=masks)
    print(json.dumps(result.to_dict()) if as_json else _instance_table(result))
    write_pictures([result], pictures)
    write_edits([result], opened, cutouts, blur)


def log_readings(names: Sequence[str], readings: Sequence[str]) -> None:
    for name, reading in zip(names, readings, strict=True):
        log.info(printable(f"{name} is read as: {reading}"))


def _instance_table(result: Grounding) -> str:
    rows = [("class", "score", BOX_HEADING)]
    for phrase in result.phrases:
        found = [(phrase.text, f"{instance.score:.2f}", box_cell(instance.box)) for instance in phrase.instances]
        rows += found or [(phrase.text, "", "absent")]
    return table(rows)
