"""Where the aligned encoder's regions come from: OWL-ViT with labels from the captions, or a TSV file."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from phrasebox.datasets.bottom_up import BottomUpFile
from phrasebox.encoders.labelled import LabelledRegions, label_regions
from phrasebox.encoders.owlvit_spec import FEATURE_WIDTH
from phrasebox.encoders.source import RegionSource
from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.language.word_states import WordEncoder
from phrasebox.loading import open_finder
from phrasebox.progress import Skipped, progress
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import open_photo

_LABELS = 600
_CAPTIONS_READ = 5000
_PHOTOS_CACHED = 10_000


class Named(Protocol):
    @property
    def photo_id(self) -> str: ...

    @property
    def photo(self) -> Path | None: ...


Item = TypeVar("Item", bound=Named)


class RegionSupply:
    """`labels` are the nouns that a detector looks for, or the names of a file's label numbers."""

    def __init__(self, origin: RegionSource | BottomUpFile, labels: Sequence[str], count: int) -> None:
        self.labels, self.count = tuple(labels), count
        self.source = None if isinstance(origin, BottomUpFile) else origin
        self.feature_width = origin.feature_width if isinstance(origin, BottomUpFile) else FEATURE_WIDTH
        self.label_queries = self.source.embed(self.labels) if self.source else np.zeros((0, 0), np.float32)
        self._origin = origin
        self._cached = lru_cache(_PHOTOS_CACHED)(self._load)

    def regions(self, item: Named) -> LabelledRegions:
        return self._cached(item.photo_id, item.photo)

    def readable(self, items: Iterable[Item]) -> list[Item]:
        kept, skipped = [], Skipped("items without regions")
        for item in progress(list(items), "Encoding", unit="item"):
            with skipped.on_fault():
                self.regions(item)
                kept.append(item)
        skipped.report(is_any_left=bool(kept), otherwise="no photo has regions")
        return kept

    def _load(self, photo_id: str, photo: Path | None) -> LabelledRegions:
        if not isinstance(self._origin, BottomUpFile):
            if photo is None:
                raise PhraseboxError(f"{photo_id}: the photo is missing")
            return label_regions(self._origin.encode(open_photo(photo)), self.label_queries, self.count)
        regions = self._origin.regions(photo_id)[: self.count]
        if regions.features.shape[1] != self.feature_width or (
            self.labels and regions.labels.max() >= len(self.labels)
        ):
            raise PhraseboxError(f"{photo_id}: its features are of another width, or a label of it has no name")
        return regions


def lazy_finder(compute: Compute) -> Callable[[], FindPhrases]:
    """Opens the phrase finder on first use, since a run on a TSV file's regions may never need it."""
    return cache(lambda: open_finder(WordEncoder(compute), compute))


def common_nouns(captions: Sequence[str], find: Callable[[], FindPhrases]) -> list[str]:
    """The things that the captions name most often."""
    counts: Counter[str] = Counter()
    refused = Skipped("captions")  # They are not reported: each still serves training.
    for caption in captions[:: 1 + len(captions) // _CAPTIONS_READ]:
        with refused.on_fault():
            counts.update(singular(entity.noun) for entity in parse_text(caption, find()).entities)
    nouns = [
        noun for noun, _ in counts.most_common() if noun.isalpha() and noun not in lexicon.COLOURS | lexicon.GROUPS
    ]
    if not nouns:
        raise PhraseboxError("no caption names a visible thing in English")
    return nouns[:_LABELS]
