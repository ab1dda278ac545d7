"""Read and decode the next photos while the encoder works on this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import TypeVar

import numpy as np
from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.values.photo import Photo, PhotoSource, open_photo
from phrasebox.values.scene import Scene
from phrasebox.vision.source import RegionSource

Item = TypeVar("Item")
Done = TypeVar("Done")
Pair = tuple[PhotoSource | Scene, str]
_DEPTH = 3


@dataclass(frozen=True)
class Decoded:
    photo: Photo
    resized: Photo
    """A copy at the encoder's size, which gives the same regions with nothing left to decode."""


def decode(given: PhotoSource, source: RegionSource) -> Decoded:
    photo = open_photo(given)
    image = Image.fromarray(photo.pixels(source.input_size(photo)))
    return Decoded(photo, replace(photo, width=image.width, height=image.height, content=image))


def ahead(items: Iterable[Item], work: Callable[[Item], Done]) -> Iterator[tuple[Item, Future[Done]]]:
    """Each item in turn with its work, which other threads began a few items before. `items` is read on this one."""
    waiting: deque[tuple[Item, Future[Done]]] = deque()
    with ThreadPoolExecutor(_DEPTH) as pool:
        for item in items:
            waiting.append((item, pool.submit(work, item)))
            if len(waiting) > _DEPTH:
                yield waiting.popleft()
        yield from waiting


def encode_pairs(source: RegionSource, pairs: Iterable[Pair]) -> Iterator[tuple[Scene | PhraseboxError, str]]:
    """Each pair with its photo's scene or error. Pairs in a row with the same photo share it."""

    def prepare(entry: tuple[PhotoSource | Scene, str, bool]) -> Decoded | Scene | None:
        photo, _, is_new = entry
        return None if not is_new else photo if isinstance(photo, Scene) else decode(photo, source)

    scene: Scene | PhraseboxError
    for (_, caption, _), prepared in ahead(_marked_if_new(pairs), prepare):
        try:
            if isinstance(ready := prepared.result(), Decoded):
                scene = Scene(source.name, ready.photo, source.encode(ready.resized))
            elif ready:
                scene = ready
        except PhraseboxError as error:
            scene = error
        yield scene, caption


def _marked_if_new(pairs: Iterable[Pair]) -> Iterator[tuple[PhotoSource | Scene, str, bool]]:
    before: object = object()
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise PhraseboxError(f"each item is a pair (photo, caption), not {pair!r:.60}")
        photo, caption = pair
        # A caller may refill an array with a video's next frame, or close an image, so their pixels are taken now.
        if isinstance(photo, np.ndarray | Image.Image):
            with suppress(PhraseboxError):  # A bad one fails again in its turn.
                photo = open_photo(photo)
        yield photo, caption, not _is_same(photo, before)
        before = photo


def _is_same(photo: object, before: object) -> bool:
    if isinstance(photo, Photo) and isinstance(before, Photo):
        return photo.content == before.content
    return photo is before or (
        isinstance(photo, str | bytes | PathLike) and type(photo) is type(before) and photo == before
    )
