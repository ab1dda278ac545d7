"""The photos of an exported data set, in a form that every trainer reads as we do."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from phrasebox.datasets.labels import Labels, UniqueStems
from phrasebox.values.photo import open_photo, read_header

_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg"),
    "MPO": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
}


def copy_photos(labels: Labels, images: Iterable[str], folder: Path) -> Iterator[tuple[str, Path]]:
    """Each image's name with the path of its copy. No two copies have one stem."""
    folder.mkdir(parents=True, exist_ok=True)
    stems = UniqueStems()
    for image in images:
        source = labels.photo(image)
        header, stem = read_header(source), stems.take(source.stem)
        suffixes = _SUFFIXES.get(header.format)
        if suffixes and header.orientation == 1:
            suffix = source.suffix.lower() if source.suffix.lower() in suffixes else suffixes[0]
            _link_or_copy(source, copy := folder / f"{stem}{suffix}")
        else:  # Many trainers ignore EXIF's orientation, and pass over HEIC, AVIF or GIF.
            open_photo(source).decode().save(copy := folder / f"{stem}.jpg", quality=95, subsampling=0)
        yield image, copy


def _link_or_copy(source: Path, copy: Path) -> None:
    try:
        os.link(source.resolve(), copy)
    except OSError:  # Another disk, or one without links.
        shutil.copyfile(source, copy)
