"""Photos with captions, and nothing else: all that caption-only training is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.labelling.rows import Input
from phrasebox.language.checks import check_english
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.language.pieces import MAX_WORDS
from phrasebox.language.words import split_words
from phrasebox.progress import Skipped
from phrasebox.runtime.batches import batched
from phrasebox.training.aligned.extraction import Case
from phrasebox.training.splits import hold_out, spread

_MOST_HELD_OUT = 200


@dataclass(frozen=True)
class Captioned:
    """It has no field for a box or a span, so that none can leak into training."""

    photo_id: str
    photo: Path | None
    words: tuple[str, ...]


def read_captions(source: Input, need_photos: bool, max_photos: int | None) -> list[Captioned]:
    """Each usable row's photo and words. Past `max_photos`, an even spread of the photos."""
    captions, skipped = [], Skipped("rows")
    for row in source.rows:
        with skipped.on_fault(row.place):
            words, photo = split_words(row.caption or ""), source.photos.find(row.image)
            check_english(words)
            if row.fault or not words or (need_photos and not photo):
                raise PhraseboxError(row.fault or (f"no photo {row.image}" if words else "the caption has no word"))
            texts = [word.text for word in words]
            captions += [Captioned(row.image, photo, tuple(part)) for part in batched(texts, MAX_WORDS)]
    skipped.report(is_any_left=bool(captions), otherwise="no row has a photo and a caption")
    kept = set(spread(sorted({caption.photo_id for caption in captions}), max_photos))
    return [caption for caption in captions if caption.photo_id in kept]


def unboxed_cases(captions: Iterable[Captioned], find: FindPhrases) -> list[Case]:
    """Those captions that name something, with the phrases that the finder sees in them."""
    cases, no_boxes = [], np.zeros((0, 4))
    for caption in captions:
        try:
            query = parse_text(" ".join(caption.words), find)
        except PhraseboxError:  # Such a caption still serves the paper's objectives, which need no phrases.
            continue
        if query.entities:
            cases.append(Case(caption.photo_id, caption.photo, query, no_boxes, no_boxes))
    return cases


def split_captions(captions: Sequence[Captioned], find: FindPhrases) -> tuple[list[Captioned], list[Case]]:
    """The captions to train on, and a tenth of the photos as a val without boxes."""
    photo_count = len({caption.photo_id for caption in captions})
    if photo_count < 3:
        raise PhraseboxError("training without --val needs three photos or more")
    held_count = int(np.clip(photo_count // 10, 2, _MOST_HELD_OUT))
    train, held = hold_out(captions, most=held_count, every=photo_count // held_count)
    if not (val := unboxed_cases(held, find)):
        raise PhraseboxError("no caption of the photos that are held out names a visible thing")
    return train, val
