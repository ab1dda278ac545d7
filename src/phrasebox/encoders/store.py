"""Encoded photos on disk, so that evaluation and training encode each one once."""

import contextlib
import math
import os
from functools import partial
from pathlib import Path

import numpy as np

from phrasebox.encoders.source import RegionSource
from phrasebox.errors import PhraseboxError
from phrasebox.files import atomic_file, cache_folder, map_array
from phrasebox.progress import log
from phrasebox.values.photo import Photo
from phrasebox.values.scene import AnyLayer, Layer, LayerEncoder

DEFAULT_GIGABYTES = 16
_FORMAT_VERSION = 2


class SceneStore:
    """One memory-mapped file for each photo and encoder. Past the cap, the least recently used are deleted.

    Every file is written whole or not at all, so a job can be killed and several can share the store.
    """

    def __init__(self, folder: Path | None = None, max_bytes: int | None = None) -> None:
        self._folder = folder or cache_folder() / "scenes"
        self.max_bytes = _configured_cap() if max_bytes is None else max_bytes
        self._bytes: int | None = None
        self._warned = False

    def layer(self, encoder: LayerEncoder[AnyLayer], photo: Photo) -> AnyLayer:
        path = self._folder / f"{encoder.name}-v{_FORMAT_VERSION}" / f"{photo.digest}.npy"
        try:
            record = map_array(path)
            layer = encoder.restore({name: np.asarray(record[name][0]) for name in record.dtype.names or ()})
        except (OSError, ValueError, EOFError, TypeError, KeyError):  # Not there yet, or damaged.
            layer = encoder.encode(photo)
            self._keep(path, layer)
        else:
            with contextlib.suppress(OSError):
                os.utime(path)
        return layer

    def _keep(self, path: Path, layer: Layer) -> None:
        arrays = layer.arrays()
        record = np.array([tuple(arrays.values())], [(name, part.dtype, part.shape) for name, part in arrays.items()])
        if record.nbytes > self.max_bytes:
            return
        try:
            with atomic_file(path) as file:
                np.save(file, record, allow_pickle=False)
            self._bytes = self._evict() if self._bytes is None else self._bytes + path.stat().st_size
            if self._bytes > self.max_bytes:
                self._bytes = self._evict()
        except OSError as error:
            self._warn(f"{self._folder}: cannot store encoded photos ({error.strerror}), so they may be encoded again")

    def _evict(self) -> int:
        """Bring the store under its cap, with room to spare so that this scan stays rare. Returns its size."""
        files = []
        for path in self._folder.glob("*/*"):
            with contextlib.suppress(OSError):
                files.append((path.stat(), path))
        total = sum(status.st_size for status, _ in files)
        if total > self.max_bytes:
            self._warn(f"{self._folder} is full, so old scenes are deleted; PHRASEBOX_STORE_GB raises its cap")
            for status, path in sorted(files, key=lambda file: file[0].st_mtime_ns):
                if total <= 0.9 * self.max_bytes:
                    break
                with contextlib.suppress(OSError):  # Windows deletes no file that is in use.
                    path.unlink(missing_ok=True)
                    total -= status.st_size
        return total

    def _warn(self, message: str) -> None:
        if not self._warned:
            log.warning(message)
        self._warned = True


class StoredSource:
    """A region source that looks in the store first."""

    def __init__(self, source: RegionSource, store: SceneStore) -> None:
        self.name, self.reads_text, self.restore = source.name, source.reads_text, source.restore
        self.input_size, self.embed, self.is_word = source.input_size, source.embed, source.is_word
        self.encode = partial(store.layer, source)


def _configured_cap() -> int:
    setting = os.environ.get("PHRASEBOX_STORE_GB") or str(DEFAULT_GIGABYTES)
    with contextlib.suppress(ValueError):
        if 0 <= float(setting) < math.inf:
            return int(float(setting) * 1e9)
    raise PhraseboxError(f"PHRASEBOX_STORE_GB must be a number of gigabytes, not {setting!r}")
