"""`phrasebox teach`."""

from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import table
from phrasebox.progress import log

_model = options.name("--model", default="graph", help="The model to start from: graph, similarity, or a folder.")


@click.command()
@click.argument("datasets", metavar="DATASET...", type=options.PATH, nargs=-1, required=True)
@options.folder("--out", required=True, help="Where the model goes. Give it as --model too, to teach it more.")
@options.flag("--overwrite", help="Replace another model that was taught in --out.")
@options.file("--classes", help="Learn only these classes, with their ids, synonyms and thresholds.")
@options.flag("--tile", help="Also look at tiles, for small things. The model then does so by itself.")
@options.name("--split", default="train", help="The split to learn from, where there are several.")
@options.photos
@options.loader_of(_model, options.speed, options.device, options.threads)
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
