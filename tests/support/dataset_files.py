"""Small data sets as other tools write them, and a plain view of what is read from one."""

import json

import numpy as np
from PIL import Image

from phrasebox.datasets.formats import read_as_written, read_dataset

BOX = [12, 8, 30, 24]
"""On a photo of 60 × 40."""
YOLO_LINE = "0 0.35 0.4 0.3 0.4"
RECTANGLE = {"x": 20, "y": 20, "width": 30, "height": 40, "rectanglelabels": ["cup"]}
PHOTO, SIDEWAYS = "a photo", "a sideways photo"


def write_photo(path, size=(60, 40), orientation=1, level=128):
    """`size` is the upright one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    kind = "JPEG" if path.suffix == ".jfif" else None
    Image.new("RGB", size[::-1] if orientation >= 5 else size, (level,) * 3).save(path, kind, exif=exif.tobytes())
    return path


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content in (PHOTO, SIDEWAYS):
            write_photo(path, orientation=6 if content == SIDEWAYS else 1)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder


def coco(name="a.jpg", size=(60, 40), categories=({"id": 1, "name": "cup"},), bbox=(12, 8, 18, 16), **more):
    return {
        "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": categories,
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": bbox, **more}],
    }


def voc(name="a.jpg", size=(60, 40), more=""):
    return (
        f"<annotation><filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>cup</name>{more}<bndbox><xmin>13</xmin><ymin>9</ymin><xmax>30</xmax><ymax>24</ymax></bndbox>"
        "</object></annotation>"
    )


def task(image, rectangles=(RECTANGLE,), **more):
    return {"data": {"image": image}, "annotations": [{"result": [{"value": one} for one in rectangles]}], **more}


def by_split(path):
    """The file names of each split's photos."""
    parts = read_as_written(path, None, None)
    return {part.split: [one.photo and one.photo.name for one in part.examples] for part in parts}


def only_target(path):
    ((target,),) = (example.targets for example in read_dataset(path, None).examples)
    return target


def contents(path, split=None, photos=None):
    """The classes' names, and for each example its photo's file name, frame and boxes by class."""
    dataset = read_dataset(path, split, photos)
    return [category.name for category in dataset.classes], [
        (
            example.photo and example.photo.name,
            example.frame,
            {example.caption[slice(*one.span)]: np.round(one.boxes_xyxy, 1).tolist() for one in example.targets},
        )
        for example in dataset.examples
    ]
