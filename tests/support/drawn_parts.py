"""Drawn photos of three kinds of part on a mottled table, whose boxes are known exactly."""

import json

import numpy as np
from PIL import Image, ImageDraw

from tests.support.helpers import overlap

# The names say nothing of the looks, and the last is not even English.
DISC, CROSS, BLOCK = "zorblet", "quint", "部品"
SIZE = (480, 360)


def _draw(canvas, name, box):
    left, top, right, bottom = box
    third = (right - left) // 3
    if name == DISC:
        canvas.ellipse(box, "#c0392b", "#400000", 3)
        canvas.ellipse((left + third, top + third, right - third, bottom - third), "#f5d76e")
    elif name == CROSS:
        canvas.rectangle((left + third, top, right - third, bottom), "#1f4fa8")
        canvas.rectangle((left, top + third, right, bottom - third), "#1f4fa8")
    else:
        canvas.rectangle(box, "#2e8b57", "#103010", 4)


def drawn(seed, names=(DISC, DISC, DISC, CROSS, CROSS, BLOCK)):
    """A photo, and its boxes by class."""
    rng = np.random.default_rng(seed)
    photo = Image.fromarray(rng.integers(170, 215, (9, 12, 3), dtype=np.uint8)).resize(SIZE, Image.Resampling.BICUBIC)
    boxes = {}
    for name, cell in zip(names, rng.permutation(12), strict=False):
        side = int(rng.integers(60, 85))
        left, top = (int(120 * place + rng.integers(5, 115 - side)) for place in (cell % 4, cell // 4))
        boxes.setdefault(name, []).append([left, top, left + side, top + side])
        _draw(ImageDraw.Draw(photo), name, boxes[name][-1])
    return photo, boxes


def write_coco(folder, seeds, names=(DISC, CROSS, BLOCK)):
    """The photos hold every kind of part, and only `names` are labelled. Their ids are 10, 11 and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for seed in seeds:
        photo, boxes = drawn(seed)
        photo.save(folder / f"{seed}.png")
        images.append({"id": seed, "file_name": f"{seed}.png", "width": SIZE[0], "height": SIZE[1]})
        annotations += [
            {"image_id": seed, "category_id": 10 + number, "bbox": [left, top, right - left, bottom - top]}
            for number, name in enumerate(names)
            for left, top, right, bottom in boxes.get(name, ())
        ]
    categories = [{"id": 10 + number, "name": name} for number, name in enumerate(names)]
    (folder / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder / "labels.json"


def finds_exactly(phrase, boxes, least_overlap=0.7):
    found = [instance.box for instance in phrase.instances]
    return len(found) == len(boxes) and all(any(overlap(one, box) > least_overlap for one in found) for box in boxes)
