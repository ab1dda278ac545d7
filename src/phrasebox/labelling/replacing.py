"""Put an export in its place, whole or not at all, and remember it, so that the next one knows what it may replace."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from phrasebox.datasets.photos import is_drawing, is_photo_name
from phrasebox.datasets.walk import EXPORT_MARK
from phrasebox.files import read_json, reading, write_json
from phrasebox.outputs import check_ours, check_replaceable, is_litter, locked

_FORMAT_VERSION = 1
IsOwn = Callable[[str], bool]
"""Whether the run that is writing wrote the export with this digest."""


def check_export(out: Path, is_own: IsOwn, *, overwrite: bool) -> None:
    """A run replaces its own export unasked, unless that was corrected since."""
    if not (out.exists() and is_own(digest_of(out))):
        check_replaceable(out, _is_unchanged_folder, overwrite=overwrite)


@contextmanager
def replacing(out: Path, is_own: IsOwn, written: Callable[[str], None], *, overwrite: bool) -> Iterator[Path]:
    """Gives the path to write. What is written beside it, such as OUT.xml, goes along.

    `written` gets each file's digest before the file is moved into place, so after a kill it is still known as ours.
    """
    with _staging(out) as staging:
        check_export(out, is_own, overwrite=overwrite)
        (staged := staging / "new" / out.name).parent.mkdir(parents=True)
        yield staged
        check_export(out, is_own, overwrite=overwrite)  # Writing may have taken hours.
        digests = {path.name: digest_of(path) for path in staged.parent.iterdir()}
        for digest in digests.values():
            written(digest)
        if (staged / EXPORT_MARK).exists():
            _write_record(staged / EXPORT_MARK, {".": [digests[out.name]]})
        if companions := {name: digest for name, digest in digests.items() if name != out.name}:
            _claim_companions(out, companions, is_own)
        for number, name in enumerate([*companions, out.name]):
            if out.with_name(name).is_dir():
                out.with_name(name).rename(staging / f"old-{number}")
            staged.with_name(name).replace(out.with_name(name))


def digest_of(path: Path) -> str:
    """Of a file or a folder. A photo counts by its size, and litter not at all."""
    digest = hashlib.sha256()
    for file in _files_in(path) if path.is_dir() else [path]:
        is_mark = file.name == EXPORT_MARK  # It holds this digest, so it counts as empty.
        digest.update(f"{file.relative_to(path).as_posix()!a} {0 if is_mark else file.stat().st_size}".encode())
        if is_mark:
            digest.update(hashlib.sha256().digest())
        elif file == path or not is_photo_name(file.name):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not is_litter(path.name))


def _is_unchanged_folder(folder: Path) -> bool:
    """It has the recorded digest, or holds only pictures that phrasebox drew, each of which is marked."""
    return digest_of(folder) in _read_record(folder / EXPORT_MARK).get(".", []) or all(
        map(is_drawing, _files_in(folder))
    )


def _claim_companions(out: Path, digests: dict[str, str], is_own: IsOwn) -> None:
    """Check that the files of these names beside `out` may be replaced, and record the new ones' `digests`."""
    record = out.with_name(f".{out.name}{EXPORT_MARK}")
    known = _read_record(record)
    for name, digest in digests.items():
        known.setdefault(name, []).append(digest)
        check_ours(out.with_name(name), lambda path: (found := digest_of(path)) in known[path.name] or is_own(found))
    _write_record(record, known)


def _read_record(path: Path) -> dict[str, list[str]]:
    """By name, the digests that phrasebox has written there."""
    if not path.is_file() or not path.stat().st_size:
        return {}
    record = read_json(path)
    with reading(path):
        return msgspec.convert(record["sha256"], dict[str, list[str]])


def _write_record(path: Path, digests: dict[str, list[str]]) -> None:
    unique = {name: sorted(set(known)) for name, known in digests.items()}
    write_json(path, {"format_version": _FORMAT_VERSION, "sha256": unique})


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """The name of a folder beside `out`, which one process has at a time. The next one clears what a kill has left."""
    staging = out.with_name(f".{out.name}.partial")
    try:
        with locked(out):
            try:
                shutil.rmtree(staging, ignore_errors=True)
                yield staging
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        error.filename = str(out)
        raise
