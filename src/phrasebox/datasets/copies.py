"""The photos of an exported data set, and the folders that they go in.

The copies are upright, in a format that every trainer reads.
They are never links, since a trainer may save a photo again, and they keep no metadata, since that may name a place.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from phrasebox.datasets.labels import Labels, UniqueStems
from phrasebox.datasets.splits import UNSPLIT
from phrasebox.files import read_bytes
from phrasebox.values.metadata import without_metadata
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
        # Many trainers ignore EXIF's orientation, and pass over HEIC, AVIF or GIF.
        suffixes = _SUFFIXES.get(header.format) if header.orientation == 1 else None
        suffix = ".jpg" if not suffixes else source.suffix.lower() if source.suffix.lower() in suffixes else suffixes[0]
        copy = folder / f"{stem}{suffix}"
        if not suffixes:
            open_photo(source).decode().save(copy, quality=95, subsampling=0)
        elif content := without_metadata(read_bytes(source)):
            copy.write_bytes(content)
        else:
            open_photo(source).decode().save(copy, compression="tiff_lzw")  # BMP has no compression, and ignores it.
        yield image, copy


def by_folder_name(labels: Labels, images: Iterable[str], reserved: Collection[str] = ()) -> dict[str, list[str]]:
    """The images by split, or all under "". A split's name comes from the user's file, so it may be "../x"."""
    parts, names = labels.by_split(images), UniqueStems()
    if parts.keys() <= {"", UNSPLIT}:
        return {"": [image for part in parts.values() for image in part]}
    safe = (re.sub(r"[^\w-]", "_", split or UNSPLIT)[:60] for split in parts)
    free = (f"{name}_" if name in reserved else name for name in safe)
    return dict(zip(map(names.take, free), parts.values(), strict=True))
