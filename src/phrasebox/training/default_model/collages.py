"""Crops of photos, and collages of pasted ones, on which the number of things and their boxes are known exactly.

The learned NMS trains on crops from one half of the photos, and the behaviour benchmark reports on the other half.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from phrasebox.encoders.source import RegionSource
from phrasebox.runtime.batches import batched
from phrasebox.training.default_model.samples import Samples, coco_id, with_article
from phrasebox.values.boxes import Box, as_box, intersection, iou
from phrasebox.values.photo import open_photo
from phrasebox.values.probability import sigmoid

Item = TypeVar("Item")
Crops = dict[str, list[Image.Image]]
"""By class."""
_BACKDROPS = {"dining table", "bed", "couch"}
_LEAST_SIDE = 70
_CELL = 200
_EMPTY_SIDES, _EMPTY_TRIES = (0.3, 0.6), 8


def is_tuning(photo: Path) -> bool:
    """Whether it is in the half that may be learned from."""
    return zlib.crc32(coco_id(photo).encode()) % 2 == 1


def pick(rng: np.random.Generator, items: Sequence[Item], count: int) -> list[Item]:
    return [items[index] for index in rng.permutation(len(items))[:count]]


def lone_crops(photos: Iterable[tuple[Path, tuple[int, int], Mapping[str, Iterable[Box]]]]) -> Crops:
    """The large objects that the photo's edge hardly cuts, with little of any other in their box.

    Each photo comes with the size that it was annotated at, and each class's boxes as fractions.
    """
    crops = defaultdict(list)
    for path, size, by_class in photos:
        with Image.open(path) as image:
            things = [(name, box) for name, boxes in by_class.items() for box in boxes if name not in _BACKDROPS]
            all_xyxy = np.reshape([box for _, box in things], (-1, 4))
            for name, box in things:
                pixels_xyxy = np.multiply(box, image.size * 2)
                sides = np.subtract(box[2:], box[:2]) * size  # The file may be a squashed copy.
                covered = np.sort(intersection(np.array(box), all_xyxy))
                is_clear = covered[:-1].sum() < 0.15 * covered[-1]
                is_whole = (np.abs(np.subtract(box, [0, 0, 1, 1])) < 0.004).sum() <= (name != "person")
                is_large = (pixels_xyxy[2:] - pixels_xyxy[:2]).min() >= _LEAST_SIDE
                if is_clear and is_whole and is_large and sides.max() < 2 * sides.min():
                    crop = image.convert("RGB").crop(as_box(pixels_xyxy.round()))
                    crops[name].append(crop.resize(tuple(sides.astype(int))))
    return dict(crops)


def empty_crop(path: Path, things_xyxy: np.ndarray, rng: np.random.Generator) -> Image.Image | None:
    """A part of a photo that none of its (N, 4) boxes touches, if a few tries find one: grass, a wall, the sky."""
    sides = rng.uniform(*_EMPTY_SIDES, (_EMPTY_TRIES, 2))
    corners = rng.random((_EMPTY_TRIES, 2)) * (1 - sides)
    tries_xyxy = np.hstack([corners, corners + sides])
    for box_xyxy in tries_xyxy[~intersection(tries_xyxy[:, None], things_xyxy).any(axis=1)][:1]:
        image = open_photo(path).decode()
        return image.crop(as_box((box_xyxy * (image.size * 2)).round()))
    return None


def pasted(crops: Sequence[Image.Image], columns: int, rng: np.random.Generator) -> tuple[Image.Image, list[Box]]:
    """The crops row by row, each a little off its cell's centre, and their boxes as fractions."""
    grid = np.array([columns, -(-len(crops) // columns)]) * _CELL
    size = np.maximum(grid, grid[::-1] * 0.6).astype(int)
    colour = tuple(rng.integers(120, 240) + rng.integers(-15, 15, 3))
    collage, boxes = Image.new("RGB", tuple(size), colour), []
    for number, whole in enumerate(crops):
        side = int(_CELL * rng.uniform(0.7, 0.9))
        crop = ImageOps.contain(whole, (side, side))
        cell = np.array(divmod(number, columns)[::-1]) * _CELL + (size - grid) // 2
        corner = (cell + (_CELL - np.array(crop.size)) * rng.uniform(0.25, 0.75, 2)).astype(int)
        collage.paste(crop, tuple(corner))
        boxes.append(as_box(np.concatenate([corner, corner + crop.size]) / np.tile(size, 2)))
    return collage, boxes


def recognisable(crops: Crops, classes: Sequence[str], source: RegionSource) -> Crops:
    """The crops that the detector by itself names rightly and scores at 0.1 or more.

    Many others are a fragment of a truck or the back of a chair, which nobody could count or place.
    """
    rng = np.random.default_rng(0)
    vectors = source.embed([f"a photo of {with_article(name)}" for name in classes])
    named = [(name, crop) for name, images in crops.items() for crop in images]
    named, kept = pick(rng, named, len(named)), defaultdict(list)
    for some in batched(named, 12):
        collage, boxes = pasted([crop for _, crop in some], 4, rng)
        regions = source.encode(open_photo(collage))
        scores = sigmoid(regions.logits(vectors))
        for (name, crop), box in zip(some, boxes, strict=True):
            best = (scores * (iou(np.array(box), regions.boxes_xyxy) >= 0.5)).max(axis=1)
            if classes[best.argmax()] == name and best.max() >= 0.1:
                kept[name].append(crop)
    return kept


def training_collages(samples: Samples) -> Iterator[tuple[Image.Image, dict[str, np.ndarray]]]:
    """Each collage, and each class's (I, 4) boxes on it."""
    photos = [*samples.photos("coco", "train"), *samples.photos("coco", "val")]
    photos += samples.photos("refcoco-more/refcoco/instances.json", None, images="refcoco-more/images")
    crops = lone_crops((one.path, one.examples[0].frame, one.class_boxes()) for one in photos if is_tuning(one.path))
    crops = recognisable(crops, list(samples.supercategories), samples.balanced)
    rng = np.random.default_rng(1)
    supercategories = {name: samples.supercategories[name] for name in sorted(crops) if len(crops[name]) >= 2}
    for names, columns in _layouts(supercategories, samples.scaled, rng) if supercategories else ():
        if names:  # A crop is used twice only where its class has too few.
            unused = {name: pick(rng, crops[name], len(names)) * len(names) for name in sorted(set(names))}
            collage, boxes = pasted([unused[name].pop() for name in names], columns, rng)
            yield collage, {name: np.array(boxes)[np.array(names) == name] for name in unused}


def _layouts(
    supercategories: Mapping[str, str], scaled: Callable[[int], int], rng: np.random.Generator
) -> Iterator[tuple[list[str], int]]:
    """The class in each cell of a collage, and its number of columns."""

    def unlike() -> list[str]:
        """Three classes, of different supercategories if there are that many."""
        names = {supercategories[name]: name for name in pick(rng, list(supercategories), len(supercategories))}
        return (3 * pick(rng, list(names.values()), 3))[:3]

    for number in range(scaled(72)):  # A row or a column of one class, with a stranger on every other collage.
        name, stranger = unlike()[:2]
        names = [name] * int(rng.integers(3, 7))
        if number % 2 and len(names) < 6:
            names.insert(int(rng.integers(len(names))), stranger)
        yield names, len(names) if number % 3 else 1
    for _ in range(scaled(50)):  # A grid of one class.
        rows, columns = int(rng.integers(2, 4)), int(rng.integers(2, 6))
        yield unlike()[:1] * rows * columns, columns
    for number in range(scaled(48)):  # Two or three different animals, or vehicles.
        wanted = "vehicle" if number % 3 == 2 else "animal"
        names = pick(rng, [name for name, above in supercategories.items() if above == wanted], 2 + number % 2)
        yield names, len(names)
    for number in range(scaled(72)):  # Three unlike things, or one between two of a class.
        first, second, third = unlike()
        yield [first, second, first if number % 2 else third], 1 if number % 4 == 3 else 3
