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
from phrasebox.progress import log
from phrasebox.training.aligned.extraction import Case
from phrasebox.training.splits import spread

_MOST_HELD_OUT = 200


@dataclass(frozen=True)
class Captioned:
    """It has no place for a box or a span."""

    photo_id: str
    photo: Path | None
    words: tuple[str, ...]


def read_captions(source: Input, need_photos: bool, max_photos: int | None) -> list[Captioned]:
    """Each usable row's photo and words. Past `max_photos`, an even spread of the photos."""
    captions, faults = [], []
    for row in source.rows:
        try:
            words, photo = split_words(row.caption or ""), source.photos.find(row.image)
            check_english(words)
            if row.fault or not words or (need_photos and not photo):
                raise PhraseboxError(row.fault or (f"no photo {row.image}" if words else "the caption has no word"))
            texts = tuple(word.text for word in words)
            captions += [
                Captioned(row.image, photo, texts[first:][:MAX_WORDS]) for first in range(0, len(texts), MAX_WORDS)
            ]
        except PhraseboxError as error:
            faults.append(f"{row.place}: {error}")
    if not captions:
        raise PhraseboxError(f"no row has a photo and a caption{f'. The first: {faults[0]}' if faults else ''}")
    if faults:
        log.warning(f"Skipped {len(faults):,} rows. The first: {faults[0]}")
    kept = set(spread(sorted({own.photo_id for own in captions}), max_photos))
    return [own for own in captions if own.photo_id in kept]


def unboxed_cases(captions: Iterable[Captioned], find: FindPhrases) -> list[Case]:
    """Those captions that name something, with the phrases that the finder sees in them."""
    cases, no_boxes = [], np.zeros((0, 4))
    for own in captions:
        try:
            query = parse_text(" ".join(own.words), find)
        except PhraseboxError:  # Such a caption still serves the paper's objectives, which need no phrases.
            continue
        if query.mentions:
            cases.append(Case(own.photo_id, own.photo, query, no_boxes, no_boxes))
    return cases


def hold_out(captions: Sequence[Captioned], find: FindPhrases) -> tuple[list[Captioned], list[Case]]:
    """The captions to train on, and a tenth of the photos as a val without boxes."""
    photos = list(dict.fromkeys(own.photo_id for own in captions))
    if len(photos) < 3:
        raise PhraseboxError("training without --val needs three photos or more")
    held = set(spread(photos, int(np.clip(len(photos) // 10, 2, _MOST_HELD_OUT))))
    if not (val := unboxed_cases((own for own in captions if own.photo_id in held), find)):
        raise PhraseboxError("no caption of the photos that are held out names a visible thing")
    return [own for own in captions if own.photo_id not in held], val
