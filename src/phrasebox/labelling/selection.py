"""Choose among the photos of a run: those that most need a review, and those for val."""

import hashlib
import heapq
from dataclasses import replace

from phrasebox.datasets.labels import Labels
from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.values.grounding import Phrase


def with_val_share(labels: Labels, share: float) -> Labels:
    """Photos with and without boxes are each split by a hash of their names, so few change sides as more are added."""
    first_names: dict[object, str] = {}
    photo_of, has_box = {}, set()
    for record in labels.records():
        if record.image not in photo_of:  # One photo may go by several names.
            path = labels.photos.find(record.image)
            photo_of[record.image] = first_names.setdefault(path.resolve() if path else record.image, record.image)
        if any(phrase.instances for phrase in record.result.phrases):
            has_box.add(photo_of[record.image])
    photos = sorted(first_names.values(), key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    if len(photos) < 2:
        raise PhraseboxError("--val-share needs two photos, one for train and one for val")
    boxed, empty = ([photo for photo in photos if (photo in has_box) == wanted] for wanted in (True, False))
    count = _part(share, len(photos))
    boxed_count = min(max(_part(share, len(boxed)), count - len(empty)), count)
    val = {*boxed[:boxed_count], *empty[: count - boxed_count]}
    log.info(f"{len(photos) - len(val):,} photos go to train, and {len(val):,} to val")
    return replace(labels, splits={image: "val" if photo in val else "train" for image, photo in photo_of.items()})


def _part(share: float, total: int) -> int:
    """At least one and never all, where there are two or more."""
    return max(0, min(max(round(share * total), 1), total - 1))


def least_certain(labels: Labels, count: int) -> Labels:
    """The results of the `count` photos that hold the most doubtful answers."""
    doubts: dict[str, float] = {}
    for record in labels.records():
        doubts[record.image] = max(doubts.get(record.image, 0), *map(_doubt, record.result.phrases), 0)
    chosen = set(heapq.nlargest(count, doubts, key=doubts.__getitem__))
    return replace(labels, records=lambda: (record for record in labels.records() if record.image in chosen))


def _doubt(phrase: Phrase) -> float:
    """The probability that the answer is wrong."""
    if not phrase.box:
        return phrase.presence
    if phrase.class_id is None:
        return 1 - phrase.presence * phrase.score
    return 1 - min((instance.score for instance in phrase.instances), default=phrase.score)
