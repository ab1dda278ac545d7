"""Read a data set in any format, and account for what is left out."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

from phrasebox.datasets.class_names import renamed, warn_of_stand_ins, with_stand_ins
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.frames import has_changed, without_stale
from phrasebox.datasets.layouts import Layout, dedicated_layout, first_line, layout_of
from phrasebox.datasets.photos import PhotoFolder, found_elsewhere, mistaken_names
from phrasebox.datasets.splits import UNSPLIT, USUAL_SPLITS, of_split, usual_name
from phrasebox.errors import PhraseboxError
from phrasebox.files import reading
from phrasebox.progress import LeftOut, log

_KNOWN = (
    "Flickr30k Entities (Sentences/, Annotations/ and {split}.txt, or annotations.zip), RefCOCO (refs(unc).p and "
    "instances.json), YOLO (data.yaml, obj.data or classes.txt), Pascal VOC (XML files), LabelMe (JSON files), a COCO "
    "folder, a project of `phrasebox review`, or one file: COCO, CVAT's XML, MDETR, Label Studio, ODVG or our JSONL"
)


def read_dataset(path: Path, split: str | None, photos: Path | None = None) -> Dataset:
    """Without a `split` it is val, or the only one. `photos` is their folder, if not the format's usual one."""
    return find_dataset(path, split, photos) or _fail_as_unknown(path, split)


def find_dataset(
    path: Path, split: str | None, photos: Path | None = None, *, wants_all: bool = False
) -> Dataset | None:
    """As `read_dataset`, but None for what is in no known format. With `wants_all`, other splits count as left out."""
    layout = layout_of(path)
    if not layout or not (dataset := _read(path, layout, split, photos)):
        return None
    splits = {*layout.splits(), *(one.split for one in dataset.examples if one.split)} if wants_all else set()
    dataset = of_split(path, dataset, split)
    if others := sorted(name for name in splits if usual_name(name) != usual_name(dataset.split)):
        dataset.left_out.add(f"splits other than {dataset.split}, which --split chooses", others[0], len(others))
    _account_for(path, layout, [dataset])
    if not dataset.classes:
        return dataset
    classes = with_stand_ins(dataset.classes)
    warn_of_stand_ins(path, dataset.classes, classes)
    return renamed(dataset, classes)


def read_as_written(path: Path, split: str | None, photos: Path | None) -> list[Dataset]:
    """The split, or without one all of them, with the classes' names as the files have them."""
    layout = layout_of(path) or _fail_as_unknown(path, split)
    available: list[str | None] = []
    if not split:  # Where splits overlap, a photo goes to the first.
        available += sorted(layout.splits(), key=lambda name: usual_name(name) not in USUAL_SPLITS)
    datasets = [_read(path, layout, name, photos) or _fail_as_unknown(path, split) for name in available or [split]]
    _account_for(path, layout, datasets)
    return [dataset for dataset in datasets if dataset.examples]


def is_dataset(path: Path) -> bool:
    """Whether it is in a format that is read, and not a table or a folder of pictures."""
    return first_line(path)[0].startswith(("{", "[")) if path.is_file() else layout_of(path) is not None


def is_photo_folder(path: Path) -> bool:
    """Whether it is a plain folder of photos, with at most some labelling tool's files among them."""
    return path.is_dir() and dedicated_layout(path) is None


def _fail_as_unknown(path: Path, split: str | None) -> NoReturn:
    raise PhraseboxError(f"{path}: not a known data set. Expected {_KNOWN.format(split=split or 'val')}")


def _read(path: Path, layout: Layout, split: str | None, photos: Path | None) -> Dataset | None:
    dataset = layout.read(split, photos)
    if dataset is None:
        return None
    if dataset.classes:
        with reading(path):
            with_stand_ins(dataset.classes)  # Checks their ids and their number.
    is_changed = cache(has_changed)  # A photo has an example for each of its captions.
    return without_stale(_without_mistaken_photos(dataset), lambda one: is_changed(one.photo, one.image_digest))


def _account_for(path: Path, layout: Layout, datasets: list[Dataset]) -> None:
    """Warn once of all that the splits left out, or fail if that is everything."""
    left_out, seen = LeftOut(), set[Path | str]()
    for dataset in datasets:
        photos = {example.photo or example.photo_id for example in dataset.examples}
        if not photos or not photos <= seen:  # VOC's trainval only repeats train and val.
            left_out.update(dataset.left_out)
        seen |= photos
    layout.count_outside_splits(left_out)
    if not seen:
        cause = f"; left out: {left_out}" if left_out.counts else ""
        what = "has no usable photo" if datasets[0].split == UNSPLIT else f"split {datasets[0].split!r} is empty"
        raise PhraseboxError(f"{path}: {what}{cause}")
    for dataset in datasets:
        if not dataset.examples and not dataset.left_out.counts:
            left_out.add("empty splits", dataset.split)
    left_out.warn(path)


def _without_mistaken_photos(dataset: Dataset) -> Dataset:
    """Where two names lead to one file, the worse match counts as missing. It also warns of photos found elsewhere."""
    names = defaultdict(set)
    for example in dataset.examples:
        if example.photo:
            names[example.photo].add(example.photo_id)
    mistaken = {
        name for path, spellings in names.items() if len(spellings) > 1 for name in mistaken_names(spellings, path)
    }
    if mistaken:
        log.warning(
            f"{dataset.name}: {len(mistaken):,} photos count as missing, such as {min(mistaken)}: "
            "another name leads to the same file"
        )
    folder = PhotoFolder(None, [dataset.photo_folder])
    moved = {
        path: name
        for path, spellings in names.items()
        for name in spellings - mistaken
        if folder.is_elsewhere(name, path)
    }
    if moved:
        log.warning(f"{dataset.name}: {found_elsewhere(len(moved), *next(iter(moved.items())))}")
    examples = (replace(one, photo=None) if one.photo_id in mistaken else one for one in dataset.examples)
    return replace(dataset, examples=tuple(examples))
