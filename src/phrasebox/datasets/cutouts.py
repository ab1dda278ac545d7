"""Results as transparent PNGs, one for each instance, in a folder for each class."""

import re
from collections import defaultdict
from pathlib import Path

from phrasebox.datasets.labels import Labels, UniqueStems
from phrasebox.drawing.edited import cut_outs
from phrasebox.errors import PhraseboxError
from phrasebox.progress import counted, log, progress


def write(labels: Labels, out: Path) -> None:
    classes, photos = labels.by_photo()
    folder_names, empty_count = UniqueStems(), 0
    folders = {kind.name: out / folder_names.take(file_stem(kind.name)) for kind in classes}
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
                piece.save(folders[name] / f"{stems[name].take(Path(opened.name).stem)}.png")
    if empty_count:
        log.warning(f"{counted(empty_count, 'mask is', 'masks are')} empty, with nothing to cut out")


def file_stem(text: str) -> str:
    """Words of a user's, as part of a file's name on any system."""
    return "-".join(re.findall(r"\w+", text))[:50] or "thing"
