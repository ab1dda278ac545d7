"""Whether the file behind an entry has changed. A frame's file is its video."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from phrasebox.datasets.frames import has_changed
from phrasebox.datasets.video_frames import file_of
from phrasebox.runtime.checksums import sha256_of
from phrasebox.video.names import is_video_name, moment_of

# There, ctime is the time of a file's creation, and a tool that keeps a photo's size and time leaves no trace.
_STAMPS_CAN_MISS_A_CHANGE = os.name == "nt"
_END_BYTES = 2**22  # An MP4 has its index at one end, with its rotation and each frame's size. This holds hours of it.
_PIECES, _PIECE_BYTES = 16, 2**18

Stamp = tuple[int, int]


def stamp_of(path: Path) -> Stamp:
    """The size, and the sum of two times. A tool can set mtime back, but that itself moves ctime."""
    status = file_of(path).stat()
    return status.st_size, (status.st_mtime_ns + status.st_ctime_ns) % 2**63


def video_digest(path: Path) -> str | None:
    """Of a video, or of a frame's video. None for a photo, or if it cannot be read.

    It covers the size, both ends and some pieces between, so it is quick at any length. Unlike a frame's own
    `image_digest` it needs no decoding, so a search can check it without the video extra.
    """
    try:
        return _digest_of_pieces(file_of(path), stamp_of(path)) if is_video_name(file_of(path).name) else None
    except OSError:
        return None


@lru_cache(maxsize=1)
def _digest_of_pieces(video: Path, stamp: Stamp) -> str:
    size, _ = stamp
    ends = [(start, _END_BYTES) for start in {0, max(0, size - _END_BYTES)}]
    between = [(size * piece // _PIECES, _PIECE_BYTES) for piece in range(1, _PIECES)]
    digest = hashlib.sha256(str(size).encode())
    with video.open("rb") as file:
        for start, length in sorted(ends + between):
            file.seek(start)
            digest.update(file.read(length))
    return digest.hexdigest()


def differs(path: Path, digest: str | None) -> bool:
    """`digest` is a `video_digest` or a `Photo.image_digest`, or up to version 0.2 that of the whole file."""
    if moment_of(str(path)):
        return video_digest(path) not in (digest, None)
    return has_changed(path, digest) and sha256_of(path) != digest


def is_outdated(path: Path, stamp: Stamp, digest: str | None) -> bool:
    """One that is gone is not: its entry is all that is left of it."""
    try:
        return (_STAMPS_CAN_MISS_A_CHANGE or stamp_of(path) != stamp) and differs(path, digest)
    except OSError:
        return False
