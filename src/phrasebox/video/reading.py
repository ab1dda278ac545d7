"""A local video file, decoded a frame at a time."""

import hashlib
import itertools
import math
import os
import re
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes
from phrasebox.progress import warn_once
from phrasebox.video.decoding import Decoding, stated_seconds, time_of
from phrasebox.video.names import clock_time
from phrasebox.video.pixels import Converter

MAX_FRAME_PIXELS = 40_000_000
"""8K has 35 million."""
# FFmpeg also reads playlists and scripts, which name other files and URLs. None of these formats does.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg", "protocol_whitelist": "file"}
# PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8. Later ones do not, and lack this argument.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)
_ROUNDING = 0.0006  # Seconds. A frame's name has its time to the millisecond.
_JUMP = 0.25  # Seconds. A clock that goes back further was reset.
_DECODED_THROUGH = 3  # Seconds. To get further ahead, seeking is quicker than decoding on.


@dataclass(frozen=True, eq=False)
class Frame:
    seconds: float
    """From the first frame. It rises with every frame."""
    decoded: av.VideoFrame = field(repr=False)
    converter: Converter = field(repr=False)

    def image(self) -> Image.Image:
        """Upright RGB."""
        return self.converter.image(self.decoded)

    def digest(self) -> str:
        """Of the decoder's own pixels, which a codec defines exactly. Their RGB may differ between FFmpeg's builds."""
        content = hashlib.sha256(f"{self.converter.size} {self.converter.transpose}".encode())
        for index, plane in enumerate(self.decoded.planes):
            pixel_bytes = sum(-(-one.bits // 8) for one in self.decoded.format.components if one.plane == index)
            rows = np.frombuffer(bytes(plane), np.uint8).reshape(plane.height, -1)
            content.update(rows[:, : plane.width * pixel_bytes].tobytes())
        return content.hexdigest()

    def thumbnail(self, size: tuple[int, int]) -> Image.Image:
        return self.converter.thumbnail(self.decoded, size)


class Video:
    """Opening it decodes the first frame, so that a file with nothing to give is refused at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise PhraseboxError(f"a video is the path of a file, not {type(path).__name__}")
        if _URL.match(os.fspath(path)):
            raise PhraseboxError(f"{path}: videos are not fetched from the web; download it and give its path")
        self.path = Path(path)
        with self.opened() as (container, stream):
            width, height = stream.codec_context.width, stream.codec_context.height
            if width * height > MAX_FRAME_PIXELS:
                limit = f"{MAX_FRAME_PIXELS / 1e6:g} megapixels"
                raise PhraseboxError(f"{path}: {width}×{height} is over a video's limit of {limit}")
            if (first := next(Decoding(container, stream).frames(), None)) is None:
                raise PhraseboxError(f"{path}: no frame of the video can be decoded")
            converter, aspect = Converter(first), Fraction(1) * (stream.sample_aspect_ratio or 1)
            self.width, self.height = converter.size
            self.pixel_aspect: Fraction = 1 / aspect if converter.is_sideways else aspect
            """The width of a pixel over its height, as a player shows it."""
            self.frame_rate = Fraction(1) * (stream.guessed_rate or stream.average_rate or 25)
            self.start: Fraction = time_of(first) or Fraction(0)
            """The first frame's time on the file's own clock, in seconds."""
            self.duration = stated_seconds(container, stream)
            """In seconds, as far as the header tells."""
            self.frame_count = stream.frames or round((self.duration or 0) * self.frame_rate) or None
            """An estimate, for a progress bar."""
        self._lock = threading.Lock()
        self._cursor: Generator[tuple[Frame, float]] | None = None
        self._at: tuple[Frame, float] | None = None

    def __reduce__(self) -> tuple[type["Video"], tuple[Path]]:
        return Video, (self.path,)

    @contextmanager
    def opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        if self.path.exists() and not self.path.is_file():
            raise PhraseboxError(f"{self.path}: not a file")
        start = read_bytes(self.path, 8)
        try:  # Without the prefix, FFmpeg would take a name such as "concat:a|b" for a protocol.
            container = av.open(f"file:{self.path}", "r", container_options=_OPTIONS, **_LENIENT_TAGS)
        except av.FFmpegError:
            raise PhraseboxError(f"{self.path}: {_why_unreadable(start)}") from None
        with container:
            cover = av.stream.Disposition.attached_pic
            streams = [one for one in container.streams.video if one.codec_context and cover not in one.disposition]
            if not streams:
                raise PhraseboxError(f"{self.path}: {_why_unreadable(start, has_streams=bool(container.streams))}")
            best = container.streams.best("video")
            yield container, next((one for one in streams if one is best), streams[0])

    def frames(self) -> Generator[Frame]:
        """All that can be decoded, in order. At the end it warns of any damage, and says where that lies."""
        with self.opened() as (container, stream):
            decoding, seconds, damaged_at = Decoding(container, stream), 0.0, None
            for frame in self._timed(decoding):
                damaged_at = seconds if damaged_at is None and decoding.is_damaged else damaged_at
                seconds = frame.seconds
                yield frame
            self._warn_if_cut_off(decoding, seconds)
            if decoding.is_damaged and (damaged_at is not None or not decoding.is_cut_off):
                place = clock_time(seconds if damaged_at is None else damaged_at)
                warn_once(f"{self.path}: is damaged, and frames are lost or spoilt, first at about {place}")

    def times(self, every: float) -> list[float]:
        """The time of the first frame in each stretch of `every` seconds. It reads the file, but decodes nothing."""
        firsts, last = {0: 0.0}, 0.0
        with self.opened() as (container, stream):
            decoding = Decoding(container, stream)
            for packet in decoding.packets():
                time = time_of(packet)
                if time is not None and not packet.is_discard and (seconds := float(time - self.start)) >= 0:
                    stretch = math.floor((seconds + _ROUNDING) / every)
                    firsts[stretch], last = min(seconds, firsts.get(stretch, math.inf)), max(last, seconds)
            self._warn_if_cut_off(decoding, last)
        return sorted({round(seconds, 3) for seconds in firsts.values()})

    def image_at(self, seconds: float) -> Image.Image:
        return self.frame_at(seconds).image()

    def frame_at(self, seconds: float) -> Frame:
        """The frame that is showing at that time. Calls with rising times decode on from where the last one stopped."""
        wanted = seconds + _ROUNDING
        with self._lock:
            if not (self._cursor and self._at and 0 <= wanted - self._at[0].seconds < _DECODED_THROUGH):
                self._cursor, self._at = self._shown_from(wanted), None
            for frame, end in itertools.chain(filter(None, [self._at]), self._cursor):
                self._at = frame, end
                if wanted < end:
                    return frame
            ending = f"; it ends at {clock_time(self._at[1])}" if self._at else ""
        raise PhraseboxError(f"{self.path}: has no frame at {clock_time(seconds)}{ending}")

    def _shown_from(self, seconds: float) -> Generator[tuple[Frame, float]]:
        """Each frame with the time at which it ends, from a key frame before `seconds` on."""
        with closing(self._frames_from(seconds)) as frames:
            shown = next(frames, None)
            while shown:
                following = next(frames, None)
                yield shown, following.seconds if following else shown.seconds + self.duration_of(shown)
                shown = following

    def _frames_from(self, seconds: float) -> Generator[Frame]:
        # Without an index, as in a camcorder's stream, a seek may land after the key frame that is needed.
        for target in (seconds, seconds - 2, seconds - 15, 0):
            with self.opened() as (container, stream):
                try:
                    if target > 0:
                        container.seek(round((self.start + target) / (stream.time_base or 1)), stream=stream)
                except av.FFmpegError:
                    continue
                frames = self._timed(Decoding(container, stream))
                if (first := next(frames, None)) and first.seconds <= seconds:
                    yield first
                    yield from frames
                    return

    def duration_of(self, frame: Frame) -> float:
        """In seconds, by the frame's own account."""
        return float(frame.decoded.duration * (frame.decoded.time_base or 0) or 1 / self.frame_rate)

    def _timed(self, decoding: Decoding) -> Iterator[Frame]:
        """Where the clock is missing or jumps back, as in joined recordings, a frame follows on from the last."""
        origin, before, converter = self.start, None, None
        for decoded in decoding.frames():
            time = time_of(decoded)
            seconds = None if time is None else float(time - origin)
            if seconds is None or (before is not None and seconds < before - _JUMP):
                seconds = 0.0 if before is None else before + float(1 / self.frame_rate)
                origin = origin if time is None else time - Fraction(seconds)
            elif before is not None and seconds <= before:  # A time that is given twice must not shift all later ones.
                seconds = before + 0.001
            converter = converter or Converter(decoded, (self.width, self.height))
            before = seconds
            yield Frame(seconds, decoded, converter)

    def _warn_if_cut_off(self, decoding: Decoding, last_seconds: float) -> None:
        if decoding.is_cut_off:
            whole = f" of {clock_time(self.duration)}" if self.duration else ""
            warn_once(f"{self.path}: is cut off or damaged, and stops at {clock_time(last_seconds)}{whole}")


def _why_unreadable(start: bytes, has_streams: bool = False) -> str:
    if has_streams:
        return "holds no video that can be decoded"
    if start[4:8] == b"ftyp":
        return "the video's index is missing or damaged, as when a recording or a copy is cut off"
    return "not a video in a known format (MP4, MOV, MKV, WebM, AVI, MPEG, WMV, FLV, Ogg)" if start else "empty file"


def kept_open(path: Path) -> Video:
    """The last videos stay open, so that a job over their frames decodes each of them once."""
    status = path.stat() if path.is_file() else None
    return _kept_open(path, status and (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=2)
def _kept_open(path: Path, _identity: object) -> Video:
    return Video(path)
