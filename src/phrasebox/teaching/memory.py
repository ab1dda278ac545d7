"""The boxes that a model was taught, kept in its folder so that it can be taught more. No photo is copied."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.files import parse_json, reading
from phrasebox.grounders.taught.folder import TaughtFolder
from phrasebox.progress import log
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.values.photo import open_photo


def remembered(photos: Sequence[LabelledPhoto]) -> bytes:
    """As JSON. A photo that was given in memory has no path."""
    lists = {names: number for number, names in enumerate(dict.fromkeys(photo.names for photo in photos))}
    entries = [
        {
            "path": str(photo.source.resolve()) if isinstance(photo.source, Path) else None,
            "sha256": photo.digest,
            "class_list": lists[photo.names],
            "boxes": {name: boxes.astype(float).round(6).tolist() for name, boxes in photo.boxes_xyxy.items()},
            "crowds": {name: boxes.astype(float).round(6).tolist() for name, boxes in photo.crowds_xyxy.items()},
        }
        for photo in photos
    ]
    return json.dumps({"class_lists": list(map(sorted, lists)), "photos": entries}).encode()


def recall(folder: TaughtFolder, given: Sequence[LabelledPhoto], names: Collection[str]) -> list[LabelledPhoto]:
    """The earlier photos that are still in their place, or are `given` again. `names` are to be learned anew."""
    content, sources = folder.photos.decode(), {photo.digest: photo.source for photo in given}
    photos, lost = [], []
    with reading(folder.path):
        stored = parse_json(content, "its list of photos")
        lists = list(map(frozenset, stored["class_lists"]))
        for entry in stored["photos"]:
            looked_for = lists[entry["class_list"]]
            if source := sources.get(entry["sha256"]) or _file_of(entry):
                boxes_xyxy, crowds_xyxy = (
                    {name: np.array(boxes, np.float32).reshape(-1, 4) for name, boxes in entry[key].items()}
                    for key in ("boxes", "crowds")
                )
                photos.append(LabelledPhoto(source, entry["sha256"], boxes_xyxy, looked_for, crowds_xyxy))
            elif not looked_for.isdisjoint(names):
                lost.append(entry["path"] or "one that was given in memory")
    if lost:
        log.warning(
            f"{len(lost):,} of the photos that {folder.name} learned from are gone or changed, such as {lost[0]}. "
            "The classes of the new data are learned without them; give their data set too, to keep what they taught"
        )
    return photos


def _file_of(entry: dict[str, Any]) -> Path | None:
    try:
        is_same = (
            entry["path"] and Path(entry["path"]).is_file() and open_photo(entry["path"]).digest == entry["sha256"]
        )
    except (PhraseboxError, OSError):
        return None
    return Path(entry["path"]) if is_same else None
