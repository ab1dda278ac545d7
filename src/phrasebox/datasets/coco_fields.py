"""The fields of a COCO or LVIS file: which are read, which are only bookkeeping, and what `iscrowd` means."""

from collections.abc import Collection, Iterator, Mapping, Set
from typing import Any

from phrasebox.datasets.labels import DESCRIPTIONS, PHOTO_FIELDS
from phrasebox.datasets.photos import FOLDER_FIELDS
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.masks import Mask
from phrasebox.values.outlines import rings_of

ID_OFFSET = "category_id_offset"
"""In `info`: what was added to each class's id."""
IMAGE_FIELDS = frozenset(("id", "file_name", "width", "height", *PHOTO_FIELDS))
ANNOTATION_FIELDS = frozenset("id image_id category_id bbox area segmentation iscrowd score attributes".split())
_FILE_FIELDS = ("info", "licenses", "images", "annotations", "categories", "type")
_INFO_FIELDS = ("year", "version", "date_created", ID_OFFSET, *FOLDER_FIELDS)
_SUPERVISIONS_PARENT = "common-objects"
_FLAGS = {"0": False, "0.0": False, "false": False, "": False, "none": False, "1": True, "1.0": True, "true": True}
LVIS_FIELDS = ("neg_category_ids", "not_exhaustive_category_ids")


def info_of(content: Mapping[str, Any]) -> dict[str, Any]:
    return content["info"] if isinstance(content.get("info"), dict) else {}


def is_ours(content: Mapping[str, Any]) -> bool:
    return info_of(content).get("description") in DESCRIPTIONS


def image_fields(content: Mapping[str, Any]) -> frozenset[str]:
    """Those that are read, and the licence and date that supervision makes up for every photo."""
    return IMAGE_FIELDS.union(("license", "date_captured") if _is_supervisions(content) else ())


def _is_supervisions(content: Mapping[str, Any]) -> bool:
    categories = content.get("categories")
    first = categories[0] if isinstance(categories, list) and categories else None
    return isinstance(first, dict) and first.get("supercategory") == _SUPERVISIONS_PARENT


def count_file_fields(content: Mapping[str, Any], left_out: LeftOut) -> None:
    """Those of the file as a whole. A tool's own name and the date of its export say nothing of the data."""
    left_out.add_fields("the file", content, _FILE_FIELDS)
    info = {name: value for name, value in info_of(content).items() if value not in (*DESCRIPTIONS, "Label Studio")}
    left_out.add_fields("info", info, _INFO_FIELDS)
    licenses = None if _is_supervisions(content) else content.get("licenses")
    if isinstance(licenses, list) and any(isinstance(one, dict) and one.get("name") for one in licenses):
        left_out.add("the field 'licenses' of the file")


def count_category_fields(categories: list[Any], parents: Collection[str], left_out: LeftOut) -> None:
    """`parents` are the supercategories that only name the project."""
    for category in categories:
        is_blank = category.get("supercategory") in ("none", _SUPERVISIONS_PARENT, category["name"], *parents)
        left_out.add_fields("categories", category, ("id", "name", "supercategory") if is_blank else ("id", "name"))


def is_set(marked: Mapping[str, Any], flag: str) -> bool:
    """A file that went through a table or a script may have "0", 1.0 or true."""
    value = marked.get(flag)
    if (text := str(value).strip().lower()) not in _FLAGS:
        raise PhraseboxError(f"{flag} is 0 or 1, not {value!r:.40}")
    return _FLAGS[text]


def has_run_lengths(marked: Mapping[str, Any]) -> bool:
    return isinstance(marked.get("segmentation"), dict) and bool(marked["segmentation"])


def tool_that_flags_run_lengths(content: Mapping[str, Any]) -> str | None:
    """The tool that wrote the file, if it is one whose `iscrowd` only says that a mask is in run lengths.

    Real crowds are run lengths too, so the mask cannot tell. The tool is recognised by other fields that it writes.
    """
    masks = list(filter(has_run_lengths, content["annotations"]))
    if not masks or not all(is_set(marked, "iscrowd") for marked in masks):
        return None
    if _is_supervisions(content):
        return "supervision"
    # CVAT gives each shape `occluded`, and its library Datumaro writes one blank licence.
    has_occluded = all("occluded" in (marked.get("attributes") or ()) for marked in masks)
    return "CVAT" if has_occluded or content.get("licenses") == [{"name": "", "id": 0, "url": ""}] else None


def is_crowd(marked: Mapping[str, Any], mask: Mask | None, tool: str | None) -> bool:
    """`tool` is the file's `tool_that_flags_run_lengths`."""
    if is_set(marked, "ignore"):
        return True
    if not (tool and has_run_lengths(marked)):
        return is_set(marked, "iscrowd")
    # supervision sets the flag only on masks with holes or parts. On a single polygon, it marks a real crowd.
    return tool == "supervision" and mask is not None and _is_one_polygon(mask)


def _is_one_polygon(mask: Mask) -> bool:
    pixels = mask.window(mask.extent)
    return min(pixels.shape) > 1 and len(rings_of(pixels)) == 1


def first_has(entries: Any, key: str) -> bool:
    return isinstance(entries, list) and any(isinstance(entry, dict) and key in entry for entry in entries[:1])


def is_lvis(content: Mapping[str, Any]) -> bool:
    """LVIS is COCO's format, but each photo was checked for only a few of its classes."""
    return first_has(content.get("images"), LVIS_FIELDS[0])


def unchecked_classes(image: dict[str, Any], boxed: Collection[int], all_ids: frozenset[int]) -> Set[int]:
    """The ids of all but the classes that the photo is known to lack, or of which every instance has a box."""
    absent, partly_boxed = (set(map(int, image.get(name) or ())) for name in LVIS_FIELDS)
    return _AllBut(all_ids, all_ids & ({*boxed, *absent} - partly_boxed))


class _AllBut(Set[int]):
    """A plain set of 1,200 ids for each of 100,000 photos would take gigabytes."""

    def __init__(self, whole: frozenset[int], part: frozenset[int]) -> None:
        self._whole, self._part = whole, part

    def __contains__(self, value: object) -> bool:
        return value in self._whole and value not in self._part

    def __iter__(self) -> Iterator[int]:
        return iter(self._whole - self._part)

    def __len__(self) -> int:
        return len(self._whole) - len(self._part)

    _from_iterable = frozenset
