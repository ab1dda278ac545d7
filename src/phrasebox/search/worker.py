"""The work of indexing one photo, which is the same in this process and on a Ray worker."""

import base64
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.grounders import appraisal, graph
from phrasebox.grounders.loading import JUDGES_FOLDER, SHIPPED
from phrasebox.labelling.cluster import LOCAL, on_ray
from phrasebox.language import lexicon
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.parallel import share_cores, side_by_side
from phrasebox.runtime.session import Compute, Product
from phrasebox.search.entries import entry_of
from phrasebox.values.photo import Photo, open_photo
from phrasebox.values.regions import Regions
from phrasebox.vision import siglip
from phrasebox.vision.owlvit import OwlVit


@dataclass(frozen=True)
class IndexSettings:
    speed: str
    device: str = "auto"
    threads: int | None = None


class Pending(NamedTuple):
    id: int
    path: str


class Done(NamedTuple):
    """It has an entry and its photo's `image_digest`, or a fault."""

    id: int
    entry: bytes = b""
    digest: str = ""
    fault: str = ""


class Worker:
    def __init__(self, settings: IndexSettings, photo_count: int | None = None) -> None:
        self._shares = share_cores(settings.threads, photo_count)
        compute = Compute.choose(settings.device, self._shares.threads)
        self._detector, self._siglip = OwlVit(settings.speed, compute), siglip.ImageTower(compute)
        self._product = Product(compute)
        # The detector has no score for being a thing. Its best over many nouns also finds what none of them names.
        self._nouns = self._detector.embed([f"a photo of a {noun}" for noun in _known_nouns()])

    def index(self, photos: Iterable[Pending]) -> Iterator[Done]:
        return side_by_side(photos, self._index_photo, self._shares.photos_at_once)

    def _index_photo(self, pending: Pending) -> Done:
        try:
            photo = open_photo(pending.path)
            gist, regions = self._encode(photo)
        except SetupError:
            raise  # No fault of the photo's, and every other would meet it too.
        except PhraseboxError as error:
            return Done(pending.id, fault=str(error))
        matcher = regions.matcher()
        noun_logits = matcher.logits_of(self._product(self._nouns, matcher.embeddings))
        entry = entry_of((photo.width, photo.height), gist, regions, noun_logits)
        return Done(pending.id, entry.tobytes(), photo.image_digest)

    def _encode(self, photo: Photo) -> tuple[np.ndarray, Regions]:
        """The file is decoded once, for both encoders, and at the scale that `Photo.pixels` would choose."""
        width, height = self._detector.input_size(photo)
        image = photo.decode(min_size=(width * 15 // 16, height * 15 // 16))
        return self._siglip.encode(image), self._detector.encode(replace(photo, content=image))


def _known_nouns() -> list[str]:
    appraised = ModelFolder.open(SHIPPED / graph.KIND / JUDGES_FOLDER / appraisal.KIND, appraisal.KIND).settings[
        "nouns"
    ]
    return sorted({*appraised, *lexicon.EVERYDAY, *itertools.chain(*lexicon.KINDS.values(), *lexicon.NOUNS.values())})


def index_on_ray(photos: Iterator[Pending], settings: IndexSettings, address: str) -> Iterator[Done]:
    """In no fixed order."""
    if address == LOCAL:
        Worker(settings)  # The first download happens here, and a fault of it is reported once, and plainly.
    threads = settings.threads or 1
    for answer in on_ray(_Actor, replace(settings, threads=threads), map(json.dumps, photos), address, threads):
        photo_id, entry, digest, fault = json.loads(answer)
        yield Done(photo_id, base64.b64decode(entry), digest, fault)


class _Actor:
    def __init__(self, settings: IndexSettings) -> None:
        self._worker = Worker(settings)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        answers = self._worker.index(Pending(*json.loads(task)) for task in batch["task"])
        rows = [(done.id, base64.b64encode(done.entry).decode(), done.digest, done.fault) for done in answers]
        return {"answers": list(map(json.dumps, rows))}
