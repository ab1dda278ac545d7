"""The input of `phrasebox index`. It is that of `label`, but a video is one row, since it may need no reading."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.photos import PhotoFolder, photos_and_videos_under
from phrasebox.datasets.video_frames import file_of
from phrasebox.labelling.rows import Input, Row, folder_rows, open_input
from phrasebox.progress import LeftOut
from phrasebox.video.names import is_video_name


def open_collection(
    path: Path,
    *,
    split: str | None = None,
    photos: Path | None = None,
    photo_column: str | None = None,
    exclude: Sequence[str] = (),
) -> Input:
    if is_video_name(file_of(path).name) and file_of(path).is_file():
        return Input(iter([Row(str(path), path.name)]), PhotoFolder(path.parent, []))
    opened = open_input(
        path, captions=False, split=split, photos=photos, names={"photo": photo_column}, exclude=exclude
    )
    if opened.is_dataset or not path.is_dir():
        return opened
    files = photos_and_videos_under(path, exclude, left_out := LeftOut())
    return replace(opened, rows=folder_rows(path, files, False, left_out))
