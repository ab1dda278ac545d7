"""COCO detection files and COCO captions, alone or in a data set's folder."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from phrasebox.datasets.example import (
    Dataset,
    Example,
    MissingSplit,
    Thing,
    box_from_xywh,
    checked_frame,
    detection_example,
)
from phrasebox.datasets.labels import Labels, json_array, xywh
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.errors import PhraseboxError
from phrasebox.files import reading, write_lines
from phrasebox.language.checks import checked_text
from phrasebox.values.boxes import Box
from phrasebox.values.classes import ObjectClass, checked_classes

# COCO's own layout, then CVAT's, Roboflow's and Label Studio's.
_LAYOUTS = ("annotations/instances_{split}*.json", "{split}*/_annotations.coco.json")
_UNSPLIT = ("annotations/instances_default.json", "result.json")


def is_folder(path: Path) -> bool:
    return any(any(path.glob(layout.format(split="?"))) for layout in (*_LAYOUTS, *_UNSPLIT))


def file_in(folder: Path, split: str) -> Path:
    for layout in (*_LAYOUTS, *_UNSPLIT):
        if split.isidentifier() and (files := sorted(folder.glob(layout.format(split=split)))):
            return files[-1]
    raise MissingSplit(f"{folder}: no split {split!r}: expected annotations/instances_{split}.json or the like")


def photo_folder(path: Path, content: dict[str, Any], photos: Path | None) -> PhotoFolder:
    recorded = content["info"].get("photos") if isinstance(content.get("info"), dict) else None
    above, split = path.absolute().parent.parent, path.stem.rpartition("_")[2]
    usual = (
        [above / split, above / "images" / split, above / "images"]
        if path.absolute().parent.name == "annotations"
        else []
    )
    return PhotoFolder.of_file(path, photos, *([Path(str(recorded))] if recorded else []), *usual)


def images_with_annotations(path: Path, content: dict[str, Any]) -> Iterator[tuple[str, Any, list[Any]]]:
    """Each image after the words that name its place, with its annotations. They come in the order of their ids."""
    with reading(path):
        images = {image["id"]: image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise PhraseboxError("two images have the same id")
        ids, annotations = sorted(images), list(content["annotations"])
    own = defaultdict(list)
    for number, annotation in enumerate(annotations):
        with reading(f"{path}, annotation {number}"):
            if annotation["image_id"] not in images:
                raise PhraseboxError(f"no image has the id {annotation['image_id']!r}")
            own[annotation["image_id"]].append(annotation)
    return ((f"{path}, image {image_id}", images[image_id], own[image_id]) for image_id in ids)


def read(path: Path, content: dict[str, Any], split: str, photos: Path | None) -> Dataset:
    folder = photo_folder(path, content, photos)
    with reading(path):
        # Roboflow repeats a name for the parent category, which holds nothing.
        used = {annotation["category_id"] for annotation in content["annotations"]}
        names = {category["name"] for category in content["categories"] if category["id"] in used}
        categories = [own for own in content["categories"] if own["id"] in used or own["name"] not in names]
        classes = {kind.id: kind for kind in checked_classes(ObjectClass(own["name"], own["id"]) for own in categories)}
        if unknown := used - classes.keys():
            raise PhraseboxError(f"no category has the id {unknown.pop()!r}")
    examples = []
    for place, image, annotations in images_with_annotations(path, content):
        with reading(place):
            name, frame = checked_text(image["file_name"], "file_name"), checked_frame(image["width"], image["height"])
            things = [
                Thing(classes[own["category_id"]], box_from_xywh(own["bbox"]), bool(own.get("iscrowd")))
                for own in annotations
            ]
            examples.append(replace(detection_example(name, folder.find(name), frame, things), image_id=image["id"]))
    return Dataset(path.name, split, tuple(examples), folder.path, tuple(classes.values()))


def read_captions(path: Path, content: dict[str, Any], split: str, photos: Path | None) -> Dataset:
    folder, examples = photo_folder(path, content, photos), []
    for place, image, annotations in images_with_annotations(path, content):
        with reading(place):
            name, frame = (
                checked_text(image["file_name"], "file_name"),
                checked_frame(image.get("width", 1), image.get("height", 1)),
            )
            photo = folder.find(name)
            examples += [
                Example(name, photo, frame, checked_text(own["caption"], "caption"), ()) for own in annotations
            ]
    return Dataset(path.name, split, tuple(examples), folder.path)


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    ids = {kind.name: kind.id for kind in classes}
    images = (
        {"id": number, "file_name": name, "width": own.width, "height": own.height}
        for number, (name, own) in enumerate(photos.items(), start=1)
    )
    annotations = (
        annotation_of(number, one.box, one.score) | {"category_id": ids[name]}
        for number, own in enumerate(photos.values(), start=1)
        for name, one in own.instances
    )
    write_lines(out, file_text(labels, classes, images, annotations))


def annotation_of(image_id: int, box_xyxy: Box, score: float) -> dict[str, Any]:
    bbox = xywh(box_xyxy)
    return {"image_id": image_id, "bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "iscrowd": 0, "score": score}


def file_text(
    labels: Labels, classes: list[ObjectClass], images: Iterator[Any], annotations: Iterator[Any]
) -> Iterator[str]:
    info = {"description": "Model-labelled with phrasebox", "photos": str(labels.photos.path.absolute())}
    yield f'{{"info": {json.dumps(info)}, "licenses": [], "categories": '
    yield from json_array({"id": kind.id, "name": kind.name, "supercategory": ""} for kind in classes)
    yield ', "images": '
    yield from json_array(images)
    yield ', "annotations": '
    # From 1, because pycocotools takes a match with annotation 0 for no match.
    yield from json_array({"id": number} | own for number, own in enumerate(annotations, start=1))
    yield "}\n"
