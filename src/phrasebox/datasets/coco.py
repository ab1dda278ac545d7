"""COCO detection files, LVIS's and COCO captions, alone or in a data set's folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from phrasebox.datasets import coco_fields
from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.coco_fields import ID_OFFSET, IMAGE_FIELDS, info_of, is_lvis, is_set, unchecked_classes
from phrasebox.datasets.example import Dataset, Example, Thing, box_from_xywh, detection_example
from phrasebox.datasets.frames import UNKNOWN_FRAME, frame_of, made_upright, without_turned_photos
from phrasebox.datasets.photos import FOLDER_FIELDS, PhotoFolder
from phrasebox.datasets.results import with_photo_fields
from phrasebox.datasets.splits import are_other_splits
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_score, checked_text, reading
from phrasebox.progress import LeftOut, counted, log
from phrasebox.values.boxes import Box, around_rotated, as_box
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.masks import Mask

_LABEL_STUDIO_FILE, _FIFTYONE_FILE = "result.json", "labels.json"
_ANNOTATION_FIELDS = coco_fields.ANNOTATION_FIELDS | {"ignore"}


def files_in(folder: Path) -> dict[str, Path]:
    """By split, as COCO and CVAT lay them out, or Roboflow, or Label Studio."""
    files = {path.stem.removeprefix("instances_"): path for path in folder.glob("annotations/instances_?*.json")}
    files = files or {path.parent.name: path for path in folder.glob("*/_annotations.coco.json")}
    return files or ({"default": folder / _LABEL_STUDIO_FILE} if (folder / _LABEL_STUDIO_FILE).is_file() else {})


def photo_folder(path: Path, content: dict[str, Any], photos: Path | None) -> PhotoFolder:
    above, usual = path.absolute().parent.parent, []
    if path.absolute().parent.name == "annotations":
        splits = (path.stem.partition("_")[2] or path.stem, path.stem.rpartition("_")[2])
        usual = [*(base / split for split in splits for base in (above, above / "images")), above / "images"]
        usual = [above] if is_lvis(content) else usual  # Its names start with COCO's folders.
    elif path.name == _FIFTYONE_FILE and not any(map(info_of(content).get, FOLDER_FIELDS)):
        usual = [path.parent / "data"] if (path.parent / "data").is_dir() else []
    return PhotoFolder.of_file(path, photos, *usual, fields=info_of(content))


def images_with_annotations(path: Path, content: dict[str, Any]) -> Iterator[tuple[str, Any, list[Any]]]:
    """For each image, in the order of the ids: its place for messages, its entry, and its annotations."""
    with reading(path):
        images = {image["id"]: image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise PhraseboxError("two images have the same id")
        ids, annotations = sorted(images), list(content["annotations"])
    by_image = defaultdict(list)
    for number, annotation in enumerate(annotations):
        with reading(f"{path}, annotation {number}"):
            if annotation["image_id"] not in images:
                raise PhraseboxError(f"no image has the id {annotation['image_id']!r}")
            by_image[annotation["image_id"]].append(annotation)
    return ((f"{path}, image {image_id}", images[image_id], by_image[image_id]) for image_id in ids)


def without_parent(categories: list[Any], used_ids: Collection[int]) -> list[Any]:
    """Roboflow's first category names the project: it is the others' supercategory, or has the name of one of them."""
    if len(categories) < 2 or not all(isinstance(category, dict) for category in categories):
        return categories
    first, *others = categories
    if first.get("id") != 0 or 0 in used_ids or first.get("supercategory", "none") != "none":
        return categories
    name = str(first.get("name")).lower()
    is_parent = any(name == str(other.get(key)).lower() for other in others for key in ("supercategory", "name"))
    return others if is_parent else categories


def read(path: Path, content: dict[str, Any], split: str, photos: Path | None) -> Dataset:
    folder, left_out, is_federated = photo_folder(path, content, photos), LeftOut(), is_lvis(content)
    with reading(path):
        coco_fields.count_file_fields(content, left_out)
        offset = _whole_number(info_of(content).get(ID_OFFSET, 0))
        by_id = _classes(content, offset, left_out)
        boxed_ids = {by_id[marked["category_id"]].id for marked in content["annotations"] if _has_place(marked)}
        if content["annotations"] and not boxed_ids:
            raise PhraseboxError("no annotation has a bbox or a segmentation")
        tool = coco_fields.tool_that_flags_run_lengths(content)
        image_fields = coco_fields.image_fields(content).union(coco_fields.LVIS_FIELDS if is_federated else ())
    is_uploaded = path.name == _LABEL_STUDIO_FILE or info_of(content).get("contributor") == "Label Studio"
    file_split = "" if photos else path.stem.rpartition("_")[2]
    examples, unflagged_count, all_ids = [], 0, frozenset(category.id or 0 for category in by_id.values())
    for place, image, annotations in images_with_annotations(path, content):
        with reading(place):
            name = _photo_name(image, image_fields, left_out)
            photo = folder.find_upload(name) if is_uploaded else folder.find(name)
            if photo and are_other_splits(file_split, photo.parent.name) and folder.is_elsewhere(name, photo):
                photo = None
            frame = frame_of(image.get("width"), image.get("height"), photo)
            things, unflagged = _things(annotations, by_id, frame, tool, place, left_out)
            unflagged_count += unflagged
            held = {thing.category.id or 0 for thing in things}
            # A label without a box leaves its class unchecked here, except for a tag like "empty" that never has one.
            unboxed = {by_id[marked["category_id"]].id or 0 for marked in annotations} & boxed_ids
            unchecked = unchecked_classes(image, held, all_ids) if is_federated else frozenset(unboxed - held)
            example = with_photo_fields(detection_example(name, photo, frame, things), image)
            examples.append(replace(example, image_id=image["id"], unchecked=unchecked))
    if unflagged_count:
        log.info(
            f"{path}: {tool} sets iscrowd to mean run lengths, so {counted(unflagged_count, 'mask is', 'masks are')} "
            'read as one thing each; "ignore": 1 marks a real crowd'
        )
    dataset = Dataset(path.name, split, tuple(examples), folder.path, tuple(by_id.values()), left_out)
    return on_photos(replace(dataset, is_federated=is_federated, category_id_offset=offset), content)


def _things(
    annotations: list[Any],
    classes: dict[Any, ObjectClass],
    frame: tuple[int, int],
    tool: str | None,
    place: str,
    left_out: LeftOut,
) -> tuple[list[Thing], int]:
    """One photo's things, and how many of them have `iscrowd` but are read as single instances."""
    things, unflagged_count = [], 0
    for marked in annotations:
        left_out.add_fields("annotations", marked, _ANNOTATION_FIELDS)
        if one := instance_of(marked, frame, place, left_out):
            is_crowd = coco_fields.is_crowd(marked, one.compact_mask, tool)
            unflagged_count += is_set(marked, "iscrowd") and not is_crowd
            left_out.add("the field 'ignore' of annotations, which are crowds", count=is_set(marked, "ignore"))
            things.append(Thing(classes[marked["category_id"]], one, is_crowd))
    return things, unflagged_count


def on_photos(dataset: Dataset, content: dict[str, Any]) -> Dataset:
    """Our own files always give the upright size, so in them a swapped size means that the photo was turned since."""
    return without_turned_photos(dataset) if coco_fields.is_ours(content) else made_upright(dataset)


def _classes(content: dict[str, Any], offset: int, left_out: LeftOut) -> dict[Any, ObjectClass]:
    """By their ids as the file spells them."""
    used = {annotation["category_id"] for annotation in content["annotations"]}
    categories = without_parent(content["categories"], used)
    parents = [first["name"] for first in content["categories"][: len(content["categories"]) - len(categories)]]
    coco_fields.count_category_fields(categories, parents, left_out)
    used_names, by_id = {category["name"] for category in categories if category["id"] in used}, {}
    for category in categories:
        if category["id"] in by_id:
            raise PhraseboxError(f"two categories have the id {category['id']!r}")
        if category["id"] in used or category["name"] not in used_names:
            by_id[category["id"]] = ObjectClass(class_name(category["name"]), _whole_number(category["id"]) - offset)
        else:
            left_out.add("unused categories with another's name", repr(category["name"]))
    if unknown := used - by_id.keys():
        raise PhraseboxError(f"no category has the id {unknown.pop()!r}")
    return by_id


def _photo_name(image: dict[str, Any], known: frozenset[str], left_out: LeftOut) -> str:
    """LVIS names a photo only by the end of its address, as in "val2017/000000000007.jpg"."""
    if "file_name" in image or "coco_url" not in image:
        left_out.add_fields("images", image, known)
        return checked_text(image["file_name"], "file_name")
    left_out.add_fields("images", image, known | {"coco_url"})
    return "/".join(unquote(urlsplit(checked_text(image["coco_url"], "coco_url")).path).strip("/").split("/")[-2:])


def _whole_number(value: Any) -> int:
    """A file that went through a table or a script may have 3.0 or "3"."""
    if float(value) != int(value):
        raise PhraseboxError(f"the id {value!r} is not a whole number")
    return int(value)


def _has_place(marked: dict[str, Any]) -> bool:
    return bool(marked.get("bbox") or marked.get("segmentation"))


def instance_of(marked: dict[str, Any], frame: tuple[int, int], place: str, left_out: LeftOut) -> ScoredBox | None:
    """None for a label of the whole photo. Many jobs need only the boxes, so a bad mask does not stop them."""
    mask = None
    with left_out.on_fault("masks that cannot be read"), reading(place):
        mask = mask_of(marked, frame)
    if not mask and not marked.get("bbox"):
        left_out.add("annotations without a box", place)
        return None
    # CVAT turns only a rectangle, and gives it as it was before. An outline is always where the thing is.
    attributes = marked.get("attributes") or {}
    attributes = attributes if isinstance(attributes, dict) else {"attributes": attributes}
    left_out.add_fields("annotations' attributes", attributes, () if mask else ("rotation",))
    degrees = 0 if mask else float(attributes.get("rotation") or 0)
    box = around_rotated(box_of(marked, mask), degrees)
    return ScoredBox(box, checked_score(marked.get("score")), compact_mask=mask)


def box_of(marked: dict[str, Any], mask: Mask | None) -> Box:
    return as_box(mask.extent) if mask and not marked.get("bbox") else box_from_xywh(marked["bbox"])


def mask_of(marked: dict[str, Any], frame: tuple[int, int]) -> Mask | None:
    """Tools that draw only boxes leave `segmentation` out, or empty."""
    shape = marked.get("segmentation")
    if isinstance(shape, dict) and shape:
        mask = Mask.from_dict(shape)
        if mask.size != frame:
            raise PhraseboxError(f"a mask is {mask.width}×{mask.height}, and its image {frame[0]}×{frame[1]}")
        return mask
    if not shape or not any(shape) or frame == UNKNOWN_FRAME:
        return None
    return Mask.of_polygons(shape if isinstance(shape[0], list) else [shape], frame)


def read_captions(path: Path, content: dict[str, Any], split: str, photos: Path | None) -> Dataset:
    folder, examples, left_out = photo_folder(path, content, photos), [], LeftOut()
    coco_fields.count_file_fields(content, left_out)
    for place, image, annotations in images_with_annotations(path, content):
        with reading(place):
            name = _photo_name(image, IMAGE_FIELDS, left_out)
            photo = folder.find(name)
            blank = Example(name, photo, frame_of(image.get("width"), image.get("height"), photo), "", ())
            left_out.add("photos without a caption", name, not annotations)
            for annotation in annotations:
                left_out.add_fields("annotations", annotation, ("id", "image_id", "caption"))
                caption = checked_text(annotation["caption"], "caption")
                examples.append(with_photo_fields(replace(blank, caption=caption), image))
    return Dataset(path.name, split, tuple(examples), folder.path, left_out=left_out)
