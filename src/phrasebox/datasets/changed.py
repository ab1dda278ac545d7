"""Whether a photo is still the one that stored boxes were made on. Every reader of a run or a project asks here."""

from collections.abc import Iterable
from pathlib import Path

from phrasebox.errors import PhraseboxError
from phrasebox.progress import LeftOut
from phrasebox.values.photo import open_photo

_MOST_NAMED = 20


def leave_out_changed(names: Iterable[str], left_out: LeftOut) -> None:
    """Each is named, up to a screenful, since each has to be put back or labelled again."""
    for name in names:
        left_out.add("photos that were replaced or turned after their boxes were made", name, most_named=_MOST_NAMED)


def has_changed(photo: Path | None, image_digest: str | None) -> bool:
    """`image_digest` is the `Photo.image_digest` that was stored with the boxes, if any.

    A photo that is missing or cannot be opened has not changed: whoever needs its pixels reports that.
    """
    if not photo or not image_digest:
        return False
    try:
        return open_photo(photo).image_digest != image_digest
    except PhraseboxError:
        return False
