"""The geometry of a region of Label Studio. Its `value` is in percent of the upright photo, unless it is a brush."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from phrasebox.datasets.frames import UNKNOWN_FRAME
from phrasebox.datasets.shapes import UNIT_CIRCLE_XY, rotated
from phrasebox.errors import PhraseboxError
from phrasebox.values.boxes import Box, checked_box, checked_frame
from phrasebox.values.masks import Mask

Region = dict[str, Any]
_CHANNELS = 4
_LENGTH_BITS = (3, 4, 8, 16)
_LONGEST = 2 ** _LENGTH_BITS[-1]
_POLYGON_CORNERS = 40


def is_rectangle(region: Region) -> bool:
    return region["value"].keys() >= {"x", "y", "width", "height"}


def is_keypoint(region: Region) -> bool:
    return region["value"].keys() >= {"x", "y"} and not region["value"].keys() & {"height", "radiusX"}


def has_mask(region: Region) -> bool:
    """A brush, bitmask, polygon or ellipse does, and so does a vector that is closed and has no curve."""
    value = region["value"]
    if "vertices" in value:
        return bool(value.get("closed")) and not any(vertex.get("isBezier") for vertex in value["vertices"])
    return bool(value.keys() & {"rle", "imageDataURL", "points", "radiusX"})


def box_of(region: Region, frame: tuple[int, int]) -> Box:
    """A rectangle turns about its top left corner. The box is the upright one around it."""
    corners = _placed(region["value"], ("width", "height"), np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), frame)
    return checked_box([*corners.min(axis=0), *corners.max(axis=0)])


def mask_of(region: Region, frame: tuple[int, int]) -> Mask:
    value = region["value"]
    if frame == UNKNOWN_FRAME:
        raise PhraseboxError("it has a mask, but neither its photo nor that photo's size")
    if "rle" in value:
        canvas = checked_frame(region["original_width"], region["original_height"])
        return from_brush(value["rle"], canvas).resized(frame)
    if "imageDataURL" in value:
        return _from_bitmask(value["imageDataURL"]).resized(frame)
    if "radiusX" in value:
        corners = _placed(value, ("radiusX", "radiusY"), UNIT_CIRCLE_XY, frame)
    else:
        percents = _along_path(value["vertices"]) if "vertices" in value else value["points"]
        corners = np.array(percents, dtype=np.float64).reshape(-1, 2) * frame / 100
    return Mask.of_polygons([corners.round(2).ravel().tolist()], frame)


def _placed(value: dict[str, Any], sides: tuple[str, str], units: np.ndarray, frame: tuple[int, int]) -> np.ndarray:
    """(n, 2) pixels: (x, y) + rotated(`units` × the shape's two `sides`). A rectangle's units are 0 and 1."""
    percents = np.array([float(value[key]) for key in ("x", "y", *sides)])
    if not (np.abs(percents) < 1000).all():
        raise PhraseboxError(f"{percents.tolist()} is not a shape in percent")
    origin, lengths = percents.reshape(2, 2) * frame / 100
    return origin + rotated(lengths * units, float(value.get("rotation") or 0))


def _along_path(vertices: list[dict[str, Any]]) -> list[list[float]]:
    """Each vertex names the one before it. Where those names make no single path, the list's order is the path's."""
    following = {vertex.get("prevPointId"): vertex for vertex in vertices}
    path = [following.pop(None)] if None in following else vertices[:1]
    while path and len(path) < len(vertices) and path[-1].get("id") in following:
        path.append(following.pop(path[-1].get("id")))
    return [[vertex["x"], vertex["y"]] for vertex in (path if len(path) == len(vertices) else vertices)]


def _from_bitmask(url: str) -> Mask:
    """A PNG in a data URL, which is transparent around the thing."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(url.rpartition(",")[2])), formats=["PNG"]) as image:
            if not image.has_transparency_data:
                raise PhraseboxError("a bitmask has no transparent background")
            return Mask.of(np.asarray(image.convert("RGBA").getchannel("A")) > 127)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise PhraseboxError("a bitmask's imageDataURL holds no readable PNG") from None


def to_rectangle(box_xyxy: Box, frame: tuple[int, int]) -> dict[str, Any]:
    low, high = np.reshape(box_xyxy, (2, 2)) * 100 / frame
    # Rounded down, so that a box at the photo's edge does not pass 100.
    percents = (np.floor(np.append(low, high - low) * 1e5) / 1e5).tolist()
    return dict(zip(("x", "y", "width", "height"), percents, strict=True)) | {"rotation": 0}


def to_polygon(mask: Mask) -> dict[str, Any] | None:
    """Around its largest part, with few enough corners to correct by hand. Label Studio's has no holes or parts."""
    if not (rings := mask.contours()):
        return None
    corners = max(rings, key=lambda ring: abs(_cross(ring, np.roll(ring, 1, axis=0)).sum()))
    corners = corners[:: len(corners) // 1000 + 1]
    while len(corners) > _POLYGON_CORNERS:  # Visvalingam's method: drop the corner with the smallest triangle.
        before, after = (np.roll(corners, step, axis=0) - corners for step in (1, -1))
        corners = np.delete(corners, np.abs(_cross(before, after)).argmin(), axis=0)
    return {"points": (corners * 100 / mask.size).round(4).tolist(), "closed": True}


def _cross(first_xy: np.ndarray, second_xy: np.ndarray) -> np.ndarray:
    return first_xy[:, 0] * second_xy[:, 1] - first_xy[:, 1] * second_xy[:, 0]


def to_brush(mask: Mask) -> list[int]:
    """A brush's `rle`: the RGBA bytes of a canvas, row by row, as runs packed into bits.

    After the number of bytes (32 bits) and the widths of a byte and of four kinds of length, each block says whether it
    repeats one value (1 bit), its kind of length (2 bits), its length less one, and then its value or values.
    """
    left, top, _, _ = extent = mask.extent
    by_row = Mask.of_window(mask.window(extent).T, (top, left), (mask.height, mask.width))
    count = _CHANNELS * mask.width * mask.height
    bits = [f"{count:032b}{8 - 1:05b}", *(f"{width - 1:04b}" for width in _LENGTH_BITS)]
    for number, run in enumerate(np.diff(_CHANNELS * by_row.boundaries(), prepend=0, append=count).tolist()):
        lengths = (min(run - start, _LONGEST) for start in range(0, run, _LONGEST))
        bits += (f"111{length - 1:016b}{255 * (number % 2):08b}" for length in lengths)
    return np.packbits(np.frombuffer("".join(bits).encode(), dtype=np.uint8) == ord("1")).tolist()


def from_brush(packed: Sequence[int], size: tuple[int, int]) -> Mask:
    """`size` is the canvas's (width, height). A brush has a soft edge, and a pixel counts from half opaque."""
    bits, place = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(width: int) -> int:
        nonlocal place
        place += width
        if place > len(bits):
            raise PhraseboxError("a brush's rle ends too soon")
        return int(bits[place - width : place], 2)

    count, value_bits = take(32), take(5) + 1
    if count != _CHANNELS * size[0] * size[1]:
        raise PhraseboxError(f"a brush's rle is not for {size[0]}×{size[1]} pixels")
    length_bits = [take(4) + 1 for _ in _LENGTH_BITS]
    starts, done = [0], 0
    while done < count:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            if (take(value_bits) > 127) == len(starts) % 2:
                starts.append(done // _CHANNELS)  # Opacity is a pixel's last byte.
            done += run
    runs = np.diff(starts, append=count // _CHANNELS).tolist()
    by_row = Mask.from_dict({"size": size, "counts": runs})
    left, top, _, _ = extent = by_row.extent
    return Mask.of_window(by_row.window(extent).T, (top, left), size)
