"""Which files are phrasebox's to replace, and the lock that keeps two writers apart.

A path is replaced only if it holds nothing, or holds what phrasebox wrote there. `--overwrite` adds one more case: the
very file that the user named as the output. It never reaches a file beside that one, or another's file in a folder.
"""

import fnmatch
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from phrasebox.errors import PhraseboxError

# What file managers and Ultralytics leave in a folder that they have only read, and our own locks and unfinished files.
_LITTER = (".ds_store", "._*", "thumbs.db", "desktop.ini", ".directory", "*.cache", ".*.lock", ".*.partial")


def is_litter(name: str) -> bool:
    """Whether a file of this name is nobody's work, and is made again when it is needed."""
    return any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in _LITTER)


def is_free(path: Path) -> bool:
    """Whether there is nothing to lose."""
    if path.is_dir():
        return all(is_litter(inside.name) for inside in path.iterdir())
    return not path.exists() or path.stat().st_size == 0


def check_ours(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """For a folder, or a file whose name phrasebox chose. `is_ours` tells whether phrasebox wrote what is there."""
    if not is_free(path) and not is_ours(path):
        raise PhraseboxError(f"{path}: holds something that phrasebox did not write; move it, or choose another --out")


def check_replaceable(path: Path, is_ours: Callable[[Path], bool], *, overwrite: bool) -> None:
    """For an output that the user named, and that is written anew rather than resumed."""
    if path.is_dir():
        check_ours(path, is_ours)
    if not is_free(path) and not overwrite:
        raise PhraseboxError(f"{path}: holds something that would be lost; choose another name, or give --overwrite")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, or be refused. The lock is a hidden file beside it, which a kill frees."""
    from filelock import FileLock, Timeout

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.with_name(f".{path.name[:200]}.lock")
    try:
        held = FileLock(lock_file, thread_local=False).acquire(blocking=False)
    except Timeout:
        raise PhraseboxError(f"{path}: another phrasebox is writing it") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()
