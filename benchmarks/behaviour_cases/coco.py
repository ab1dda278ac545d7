"""Photos in which every object is boxed, and crops of the objects that stand alone."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from behaviour_cases.case import Picture
from phrasebox.values.boxes import Box, intersection

_BACKDROPS = {"dining table", "bed", "couch"}
_LEAST_SIDE = 70


@dataclass(frozen=True)
class Boxed:
    picture: Picture
    boxes: dict[str, list[Box]]
    """By class, as fractions of the photo."""
    has_crowd: bool
    size: tuple[int, int]


def read_boxed(annotations: Path, photos: Path) -> tuple[list[Boxed], dict[str, str]]:
    """The photos of a COCO file, and each class's family."""
    content = json.loads(annotations.read_text())
    names = {category["id"]: category["name"] for category in content["categories"]}
    things = defaultdict(list)
    for thing in content["annotations"]:
        things[thing["image_id"]].append(thing)
    boxed = []
    for image in content["images"]:
        boxes, size = defaultdict(list), (image["width"], image["height"]) * 2
        for thing in things[image["id"]]:
            left, top, width, height = thing["bbox"]
            boxes[names[thing["category_id"]]].append(tuple(np.divide([left, top, left + width, top + height], size)))
        picture = Picture(f"{photos.parent.name}/{image['file_name']}", photos / image["file_name"])
        boxed.append(Boxed(picture, dict(boxes), any(thing.get("iscrowd") for thing in things[image["id"]]), size[:2]))
    return boxed, {category["name"]: category.get("supercategory", "") for category in content["categories"]}


def lone_crops(photos: list[Boxed]) -> dict[str, list[Image.Image]]:
    """By class, the large objects that the photo's edge hardly cuts, with little of any other in their box."""
    crops = defaultdict(list)
    for photo in photos:
        with Image.open(photo.picture.source) as image:
            things = [(name, box) for name, boxes in photo.boxes.items() for box in boxes if name not in _BACKDROPS]
            all_xyxy = np.reshape([box for _, box in things], (-1, 4))
            for name, box in things:
                pixels_xyxy = np.multiply(box, image.size * 2)
                sides = np.subtract(box[2:], box[:2]) * photo.size  # The file may be a squashed copy.
                covered = np.sort(intersection(np.array(box), all_xyxy))
                is_clear = covered[:-1].sum() < 0.15 * covered[-1]
                is_whole = (np.abs(np.subtract(box, [0, 0, 1, 1])) < 0.004).sum() <= (name != "person")
                is_large = (pixels_xyxy[2:] - pixels_xyxy[:2]).min() >= _LEAST_SIDE
                if is_clear and is_whole and is_large and sides.max() < 2 * sides.min():
                    crop = image.convert("RGB").crop(tuple(pixels_xyxy.round()))
                    crops[name].append(crop.resize(tuple(sides.astype(int))))
    return dict(crops)
