"""The image files that an export writes: drawn, blurred or cut out, or a data set's copies of its photos."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from phrasebox.datasets.labels import Labels, Record, UniqueStems
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.datasets.splits import UNSPLIT
from phrasebox.datasets.video_frames import stem_of
from phrasebox.datasets.walk import EXPORT_MARK
from phrasebox.drawing.edited import blur_results, cut_outs
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes
from phrasebox.progress import counted, log, progress
from phrasebox.values.metadata import without_metadata
from phrasebox.values.photo import open_photo, read_header

_LOSSLESS = ("PNG", "TIFF", "BMP", "GIF", "PPM")
_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg"),
    "MPO": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
}


def write_pictures(labels: Labels, out: Path) -> None:
    stems = UniqueStems()
    for record in progress(labels.records(), "Drawing", unit="picture"):
        path, result = labels.photo(record.image), record.result
        photo = labels.open_photo(record.image, (result.width, result.height))
        replace(result, _photo=photo).draw().save(out / f"{stems.take(stem_of(path))}.jpg", quality=90)


def write_blurred(labels: Labels, out: Path) -> None:
    """Each photo, upright and without metadata, at its own relative path, with what all its captions found hidden."""
    records: dict[Path, list[Record]] = defaultdict(list)
    for record in labels.records():
        records[labels.photo(record.image).resolve()].append(record)
    stems: dict[str, UniqueStems] = defaultdict(UniqueStems)
    for path, (first, *others) in progress(records.items(), "Blurring", unit="photo"):
        photo = labels.open_photo(first.image, (first.result.width, first.result.height))
        crowds = [
            crowd for image in {one.image for one in (first, *others)} for _, crowd in labels.crowds.get(image, [])
        ]
        image = blur_results(photo, (record.result for record in (first, *others)), crowds)
        name = Path(labels.photos.name_of(labels.photo(first.image)))
        folder = out if name.is_absolute() else out / name.parent
        folder.mkdir(parents=True, exist_ok=True)
        suffix = ".png" if read_header(path).format in _LOSSLESS else ".jpg"
        image.save(folder / f"{stems[str(folder).lower()].take(stem_of(name))}{suffix}", quality=95, subsampling=0)


def write_cutouts(labels: Labels, out: Path) -> None:
    """A transparent PNG for each instance, in a folder for each class."""
    classes, photos = labels.by_photo()
    folder_names, empty_count = UniqueStems(), 0
    folders = {category.name: out / folder_names.take(file_stem(category.name)) for category in classes}
    stems: dict[str, UniqueStems] = defaultdict(UniqueStems)
    for image, photo in progress(photos.items(), "Cutting out", unit="photo"):
        if any(one.compact_mask is None for _, one in photo.instances):
            raise PhraseboxError(f"{image}: a box has no mask to cut along; --masks makes them")
        things = [(name, one) for name, one in photo.instances if one.compact_mask and one.compact_mask.area]
        empty_count += len(photo.instances) - len(things)
        if things:
            opened = labels.open_photo(image, (photo.width, photo.height))
            pieces = cut_outs(opened.decode(), (one for _, one in things))
            for (name, _), piece in zip(things, pieces, strict=True):
                folders[name].mkdir(exist_ok=True)
                piece.save(folders[name] / f"{stems[name].take(stem_of(Path(opened.name)))}.png")
    if empty_count:
        log.warning(f"{counted(empty_count, 'mask is', 'masks are')} empty, with nothing to cut out")


def file_stem(text: str) -> str:
    """Words of a user's, as part of a file's name on any system."""
    return "-".join(re.findall(r"\w+", text))[:50] or "thing"


def copy_photos(labels: Labels, images: Iterable[str], folder: Path) -> Iterator[tuple[str, Path]]:
    """Each image's name with the path of its copy. No two copies have one stem.

    They are never links, since a trainer may save a photo again, and keep no metadata, since that may name a place.
    """
    folder.mkdir(parents=True, exist_ok=True)
    stems = UniqueStems()
    for image in images:
        source = labels.photo(image)
        header, stem = read_header(source), stems.take(stem_of(source))
        # Many trainers ignore EXIF's orientation, and pass over HEIC, AVIF or GIF. A frame has no format.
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


def on_copies(labels: Labels, folder: Path, destination: Path) -> Labels:
    """The same labels, on copies of all their photos in `folder`, which is going to be moved to `destination`."""
    images = progress(dict.fromkeys(record.image for record in labels.records()), "Writing images", unit="photo")
    names, digests = {}, {}
    for image, copy in copy_photos(labels, images, folder):
        names[image], digests[image] = copy.name, open_photo(copy).image_digest
    (folder / EXPORT_MARK).touch()

    def renamed(by_image: Mapping[str, Any]) -> dict[str, Any]:
        return {names[image]: value for image, value in by_image.items() if image in names}

    return replace(
        labels,
        records=lambda: (Record(names[one.image], one.result, digests[one.image]) for one in labels.records()),
        photos=PhotoFolder(None, [destination]),
        splits=renamed(labels.splits),
        crowds=renamed(labels.crowds),
        image_ids=renamed(labels.image_ids),
        copied_from={name: labels.name_of(image) for image, name in names.items()},
        names_folder=True,
    )


def by_folder_name(labels: Labels, images: Iterable[str], reserved: Collection[str] = ()) -> dict[str, list[str]]:
    """The images by split, or all under "". A split's name comes from the user's file, so it may be "../x"."""
    parts, names = labels.by_split(images), UniqueStems()
    if parts.keys() <= {"", UNSPLIT}:
        return {"": [image for part in parts.values() for image in part]}
    safe = (re.sub(r"[^\w-]", "_", split or UNSPLIT)[:60] for split in parts)
    free = (f"{name}_" if name in reserved else name for name in safe)
    return dict(zip(map(names.take, free), parts.values(), strict=True))
