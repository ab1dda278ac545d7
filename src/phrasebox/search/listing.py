"""Which photos have changed, and bringing an index's list in step with an input that is the same collection."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.frames import has_changed
from phrasebox.datasets.walk import Patterns, is_bin_or_thumbnails
from phrasebox.errors import PhraseboxError
from phrasebox.labelling.rows import Input, Row
from phrasebox.progress import counted, log
from phrasebox.runtime.checksums import sha256_of
from phrasebox.search.store import File, Store, photo_places
from phrasebox.values.photo import read_header

# There, ctime is the time of a file's creation, and a tool that keeps a photo's size and time leaves no trace.
_STAMPS_CAN_MISS_A_CHANGE = os.name == "nt"


def with_a_photo(source: Input) -> Input:
    """The same input, once it has shown a photo that exists: a mistyped one must not cost an index."""
    seen = []
    for row in source.rows:
        seen.append(row)
        with suppress(PhraseboxError):
            _find(row, source)
            return replace(source, rows=(row for rows in (seen, source.rows) for row in rows))
    raise _no_photos(source)


def take_photos(store: Store, source: Input, exclude: Sequence[str], fail: Callable[[str, str], None]) -> None:
    """Make new and changed photos pending, and remove those that the input no longer has. It needs a transaction.

    `fail` gets the name and the fault of each row without a photo.
    """
    run, before, same, changed = store.database.execute, store.count(), 0, 0
    run("CREATE TEMP TABLE listed (id INTEGER PRIMARY KEY)")
    for row in source.rows:
        try:
            path = _find(row, source)
            name, stamp = source.photos.name_of(path), stamp_of(path)
            if (known := store.file(name)) and known.digest:
                if (known.size, known.modified) == stamp or _is_same(path, known.digest):
                    same += 1
                else:
                    store.forget([known.id])
                    changed += 1
        except (PhraseboxError, OSError) as error:
            fail(row.image, str(error))
        else:
            run("INSERT OR IGNORE INTO listed VALUES (?)", [store.set_file(name, *stamp)])
    if not run("SELECT 1 FROM listed").fetchone():
        raise _no_photos(source)
    gone = [row[0] for row in run("SELECT id FROM photos WHERE id NOT IN listed")]
    if before:
        lost, considered = _losses(store, source.photos.path.resolve(), gone, exclude, same, changed)
        # To lose most of the entries is more likely a slip than a wish.
        if 2 * lost > considered:
            raise PhraseboxError(
                f"{store.folder}: holds {counted(lost, 'photo')} that this input lacks; give all the photos, "
                "choose another --out, or start again with --overwrite"
            )
    if gone:
        store.remove(gone)
        log.info(f"Removing {counted(len(gone), 'photo')} that the input no longer has")


def _is_same(path: Path, digest: str) -> bool:
    """A copy has other times and the same content. A file that is no photo any more is not the same."""
    try:
        read_header(path)
    except PhraseboxError:
        return False
    return not differs(path, digest)


def _losses(
    store: Store, folder: Path, gone: Sequence[int], exclude: Sequence[str], same: int, changed: int
) -> tuple[int, int]:
    """How many entries would go that the user has not edited, deleted or excluded; and out of how many."""
    patterns, names = Patterns(exclude, folder), list(map(store.name, gone))
    paths = [folder / name for name in names if store.has_entry(name) and not _is_excluded(folder, name, patterns)]
    considered = same + changed + len(paths)
    if folder not in photo_places(store):
        return changed + len(paths), considered
    # Without one photo that is the same, the place holds another collection, as that of a memory card does.
    return sum(not same or path.exists() for path in paths), considered


def _is_excluded(folder: Path, name: str, patterns: Patterns) -> bool:
    return patterns.fit(folder / name) or any(is_bin_or_thumbnails(folder / part) for part in Path(name).parents[:-1])


def _find(row: Row, source: Input) -> Path:
    if row.fault or not row.image.strip():
        raise PhraseboxError(f"{row.place}: {row.fault or 'the row names no photo'}")
    if row.lacks_photo or not (path := source.photos.find(row.image)):
        raise PhraseboxError(f"{row.image}: no such photo in {source.photos.path}")
    return path


def _no_photos(source: Input) -> PhraseboxError:
    return PhraseboxError(f"the input names no photo that is in {source.photos.path}")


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
