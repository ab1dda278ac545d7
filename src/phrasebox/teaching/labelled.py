"""Photos with the boxes of their things, from data sets or from a caller's own lists."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.errors import PhraseboxError
from phrasebox.progress import Skipped, counted, log
from phrasebox.values.classes import ObjectClass, box_inside, checked_classes
from phrasebox.values.photo import Photo, PhotoSource, open_photo
from phrasebox.values.scene import Scene, layers_of

PathLike = str | os.PathLike[str]
Data = PathLike | Iterable[PathLike] | Iterable[tuple[PhotoSource | Scene, Mapping[str, ArrayLike]]]
# Each takes megabytes, or open files. Of later ones the photo is kept, and the scene store is asked.
_SCENES_KEPT = 100
_FORM = 'a pair (photo, {"class": [[left, top, right, bottom], ...]})'


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    """Classes go by their names in lower case, and boxes are (N, 4) fractions of the photo."""

    source: Path | Photo | Scene
    """A file is read each time that it is needed, so that thousands of photos take no memory."""
    digest: str
    boxes_xyxy: Mapping[str, np.ndarray]
    names: frozenset[str]
    """The classes that were looked for in it. Of any other it says nothing."""
    crowds_xyxy: Mapping[str, np.ndarray] = field(default_factory=dict)
    image_digest: str | None = None

    def count(self, name: str) -> int:
        return len(self.boxes_xyxy.get(name, ()))


@dataclass(frozen=True)
class Labelled:
    classes: Sequence[ObjectClass]
    photos: Sequence[LabelledPhoto]


def read_labelled(data: Data, split: str, photos: Path | None) -> Labelled:
    if isinstance(data, bytes | Mapping) or not isinstance(data, Iterable | os.PathLike):
        raise PhraseboxError(f"teach takes a data set's path, or a list in which each entry is a path or {_FORM}")
    entries: Iterator[Any] = iter([data] if isinstance(data, str | os.PathLike) else data)
    first = next(entries, None)
    if first is None:
        raise PhraseboxError("there is no photo to learn from")
    if not isinstance(first, str | os.PathLike):
        return _from_pairs(chain([first], entries))
    paths = [first, *entries]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise PhraseboxError("give the paths of data sets, or pairs of a photo and its boxes, but not both at once")
    return joined([from_dataset(read_dataset(Path(path), split, photos)) for path in paths])


def from_dataset(dataset: Dataset) -> Labelled:
    if not dataset.classes:
        raise PhraseboxError(f"{dataset.name} has captions and no classes; `phrasebox train graph` learns from those")
    examples = [example for group in dataset.by_photo() for example in group[:1]]
    if missing := dataset.photo_count - len(examples):
        log.warning(f"{dataset.name}: {missing:,} of its {dataset.photo_count:,} photos are missing, and are left out")
    names = {category.id: category.name.lower() for category in dataset.classes}
    photos, skipped, looked_for = [], Skipped("photos that cannot be read"), frozenset(names.values())
    for example in examples:
        with skipped.on_fault():
            photos.append(_from_example(example, names, looked_for))
    skipped.report(is_any_left=bool(photos), otherwise=f"none of the photos of {dataset.name} can be read")
    empty = [
        one.photo_id
        for one in examples
        for target in one.targets
        for box in target.boxes_xyxy
        if not len(_kept(one, [box]))
    ]
    if empty:
        boxes = counted(len(empty), "box", "boxes")
        log.warning(f"{dataset.name}: left out {boxes} of no area or outside the photo, the first in {empty[0]}")
    return Labelled(dataset.classes, photos)


def joined(parts: Sequence[Labelled]) -> Labelled:
    """Where a photo comes twice, its later boxes count. A class keeps its first id, unless another has that."""
    classes: dict[str, ObjectClass] = {}
    ids: set[int | None] = set()
    for category in (category for part in parts for category in part.classes):
        if category.name.lower() not in classes:
            free = category.id if category.id not in ids else 1 + max(filter(None, ids), default=0)
            classes[category.name.lower()] = replace(category, id=free)
            ids.add(free)
    photos: dict[str, LabelledPhoto] = {}
    for photo in (photo for part in parts for photo in part.photos):
        photos[photo.digest] = _corrected(photos[photo.digest], photo) if photo.digest in photos else photo
    return Labelled(list(classes.values()), list(photos.values()))


def has_box(category: ObjectClass, photos: Sequence[LabelledPhoto]) -> bool:
    return any(photo.count(category.name.lower()) for photo in photos)


def class_groups(
    classes: Sequence[ObjectClass], photos: Sequence[LabelledPhoto]
) -> list[tuple[list[ObjectClass], tuple[LabelledPhoto, ...]]]:
    """Classes with the photos in which they were looked for. In any other, a thing may be there without a box."""
    groups = defaultdict(list)
    for category in classes:
        if has_box(category, photos):
            groups[tuple(photo for photo in photos if category.name.lower() in photo.names)].append(category)
    return [(categories, theirs) for theirs, categories in groups.items()]


def _corrected(earlier: LabelledPhoto, later: LabelledPhoto) -> LabelledPhoto:
    def merged(old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: boxes for name, boxes in old.items() if name not in later.names} | dict(new)

    return replace(
        later,
        boxes_xyxy=merged(earlier.boxes_xyxy, later.boxes_xyxy),
        crowds_xyxy=merged(earlier.crowds_xyxy, later.crowds_xyxy),
        names=earlier.names | later.names,
    )


def _from_example(example: Example, names: Mapping[int | None, str], looked_for: frozenset[str]) -> LabelledPhoto:
    assert example.photo is not None
    if example.unchecked:  # What has no box there would be learned as background.
        looked_for = frozenset(name for class_id, name in names.items() if class_id not in example.unchecked)
    targets = [one for one in example.targets if names[one.class_id] in looked_for]
    boxes_xyxy = {names[one.class_id]: _kept(example, one.boxes_xyxy) for one in targets}
    crowds_xyxy = {names[one.class_id]: _kept(example, one.crowds_xyxy) for one in targets if one.crowds_xyxy}
    photo = open_photo(example.photo)
    return LabelledPhoto(example.photo, photo.digest, boxes_xyxy, looked_for, crowds_xyxy, photo.image_digest)


def _kept(example: Example, boxes_xyxy: ArrayLike) -> np.ndarray:
    inside = example.fractions(np.reshape(boxes_xyxy, (-1, 4))).clip(0, 1)
    return inside[(inside[:, 2:] > inside[:, :2]).all(axis=1)]


def _from_pairs(pairs: Iterable[Any]) -> Labelled:
    written: dict[str, str] = {}
    photos = []
    for number, pair in enumerate(pairs, start=1):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise PhraseboxError(f"entry {number} is not {_FORM}")
        try:
            photos.append(_from_pair(pair[0], pair[1], keeps_scene=number <= _SCENES_KEPT))
        except PhraseboxError as error:
            raise PhraseboxError(f"entry {number}: {error}") from None
        written |= {name.lower(): name for name in pair[1] if name.lower() not in written}
    names = frozenset(written)
    classes = checked_classes(written.values()) if written else ()
    return joined([Labelled(classes, [replace(photo, names=names) for photo in photos])])


def _from_pair(given: PhotoSource | Scene, by_name: Mapping[Any, Any], keeps_scene: bool) -> LabelledPhoto:
    photo = layers_of(given).pixels() if isinstance(given, Scene) else open_photo(given)
    boxes_xyxy = {}
    for category in checked_classes(list(by_name)) if by_name else ():
        if category.name not in by_name or not isinstance(boxes := by_name[category.name], Iterable):
            raise PhraseboxError(f"it is not {_FORM}")
        inside = np.array([box_inside(box, photo.width, photo.height) for box in boxes], np.float32).reshape(-1, 4)
        boxes_xyxy[category.name.lower()] = inside / np.array([photo.width, photo.height] * 2, np.float32)
    source: Path | Photo | Scene = given if isinstance(given, Scene) and keeps_scene else photo
    if isinstance(given, str | os.PathLike):
        source = Path(given)
    return LabelledPhoto(source, photo.digest, boxes_xyxy, frozenset(), image_digest=photo.image_digest)
