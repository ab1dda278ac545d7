"""CVAT's own XML, which it exports as "CVAT for images 1.1": one file, with its photos in `images/`."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from phrasebox.datasets.example import Dataset
from phrasebox.datasets.frames import frame_of
from phrasebox.datasets.photos import PhotoFolder, folded, photos_under
from phrasebox.datasets.shapes import NOTHING_BOXED, Drawing, Frame, Shape, count_fields, dataset_of, with_fields
from phrasebox.datasets.splits import UNSPLIT, choose_split
from phrasebox.datasets.walk import files_under, folders_in, inside
from phrasebox.errors import PhraseboxError
from phrasebox.files import parse_xml, read_bytes, reading
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import around_rotated, checked_box
from phrasebox.values.photo import MAX_PIXELS

_GEOMETRY = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "polygon": ("points",),
    "mask": ("rle", "left", "top", "width", "height"),
}
_SHAPE_KEYS = ("label", "source", "group_id", "keyframe", "rotation")
_IMAGE_KEYS = ("id", "name", "width", "height", "subset", "task_id", "job_id")
_START = re.compile(rb"(\s|[\x80-\xff]|<\?.*?\?>|<!--.*?-->)*+<annotations[\s>]", re.DOTALL)


class _Image(NamedTuple):
    """An <image>, with the file that holds it and that file's root."""

    file: Path
    root: ElementTree.Element
    image: ElementTree.Element


def recognises(path: Path) -> bool:
    return bool(_files(path))


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    parts, left_out, drawings = splits(path), LeftOut(), []
    chosen = choose_split(path, split, parts)
    top = _top(path)
    folder = PhotoFolder(photos, [inside(top, "images"), top])
    # A project has a folder for each subset, in which names repeat.
    prefix = f"{chosen}/" if folded(chosen) in {folded(one.name) for one in folders_in(folder.path)} else ""
    for file, _, image in parts[chosen]:
        with reading(f"{file}, image {image.get('name') or image.get('id')}"):
            name = image.attrib["name"]
            name = name if name.startswith(prefix) else prefix + name
            photo = folder.find(name)
            frame = frame_of(image.get("width"), image.get("height"), photo)
            shapes = _shapes(image, frame, left_out)
            count_fields(image.attrib, "images", left_out, _IMAGE_KEYS)
        if not shapes and any(one.tag != "tag" and one.get("outside") != "1" for one in image):
            left_out.add(NOTHING_BOXED, name)
        else:
            drawings.append(Drawing(name, photo, frame, shapes))
    names = (name for root in dict.fromkeys(one.root for one in parts[chosen]) for name in _listed_names(root))
    with reading(path):
        return dataset_of(path, split or chosen, drawings, names, folder.path, left_out)


def count_outside_splits(path: Path, left_out: LeftOut) -> None:
    frames = [one for part in splits(path).values() for one in part]
    for root, file in {one.root: one.file for one in frames}.items():
        left_out.add("tracks of a video", file.name, len(root.findall("track")))
    if path.is_dir():
        names = {folded(PurePosixPath(one.image.get("name", "").replace("\\", "/")).stem) for one in frames}
        for photo in photos_under(path):
            if folded(photo.stem) not in names:
                left_out.add("photos that the XML does not name", photo.relative_to(path))


def _files(path: Path) -> list[Path]:
    """CVAT writes annotations.xml, and Datumaro a file for each subset."""
    if path.is_dir():
        files = [*sorted(path.glob("[!.]*.[xX][mM][lL]")), *files_under(inside(path, "annotations"), ".xml")]
        return list(filter(_is_cvats, files))
    return [path] if path.suffix.lower() == ".xml" and _is_cvats(path) else []


def _is_cvats(file: Path) -> bool:
    try:
        with file.open("rb") as content:
            return bool(_START.match(content.read(4096).replace(b"\0", b"")))
    except OSError:
        return False


def _top(path: Path) -> Path:
    if path.is_dir():
        return path
    return path.absolute().parent.parent if path.absolute().parent.name.lower() == "annotations" else path.parent


def splits(path: Path) -> dict[str, list[_Image]]:
    """The images by subset."""
    files, parts = _files(path), dict[str, list[_Image]]()
    for file in files:
        content = read_bytes(file)
        with reading(file):
            root = parse_xml(content)
            if root.find("image") is None:
                found = "the tracks of a video" if root.find("track") is not None else "no image"
                raise PhraseboxError(f'holds {found}; export from CVAT as "CVAT for images 1.1"')
        own_subset = root.findtext("meta/*/subset", "").strip() or (file.stem if len(files) > 1 else UNSPLIT)
        for image in root.iterfind("image"):
            parts.setdefault(image.get("subset") or own_subset, []).append(_Image(file, root, image))
    return parts


def _listed_names(root: ElementTree.Element) -> list[str]:
    """The labels that the file lists, except those that can have no box and a skeleton's points."""
    return [
        label.findtext("name", "").strip()
        for label in root.iterfind("meta/*/labels/label")
        if label.findtext("type") not in ("tag", "points", "polyline", "skeleton", "cuboid")
        and not label.findtext("parent")
    ]


def _shapes(image: ElementTree.Element, frame: Frame, left_out: LeftOut) -> list[Shape]:
    shapes = []
    boxes_by_group = Counter((box.get("label"), box.get("group_id")) for box in image.iterfind("box"))
    for element in image:
        if element.tag not in _GEOMETRY:
            left_out.add(f"<{element.tag}> elements, which give no box", repr(element.get("label", "")))
        elif element.get("outside") != "1":
            fields = {one.get("name", ""): one.text or "" for one in element.iterfind("attribute")}
            # Datumaro writes a rotation among the attributes.
            shape = _shape(element, float(element.get("rotation") or fields.pop("rotation", 0) or 0), frame)
            taken = (*_SHAPE_KEYS, *_GEOMETRY[element.tag])
            fields |= {name: value for name, value in element.items() if name not in taken}
            group = None if element.get("group_id", "0") == "0" else element.get("group_id")
            if group and boxes_by_group[element.get("label"), group] > 1:  # Several instances, and not parts of one.
                fields["group_id"], group = group, None
            shapes.append(replace(with_fields(shape, fields, "shapes", left_out), group=group))
    return shapes


def _shape(element: ElementTree.Element, degrees: float, frame: Frame) -> Shape:
    label, texts = element.attrib["label"].strip(), [element.attrib[key] for key in _GEOMETRY[element.tag]]
    if element.tag == "polygon":
        corners_xy = np.array([point.split(",") for point in texts[0].strip("; ").split(";")], dtype=float)
        return Shape.polygon(label, [corners_xy.reshape(len(corners_xy), 2)], frame)
    if element.tag == "mask":
        left, top, width, height = (int(float(text)) for text in texts[1:])
        return Shape.painted(label, _pixels(texts[0], width, height), (left, top), frame)
    numbers = list(map(float, texts))
    if element.tag == "ellipse":
        return Shape.ellipse(label, numbers[:2], numbers[2:], degrees, frame)
    return Shape(label, around_rotated(checked_box(numbers), degrees))


def _pixels(rle: str, width: int, height: int) -> np.ndarray:
    """(height, width) bool. The runs go along the rows, and the first is of background."""
    runs = list(map(int, rle.split(",")))
    if min(*runs, width, height) < 0 or sum(runs) != width * height or width * height > MAX_PIXELS:
        raise PhraseboxError(f"a mask's runs do not add up to its size, {width}×{height}")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
