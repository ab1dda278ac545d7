"""A data set's annotations in the shape of results, which is what the writers take."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from phrasebox.datasets.class_names import renamed, with_stand_ins
from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.frames import UNKNOWN_FRAME, has_same_shape, header_of
from phrasebox.datasets.labels import Labels, Record, marked_phrase, result_of_classes
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.datasets.results import without_stale_mask
from phrasebox.datasets.splits import UNSPLIT, USUAL_SPLITS, usual_name
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut, counted, log
from phrasebox.values.boxes import Box, as_box
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, ScoredBox
from phrasebox.values.instances import Instances

Size = tuple[int, int]


def as_labels(datasets: Sequence[Dataset], needs_photos: bool) -> Labels:
    """The splits of one data set together. Boxes are in pixels of the photos, and photos are named by their paths."""
    datasets = list(map(_with_distinct_names, datasets))
    if len({bool(dataset.classes) for dataset in datasets}) > 1:
        raise PhraseboxError("some splits have classes, and others captions; --split chooses one")
    classes = {category.name: category for category in _all_classes(datasets)}
    folder = PhotoFolder(None, [Path(os.path.commonpath([part.photo_folder.resolve() for part in datasets]))])
    records, sizes, left_out = [], {}, LeftOut()
    splits: dict[str, str] = {}
    image_ids: dict[str, int | str | None] = {}
    crowds: dict[str, list[tuple[str, ScoredBox]]] = defaultdict(list)
    for dataset in datasets:
        categories = {category.id: classes[category.name] for category in dataset.classes}
        for image, annotated, size in _on_photos(dataset, folder, needs_photos, left_out):
            example, sizes[image] = _scaled(annotated, size), (annotated.frame, size)
            split = usual_name(example.split or dataset.split)
            if splits.setdefault(image, split) != split:
                # VOC's trainval is meant to repeat train and val.
                left_out.add(f"photos of {split} that are in another split too", image, split in USUAL_SPLITS)
                continue
            result = _of_classes(example, categories, left_out) if classes else _of_caption(example, left_out)
            records.append(Record(image, result, example.image_digest))
            image_ids[image] = example.image_id
            for target in filter(lambda target: target.crowds_xyxy, example.targets):
                name = categories[target.class_id].name
                crowds[image] += [(name, one) for one in _scored(target.crowds, image, left_out)]
    if not records:
        raise PhraseboxError(f"{datasets[0].name}: no photo is left: {left_out}")
    left_out.warn(datasets[0].name)
    _warn_of_squashed(datasets[0].name, sizes)
    return Labels(
        lambda: iter(records),
        folder,
        splits={} if set(splits.values()) == {UNSPLIT} else splits,
        crowds=dict(crowds),
        names_folder=True,
        classes=tuple(classes.values()),
        image_ids=image_ids,
        are_photos_checked=True,
    )


def _on_photos(
    dataset: Dataset, folder: PhotoFolder, needs_photos: bool, left_out: LeftOut
) -> Iterator[tuple[str, Example, Size]]:
    """For each example that can be written: its photo's name in `folder`, the example, and the photo's size."""
    part, root = PhotoFolder(None, [dataset.photo_folder]), dataset.photo_folder.resolve()
    for example in dataset.examples:
        header = header_of(example.photo)
        if not header and (needs_photos or example.frame == UNKNOWN_FRAME):
            place = f"{example.photo_id} in {dataset.photo_folder}; --photos names another folder"
            left_out.add("records whose photo is missing or cannot be read", place)
            continue
        # No output can say that a class was not looked for, so it would count as absent.
        if example.unchecked and not dataset.is_federated:
            left_out.add("photos that were not checked for every class", example.photo_id)
            continue
        if example.unchecked:
            left_out.add("lists of the classes that a photo was checked for, so any without a box counts as absent")
        image = part.name_of(example.photo) if example.photo else example.photo_id
        size = header.upright_size if header else example.frame
        yield image if root == folder.path else folder.name_of(root / image), example, size


def _warn_of_squashed(name: str, sizes: dict[str, tuple[Size, Size]]) -> None:
    """`sizes` are each photo's frame and its own size."""
    if squashed := [image for image, pair in sizes.items() if not has_same_shape(*pair)]:
        frame, size = sizes[squashed[0]]
        log.warning(
            f"{name}: {counted(len(squashed), 'photo is', 'photos are')} of another shape than annotated, and taken "
            f"to be squashed, such as {squashed[0]} from {frame[0]}×{frame[1]} to {size[0]}×{size[1]}"
        )


def _with_distinct_names(dataset: Dataset) -> Dataset:
    """The writers tell classes apart by name."""
    names = [category.name for category in dataset.classes]
    is_distinct = len(set(names)) == len(names) and all(map(str.strip, names))
    return dataset if is_distinct else renamed(dataset, with_stand_ins(dataset.classes))


def _all_classes(datasets: Sequence[Dataset]) -> list[ObjectClass]:
    """Where the splits number their classes differently, they are numbered anew."""
    classes = list(dict.fromkeys(category for dataset in datasets for category in dataset.classes))
    names = list(dict.fromkeys(category.name for category in classes))
    if len(names) == len(classes) == len({category.id for category in classes}):
        return classes
    return [ObjectClass(name, number) for number, name in enumerate(names)]


def _scaled(example: Example, size: Size) -> Example:
    def scaled(box: Box) -> Box:
        return as_box((np.array(box) * (size * 2) / (example.frame * 2)).round(2))

    targets = (target.moved(scaled, lambda mask: mask.resized(size)) for target in example.targets)
    return replace(example, frame=size, targets=tuple(targets))


def _of_classes(example: Example, categories: dict[int | None, ObjectClass], left_out: LeftOut) -> Grounding:
    """With only the classes that the photo holds. `categories` are by the ids of the example's own split."""
    held = {categories[one.class_id]: _scored(one.instances, example.photo_id, left_out) for one in example.targets}
    classes = sorted(held, key=lambda category: category.id or 0)
    return result_of_classes(example.frame, classes, {category.name: held[category] for category in classes})


def _of_caption(example: Example, left_out: LeftOut) -> Grounding:
    """A phrase that is merely unlabelled is left out, since in a result it would count as absent."""
    phrases = []
    for target in example.targets:
        if target.boxes_xyxy or target.absent:
            instances = _scored(target.instances, example.photo_id, left_out)
            phrases.append(marked_phrase(example.caption, target.span, "".join(target.types[:1]), instances, None))
        else:
            left_out.add("phrases that nobody drew a box for", repr(example.caption[slice(*target.span)]))
    return Grounding("", *example.frame, example.caption, 0 if phrases else None, tuple(phrases), ())


def _scored(marked: Instances, image: str, left_out: LeftOut) -> tuple[ScoredBox, ...]:
    rows = zip_longest(marked.boxes_xyxy, marked.scores.tolist(), marked.masks)
    instances = (ScoredBox(as_box(box), score, compact_mask=mask) for box, score, mask in rows)
    return tuple(without_stale_mask(one, image, left_out) for one in instances)
