"""Checksums of cached files. Those of a folder show damage without its files being read at every start."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from phrasebox.files import write_bytes, write_json

_SIZES = "manifest.json"
_DIGESTS = "digests.json"
_DIGEST_BYTES = 32


def cached_bytes(path: Path, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept in a file behind its hash. A file that is missing or damaged is made again."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        digest, content = file.read(_DIGEST_BYTES), file.read()
        if hashlib.sha256(content).digest() == digest:
            return content
    content = make()
    with suppress(OSError):
        write_bytes(path, hashlib.sha256(content).digest() + content)
    return content


def write_checksums(folder: Path) -> None:
    files = list(folder.iterdir())
    for path in files:
        # onnx makes its data file private, but a cache that is built into a container is read by other users.
        path.chmod(folder.stat().st_mode & 0o666)
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    write_json(folder / _DIGESTS, {path.name: {"sha256": sha256_of(path), "times": _times(path)} for path in files})
    write_json(folder / _SIZES, {path.name: path.stat().st_size for path in files})


def is_intact(folder: Path) -> bool:
    """A file is hashed only if its modification or change time differs from that at the last check."""
    try:
        sizes = json.loads((folder / _SIZES).read_bytes())
        if not sizes or any((folder / name).stat().st_size != size for name, size in sizes.items()):
            return False
        # A cache with no digests file may be all that an offline machine has. It is trusted, and hashed now.
        known = json.loads((folder / _DIGESTS).read_bytes()) if (folder / _DIGESTS).exists() else {}
        touched = [name for name in sizes if known.get(name, {}).get("times") != _times(folder / name)]
        found = {name: {"times": _times(folder / name), "sha256": sha256_of(folder / name)} for name in touched}
        if known and any(entry["sha256"] != known[name]["sha256"] for name, entry in found.items()):
            return False
    except (OSError, ValueError, TypeError, AttributeError, KeyError):
        return False
    if found:
        with suppress(OSError):
            write_json(folder / _DIGESTS, known | found)
    return True


def _times(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_mtime_ns, status.st_ctime_ns]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
