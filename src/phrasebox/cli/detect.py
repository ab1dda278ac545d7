"""`phrasebox detect`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from phrasebox.cli import one_photo, options
from phrasebox.cli.one_photo import BOX_HEADING, Images, box_cell, photo_path
from phrasebox.cli.terminal import printable, table
from phrasebox.errors import PhraseboxError
from phrasebox.loading import taught_classes
from phrasebox.model import Model, check_options
from phrasebox.progress import log
from phrasebox.values.classes import ObjectClass, checked_classes, examples_of
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo, open_photo


@click.command()
@click.argument("photo")
@click.argument("classes", metavar="[CLASS]...", nargs=-1)
@options.file("--classes", "class_file", help="A file of classes, which may have examples.")
@click.option(
    "--example",
    "examples",
    metavar="[PHOTO:]BOX",
    multiple=True,
    help="A box, left,top,right,bottom, around one such thing, by default in the same photo. Repeatable.",
)
@click.option("--counter-example", "counter_examples", metavar="[PHOTO:]BOX", multiple=True, help="One that is not.")
@one_photo.images
@options.as_json
@options.flag("--explain", help="Also say how each class is read.")
@options.share("--threshold", help="The least score of an instance.  [default: 0.25, or as taught]")
@options.tile
@options.loader
def detect(
    photo: str,
    classes: tuple[str, ...],
    class_file: Path | None,
    examples: tuple[str, ...],
    counter_examples: tuple[str, ...],
    images: Images,
    as_json: bool,
    explain: bool,
    threshold: float | None,
    tile: bool,
    loader: options.Loader,
) -> None:
    """Find every instance of each class in a photo.

    PHOTO is a path, or example:coffee, example:astronaut or example:cat. Each CLASS is a noun, or a description in
    quotes, such as "worker without a helmet". A taught model needs none, and nor does --example.
    """
    # All that can be checked at once is checked before the model loads.
    path = photo_path(photo)
    opened = open_photo(path)
    check_options(threshold)
    kinds = _asked(classes, class_file, examples, counter_examples, opened) or taught_classes(loader.model)
    if not kinds:
        raise click.UsageError("Missing argument 'CLASS...'.")
    images.check(1, path, *(one.photo.name for kind in kinds for shown in examples_of(kind) for one in shown))

    model = loader.load()
    if explain:
        log_readings(model, kinds)
    result = model.detect(opened, kinds, threshold=threshold, tile=tile, **images.needs)
    print(json.dumps(result.to_dict()) if as_json else _instance_table(result))
    images.write([result], opened)


def _asked(
    names: Sequence[str],
    class_file: Path | None,
    examples: Sequence[str],
    counter_examples: Sequence[str],
    photo: Photo,
) -> Sequence[ObjectClass]:
    if not (class_file or examples or counter_examples):
        return checked_classes(names) if names else ()
    from phrasebox.datasets.class_lists import parse_example, read_classes

    if class_file:
        if names or examples or counter_examples:
            raise PhraseboxError("--classes takes the place of CLASS and of --example; put those in the file")
        return read_classes(class_file, needs_english=False)
    if len(names) > 1 or not (names or examples):
        raise PhraseboxError("examples on the command line show one CLASS; for several, give a file with --classes")
    like, unlike = (
        [(photo_path(path) if path else photo, box) for path, box in map(parse_example, texts)]
        for texts in (examples, counter_examples)
    )
    return checked_classes([ObjectClass(names[0] if names else "example", examples=like, counter_examples=unlike)])


def log_readings(model: Model, classes: Sequence[ObjectClass]) -> None:
    for kind, reading in zip(classes, model.explain(classes), strict=True):
        log.info(printable(f"{kind.name} is read as: {reading}"))


def _instance_table(result: Grounding) -> str:
    rows = [("class", "score", BOX_HEADING)]
    for phrase in result.phrases:
        found = [(phrase.text, f"{instance.score:.2f}", box_cell(instance.box)) for instance in phrase.instances]
        rows += found or [(phrase.text, "", "absent")]
    return table(rows)
