"""What phrasebox asks of a detector, and the checks on its answers."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.values.instances import Instances

Detections = tuple[ArrayLike, ArrayLike, ArrayLike]
"""(N, 4) boxes_xyxy in pixels, (N,) scores from 0 to 1, and the (N,) index of each box's prompt."""


class Detector(Protocol):
    """It may also have a `name`, which results record, and `classes`, the only prompts that it is then given."""

    def detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections:
        """`image` is upright RGB."""


class CheckedDetector:
    """Safe to share between threads, even where the detector is not."""

    def __init__(self, detector: Detector) -> None:
        if isinstance(detector, type) or not callable(getattr(detector, "detect", None)):
            raise PhraseboxError(
                "a detector is a name on the Hugging Face hub, a folder, or an object with a method "
                f"detect(image, prompts), not {detector!r:.60}"
            )
        self.name = name if isinstance(name := getattr(detector, "name", None), str) else type(detector).__name__
        self.classes: Sequence[str] | None = getattr(detector, "classes", None)
        is_list = isinstance(self.classes, list | tuple) and all(isinstance(one, str) for one in self.classes)
        if self.classes is not None and not is_list:
            raise PhraseboxError(f"the detector {self.name}: its `classes` must be a list of names")
        self._detector, self._lock = detector, threading.Lock()

    def __call__(self, image: Image.Image, prompts: Sequence[str]) -> list[Instances]:
        """For each prompt, in fractions of the image."""
        size = np.array(image.size * 2)
        with self._lock:
            answer = self._detector.detect(image, list(prompts))
        try:
            boxes_xyxy, scores, indices = _checked(answer, size, len(prompts))
        except PhraseboxError as error:
            raise PhraseboxError(f"the detector {self.name}: {error}") from None
        found = Instances((boxes_xyxy / size).clip(0, 1), scores)
        has_area = (found.boxes_xyxy[:, 2:] > found.boxes_xyxy[:, :2]).all(axis=1)
        return [found[has_area & (indices == index)] for index in range(len(prompts))]


def _checked(answer: Detections, size: np.ndarray, prompt_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    try:
        # `tolist` reads a tensor on any device.
        parts = [part.tolist() if hasattr(part, "tolist") else part for part in answer]
        boxes_xyxy, scores, indices = (np.array(part, dtype=np.float64) for part in parts)
    except (TypeError, ValueError):
        raise PhraseboxError("detect must return three arrays of numbers: boxes_xyxy, scores, prompt_indices") from None
    boxes_xyxy = boxes_xyxy if boxes_xyxy.size else boxes_xyxy.reshape(0, 4)
    if scores.ndim != 1 or boxes_xyxy.shape != (len(scores), 4) or indices.shape != scores.shape:
        shapes = f"{boxes_xyxy.shape}, {scores.shape} and {indices.shape}"
        raise PhraseboxError(f"its boxes, scores and prompt indices must be (N, 4), (N,) and (N,), not {shapes}")
    is_box = np.isfinite(boxes_xyxy).all(axis=1) & (boxes_xyxy[:, 2:] >= boxes_xyxy[:, :2]).all(axis=1)
    is_beside = ((boxes_xyxy[:, :2] > size[:2]) | (boxes_xyxy[:, 2:] < 0)).any(axis=1)
    for values, is_good, fault in (
        (boxes_xyxy, is_box, "is not a box [left, top, right, bottom]"),
        (boxes_xyxy, ~is_beside | (not is_beside.all()), f"is a box outside the photo of {size[0]}×{size[1]}"),
        (scores, (scores >= 0) & (scores <= 1), "is not a score from 0 to 1"),
        (indices, np.isin(indices, range(prompt_count)), f"is not the index of one of the {prompt_count} prompts"),
    ):
        if not is_good.all():
            raise PhraseboxError(f"{values[is_good.argmin()].tolist()} {fault}")
    if boxes_xyxy.any() and np.abs(boxes_xyxy).max() <= 1 < size.min():
        raise PhraseboxError("its boxes are all within one pixel; they must be in pixels, not in fractions")
    return boxes_xyxy, scores, indices
