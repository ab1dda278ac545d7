"""Whether a photo is still the one that its boxes were made on, and the frame (width, height) that they are in."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from phrasebox.datasets.example import Dataset, Example
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut, counted, log
from phrasebox.values.boxes import Box, as_box, checked_frame
from phrasebox.values.masks import Mask
from phrasebox.values.photo import Header, open_photo, read_header
from phrasebox.video.names import moment_of

Headers = Callable[[Path | None], Header | None]
UNKNOWN_FRAME = (1, 1)
_SLACK_PIXELS = 2  # Tools round a box at the photo's edge outwards.
_SHAPE_TOLERANCE = 0.02  # A resized copy's sides are rounded.
_MOST_NAMED = 20


def header_of(photo: Path | None) -> Header | None:
    """None for a photo that is missing or cannot be read."""
    try:
        return read_header(photo) if photo else None
    except PhraseboxError:
        return None


def frame_of(width: str | float | None, height: str | float | None, photo: Path | None) -> tuple[int, int]:
    """The size that a file states. Where that is null or 0, the photo's own."""
    if float(width or 0) or float(height or 0):
        return checked_frame(width, height)
    header = header_of(photo)
    return header.upright_size if header else UNKNOWN_FRAME


def has_same_shape(frame: tuple[int, int], size: tuple[int, int]) -> bool:
    return math.isclose(frame[0] * size[1], frame[1] * size[0], rel_tol=_SHAPE_TOLERANCE)


def is_turned(frame: tuple[int, int], size: tuple[int, int]) -> bool:
    """Whether `size` is `frame` turned by 90°, perhaps also resized: 480×640 or 240×320 for 640×480."""
    return frame == size[::-1] != size or (has_same_shape(frame, size[::-1]) and not has_same_shape(frame, size))


def without_turned_photos(dataset: Dataset, headers: Headers | None = None) -> Dataset:
    """`headers` gives those of its photos, if they have been read."""
    read = headers or cache(header_of)
    sizes = {one.photo: header.upright_size for one in dataset.examples if (header := read(one.photo))}
    return without_stale(dataset, lambda one: one.photo in sizes and is_turned(one.frame, sizes[one.photo]))


def without_stale(dataset: Dataset, is_stale: Callable[[Example], bool]) -> Dataset:
    """Leaves out, and counts, the examples whose photo has changed."""
    leave_out_changed(dict.fromkeys(one.photo_id for one in filter(is_stale, dataset.examples)), dataset.left_out)
    return replace(dataset, examples=tuple(one for one in dataset.examples if not is_stale(one)))


def made_upright(dataset: Dataset) -> Dataset:
    """For another tool's file: its boxes on the upright photos, without the photos that were turned since."""
    headers = cache(header_of)
    return without_turned_photos(_in_upright_frames(dataset, headers), headers)


def _in_upright_frames(dataset: Dataset, headers: Headers) -> Dataset:
    """Mend the examples that state the size in which a sideways photo is stored.

    Browsers show the upright photo, so Label Studio's boxes are upright beside such a size. A tool that ignores EXIF
    draws on the stored pixels. One tool made the whole file, so any box that fits only one of the frames decides.
    """
    sideways = {
        number: header
        for number, example in enumerate(dataset.examples)
        if (header := headers(example.photo))
        and header.orientation >= 5
        and example.frame == header.upright_size[::-1] != header.upright_size
        and not example.image_digest
    }
    if not sideways:
        return dataset
    examples = list(dataset.examples)
    fit_stored = all(_fits(examples[number], examples[number].frame) for number in sideways)
    fit_upright = all(_fits(examples[number], header.upright_size) for number, header in sideways.items())
    on_stored_pixels = fit_stored and not fit_upright
    log.warning(
        f"{dataset.name}: the size is the stored one for {counted(len(sideways), 'sideways photo')}, such as "
        f"{examples[min(sideways)].photo_id}; the boxes are {'turned' if on_stored_pixels else 'taken to be'} upright"
    )
    for number, header in sideways.items():
        example = _turned(examples[number], header) if on_stored_pixels else _reframed(examples[number], header)
        examples[number] = replace(example, frame=header.upright_size)
    return replace(dataset, examples=tuple(examples))


def _fits(example: Example, frame: tuple[int, int]) -> bool:
    boxes_xyxy = [box for target in example.targets for box in (*target.boxes_xyxy, *target.crowds_xyxy)]
    return bool((np.reshape(boxes_xyxy, (-1, 2)) <= np.add(frame, _SLACK_PIXELS)).all())


def _turned(example: Example, header: Header) -> Example:
    """Orientation 5 swaps the axes. 6 then mirrors left and right, 8 top and bottom, and 7 both."""
    is_mirrored = [header.orientation in (6, 7), header.orientation in (7, 8)]

    def turned(corners: Sequence[float]) -> np.ndarray:
        swapped = np.reshape(corners, (-1, 2))[:, ::-1]
        return np.where(is_mirrored, header.upright_size - swapped, swapped)

    def turned_mask(mask: Mask) -> Mask:
        if isinstance(mask.shape, str):
            return Mask.of(np.flip(mask.array(), tuple(np.flatnonzero(is_mirrored))).T)
        return Mask.of_polygons((turned(polygon).ravel().tolist() for polygon in mask.shape), header.upright_size)

    def turned_box(box: Box) -> Box:
        return as_box(np.sort(turned(box), axis=0).ravel())

    return replace(example, targets=tuple(target.moved(turned_box, turned_mask) for target in example.targets))


def _reframed(example: Example, header: Header) -> Example:
    """Every corner and pixel stays where it is, in the upright frame."""
    size = header.upright_size

    def reframed(mask: Mask) -> Mask:
        if isinstance(mask.shape, str):
            return Mask.of_window(mask.array()[: size[1], : size[0]], (0, 0), size)
        return Mask(*size, mask.shape)

    return replace(example, targets=tuple(target.moved(as_box, reframed) for target in example.targets))


def leave_out_changed(names: Iterable[str], left_out: LeftOut) -> None:
    """Each is named, up to a screenful, since each has to be put back or labelled again."""
    for name in names:
        left_out.add("photos that were replaced or turned after their boxes were made", name, most_named=_MOST_NAMED)


def has_changed(photo: Path | None, image_digest: str | None, size: tuple[int, int] | None = None) -> bool:
    """Whether it differs from the `Photo.image_digest` or the (width, height) that were stored with its boxes, if any.

    A photo that is missing or cannot be opened has not changed: whoever needs its pixels reports that.
    """
    if size and (header := header_of(photo)) and header.upright_size != size:
        return True
    if not photo or not image_digest:
        return False
    try:
        return open_photo(photo).image_digest != image_digest
    except PhraseboxError:  # A video that opens, and no longer has the frame, is another one.
        return bool(moment_of(str(photo)) and header_of(photo))
