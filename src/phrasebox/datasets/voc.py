"""Pascal VOC: an XML file for each photo, in `Annotations/` or, as labelImg and Roboflow save it, beside the photo."""

import re
from collections.abc import Container
from pathlib import Path
from xml.etree import ElementTree

from phrasebox.datasets.copies import copy_photos
from phrasebox.datasets.example import Dataset, Thing, detection_example
from phrasebox.datasets.frames import frame_of, made_upright
from phrasebox.datasets.labels import Detected, Labels
from phrasebox.datasets.photos import PhotoFolder, is_photo_name, without_extension
from phrasebox.datasets.splits import UNSPLIT, choose_split
from phrasebox.errors import PhraseboxError
from phrasebox.files import parse_xml, read_bytes, read_text, reading, write_lines
from phrasebox.values.boxes import Box, checked_box
from phrasebox.values.classes import ObjectClass

_LABEL_MAP, _LABEL_MAP_HEADER = "labelmap.txt", "# label:color_rgb:parts:actions"
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def recognises(path: Path) -> bool:
    if not path.is_dir():
        return False
    folder = _annotation_folder(path)
    files = folder.glob("[!.]*.xml") if folder == path else folder.rglob("[!.]*.xml")
    return any(b"<annotation" in read_bytes(file).replace(b"\0", b"") for file in files)


def splits(path: Path) -> list[str]:
    """The lists such as `cat_train.txt` are for classification."""
    names = [file.stem for file in sorted(path.glob("ImageSets/Main/*.txt"))]
    return [name for name in names if not any(name.endswith(f"_{other}") for other in names)]


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    annotations = _annotation_folder(path)
    folder = PhotoFolder(photos, [path / "JPEGImages", path / "images", path] if annotations != path else [path])
    if available := splits(path):
        chosen = choose_split(path, split, available)
        lines = read_text(path / "ImageSets/Main" / f"{chosen}.txt").splitlines()
        stems, split = list(dict.fromkeys(filter(None, map(str.strip, lines)))), split or chosen
    else:
        files = sorted(annotations.rglob("[!.]*.xml"))
        stems = [file.relative_to(annotations).with_suffix("").as_posix() for file in files]
    roots = {}
    for stem in stems:
        content = read_bytes(file := annotations / f"{stem}.xml")
        with reading(file):
            if (root := parse_xml(content)).tag == "annotation":
                roots[stem] = root
    used = {_name(thing) for root in roots.values() for thing in root.findall("object")}
    listed = [name for name in _listed_names(path) if name != "background" or name in used]
    classes = {name: ObjectClass(name, number) for number, name in enumerate(dict.fromkeys(listed + sorted(used)))}
    if roots and not classes:
        raise PhraseboxError(f"{annotations}: no XML file has an object")
    examples = []
    for stem, root in roots.items():
        with reading(annotations / f"{stem}.xml"):
            name, photo = _photo_of(stem, (root.findtext("filename") or "").strip(), folder, roots)
            width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
            things = [
                Thing(classes[_name(thing)], _box(thing), (thing.findtext("difficult") or "").strip() == "1")
                for thing in root.findall("object")
            ]
            examples.append(detection_example(name, photo, frame_of(width, height, photo), things))
    dataset = Dataset(path.absolute().name, split or UNSPLIT, tuple(examples), folder.path, tuple(classes.values()))
    return made_upright(dataset)


def _annotation_folder(path: Path) -> Path:
    return next((path / name for name in ("Annotations", "annotations") if (path / name).is_dir()), path)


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


def _name(thing: ElementTree.Element) -> str:
    return (thing.findtext("name") or "").strip()


def _box(thing: ElementTree.Element) -> Box:
    """VOC gives the first and the last pixel, counted from 1. Tools that count from 0 write a 0 at the edge."""
    if not _name(thing) or thing.find("bndbox") is None:
        raise PhraseboxError("an object lacks its name or its bndbox")
    left, top, right, bottom = (float(thing.findtext(f"bndbox/{side}", "")) for side in _SIDES)
    return checked_box([max(left - 1, 0), max(top - 1, 0), right, bottom])


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    stems = {}
    for image, copy in copy_photos(labels, photos, out / "JPEGImages"):
        stems[image] = copy.stem
        (out / "Annotations").mkdir(exist_ok=True)
        _annotation(copy.name, photos[image]).write(out / "Annotations" / f"{copy.stem}.xml", encoding="utf-8")
    for split, images in labels.by_split(photos).items():
        write_lines(out / "ImageSets/Main" / f"{split or 'default'}.txt", (f"{stems[image]}\n" for image in images))
    names = [_text(kind.name) for kind in sorted(classes, key=lambda kind: kind.id or 0)]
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
