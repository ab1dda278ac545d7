"""Choose among the photos of a run: those that are unchanged, and those that most need a review."""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.frames import has_changed, leave_out_changed
from phrasebox.datasets.labels import Labels
from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut, progress
from phrasebox.values.grounding import Grounding, Phrase

Uncertainties = Mapping[str | None, float]


def with_only(labels: Labels, images: Container[str]) -> Labels:
    return replace(
        labels,
        records=lambda: (record for record in labels.records() if record.image in images),
        splits={image: split for image, split in labels.splits.items() if image in images},
        crowds={image: crowds for image, crowds in labels.crowds.items() if image in images},
    )


def without_changed(labels: Labels, source: Path) -> Labels:
    """Drops every record of a changed photo. Keeping some would label the dropped things as background.

    A record without a digest knows only the size that its photo had.
    """
    if labels.are_photos_checked:
        return labels
    stored = {(one.image, one.image_digest, (one.result.width, one.result.height)): None for one in labels.records()}
    paths, stale = {}, set()
    for image, digest, size in progress(stored, "Checking photos", unit="photo"):
        if path := labels.photos.find_if_clear(image):  # Whoever needs its pixels reports one that is not found.
            paths[image] = path.resolve()
            if has_changed(path, digest, size):
                stale.add(paths[image])
    labels, left_out = replace(labels, are_photos_checked=True), LeftOut()
    if not (changed := [image for image, path in paths.items() if path in stale]):
        return labels
    leave_out_changed(changed, left_out)
    if not (kept := {image for image, _, _ in stored}.difference(changed)):
        raise PhraseboxError(f"{source}: no photo is left: {left_out}")
    left_out.warn(source)
    return replace(with_only(labels, kept), changed=changed)


def least_certain(labels: Labels, count: int) -> Labels:
    """The results of the `count` photos that most need a review.

    It greedily maximises the sum over classes of sqrt(the chosen photos' uncertainty), so that one class does not
    fill the list.
    """
    by_photo: dict[str, dict[str | None, float]] = defaultdict(dict)
    for record in labels.records():
        of_photo = by_photo[record.image]
        of_photo |= {name: max(value, of_photo.get(name, 0)) for name, value in _uncertainties(record.result).items()}
    taken, chosen = dict[str | None, float](), set[str]()
    # Lazy greedy selection: gains only fall, so a photo that is still on top after its update is the best.
    waiting = [(-_gain(of_photo, taken), place, image) for place, (image, of_photo) in enumerate(by_photo.items())]
    heapq.heapify(waiting)
    while waiting and len(chosen) < count:
        _, place, image = heapq.heappop(waiting)
        entry = (-_gain(by_photo[image], taken), place, image)
        if waiting and entry > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            chosen.add(image)
            taken |= {name: value + taken.get(name, 0) for name, value in by_photo[image].items()}
    return with_only(labels, chosen)


def usefulness(result: Grounding) -> float:
    """From 0 up: how much there is to learn from a review of this photo."""
    return _gain(_uncertainties(result), {})


def _gain(of_photo: Uncertainties, taken: Uncertainties) -> float:
    return sum(
        math.sqrt(taken.get(name, 0) + value) - math.sqrt(taken.get(name, 0)) for name, value in of_photo.items()
    )


def _uncertainties(result: Grounding) -> dict[str | None, float]:
    """By class. A caption has only that of its least certain phrase, under None."""
    of_caption = [_error_probability(phrase) for phrase in result.phrases if phrase.class_id is None]
    by_class = [(phrase.text, _class_uncertainty(phrase)) for phrase in result.phrases if phrase.class_id is not None]
    return dict([(None, max(of_caption, default=0)), *by_class])


def _error_probability(phrase: Phrase) -> float:
    """The probability that the answer is wrong. An excluded phrase rightly has no box, however present it is."""
    if phrase.excluded:
        return 0
    return 1 - phrase.presence * phrase.score if phrase.box else phrase.presence


def _class_uncertainty(phrase: Phrase) -> float:
    """The sum of p (1 - p) over its instances' scores, or of its presence where none was found."""
    scores = [instance.score for instance in phrase.instances] or [phrase.presence]
    return sum(score * (1 - score) for score in scores)
