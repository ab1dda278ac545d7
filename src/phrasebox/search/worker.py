"""The work of indexing one photo, which is the same in this process and on a Ray worker."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from phrasebox.encoders import siglip
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.labelling.cluster import LOCAL, on_ray
from phrasebox.loading import DEFAULT_MODEL, SHIPPED
from phrasebox.runtime.folder import HEADS_FOLDER, ModelFolder
from phrasebox.runtime.parallel import share_cores, side_by_side
from phrasebox.runtime.session import Compute, Product
from phrasebox.scoring import rescoring
from phrasebox.scoring.stored import RegionPacker
from phrasebox.search.entries import ENTRY
from phrasebox.values.photo import Photo, open_photo
from phrasebox.values.scene import Scene, scene_of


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
        head = ModelFolder.open(SHIPPED / DEFAULT_MODEL / HEADS_FOLDER / rescoring.KIND, rescoring.KIND)
        self._packer = RegionPacker(rescoring.noun_bank(head), self._detector.embed, Product(compute))

    def index(self, photos: Iterable[Pending]) -> Iterator[Done]:
        return side_by_side(photos, self._index_photo, self._shares.photos_at_once)

    def _index_photo(self, pending: Pending) -> Done:
        try:
            photo = open_photo(pending.path)
            embedding, scene = self._encode(photo)
        except SetupError:
            raise  # No fault of the photo's, and every other would meet it too.
        except PhraseboxError as error:
            return Done(pending.id, fault=str(error))
        entry = np.array(((photo.width, photo.height), embedding, *self._packer.pack(scene)), ENTRY)
        return Done(pending.id, entry.tobytes(), photo.image_digest)

    def _encode(self, photo: Photo) -> tuple[np.ndarray, Scene]:
        """The file is decoded once, for both encoders, and at the scale that `Photo.pixels` would choose."""
        width, height = self._detector.input_size(photo)
        image = photo.decode(min_size=(width * 15 // 16, height * 15 // 16))
        regions = self._detector.encode(replace(photo, content=image))
        return self._siglip.encode(image), scene_of(photo, self._detector.name, regions)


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
