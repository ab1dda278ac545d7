"""The regions of one task of Label Studio, and the things that they mark."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from phrasebox.datasets.results import STALE_MASKS, without_stale_mask
from phrasebox.datasets.studio_shapes import (
    Region,
    box_of,
    has_mask,
    is_keypoint,
    is_rectangle,
    mask_of,
    to_brush,
    to_polygon,
    to_rectangle,
)
from phrasebox.files import checked_score
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import Box, as_box, iou, share_inside
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.masks import Mask

SHAPES = ("rectangle", "brush", "polygon")
_LEAST_INSIDE = 0.8
_OUR_BRUSH = re.compile(r"(p\d+i\d+)m")
_PLACE_KEYS = "x y width height rotation radiusX radiusY points vertices rle imageDataURL".split()


class Tool(NamedTuple):
    """A tag of a labelling configuration that draws one of `SHAPES`."""

    shape: str
    name: str
    image: str
    labels_tag: str | None = None
    """The name of the <Labels> tag beside it, if it has no labels of its own."""


def labelled_regions(review: dict[str, Any]) -> Iterator[tuple[str, Region]]:
    """(label, region) for each label of each region that marks an area."""
    for region in filter(_marks_an_area, review["result"]):
        yield from ((label, region) for label in _labels(region))


def unread_region(review: dict[str, Any]) -> str | None:
    """Describes a region that cannot become a box, if any. Ignoring it would turn a marked thing into background."""
    labelled = [region for _, region in labelled_regions(review)]
    # The plain Rectangle tag, or a choice for each region, repeats the place of a labelled region without its label.
    places = list(map(_place, labelled))
    for region in review["result"]:
        if not _marks_an_area(region):
            if not labelled and "value" in region and is_keypoint(region):
                return "keypoints and no box"
        elif not _labels(region):
            if _place(region) not in places:
                return "a region without a label"
        elif not (is_rectangle(region) or has_mask(region)):
            is_vector = "vertices" in region["value"]
            return "an open or curved vector" if is_vector else f"a region of the type {_type(region)!r}"
    return None


def things_of(
    review: dict[str, Any], frame: tuple[int, int], photo: str, left_out: LeftOut, *, has_our_masks: bool
) -> list[tuple[str, ScoredBox]]:
    """Each with its label. A mask goes with the rectangle that it belongs to; any other is a thing of its own."""
    for region in review["result"]:
        if not _marks_an_area(region) or (not _labels(region) and region["value"].keys() - {*_PLACE_KEYS, "closed"}):
            left_out.add(f"results of the type {_type(region)!r}", photo)
        left_out.add_fields("regions", {"meta": region.get("meta")}, ())
    regions = list(labelled_regions(review))
    rectangles = [(label, region, box_of(region, frame)) for label, region in regions if is_rectangle(region)]
    shapes = [(label, region, mask_of(region, frame)) for label, region in regions if not is_rectangle(region)]
    owners = _owners(shapes, rectangles)
    masks = {owner: shapes[number][2] for number, owner in owners.items()}
    things = [
        (label, ScoredBox(box, checked_score(region.get("score")), compact_mask=masks.get(number)))
        for number, (label, region, box) in enumerate(rectangles)
    ]
    bare_labels = {label for label, one in things if not one.compact_mask}
    for label, region, mask in (shape for number, shape in enumerate(shapes) if number not in owners):
        # JSON-MIN has no ids, so there a rectangle that has lost its mask shows that it was moved.
        if _parent_of_ours(region) or (has_our_masks and "id" not in region and label in bare_labels):
            left_out.add(STALE_MASKS, photo)
        elif not mask.area:
            left_out.add("empty masks", photo)
        else:
            things.append(
                (label, ScoredBox(as_box(mask.extent), checked_score(region.get("score")), compact_mask=mask))
            )
    return [(label, without_stale_mask(one, photo, left_out)) for label, one in things]


def _owners(shapes: list[tuple[str, Region, Mask]], rectangles: list[tuple[str, Region, Box]]) -> dict[int, int]:
    """From a mask's index to its rectangle's: its parent, or else the best fitting one with the same label.

    JSON-MIN has no ids, and nor does a mask that a reviewer drew have a parent.
    """
    fits = np.zeros((len(shapes), len(rectangles)))
    for row, (label, shape, mask) in enumerate(shapes):
        extent = np.array(mask.extent)
        for column, (other, rectangle, box) in enumerate(rectangles):
            if "id" in rectangle and (shape.get("parentID") or _parent_of_ours(shape)) == rectangle["id"]:
                fits[row, column] = 2
            elif label == other and share_inside(extent, np.array(box)) >= _LEAST_INSIDE:
                fits[row, column] = iou(extent, np.array(box))
    owners = {}
    while fits.any():
        row, column = divmod(int(fits.argmax()), len(rectangles))
        owners[row], fits[row], fits[:, column] = column, 0, 0
    return owners


def _parent_of_ours(region: Region) -> str | None:
    """The id of the rectangle that `regions_of` wrote it with, which a reviewer may have deleted."""
    return match[1] if (match := _OUR_BRUSH.fullmatch(str(region.get("id")))) else None


def _marks_an_area(region: Region) -> bool:
    """False for a relation, a choice about the whole photo, a span of text or a keypoint."""
    value = region.get("value")
    if not value or "start" in value or is_keypoint(region):
        return False
    return bool("original_width" in region or value.keys() & _PLACE_KEYS or _labels(region))


def _labels(region: Region) -> list[str]:
    names: Any = next((names for key, names in region["value"].items() if key.endswith("labels") and names), [])
    return [names] if isinstance(names, str) else names  # A script may write one label without its list.


def _type(region: Region) -> str:
    """JSON-MIN gives none, but its labels' key is the same."""
    return region.get("type") or next((key for key in region.get("value", ()) if key.endswith("labels")), "unknown")


def _place(region: Region) -> list[Any]:
    return [region["value"].get(key) for key in _PLACE_KEYS]


def regions_of(one: ScoredBox, region_id: str, labels: Mapping[Tool, str], size: tuple[int, int]) -> Iterator[Region]:
    """A thing as each tool draws it, with its label there. Of several shapes, the others lie under the first."""
    shared = {"original_width": size[0], "original_height": size[1], "image_rotation": 0, "score": one.score}
    tools = sorted(labels, key=lambda tool: SHAPES.index(tool.shape))
    for depth, tool in enumerate(tools):
        if not (value := _value(one, tool.shape, size)):
            continue
        ids = {"id": region_id + "m" * depth} | ({"parentID": region_id} if depth else {})
        region = ids | shared | {"from_name": tool.name, "to_name": tool.image}
        if tool.labels_tag:
            yield region | {"type": tool.shape, "value": value}
            yield region | {"from_name": tool.labels_tag, "type": "labels", "value": value | {"labels": [labels[tool]]}}
        else:
            kind = f"{tool.shape}labels"
            yield region | {"type": kind, "value": value | {kind: [labels[tool]]}}


def _value(one: ScoredBox, shape: str, size: tuple[int, int]) -> dict[str, Any] | None:
    if shape == "rectangle":
        return to_rectangle(one.box, size)
    if not (mask := one.compact_mask):
        return None
    return {"format": "rle", "rle": to_brush(mask)} if shape == "brush" else to_polygon(mask)
