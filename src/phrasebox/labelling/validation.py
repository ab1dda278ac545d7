"""Set a share of the photos aside for validation."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from phrasebox.datasets.labels import Labels
from phrasebox.datasets.video_frames import taken_from
from phrasebox.errors import PhraseboxError
from phrasebox.progress import log


def with_val_share(labels: Labels, share: float) -> Labels:
    """Photos with and without boxes are each split by a hash of their names, so few change sides as more are added.

    A video's frames are near-duplicates, so they form one group and stay together. A photo is a group of its own.
    """
    first_names: dict[object, str] = {}
    group_of, size_of, has_box, seen = {}, Counter[str](), set(), set()
    for record in labels.records():
        if record.image not in group_of:  # One photo may go by several names.
            path = labels.photos.find(record.image)
            photo, name = path.resolve() if path else record.image, record.image
            if moment := taken_from(path.resolve() if path else labels.photos.path / name):
                name = labels.photos.name_of(labels.photos.path / moment.video)
            group = group_of[record.image] = first_names.setdefault(moment.video if moment else photo, name)
            size_of[group] += photo not in seen
            seen.add(photo)
        if any(phrase.instances for phrase in record.result.phrases):
            has_box.add(group_of[record.image])
    groups = sorted(size_of, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    if len(groups) < 2 <= len(seen):
        raise PhraseboxError(
            "a validation split needs a second video, or photos: the frames of one video are too alike to be split "
            "between train and val. Add some, or export without a validation split"
        )
    if len(groups) < 2:
        raise PhraseboxError("a validation split needs two photos, one for train and one for val")
    boxed, empty = ([group for group in groups if (group in has_box) == wanted] for wanted in (True, False))
    count, boxed_total = _part(share, len(seen)), sum(size_of[group] for group in boxed)
    val = _nearest(boxed, size_of, min(max(_part(share, boxed_total), count - len(seen) + boxed_total), count))
    val |= _nearest(empty, size_of, count - sum(size_of[group] for group in val))
    val = val or {min(boxed if len(boxed) > 1 else empty or boxed, key=size_of.__getitem__)}
    if len(val) == len(groups):
        val.remove(min(groups, key=size_of.__getitem__))
    if len(earlier := sorted(set(labels.splits.values()))) > 1:
        log.warning(f"--val-share replaces the splits {', '.join(earlier)}")
    val_count = sum(size_of[group] for group in val)
    log.info(f"{len(seen) - val_count:,} photos go to train, and {val_count:,} to val")
    splits = {image: "val" if group in val else "train" for image, group in group_of.items()}
    return replace(labels, splits=splits, val_apart=True)


def _nearest(groups: Sequence[str], size_of: Mapping[str, int], count: int) -> set[str]:
    """Each group in turn is taken if that brings their photos nearer to `count`."""
    taken = set()
    for group in groups:
        if size_of[group] < 2 * count:
            taken.add(group)
            count -= size_of[group]
    return taken


def _part(share: float, total: int) -> int:
    """At least one and never all, where there are two or more."""
    return max(0, min(max(round(share * total), 1), total - 1))
