"""A photo as the user gave it, decoded on demand into upright 8-bit RGB."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from phrasebox.errors import PhraseboxError, has_extra, how_to_install
from phrasebox.files import read_bytes
from phrasebox.values.metadata import PNG_SIGNATURE, png_chunks, without_metadata
from phrasebox.video.names import Moment, frame_name, is_video_name, moment_of

if TYPE_CHECKING:
    from phrasebox.video.reading import Video

MAX_PIXELS = 200_000_000
MAX_FILE_BYTES = 2_000_000_000
# Pillow knows more formats, but some of them, such as EPS, start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF")
# Any of the file's brands may be HEVC's. The first is often the generic "mif1", which Pillow would take for AVIF.
_HEIC = re.compile(rb".{4}ftyp(.{4})*(hei[cxms]|hev[cxms])", re.DOTALL)
_EMPTY_IDAT = b"\0\0\0\0IDAT"


@dataclass(frozen=True, eq=False)
class Photo:
    """`width` and `height` are those of the upright photo. A file's content stays compressed until it is needed."""

    name: str
    width: int
    height: int
    content: bytes | Image.Image = field(repr=False)
    frame_digest: str | None = field(default=None, repr=False)
    """Of a video's frame, from its decoder."""

    @cached_property
    def digest(self) -> str:
        if self.frame_digest:
            return self.frame_digest
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        return hashlib.sha256(f"{self.width}x{self.height}".encode() + self.content.tobytes()).hexdigest()

    @cached_property
    def image_digest(self) -> str:
        """As `digest`, but of the pixels and their orientation alone, so that rating or tagging a photo keeps it."""
        if not isinstance(self.content, bytes):
            return self.digest
        with _decoding(self.name):
            orientation = _read_header(io.BytesIO(self.content), self.name).orientation
        pixels = without_metadata(self.content, keep_colours=False) or self.content
        digest = hashlib.sha256(bytes([orientation]))
        digest.update(pixels)
        return digest.hexdigest()

    def decode(self, min_size: tuple[int, int] | None = None) -> Image.Image:
        """A new RGB image, which is saved with the photo's colour profile.

        Given `min_size`, a large JPEG is decoded at a smaller scale, which is much faster.
        """
        if not isinstance(self.content, bytes):
            return with_colours_of(self.content, self.content.copy())
        with _decoding(self.name):
            image = _open(io.BytesIO(self.content), self.name)
            _allow_large_tiff(image)
            if min_size:
                is_upright = image.size == (self.width, self.height)
                image.draft("RGB", min_size if is_upright else (min_size[1], min_size[0]))
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)

    def decode_near(self, size: tuple[float, float]) -> Image.Image:
        """At about `size` (width, height) or more.

        A little under that is allowed, so that a phone's 4032×3024 can be decoded at a half or a quarter of its size.
        """
        width, height = (max(1, int(side * 15 / 16)) for side in size)
        return self.decode(min_size=(width, height))

    def pixels(self, size: tuple[int, int]) -> np.ndarray:
        """The photo stretched to `size` (width, height), as (height, width, 3) uint8."""
        return np.asarray(self.decode_near(size).resize(size, Image.Resampling.BICUBIC, reducing_gap=3))

    def thumbnail(self, max_side: int) -> Image.Image:
        scale = max_side / max(self.width, self.height)
        image = self.decode_near((self.width * scale, self.height * scale))
        image.thumbnail((max_side, max_side))
        return image


class StoredFrame(Photo):
    """A frame that stays in its video until its pixels are needed, so that results can be kept for a whole video."""

    def __init__(self, video: "Video", seconds: float) -> None:
        name = frame_name(video.path, seconds)
        vars(self).update(name=name, width=video.width, height=video.height, _pixels=partial(video.image_at, seconds))

    @property
    def content(self) -> Image.Image:
        return vars(self)["_pixels"]()

    def decode(self, min_size: tuple[int, int] | None = None) -> Image.Image:
        return self.content


class Header(NamedTuple):
    """What the start of a photo's file says of it."""

    upright_size: tuple[int, int]
    """(width, height)."""
    orientation: int
    """EXIF's, from 1 to 8. With 1 the pixels are stored upright, and from 5 on they are stored sideways."""
    format: str
    """As Pillow names it. Empty for a frame of a video."""


PhotoSource = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | Photo


def open_photo(source: PhotoSource | None) -> Photo:
    """Take a path, a file's bytes, an open binary file, a PIL image, an RGB array, or "clip.mp4#t=1.5"."""
    name = "the photo"
    if isinstance(source, Photo):
        return source
    if isinstance(source, str | os.PathLike):
        if moment := moment_of(os.fspath(source)):
            return _video_frame(moment, os.fspath(source))
        return photo_from_bytes(_read_file(os.fspath(source)), os.fspath(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return photo_from_bytes(bytes(source), name)
    if isinstance(source, np.ndarray):
        source = _array_to_image(source)
    if not isinstance(source, Image.Image):
        if source is not None and hasattr(source, "read"):
            return photo_from_bytes(_read_open_file(source), name)
        raise PhraseboxError(
            f"a photo is a path, bytes, an open file, a PIL image or an RGB array, not {type(source).__name__}"
        )
    _check_size(source.size, name)
    with _decoding(name):
        upright = _to_rgb(ImageOps.exif_transpose(source))
    return Photo(name, upright.width, upright.height, upright)


def _video_frame(moment: Moment, name: str) -> Photo:
    frame = _video_of(moment, name).frame_at(moment.seconds)
    return Photo(name, *frame.converter.size, frame.image(), frame.digest())


def _video_of(moment: Moment, name: str) -> "Video":
    if not has_extra("video"):  # No SetupError: a job over a folder goes on with its photos.
        raise PhraseboxError(f"{name}: {how_to_install('video', 'a video')}")
    from phrasebox.video.reading import kept_open

    return kept_open(Path(moment.video))


def _read_file(name: str) -> bytes:
    path = Path(name)
    if name.startswith(("http://", "https://")):
        raise PhraseboxError(f"{name}: photos are not fetched from the web; download it and give its path")
    with _decoding(name):
        if is_video_name(name) and path.is_file():
            raise PhraseboxError(f"{name}: is a video; use `track`, or name one frame, as in '{path.name}#t=1.5'")
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise PhraseboxError(f"{name}: the file is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB")
    return read_bytes(path)


def _read_open_file(file: IO[bytes]) -> bytes:
    """From its start where it can seek, as Pillow does, so that a file just written or read before serves too."""
    if isinstance(file, io.TextIOBase):
        raise PhraseboxError('the photo is a file opened as text; open it with "rb"')
    content = io.BytesIO()  # Unlike a bytearray, it gives its bytes without a copy.
    with _decoding("the photo"):
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        while part := file.read(2**20):
            content.write(part)
            if content.tell() > MAX_FILE_BYTES:
                raise PhraseboxError(f"the photo: the file is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB")
    return content.getvalue()


def read_header(path: Path) -> Header:
    """Quick enough for every photo of a data set: no pixel is decoded, but for a video's first frame."""
    if moment := moment_of(str(path)):
        video = _video_of(moment, str(path))
        return Header((video.width, video.height), 1, "")
    with _decoding(str(path)), path.open("rb") as file:
        return _read_header(file, str(path))


def _read_header(file: IO[bytes], name: str) -> Header:
    image = _open(file, name)
    exif = _png_exif(file, name) if image.format == "PNG" else image.getexif()
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    orientation = int(orientation) if orientation in range(1, 9) else 1
    # Pillow's TIFF reader gives the upright size already.
    is_swapped = orientation >= 5 and image.format != "TIFF"
    return Header((image.height, image.width) if is_swapped else image.size, orientation, image.format or "")


def _png_exif(file: IO[bytes], name: str) -> Image.Exif:
    """EXIF may follow the pixels, and Pillow would decode them all to get there. So it gets the file without them."""
    chunks = [PNG_SIGNATURE]
    for kind, start, end in png_chunks(file):
        if kind in (b"IHDR", b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
            file.seek(start)
            chunks.append(file.read(end - start))
    return Image.Image.getexif(_open(io.BytesIO(b"".join([*chunks, _EMPTY_IDAT])), name))


def photo_from_bytes(content: bytes, name: str, max_pixels: float = MAX_PIXELS) -> Photo:
    """The size is checked from the header, before any pixel is decoded."""
    with _decoding(name):
        width, height = _read_header(io.BytesIO(content), name).upright_size
    _check_size((width, height), name, max_pixels)
    return Photo(name, width, height, content)


def _open(file: IO[bytes], name: str) -> Image.Image:
    """Read the header. `Image.open` has a lower size limit than ours, in a global that belongs to the caller."""
    start = file.read(48)
    file.seek(0)
    if start.startswith(b"\xff\xd8\xff"):
        Image.preinit()
    else:
        Image.init()
    if _HEIC.match(start):
        return _open_heic(file, name)
    for factory, accepts in (Image.OPEN[known] for known in _FORMATS if known in Image.OPEN):
        if accepts and accepts(start) is True:
            return factory(file, "")
    cause = "not a photo in a known format (JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF, BMP)" if start else "empty file"
    raise PhraseboxError(f"{name}: {cause}")


def _open_heic(file: IO[bytes], name: str) -> Image.Image:
    if not has_extra("heic"):  # No SetupError: a job over a folder goes on with its other photos.
        raise PhraseboxError(f"{name}: {how_to_install('heic', 'a HEIC photo')}")
    from pillow_heif import HeifImageFile

    return HeifImageFile(file)


def _allow_large_tiff(image: Image.Image) -> None:
    """Pillow's TIFF reader applies its own, lower size limit when it allocates the pixels. So we allocate them."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        stored_size = image.tag_v2[TiffImagePlugin.IMAGEWIDTH], image.tag_v2[TiffImagePlugin.IMAGELENGTH]
        image.im = Image.new(image.mode, stored_size).im


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (PhraseboxError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many unrelated types on damaged files.
        raise PhraseboxError(f"{name}: the photo cannot be decoded: {str(error).strip()}") from None


def _check_size(size: tuple[int, int], name: str, max_pixels: float = MAX_PIXELS) -> None:
    width, height = size
    if width * height > max_pixels:
        raise PhraseboxError(f"{name}: {width}×{height} is over the limit of {max_pixels / 1e6:g} megapixels")
    if width * height == 0:
        raise PhraseboxError(f"{name}: the photo has no pixels")


def _array_to_image(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise PhraseboxError(f"a photo array has the shape (height, width, 3), not {array.shape}")
    _check_size((array.shape[1], array.shape[0]), "the photo")
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    elif array.dtype != np.uint8:
        raise PhraseboxError(f"a photo array holds uint8, uint16, or floats from 0 to 1; this one holds {array.dtype}")
    return Image.fromarray(array)


def with_colours_of(original: Image.Image, image: Image.Image) -> Image.Image:
    """The RGB or RGBA `image`, which from now on is saved with the original's colour profile, and no other metadata."""
    profile = original.info.get("icc_profile") or b""
    image.info = {"icc_profile": profile} if profile[16:20] == b"RGB " else {}  # Not one for grey or CMYK.
    image.encoderinfo = dict(image.info)  # Pillow's JPEG and WebP writers look only here.
    return image


def _to_rgb(original: Image.Image) -> Image.Image:
    image = original
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these to 255. Sensors often fill only 10 to 14 of the 16 bits.
        values = np.nan_to_num(np.array(image, dtype=np.float32), copy=False)
        values.clip(min=0, out=values)
        values *= np.float32(255 / 2 ** np.ceil(np.log2(max(values.max(), 1))))
        values += 0.5
        image = Image.fromarray(values.astype(np.uint8))
    if image.has_transparency_data:
        layer, image = image if image.mode == "RGBA" else image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    if image.mode != "RGB" or image.format == "TIFF":  # A TIFF image holds its tags apart, and would save them.
        image = image.convert("RGB")
    return with_colours_of(original, image)
