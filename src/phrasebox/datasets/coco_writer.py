"""Labels as a COCO file, or as a COCO folder with its photos."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from phrasebox.datasets.coco_fields import ID_OFFSET
from phrasebox.datasets.images import copy_photos
from phrasebox.datasets.labels import Detected, Labels, json_array, xywh
from phrasebox.datasets.video_frames import frame_fields
from phrasebox.datasets.walk import EXPORT_MARK
from phrasebox.files import write_lines
from phrasebox.progress import log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox


def val_file(out: Path) -> Path:
    return out.with_name(f"{out.stem}.val{out.suffix}")


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    info = {"description": labels.description} | labels.folder_fields | _id_offset(classes)
    for split, names in (labels.by_split(photos) if labels.val_apart else {"": list(photos)}).items():
        entries = [
            (name, {"file_name": labels.name_of(name)} | labels.photo_fields(name, photos[name].image_digest))
            for name in names
        ]
        _write_file(val_file(out) if split == "val" else out, info, classes, _numbered(entries, labels, photos))


def write_folder(labels: Labels, out: Path) -> None:
    """COCO's own layout: `annotations/instances_train.json` with its photos in `train/`, and likewise for val."""
    classes, photos = labels.by_photo()
    info = {"description": labels.description} | _id_offset(classes)
    for split, names in labels.by_split(photos).items():
        copies = copy_photos(labels, names, out / split)
        entries = [(name, {"file_name": copy.name} | frame_fields(labels.name_of(name))) for name, copy in copies]
        _write_file(out / "annotations" / f"instances_{split}.json", info, classes, _numbered(entries, labels, photos))
        _link_for_cvat(out, split)


def _link_for_cvat(out: Path, split: str) -> None:
    """CVAT wants the photos in `images/`, so they are linked there. EXPORT_MARK keeps us from listing them twice."""
    (out / "images").mkdir(exist_ok=True)
    (out / "images" / EXPORT_MARK).touch()
    with suppress(OSError):  # On a disk without links, it still gets the annotations.
        (out / "images" / split).symlink_to(Path("..", split), target_is_directory=True)


def _id_offset(classes: list[ObjectClass]) -> dict[str, Any]:
    """To CVAT, category 0 is no label, and to torchvision's detectors it is the background."""
    if all(category.id for category in classes):
        return {}
    log.info("COCO's categories count from 1, so each has its class's id plus 1")
    return {ID_OFFSET: 1}


def _numbered(
    entries: list[tuple[str, dict[str, Any]]], labels: Labels, photos: dict[str, Detected]
) -> list[tuple[dict[str, Any], Detected]]:
    """Pairs of an entry of `images` and its photo. A data set's ids are kept, since results files refer to them."""
    ids = [labels.image_ids.get(name) for name, _ in entries]
    if len(set(ids)) < len(ids) or not all(isinstance(number, int) for number in ids):
        ids = list(range(1, len(ids) + 1))
    return [
        ({"id": number} | fields | {"width": photos[name].width, "height": photos[name].height}, photos[name])
        for number, (name, fields) in zip(ids, entries, strict=True)
    ]


def _write_file(
    out: Path, info: dict[str, Any], classes: list[ObjectClass], photos: list[tuple[dict[str, Any], Detected]]
) -> None:
    ids = {category.name: category.id + info.get(ID_OFFSET, 0) for category in classes}
    annotations = (
        annotation_of(image["id"], one) | {"category_id": ids[name], "iscrowd": is_crowd}
        for image, photo in photos
        for is_crowd, things in enumerate((photo.instances, photo.crowds))
        for name, one in things
    )
    categories = [ObjectClass(name, number) for name, number in ids.items()]
    write_lines(out, file_text(info, categories, (image for image, _ in photos), annotations))


def annotation_of(image_id: int, one: ScoredBox) -> dict[str, Any]:
    """A mask that came as polygons stays so. Any other is run lengths, since COCO's polygons can have no hole."""
    bbox, mask = xywh(one.box), one.compact_mask
    fields = {"image_id": image_id, "bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "iscrowd": 0, "score": one.score}
    if mask:
        is_drawn = mask.shape and not isinstance(mask.shape, str)
        fields |= {"area": mask.area, "segmentation": mask.shape if is_drawn else mask.to_dict()}
    return fields


def file_text(
    info: dict[str, Any], classes: list[ObjectClass], images: Iterator[Any], annotations: Iterator[Any]
) -> Iterator[str]:
    yield f'{{"info": {json.dumps(info)}, "licenses": [], "categories": '
    yield from json_array({"id": category.id, "name": category.name, "supercategory": ""} for category in classes)
    yield ', "images": '
    yield from json_array(images)
    yield ', "annotations": '
    # From 1, because pycocotools takes a match with annotation 0 for no match.
    yield from json_array({"id": number} | fields for number, fields in enumerate(annotations, start=1))
    yield "}\n"
