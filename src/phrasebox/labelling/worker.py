"""The work on one photo, which is the same in this process and on a Ray worker."""

import json
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from phrasebox.datasets.labels import Record
from phrasebox.detectors.checkpoint import Checkpoint
from phrasebox.encoders.source import SPEEDS
from phrasebox.errors import PhraseboxError, SetupError, check_choice
from phrasebox.loading import fingerprint, load
from phrasebox.runtime.parallel import share_cores, side_by_side
from phrasebox.runtime.session import Compute
from phrasebox.values.classes import ObjectClass, examples_of, identity_of
from phrasebox.values.photo import open_photo
from phrasebox.values.query import Span
from phrasebox.values.scene import Scene
from phrasebox.version import __version__

VERSION_KEY = "phrasebox version"


@dataclass(frozen=True)
class LabelSettings:
    model: str
    speed: str
    device: str
    threads: int | None
    phrases: Path | None
    threshold: float | None
    classes: tuple[ObjectClass, ...]
    tile: bool
    detector: str | None = None
    masks: bool = False
    high_recall: bool = False

    def identity(self) -> dict[str, Any]:
        """All that can change a result."""
        check_choice("speed", self.speed, SPEEDS)
        return {
            VERSION_KEY: __version__,
            "model": fingerprint(self.model),
            "detector": Checkpoint.find(self.detector).identity() if self.detector else None,
            "speed": self.speed,
            "device": Compute.choose(self.device, self.threads).provider,
            "phrases": self.phrases and fingerprint(self.phrases),
            "threshold": self.threshold,
            "classes": list(map(identity_of, self.classes)),
            "tile": self.tile,
            "masks": self.masks or None,  # None equals the missing key of an older run.
            "blurring": self.high_recall or None,
        }

    def example_photos(self) -> dict[str, str]:
        """The path of each example's photo by its digest, from which a review of the run takes the examples."""
        photos = (one.photo for category in self.classes for shown in examples_of(category) for one in shown)
        return {photo.digest: str(Path(photo.name).resolve()) for photo in photos}


@dataclass(frozen=True)
class PendingRow:
    key: str
    image: str
    caption: str | None
    """None in a run with classes."""
    spans: list[Span] | None


@dataclass(frozen=True)
class PendingPhoto:
    photo: str
    rows: list[PendingRow]


@dataclass(frozen=True)
class DoneRow:
    key: str
    line: str | None = None
    """Of our JSONL."""
    fault: str | None = None


class Worker:
    def __init__(self, settings: LabelSettings, photo_count: int | None = None) -> None:
        # A detector takes one photo at a time, so that photo gets all the cores.
        self._settings, self._shares = settings, share_cores(settings.threads, 1 if settings.detector else photo_count)
        self._model = load(
            settings.model,
            speed=settings.speed,
            device=settings.device,
            threads=self._shares.threads,
            phrases=settings.phrases,
            detector=settings.detector,
        )
        if settings.classes:
            self._model.explain(settings.classes)  # A fault of the classes is no row's, so it is raised here.

    def label(self, photos: Iterable[PendingPhoto]) -> Iterator[list[DoneRow]]:
        """The rows of each photo in turn."""
        stopped = threading.Event()
        try:
            yield from side_by_side(photos, partial(self._label_photo, stopped), self._shares.photos_at_once)
        finally:
            stopped.set()  # After Ctrl-C, no thread goes on through a photo's other captions.

    def _label_photo(self, stopped: threading.Event, pending: PendingPhoto) -> list[DoneRow]:
        try:
            scene = self._model.encode(photo := open_photo(pending.photo))
        except PhraseboxError as error:
            return [DoneRow(row.key, fault=str(error)) for row in pending.rows]
        return [self._label_row(scene, photo.image_digest, row) for row in pending.rows if not stopped.is_set()]

    def _label_row(self, scene: Scene, image_digest: str, row: PendingRow) -> DoneRow:
        settings = self._settings
        shared: dict[str, Any] = {name: getattr(settings, name) for name in ("threshold", "masks", "high_recall")}
        try:
            if settings.classes:
                result = self._model.detect(scene, settings.classes, tile=settings.tile, **shared)
            else:
                result = self._model.ground(scene, row.caption or "", spans=row.spans, **shared)
        except SetupError:
            raise  # No fault of the row's, and every other row would meet it too.
        except PhraseboxError as error:
            return DoneRow(row.key, fault=str(error))
        return DoneRow(row.key, json.dumps(Record(row.image, result, image_digest).to_dict()))
