"""Whether the file behind an entry has changed. A frame's file is its video."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from phrasebox.datasets.frames import has_changed
from phrasebox.datasets.video_frames import file_of
from phrasebox.runtime.checksums import sha256_of
from phrasebox.video.names import moment_of

# There, ctime is the time of a file's creation, and a tool that keeps a photo's size and time leaves no trace.
_STAMPS_CAN_MISS_A_CHANGE = os.name == "nt"
_PIECES, _PIECE_BYTES = 16, 2**18

Stamp = tuple[int, int]


def stamp_of(path: Path) -> Stamp:
    """The size, and the sum of two times. A tool can set mtime back, but that itself moves ctime."""
    status = file_of(path).stat()
    return status.st_size, (status.st_mtime_ns + status.st_ctime_ns) % 2**63


def video_digest(path: Path) -> str | None:
    """Of some pieces of the frame's video, so it is quick at any length. None for a photo, or if it cannot be read.

    Unlike the frame's own `image_digest` it needs no decoding, so a search can check it without the video extra.
    """
    try:
        return _digest_of_pieces(file_of(path), stamp_of(path)) if moment_of(str(path)) else None
    except OSError:
        return None


@lru_cache(maxsize=1)
def _digest_of_pieces(video: Path, stamp: Stamp) -> str:
    digest, last = hashlib.sha256(str(stamp[0]).encode()), max(0, stamp[0] - _PIECE_BYTES)
    with video.open("rb") as file:
        for start in sorted({last * piece // (_PIECES - 1) for piece in range(_PIECES)}):
            file.seek(start)
            digest.update(file.read(_PIECE_BYTES))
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
