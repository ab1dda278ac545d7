"""`phrasebox search` and `phrasebox index`."""

import itertools
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from phrasebox.cli import options
from phrasebox.cli.one_photo import box_cell, check_picture, photo_path, save_picture
from phrasebox.cli.terminal import table
from phrasebox.files import EXAMPLE
from phrasebox.progress import Skipped, log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.photo import open_photo
from phrasebox.video.names import clock_time

if TYPE_CHECKING:
    from phrasebox.search.hits import Hit

_MOST_DRAWN = 100


@click.command()
@click.argument("folder", metavar="INDEX", type=options.PATH)
@click.argument("text", metavar="[TEXT|PHOTO]", required=False)
@click.option(
    "--example",
    "examples",
    metavar="PHOTO LEFT TOP RIGHT BOTTOM",
    type=(str, float, float, float, float),
    multiple=True,
    help="Look for things like the one in this box. Repeatable.",
)
@options.count("--top", help="The most photos to give.  [default: 20]")
@options.flag("--all", "every", help="Give every match, as a JSONL list that `label` takes.")
@options.share("--threshold", help="The least score of a hit. 0 gives the nearest in any case.")
@options.flag("--exhaustive", help="Check every photo that could be a hit, and not only a shortlist.")
@options.as_json
@options.file("--draw", help=f"Write a contact sheet of the first {_MOST_DRAWN}.")
@options.overwrite_picture
@options.model
@options.detector
@options.device
@options.threads
def search(
    folder: Path,
    text: str | None,
    examples: tuple[tuple[str, float, float, float, float], ...],
    top: int | None,
    every: bool,
    threshold: float | None,
    exhaustive: bool,
    as_json: bool,
    draw: Path | None,
    overwrite: bool,
    **opening: Any,
) -> None:
    """Find the photos of an index of which a text is true, or that are like a photo.

    TEXT is a sentence such as "two dogs but no people", or a class that the --model was taught. With --example it only
    names the thing, and may be left out. A video gives one hit for each run of like frames, and PHOTO may be a frame
    such as clip.mp4#t=1.5.
    """
    from phrasebox.search.index import DEFAULT_TOP, check_search, open_index

    if every and top:
        raise click.UsageError("Give --top or --all, not both.")
    shown = [(photo_path(one[0]), one[1:]) for one in examples]
    photo = photo_path(text) if text and _names_a_file(text) else None
    if photo and shown:
        raise click.UsageError("Give a whole PHOTO or --example, not both.")
    query = ObjectClass(text or "example", examples=shown) if shown else open_photo(photo) if photo else text
    if query is None:
        raise click.UsageError("Give TEXT, a PHOTO or --example.")
    top = None if every else top or DEFAULT_TOP
    check_search(query, top, threshold)
    if draw:
        check_picture(draw, *filter(None, [photo]), *(path for path, _ in shown), overwrite=overwrite)

    index = open_index(folder, **opening)
    hits = index.search(query, top=top, threshold=threshold, exhaustive=exhaustive)
    if as_json:
        print(json.dumps([hit.to_dict() for hit in hits]))
    elif hits:
        print("\n".join(map(_list_line, hits)) if every else _hit_table(hits))
    if hits.note:
        log.warning(hits.note)
    if draw and hits:
        options.check_output(draw, *(hit.path for hit in hits))
        _write_sheet(hits[:_MOST_DRAWN], draw)


def _names_a_file(text: str) -> bool:
    """A plain word such as "cat" stays a word, though a file may have that name."""
    from phrasebox.datasets.photos import is_photo_or_video_name

    is_path = bool(re.search(r"[./\\]", text)) and os.path.exists(text)  # noqa: PTH110 (it never raises)
    return is_path or is_photo_or_video_name(text) or text.startswith(EXAMPLE)


def _list_line(hit: "Hit") -> str:
    """The whole path, so that the list works wherever it is saved."""
    caption = {"caption": hit.grounding.caption} if hit.grounding.caption else {}
    times = {name: getattr(hit, name) for name in ("seconds", "start_seconds", "end_seconds") if hit.video}
    return json.dumps({"image": str(hit.photo), **caption, "score": hit.score, **times})


def _hit_table(hits: list["Hit"]) -> str:
    rows = [("score", "photo", "time", "run", "boxes (left top right bottom)")]
    for hit in hits:
        found = (phrase for phrase in hit.grounding.phrases if phrase.instances)
        boxes = (f"{phrase.text}: {', '.join(box_cell(one.box) for one in phrase.instances)}" for phrase in found)
        rows.append((f"{hit.score:.2f}", hit.image, *_time_cells(hit), "; ".join(boxes)))
    has_times, has_boxes = any(hit.video for hit in hits), any(hit.grounding.phrases for hit in hits)
    return table([tuple(itertools.compress(row, (True, True, has_times, has_times, has_boxes))) for row in rows])


def _time_cells(hit: "Hit") -> tuple[str, str]:
    if hit.seconds is None or hit.start_seconds is None or hit.end_seconds is None:
        return "", ""
    return clock_time(hit.seconds), f"{clock_time(hit.start_seconds)}-{clock_time(hit.end_seconds)}"


def _write_sheet(hits: list["Hit"], path: Path) -> None:
    from phrasebox.drawing.sheet import CELL_SIDE, Cell, draw_sheet
    from phrasebox.search.hits import photo_of

    cells, unread = [], Skipped("photos that cannot be shown")
    for rank, hit in enumerate(hits, start=1):
        thumbnail = None
        with unread.on_fault():
            thumbnail = photo_of(hit).thumbnail(CELL_SIDE)
        cells.append(Cell(thumbnail, hit.grounding, f"{rank}.  {hit.score:.2f}", hit.video or hit.image, hit.seconds))
    unread.report(is_any_left=unread.count < len(hits), otherwise="none of the photos can be shown")
    save_picture(draw_sheet(cells), path)


@click.command()
@click.argument("source", metavar="PHOTOS", type=options.PATH)
@options.folder("--out", metavar="INDEX", required=True, help="The index to make, or to bring up to date.")
@options.photos
@options.photo_column
@options.exclude
@options.every
@options.split
@options.flag("--overwrite", help="Start again, and index every photo anew.")
@options.ray
@options.name("--speed", help="accurate, balanced or fast: how closely it looks.  [default: the index's, or balanced]")
@options.device
@options.threads
def index(
    source: Path,
    out: Path,
    photos: Path | None,
    photo_column: str | None,
    exclude: tuple[str, ...],
    every: float | None,
    split: str | None,
    overwrite: bool,
    ray: str | None,
    speed: str | None,
    device: str,
    threads: int | None,
) -> None:
    """Index a collection for `phrasebox search`. The first use downloads 1.5 GB.

    PHOTOS is any input of `label`: a folder, a list, a data set or a video. The same command resumes a run that was
    stopped, and later takes in only the files that are new, changed or removed. A video that is in the index stays
    there without --every.
    """
    from phrasebox.search.indexing import index_photos
    from phrasebox.search.inputs import open_collection
    from phrasebox.search.worker import IndexSettings

    opened = open_collection(source, split=split, photos=photos, photo_column=photo_column, exclude=exclude)
    index_photos(opened, out, IndexSettings(speed or "", device, threads), ray, overwrite, exclude, every)
