"""The boxes that a model was taught, kept in its folder so that it can be taught more. No photo is copied.

The folder may be handed on, so it has only the relative path of a photo that is near it. The absolute paths stay in
the cache, and lead to the other photos, and to all of them when the folder is moved.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from phrasebox.datasets.video_frames import file_of
from phrasebox.errors import PhraseboxError
from phrasebox.files import cache_folder, parse_json, read_json, reading, shareable_path, write_json
from phrasebox.progress import log
from phrasebox.scoring.few_shot.folder import TaughtFolder
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.values.photo import open_photo

_NOWHERE = Path()
"""The source of a photo that was given in memory, once that is gone."""


@dataclass(frozen=True)
class EarlierPhotos:
    present: Sequence[LabelledPhoto] = ()
    away: Sequence[LabelledPhoto] = ()
    """They are remembered all the same, since they may come back. Each has the path that the folder gives."""
    last_seen: Mapping[str, Path] = field(default_factory=dict)
    """By their digests, where those that are away were on this machine."""


def remember(photos: Sequence[LabelledPhoto], folder: Path, last_seen: Mapping[str, Path]) -> bytes:
    """As JSON, for `folder`. A photo that was given in memory has no path, and one far from the folder just a name."""
    lists = {names: number for number, names in enumerate(dict.fromkeys(photo.names for photo in photos))}
    paths = {one.digest: one.source.resolve() for one in photos if isinstance(one.source, Path) and one.source.name}
    shown = {digest: shareable_path(path, folder.resolve()) or path.name for digest, path in paths.items()}
    entries = [
        {
            "path": shown.get(photo.digest),
            "sha256": photo.digest,
            "image_digest": photo.image_digest,
            "class_list": lists[photo.names],
            "boxes": {name: boxes.astype(float).round(6).tolist() for name, boxes in photo.boxes_xyxy.items()},
            "crowds": {name: boxes.astype(float).round(6).tolist() for name, boxes in photo.crowds_xyxy.items()},
        }
        for photo in photos
    ]
    memory = json.dumps({"class_lists": list(map(sorted, lists)), "photos": entries}).encode()
    _keep_local_paths(memory, {**paths, **last_seen})
    return memory


def earlier_photos(folder: TaughtFolder, given: Sequence[LabelledPhoto] = ()) -> EarlierPhotos:
    """An earlier photo is present if it is in its place, or is `given` again."""
    present, away, local = [], [], _local_paths(folder.photos)
    again = {digest: photo for photo in given for digest in (photo.digest, photo.image_digest) if digest}
    for photo in _stored_photos(folder):
        places = [path for path in (photo.source, local.get(photo.digest)) if isinstance(path, Path)]
        if twin := again.get(photo.digest) or again.get(photo.image_digest or ""):
            present.append(replace(photo, source=twin.source, digest=twin.digest, image_digest=twin.image_digest))
        elif found := next(filter(None, (_found_at(path, photo) for path in places)), None):
            present.append(found)
        else:
            away.append(photo)
    return EarlierPhotos(present, away, {photo.digest: local[photo.digest] for photo in away if photo.digest in local})


def warn_of_absent(earlier: EarlierPhotos, names: Collection[str]) -> None:
    """`names` are to be learned anew."""
    if lost := [
        earlier.last_seen.get(one.digest, one.source) for one in earlier.away if not one.names.isdisjoint(names)
    ]:
        first = "one that was given in memory" if lost[0] == _NOWHERE else lost[0]
        log.warning(
            f"{len(lost):,} of the photos that the model learned from are gone or changed, such as {first}. The "
            "classes of the new data are learned without them. They count again once they are back, or are given again"
        )


def _stored_photos(folder: TaughtFolder) -> list[LabelledPhoto]:
    """Up to version 0.2 the paths were absolute, and there was no `image_digest`."""
    photos = []
    with reading(folder.path):
        stored = parse_json(folder.photos.decode(), "its list of photos")
        lists = list(map(frozenset, stored["class_lists"]))
        for entry in stored["photos"]:
            boxes_xyxy, crowds_xyxy = (
                {name: np.array(boxes, np.float32).reshape(-1, 4) for name, boxes in entry[key].items()}
                for key in ("boxes", "crowds")
            )
            source = (folder.path / entry["path"]).resolve() if entry["path"] else _NOWHERE
            names = lists[entry["class_list"]]
            photos.append(
                LabelledPhoto(source, entry["sha256"], boxes_xyxy, names, crowds_xyxy, entry.get("image_digest"))
            )
    return photos


def _found_at(path: Path, photo: LabelledPhoto) -> LabelledPhoto | None:
    """A photo that was only rated or tagged since is the same one."""
    with suppress(PhraseboxError, OSError):
        there = open_photo(path) if file_of(path).is_file() else None
        if there and (there.digest == photo.digest or there.image_digest == photo.image_digest):
            return replace(photo, source=path, digest=there.digest, image_digest=there.image_digest)
    return None


def _keep_local_paths(memory: bytes, paths: Mapping[str, Path]) -> None:
    """`memory` is a folder's list of photos, and `paths` go by the photos' digests."""
    try:
        write_json(_record_of(memory), {digest: str(path) for digest, path in paths.items()})
    except OSError as error:
        log.warning(f"{error.filename}: {error.strerror}; to teach this model more, give its data sets again")


def _local_paths(memory: bytes) -> dict[str, Path]:
    """There are none on another machine."""
    try:
        with reading(path := _record_of(memory)):
            return {digest: Path(place) for digest, place in read_json(path).items()}
    except PhraseboxError:
        return {}


def _record_of(memory: bytes) -> Path:
    return cache_folder() / "taught-photos-v1" / f"{hashlib.sha256(memory).hexdigest()[:32]}.json"
