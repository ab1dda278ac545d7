"""The writing in a photo as a scene's layer, read by RapidOCR. Its models come with the `ocr` extra."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phrasebox.errors import loading_opencv
from phrasebox.runtime.memo import once
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import Photo

_MAX_SIDE = 2000
_LONGEST = 3  # A photo of a longer shape is padded to this one.


@dataclass(frozen=True, eq=False)
class TextLines:
    """N lines of writing, in reading order."""

    boxes_xyxy: np.ndarray
    """(N, 4), as fractions of the photo."""
    texts: np.ndarray
    """(N,) strings."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {"boxes_xyxy": self.boxes_xyxy, "texts": self.texts}


class TextReader:
    """It opens when the first photo needs it."""

    def __init__(self, compute: Compute) -> None:
        self._engine = once(lambda: _open_engine(compute))
        self._turn = threading.Lock()  # The engine keeps the state of a call in itself.

    @cached_property
    def name(self) -> str:
        from importlib.metadata import version  # It would add 12 ms to every command.

        return f"rapidocr-{version('rapidocr')}"

    def encode(self, photo: Photo) -> TextLines:
        image = photo.decode(min_size=(_MAX_SIDE, _MAX_SIDE))
        image.thumbnail((_MAX_SIDE, _MAX_SIDE))
        # The engine enlarges the shorter side to 736 pixels, so a narrow strip would take gigabytes.
        least = max(image.size) // _LONGEST
        canvas = image.crop((0, 0, max(image.width, least), max(image.height, least)))
        with self._turn:
            found = self._engine()(canvas)
        corners = np.reshape(found.boxes if found.txts else [], (-1, 4, 2)) / image.size
        return TextLines(np.hstack([corners.min(axis=1), corners.max(axis=1)]), np.array(found.txts or (), dtype=str))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> TextLines:
        return TextLines(arrays["boxes_xyxy"], arrays["texts"])


def _open_engine(compute: Compute) -> Any:
    with loading_opencv():
        from rapidocr import RapidOCR

    threads = compute.threads or -1
    return RapidOCR(params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": threads})
