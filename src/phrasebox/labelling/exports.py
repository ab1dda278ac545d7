"""Write results in any of the output formats, whole or not at all."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from phrasebox.datasets import coco_writer, images, label_studio, labelme, mdetr, odvg, results, spreadsheet, voc, yolo
from phrasebox.datasets.frames import header_of
from phrasebox.datasets.labels import Labels, beside
from phrasebox.datasets.splits import UNSPLIT
from phrasebox.datasets.walk import EXPORT_MARK
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.labelling.replacing import IsOwn, check_export, replacing
from phrasebox.labelling.selection import without_changed
from phrasebox.labelling.validation import with_val_share
from phrasebox.progress import counted, log
from phrasebox.values.grounding import instances_in
from phrasebox.video.names import is_video_name


class Format(NamedTuple):
    write: Callable[[Labels, Path], None]
    suffix: str | None
    """None for a folder."""
    losses: tuple[str, ...] = ()
    """What it has no place for."""


FORMATS = {
    "jsonl": Format(results.write, ".jsonl", ("crowds",)),
    "mdetr": Format(mdetr.write, ".json", ("crowds",)),
    "coco": Format(coco_writer.write, ".json"),
    "odvg": Format(odvg.write, ".jsonl", ("masks", "crowds", "absent phrases")),
    "label-studio": Format(label_studio.write, ".json", ("crowds",)),
    "csv": Format(spreadsheet.write, ".csv", ("masks", "crowds", "splits")),
    "yolo": Format(yolo.write, None, ("scores", "crowds")),
    "voc": Format(voc.write, None, ("masks", "scores")),
    "labelme": Format(labelme.write, None),
    # These are for the eye, and no trainer reads them. Blurring hides crowds too.
    "pictures": Format(images.write_pictures, None, ("crowds",)),
    "cutouts": Format(images.write_cutouts, None, ("crowds",)),
    "blurred": Format(images.write_blurred, None),
}
_SPLIT_FORMATS = ("yolo", "coco", "voc", "labelme")
_TRAINER_FILES = ("coco", "mdetr", "odvg")
# Their readers open the images that they name, and know no frames of videos.
_FILES_WITH_IMAGES = (*_TRAINER_FILES, "label-studio")
_IMAGES_FOLDER = "images"
VIDEOS_NOT_BLURRED = "No video is blurred here, only images; `phrasebox track VIDEO --blur` blurs a video"


@dataclass(frozen=True)
class Output:
    path: Path
    format: str
    url_prefix: str | None = None
    overwrite: bool = False
    val_share: float | None = None

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        if self.val_share is not None and not 0 < self.val_share < 1:
            raise PhraseboxError(f"--val-share must be above 0 and below 1, such as 0.2, not {self.val_share}")
        if self.val_share and self.format not in _SPLIT_FORMATS:
            raise PhraseboxError(f"--val-share goes with the formats {', '.join(_SPLIT_FORMATS)}")
        if is_video_name(self.path.name) or is_video_name(os.path.realpath(self.path)):
            raise PhraseboxError(f"{self.path}: is the name of a video, which only `phrasebox track` writes")
        if self.path.exists() and self.path.is_dir() != self.is_folder:
            found = "folder" if self.path.is_dir() else "file"
            raise PhraseboxError(f"{self.path}: is a {found}, which the format {self.format} does not write")

    @property
    def is_folder(self) -> bool:
        return not FORMATS[self.format].suffix or bool(self.val_share and self.path.suffix.lower() != ".json")

    @property
    def needs_masks(self) -> bool:
        return self.format == "cutouts"

    def check_replaceable(self, is_own: IsOwn = lambda _: False) -> None:
        """Before any work is done, for the files that hold labels."""
        check_export(self.path, is_own, overwrite=self.overwrite)
        if self.val_share and not self.is_folder:
            check_export(coco_writer.val_file(self.path), is_own, overwrite=self.overwrite)

    def write(
        self, labels: Labels, is_own: IsOwn = lambda _: False, written: Callable[[str], None] = lambda _: None
    ) -> None:
        """`is_own` and `written` are those of a run, as in `replacing`."""
        needs_images = not self.is_folder and self.format in _FILES_WITH_IMAGES and labels.has_frames
        # Hours may have passed since a run saw its first photo, and a copy does not keep its digest.
        if self.is_folder or needs_images:
            labels = without_changed(labels, labels.photos.path)
        labels = with_val_share(labels, self.val_share) if self.val_share else labels
        out = self.path.resolve()
        destination = labels.destination or out
        labels = replace(labels, destination=destination)
        if labels.photos.path.resolve().is_relative_to(out):
            raise PhraseboxError(f"{self.path}: holds the photos, which would be lost; choose another --out")
        with replacing(out, is_own, written, overwrite=self.overwrite) as staged:
            if needs_images:
                labels = images.on_copies(labels, beside(staged, _IMAGES_FOLDER), beside(destination, _IMAGES_FOLDER))
            if self.is_folder:
                staged.mkdir()
            if self.is_folder and self.format != "pictures":  # Each picture has a mark of its own.
                (staged / EXPORT_MARK).touch()
            if self.is_folder and self.format == "coco":
                coco_writer.write_folder(labels, staged)
            else:
                FORMATS[self.format].write(labels, staged)
        if needs_images:
            log.info(f"The images that it names, frames and photos alike, are in {beside(self.path, _IMAGES_FOLDER)}")
        elif self.format in _TRAINER_FILES and not self.is_folder:
            _warn_of_turned_photos(labels)
        if self.format == "blurred" and labels.has_frames:
            log.warning(VIDEOS_NOT_BLURRED)
        if losses := {what: found for what in FORMATS[self.format].losses if (found := _found(labels, what))}:
            listed = ", ".join(f"{what} ({found})" for what, found in losses.items())
            option = "--split takes one alone" if "splits" in losses else None
            log.warning(f"{self.format} has no place for {listed}", extra={"option": option})


def _warn_of_turned_photos(labels: Labels) -> None:
    names = dict.fromkeys(record.image for record in labels.records())
    headers = ((image, header_of(labels.photos.find_if_clear(image))) for image in names)
    if turned := [image for image, header in headers if header and header.orientation != 1]:
        count = counted(len(turned), "photo")
        log.warning(
            f"EXIF's orientation turns {count} stored sideways or the like, such as {turned[0]}. "
            "The boxes are upright, and most trainers ignore EXIF: yolo, voc and a coco folder hold upright copies"
        )


def _found(labels: Labels, what: str) -> str:
    """How much of it the labels hold, in words. Empty if they hold none."""
    if what == "splits":
        splits = sorted(set(labels.splits.values()) - {UNSPLIT})
        return f"{', '.join(splits)} are joined" if len(splits) > 1 else ""
    if what == "crowds":
        count = sum(map(len, labels.crowds.values()))
        return f"{counted(count, 'box', 'boxes')} with iscrowd or difficult, which coco and voc keep" if count else ""
    results = (record.result for record in labels.records())
    if what == "absent phrases":
        count = 0 if labels.is_detection else sum(not phrase.box for result in results for phrase in result.phrases)
    else:
        instances = (one for result in results for one in instances_in(result))
        count = sum(one.compact_mask is not None if what == "masks" else one.score != 1 for one in instances)
    return f"{count:,}, which jsonl keeps" if count else ""
