"""Photos in which every object is boxed."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from behaviour_cases.case import Picture
from phrasebox.values.boxes import Box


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
