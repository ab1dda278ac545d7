"""Pascal VOC: an XML file for each photo, in `Annotations/` or, as labelImg and Roboflow save it, beside the photo."""

import math
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from phrasebox.datasets.example import Dataset
from phrasebox.datasets.frames import frame_of
from phrasebox.datasets.images import by_folder_name, copy_photos
from phrasebox.datasets.labels import Detected, Labels, names_in_id_order
from phrasebox.datasets.photos import PhotoFolder, folded, is_photo_name, photos_under, without_extension
from phrasebox.datasets.shapes import Drawing, Frame, Shape, count_fields, dataset_of, rotated, with_fields
from phrasebox.datasets.splits import UNSPLIT, by_split_folder, choose_split
from phrasebox.datasets.walk import files_under, inside
from phrasebox.errors import PhraseboxError
from phrasebox.files import parse_xml, read_bytes, read_text, reading, write_lines
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import Box, around_rotated, checked_box

_LABEL_MAP, _LABEL_MAP_HEADER = "labelmap.txt", "# label:color_rgb:parts:actions"
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_PHOTO_FIELDS = ("folder", "filename", "path", "source", "owner", "size", "segmented", "object")
_SHAPE_FIELDS = ("name", "bndbox", "robndbox", "type", "polygon", "attributes")
_CLASS_LIST_LINE = re.compile(r".+\s(-1|0|1)")
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def recognises(path: Path) -> bool:
    if not path.is_dir():
        return False
    folder = _annotation_folder(path)
    files = path.glob("[!.]*.[xX][mM][lL]") if folder == path else files_under(folder, ".xml")
    return any(re.search(rb"<annotation[\s>/]", read_bytes(file).replace(b"\0", b"")) for file in files)


def splits(path: Path) -> list[str]:
    return list(_parts(path, _files(path)))


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    files, folder, left_out, drawings = _files(path), _photo_folder(path, photos), LeftOut(), []
    parts = _parts(path, files)
    chosen = choose_split(path, split, parts)
    for stem in parts[chosen]:
        if stem not in files:
            left_out.add("listed photos without an XML file", stem)
            continue
        content = read_bytes(files[stem])
        with reading(files[stem]):
            if (root := parse_xml(content)).tag != "annotation":
                left_out.add("XML files that are not VOC's", files[stem].name)
                continue
            name, photo = _photo_of(stem, root.findtext("filename", "").strip(), folder, files)
            width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
            frame = frame_of(width, height, photo)
            shapes = [_shape(thing, frame, left_out) for thing in root.findall("object")]
            count_fields(_fields(root), "XML files", left_out, _PHOTO_FIELDS)
            drawings.append(Drawing(name, photo, frame, shapes))
    used = {shape.label for drawing in drawings for shape in drawing.shapes}
    listed = [name for name in _listed_names(path) if name != "background" or name in used]
    if drawings and not listed and not used:  # A split of negatives has the classes of the others.
        listed = sorted(set(_texts(files, "object/name")))
    with reading(_annotation_folder(path)):
        return dataset_of(path, split or chosen, drawings, listed, folder.path, left_out)


def count_outside_splits(path: Path, left_out: LeftOut) -> None:
    files, folder = _files(path), _photo_folder(path, None)
    listed = {stem for stems in _parts(path, files).values() for stem in stems}
    for stem in sorted(files.keys() - listed):
        left_out.add("XML files that no list of ImageSets/Main names", files[stem].name)
    known = {folded(stem).rpartition("/")[2] for stem in (*files, *listed)}
    if others := [photo for photo in photos_under(folder.path) if folded(photo.stem) not in known]:
        known = {folded(without_extension(name)) for name in _texts(files, "filename")}
    for photo in others:
        if folded(photo.stem) not in known:
            left_out.add("photos without an XML file", photo.relative_to(path))
    masks = list(photos_under(inside(path, "SegmentationObject", "SegmentationClass")))
    left_out.add("masks in PNG files", masks[0].relative_to(path) if masks else "", len(masks))


def _annotation_folder(path: Path) -> Path:
    return folder if (folder := inside(path, "Annotations")).is_dir() else path


def _photo_folder(path: Path, photos: Path | None) -> PhotoFolder:
    is_apart = _annotation_folder(path) != path
    return PhotoFolder(photos, [inside(path, "JPEGImages", "images"), path] if is_apart else [path])


def _files(path: Path) -> dict[str, Path]:
    """The XML files by their stems, which are paths without a suffix."""
    folder, files = _annotation_folder(path), dict[str, Path]()
    for file in files_under(folder, ".xml"):
        if (first := files.setdefault(file.relative_to(folder).with_suffix("").as_posix(), file)) != file:
            raise PhraseboxError(f"{first} and {file.name} are for one photo; remove one of them")
    return dict(sorted(files.items()))


def _parts(path: Path, files: dict[str, Path]) -> dict[str, list[str]]:
    """The stems of each split. A list may name one that has no file."""
    spellings, parts = {folded(stem): stem for stem in files}, {}

    def stem_of(line: str) -> str:
        return line if line in files else spellings.get(folded(without_extension(line.replace("\\", "/"))), line)

    for file in files_under(inside(path, "ImageSets/Main"), ".txt"):
        lines = list(filter(None, map(str.strip, read_text(file).splitlines())))
        # A list such as `cat_train.txt` says of each photo whether it has a cat.
        if "_" not in file.stem or not all(_CLASS_LIST_LINE.fullmatch(line) and line not in files for line in lines):
            parts[file.stem] = list(dict.fromkeys(map(stem_of, lines)))
    return parts or by_split_folder((Path(stem), stem) for stem in files) or {UNSPLIT: []}


def _texts(files: dict[str, Path], tag: str) -> Iterator[str]:
    """The texts at `tag` in all files. A damaged file is skipped here, and reported when its split is read."""
    for file in files.values():
        with suppress(PhraseboxError, ValueError):
            yield from ((element.text or "").strip() for element in parse_xml(read_bytes(file)).findall(tag))


def _photo_of(stem: str, filename: str, folder: PhotoFolder, stems: Container[str]) -> tuple[str, Path | None]:
    """The photo's name and path. One that has the stem of another XML file belongs to that one."""
    suffix = Path(filename).suffix if is_photo_name(filename) else ""
    # The XML file's own name comes first, since <filename> is left behind when photos are renamed.
    if photo := folder.find(stem + suffix) or folder.find(stem):
        return stem + photo.suffix, photo
    is_free = filename and "/" not in stem and without_extension(filename) not in stems
    photo = folder.find(filename) if is_free else None
    return (filename, photo) if photo else (stem + suffix, None)


def _listed_names(path: Path) -> list[str]:
    """CVAT's list, which has the classes without a box too."""
    lines = read_text(path / _LABEL_MAP).splitlines() if (path / _LABEL_MAP).is_file() else []
    return [line.rsplit(":", 3)[0].strip() for line in lines if line.strip() and line != _LABEL_MAP_HEADER]


def _fields(element: ElementTree.Element) -> dict[str, str]:
    """Each child's text by its tag. For one with children of its own, such as <actions>, their texts other than 0."""
    return {
        child.tag: " ".join(text for text in child.itertext() if text.strip() not in ("", "0")) for child in element
    }


def _shape(thing: ElementTree.Element, frame: Frame, left_out: LeftOut) -> Shape:
    label, fields = thing.findtext("name", "").strip(), _fields(thing)
    # CVAT keeps what VOC has no tag for as attributes, a box's rotation among them.
    fields |= {one.findtext("name", ""): one.findtext("value", "") for one in thing.iterfind("attributes/attribute")}
    rings_xy = [ring for ring in map(_corners, thing.iterfind("polygon")) if len(ring)]
    box_xyxy = _box(thing) or (Shape.rectangle(label, np.concatenate(rings_xy)).box_xyxy if rings_xy else None)
    if not label or not box_xyxy:
        raise PhraseboxError("an object lacks its name or its bndbox")
    if degrees := float(fields.pop("rotation", 0) or 0):
        centre_xy = np.reshape(box_xyxy, (2, 2)).mean(axis=0)
        rings_xy = [(centre_xy + rotated(ring - centre_xy, degrees)).round(2) for ring in rings_xy]
    shape = Shape(
        label, around_rotated(box_xyxy, degrees), Shape.polygon(label, rings_xy, frame).mask if rings_xy else None
    )
    return with_fields(shape, {name: fields[name] for name in fields if name not in _SHAPE_FIELDS}, "objects", left_out)


def _corners(outline: ElementTree.Element) -> np.ndarray:
    """(n, 2), from x1, y1, x2 and so on, which count from 1 as the box does."""
    numbers = [float(one.text or "") for one in outline.iter() if re.fullmatch(r"[xy]\d*", one.tag)]
    return np.maximum(np.reshape(numbers, (-1, 2)) - 1, 0)


def _box(thing: ElementTree.Element) -> Box | None:
    """VOC gives the first and the last pixel, counted from 1. Tools that count from 0 write a 0 at the edge."""
    if (turned := thing.find("robndbox")) is not None:  # roLabelImg's, in radians.
        x, y, width, height, angle = (float(turned.findtext(tag, "")) for tag in ("cx", "cy", "w", "h", "angle"))
        box_xyxy = checked_box([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        return around_rotated(box_xyxy, math.degrees(angle))
    if thing.find("bndbox") is None:
        return None
    left, top, right, bottom = (float(thing.findtext(f"bndbox/{side}", "")) for side in _SIDES)
    return checked_box([max(left - 1, 0), max(top - 1, 0), right, bottom])


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    stems = {}
    for image, copy in copy_photos(labels, photos, out / "JPEGImages"):
        stems[image] = copy.stem
        (out / "Annotations").mkdir(exist_ok=True)
        _annotation(copy.name, photos[image]).write(out / "Annotations" / f"{copy.stem}.xml", encoding="utf-8")
    for split, images in by_folder_name(labels, photos).items():
        write_lines(out / "ImageSets/Main" / f"{split or 'default'}.txt", (f"{stems[image]}\n" for image in images))
    names = map(_text, names_in_id_order(classes))
    write_lines(out / _LABEL_MAP, [f"{_LABEL_MAP_HEADER}\n", *(f"{name}:::\n" for name in names)])


def _annotation(filename: str, photo: Detected) -> ElementTree.ElementTree:
    def add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in children.items():
            ElementTree.SubElement(element, name).text = _text(str(value))
        return element

    root = add(ElementTree.Element("file"), "annotation", folder="JPEGImages", filename=filename)
    add(root, "size", width=photo.width, height=photo.height, depth=3)
    for is_crowd, things in enumerate((photo.instances, photo.crowds)):
        for name, one in things:
            left, top, right, bottom = map(round, one.box)
            left, top = min(max(left, 0), photo.width - 1), min(max(top, 0), photo.height - 1)
            right, bottom = max(min(right, photo.width), left + 1), max(min(bottom, photo.height), top + 1)
            thing = add(root, "object", name=name, pose="Unspecified", truncated=0, difficult=is_crowd)
            add(thing, "bndbox", xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def _text(text: str) -> str:
    return _NOT_IN_XML.sub(" ", text)
