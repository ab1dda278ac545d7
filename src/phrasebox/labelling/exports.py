"""Write results in any of the output formats, whole or not at all."""

import hashlib
import heapq
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from phrasebox.datasets import coco, label_studio, mdetr, odvg, pictures, results, spreadsheet, yolo
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.photos import is_photo_name
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.values.grounding import Phrase

_FILES = {
    "jsonl": results,
    "mdetr": mdetr,
    "coco": coco,
    "odvg": odvg,
    "label-studio": label_studio,
    "csv": spreadsheet,
}
_FOLDERS = {"yolo": yolo, "pictures": pictures}
FORMATS = (*_FILES, *_FOLDERS)


def choose_format(name: str | None, out: Path) -> str:
    name = name or ("csv" if out.suffix.lower() == ".csv" else "jsonl")
    check_choice("format", name, FORMATS)
    if out.exists() and out.is_dir() != (name in _FOLDERS):
        raise PhraseboxError(
            f"{out}: is a {'folder' if out.is_dir() else 'file'}, which the format {name} does not write"
        )
    return name


def check_replaceable(out: Path, overwrite: bool, is_ours: Callable[[str], bool] = lambda _: False) -> None:
    """An output may have been corrected by hand since. A folder of other files is not replaced on any terms."""
    is_empty = not out.exists() or (not any(out.iterdir()) if out.is_dir() else out.stat().st_size == 0)
    if is_empty or (overwrite and out.is_file()) or is_ours(digest_of(out)):
        return
    way_out = "delete it" if out.is_dir() else "give --overwrite"
    raise PhraseboxError(f"{out}: holds something that this run did not write; choose another --out, or {way_out}")


def export(labels: Labels, name: str, out: Path, written: Callable[[str], None] = lambda _: None) -> None:
    """`written` gets the new output's digest before that takes its place, so no kill can leave it unaccounted for."""
    out = out.resolve()
    staging = out.with_name(f".{out.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        (staging / "new").mkdir(parents=True)
        staged = staging / "new" / out.name
        if name in _FOLDERS:
            staged.mkdir()
        (_FILES | _FOLDERS)[name].write(labels, staged)
        written(digest_of(staged))
        if out.is_dir():
            out.rename(staging / "old")
        for path in sorted(staged.parent.iterdir(), reverse=True):  # The files that go with it come first.
            path.replace(out.with_name(path.name))
    except OSError as error:
        error.filename = str(out)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        digest.update(f"{file.relative_to(path).as_posix()!a} {file.stat().st_size}".encode())
        if not is_photo_name(file.name):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def least_certain(labels: Labels, count: int) -> Labels:
    """The results of the `count` photos that hold the most doubtful answers."""
    doubts: dict[str, float] = {}
    for record in labels.records():
        doubts[record.image] = max(doubts.get(record.image, 0), *map(_doubt, record.result.phrases), 0)
    chosen = set(heapq.nlargest(count, doubts, key=doubts.__getitem__))
    return replace(labels, records=lambda: (record for record in labels.records() if record.image in chosen))


def _doubt(phrase: Phrase) -> float:
    """The probability that the answer is wrong."""
    if not phrase.box:
        return phrase.presence
    if phrase.class_id is None:
        return 1 - phrase.presence * phrase.score
    return 1 - min((instance.score for instance in phrase.instances), default=phrase.score)
