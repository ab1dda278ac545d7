"""Read and decode the next photos while the encoder works on this one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike

from PIL import Image

from phrasebox.encoders.source import RegionSource
from phrasebox.errors import PhraseboxError
from phrasebox.runtime.parallel import ahead
from phrasebox.values.photo import Photo, PhotoSource, open_photo
from phrasebox.values.scene import Scene, scene_of

Given = PhotoSource | Scene


@dataclass(frozen=True)
class _Decoded:
    photo: Photo
    resized: Photo
    """A copy at the encoder's size, which gives the same regions with nothing left to decode."""


def encode_ahead(source: RegionSource, photos: Iterable[Given]) -> Iterator[Scene | PhraseboxError]:
    """Each photo's scene or error. A photo that is given again at once is not encoded again."""

    def prepare(entry: tuple[Given, bool]) -> _Decoded | Scene | None:
        photo, is_new = entry
        return None if not is_new else photo if isinstance(photo, Scene) else _decode(photo, source)

    scene: Scene | PhraseboxError
    for prepared in ahead(_marked_if_new(photos), prepare):
        try:
            if isinstance(ready := prepared.result(), _Decoded):
                scene = scene_of(ready.photo, source.name, source.encode(ready.resized))
            elif ready:
                scene = ready
        except PhraseboxError as error:
            scene = error
        yield scene


def _decode(given: PhotoSource, source: RegionSource) -> _Decoded:
    photo = open_photo(given)
    image = Image.fromarray(photo.pixels(source.input_size(photo)))
    return _Decoded(photo, replace(photo, width=image.width, height=image.height, content=image))


def _marked_if_new(photos: Iterable[Given]) -> Iterator[tuple[Given, bool]]:
    before: object = object()
    for photo in photos:
        # A caller may refill an array with a video's next frame, or close an image or a file, so those are read now.
        if not isinstance(photo, str | bytes | PathLike | Scene):
            with suppress(PhraseboxError):  # A bad one fails again in its turn.
                photo = open_photo(photo)
        yield photo, not _is_same(photo, before)
        before = photo


def _is_same(photo: object, before: object) -> bool:
    if isinstance(photo, Photo) and isinstance(before, Photo):
        return photo.content == before.content
    return photo is before or (
        isinstance(photo, str | bytes | PathLike) and type(photo) is type(before) and photo == before
    )
