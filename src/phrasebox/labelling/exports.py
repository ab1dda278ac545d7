"""Write results in any of the output formats, whole or not at all."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from phrasebox.datasets import (
    blurred,
    coco,
    cutouts,
    label_studio,
    mdetr,
    odvg,
    pictures,
    results,
    spreadsheet,
    voc,
    yolo,
)
from phrasebox.datasets.frames import header_of
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.photos import EXPORT_MARK, AmbiguousPhoto, is_photo_name
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.labelling.selection import with_val_share
from phrasebox.progress import counted, log

_FILES = {
    "jsonl": results,
    "mdetr": mdetr,
    "coco": coco,
    "odvg": odvg,
    "label-studio": label_studio,
    "csv": spreadsheet,
}
_FOLDERS = {"yolo": yolo, "voc": voc, "pictures": pictures, "cutouts": cutouts, "blurred": blurred}
FORMATS = (*_FILES, *_FOLDERS)
_SPLIT_FORMATS = ("yolo", "coco", "voc")
_TRAINER_FILES = ("coco", "mdetr", "odvg")
_WITHOUT_MASKS = ("odvg", "csv", "voc")


@dataclass(frozen=True)
class Output:
    path: Path
    format: str
    url_prefix: str | None = None
    overwrite: bool = False
    val_share: float | None = None

    @classmethod
    def checked(
        cls, path: Path, name: str | None, url_prefix: str | None, overwrite: bool, val_share: float | None
    ) -> "Output":
        name = name or ("csv" if path.suffix.lower() == ".csv" else "jsonl")
        check_choice("format", name, FORMATS)
        if val_share is not None and not 0 < val_share < 1:
            raise PhraseboxError(f"--val-share must be above 0 and below 1, such as 0.2, not {val_share}")
        if val_share and name not in _SPLIT_FORMATS:
            raise PhraseboxError(f"--val-share goes with the formats {', '.join(_SPLIT_FORMATS)}")
        output = cls(path, name, url_prefix, overwrite, val_share)
        if path.exists() and path.is_dir() != output.is_folder:
            raise PhraseboxError(
                f"{path}: is a {'folder' if path.is_dir() else 'file'}, which the format {name} does not write"
            )
        return output

    @property
    def is_folder(self) -> bool:
        return self.format in _FOLDERS or bool(self.val_share and self.path.suffix.lower() != ".json")

    @property
    def needs_masks(self) -> bool:
        return self.format in ("cutouts", "blurred")

    def check_replaceable(self, is_ours: Callable[[str], bool] = lambda _: False) -> None:
        """An output may have been corrected by hand since. A folder of other files is not replaced on any terms."""
        for path in self._paths(self.path):
            is_empty = not path.exists() or (not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0)
            if not (is_empty or (self.overwrite and path.is_file()) or is_ours(digest_of(path))):
                way_out = "delete it" if path.is_dir() else "give --overwrite"
                raise PhraseboxError(
                    f"{path}: holds something that this run did not write; choose another --out, or {way_out}"
                )

    def write(
        self,
        labels: Labels,
        is_ours: Callable[[str], bool] = lambda _: False,
        written: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`written` gets the new output's digest before that takes its place, so no kill leaves it unaccounted for."""
        labels = with_val_share(labels, self.val_share) if self.val_share else labels
        out = self.path.resolve()
        with _staging(out) as staging:
            self.check_replaceable(is_ours)  # Hours may have passed since the first check.
            staged = staging / "new" / out.name
            (staged if self.is_folder else staged.parent).mkdir(parents=True)
            if self.is_folder and self.format != "pictures":  # Each picture has a mark of its own.
                (staged / EXPORT_MARK).touch()
            if self.is_folder and self.format == "coco":
                coco.write_folder(labels, staged)
            else:
                (_FILES | _FOLDERS)[self.format].write(labels, staged)
            for path in self._paths(staged):
                written(digest_of(path))
            if out.is_dir():
                out.rename(staging / "old")
            for path in sorted(staged.parent.iterdir(), key=lambda path: path == staged):  # Its companions go first.
                path.replace(out.with_name(path.name))
        if self.format in _TRAINER_FILES and not self.is_folder:
            _warn_of_turned_photos(labels)
        if self.format in _WITHOUT_MASKS and labels.has_masks:
            log.warning(f"{self.format} has no place for masks; jsonl, coco, mdetr, yolo and label-studio keep them")

    def _paths(self, out: Path) -> list[Path]:
        """Those that hold labels."""
        return [out, coco.val_file(out)] if self.val_share and not self.is_folder else [out]


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """The name of a folder beside `out`, which one process has at a time. The next one clears what a kill has left."""
    staging, lock = out.with_name(f".{out.name}.partial"), out.with_name(f".{out.name}.lock")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock, timeout=0):
            try:
                shutil.rmtree(staging, ignore_errors=True)
                yield staging
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                with suppress(OSError):
                    lock.unlink()
    except Timeout:
        raise PhraseboxError(f"{out}: another phrasebox is writing it") from None
    except OSError as error:
        error.filename = str(out)
        raise


def _warn_of_turned_photos(labels: Labels) -> None:
    count, first = 0, ""
    for image in dict.fromkeys(record.image for record in labels.records()):
        with suppress(AmbiguousPhoto):
            if (header := header_of(labels.photos.find(image))) and header.orientation != 1:
                count, first = count + 1, first or image
    if count:
        log.warning(
            f"EXIF's orientation turns {counted(count, 'photo')} stored sideways or the like, such as {first}. The "
            "boxes are upright, and most trainers ignore EXIF: yolo, voc and a coco folder hold upright copies"
        )


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        digest.update(f"{file.relative_to(path).as_posix()!a} {file.stat().st_size}".encode())
        if not is_photo_name(file.name):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
