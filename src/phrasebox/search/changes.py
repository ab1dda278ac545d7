"""Whether a photo's file still shows what its entry was made from. Most files need not be read to tell."""

import os
from pathlib import Path

from phrasebox.datasets.frames import has_changed
from phrasebox.runtime.checksums import sha256_of
from phrasebox.search.store import File

# There, ctime is the time of a file's creation, and a tool that keeps a photo's size and time leaves no trace.
_STAMPS_CAN_MISS_A_CHANGE = os.name == "nt"


def stamp_of(path: Path) -> tuple[int, int]:
    """The size, and the sum of two times. A tool can set mtime back, but that itself moves ctime."""
    status = path.stat()
    return status.st_size, (status.st_mtime_ns + status.st_ctime_ns) % 2**63


def differs(path: Path, digest: str | None) -> bool:
    """`digest` is a `Photo.image_digest`, or up to version 0.2 that of the whole file."""
    return has_changed(path, digest) and sha256_of(path) != digest


def is_outdated(path: Path, known: File) -> bool:
    """One that is gone is not: its entry is all that is left of it."""
    try:
        is_touched = _STAMPS_CAN_MISS_A_CHANGE or stamp_of(path) != (known.size, known.modified)
        return is_touched and differs(path, known.digest)
    except OSError:
        return False
