"""The work of indexing one photo, which is the same in this process and on a Ray worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phrasebox.encoders import siglip
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.errors import PhraseboxError, on_item_fault
from phrasebox.labelling.cluster import Job, on_ray
from phrasebox.loading import GRAPH_OPEN, SHIPPED
from phrasebox.runtime.folder import HEADS_FOLDER, ModelFolder
from phrasebox.runtime.parallel import share_cores, side_by_side
from phrasebox.runtime.session import Compute, Product
from phrasebox.scoring import rescoring
from phrasebox.scoring.stored import RegionPacker
from phrasebox.scoring.views import Viewer
from phrasebox.search.files import video_digest
from phrasebox.search.store import ENTRY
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
    """It has an entry and its `video_digest` or `image_digest`, or a fault."""

    id: int
    entry: bytes = b""
    digest: str = ""
    fault: str = ""


class Worker:
    def __init__(self, settings: IndexSettings, photo_count: int | None = None) -> None:
        self._shares = share_cores(settings.threads, photo_count)
        compute = Compute.choose(settings.device, self._shares.threads)
        self._detector, self._siglip = OwlVit(settings.speed, compute), siglip.ImageTower(compute)
        # An index serves every model, so it is made with no file that is for research only.
        head = ModelFolder.open(SHIPPED / GRAPH_OPEN / HEADS_FOLDER / rescoring.KIND, rescoring.KIND)
        self._packer = RegionPacker(rescoring.noun_bank(head), self._detector.embed, Product(compute))

    def index(self, photos: Iterable[Pending]) -> Iterator[Done]:
        return side_by_side(photos, self._index_photo, self._shares.photos_at_once)

    def _index_photo(self, pending: Pending) -> Done:
        faults: list[PhraseboxError] = []
        with on_item_fault(faults.append):
            embedding, scene = self._encode(photo := open_photo(pending.path))
            regions = self._packer.pack(Viewer().views(scene, self._detector))
            entry = np.array(((photo.width, photo.height), embedding, *regions), ENTRY)
            return Done(pending.id, entry.tobytes(), video_digest(Path(pending.path)) or photo.image_digest)
        return Done(pending.id, fault=str(faults[0]))

    def _encode(self, photo: Photo) -> tuple[np.ndarray, Scene]:
        """The file is decoded once, for both encoders."""
        image = photo.decode_near(self._detector.input_size(photo))
        regions = self._detector.encode(replace(photo, content=image))
        return self._siglip.embed_image(image), scene_of(photo, self._detector.name, regions)


def index_on_ray(photos: Iterator[Pending], settings: IndexSettings, address: str) -> Iterator[Done]:
    """In no fixed order."""
    shared = replace(settings, threads=(threads := settings.threads or 1))
    return on_ray(Job(lambda: Worker(shared).index, Pending, Done, threads), photos, address)
