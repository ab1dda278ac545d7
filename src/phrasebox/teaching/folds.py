"""The folds of cross-validation."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain
from pathlib import Path

from phrasebox.datasets.video_frames import taken_from
from phrasebox.progress import log
from phrasebox.teaching.choosing import FOLDS
from phrasebox.teaching.labelled import LabelledPhoto


def folds_of(photos: Sequence[LabelledPhoto], names: Sequence[str]) -> list[int]:
    """The photos of each class, the rarest first, are dealt out in turn, so that few folds lack a class."""
    groups = _groups(photos, names)
    shown = _shown_in(groups, photos, names)
    counts = Counter(chain.from_iterable(shown.values()))

    def rarest(group: Hashable) -> tuple[int, str]:
        return min(((counts[name], name) for name in shown[group]), default=(len(photos) + 1, ""))

    fold_of = {group: place % FOLDS for place, group in enumerate(sorted(shown, key=rarest))}
    return [fold_of[group] for group in groups]


def _groups(photos: Sequence[LabelledPhoto], names: Sequence[str]) -> Sequence[Hashable]:
    """For each photo, what it shares a fold with. A video's frames are near-duplicates, so they stay together.

    Where that would leave a class in one fold alone, a video is cut into stretches of time, or at last into frames.
    """
    places, frames = range(len(photos)), defaultdict(list)
    for place, photo in enumerate(photos):
        if isinstance(photo.source, Path) and (moment := taken_from(photo.source.resolve())):
            frames[moment.video].append((moment.seconds, place))
    repeated = [name for name in names if sum(bool(photo.count(name)) for photo in photos) > 1]
    for stretches in (1, FOLDS, len(photos)):
        stretch_of = {
            place: (video, rank * stretches // len(its))
            for video, its in frames.items()
            for rank, (_, place) in enumerate(sorted(its))
        }
        groups = [stretch_of.get(place, place) for place in places]
        shown = _shown_in(groups, photos, repeated)
        counts = Counter(chain.from_iterable(shown.values()))
        if len(shown) >= min(2, len(photos)) and all(counts[name] > 1 for name in repeated):
            break
    if stretches > 1:
        log.warning("A class is boxed in one video alone, so its figures are higher than other videos will give")
    return groups


def _shown_in(
    groups: Sequence[Hashable], photos: Sequence[LabelledPhoto], names: Sequence[str]
) -> dict[Hashable, set[str]]:
    shown: dict[Hashable, set[str]] = defaultdict(set)
    for group, photo in zip(groups, photos, strict=True):
        shown[group].update(filter(photo.count, names))
    return shown
