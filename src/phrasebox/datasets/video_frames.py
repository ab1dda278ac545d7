"""Frames of videos among photos: the file that holds one, the name that it is written under, and its video and time."""

import re
from pathlib import Path, PureWindowsPath

from phrasebox.video.names import VIDEO_SUFFIXES, Moment, moment_of

FRAME_FIELDS = ("video", "seconds")
_WRITTEN_STEM = re.compile(
    rf"(.*_(?:{'|'.join(one[1:] for one in VIDEO_SUFFIXES)}))_(\d+)h(\d\d)m(\d\d)s(\d{{3}})(-\d+)?"
)


def file_of(photo: Path) -> Path:
    """A frame's video. Any other path is itself."""
    moment = moment_of(str(photo))
    return Path(moment.video) if moment else photo


def frame_fields(name: str) -> dict[str, str | float]:
    """What a result says of a frame beside its name. Empty for a photo."""
    moment = moment_of(name.strip())
    return dict(zip(FRAME_FIELDS, moment, strict=True)) if moment else {}


def frame_stem(name: str) -> str | None:
    """For an image file of "may/clip.mp4#t=61.5": "clip_mp4_00h01m01s500", which sorts by time. None for a photo."""
    if not (moment := moment_of(name)):
        return None
    video = PureWindowsPath(moment.video)  # It reads both kinds of slash.
    stem = re.sub(r"[^\w-]", "_", video.stem).encode()[:160].decode(errors="ignore")
    seconds, milliseconds = divmod(round(moment.seconds * 1000), 1000)
    time = f"{seconds // 3600:02}h{seconds // 60 % 60:02}m{seconds % 60:02}s{milliseconds:03}"
    return f"{stem}_{video.suffix[1:].lower()}_{time}"


def stem_of(photo: Path) -> str:
    """For a file that is made from a photo or a frame."""
    return frame_stem(str(photo)) or photo.stem


def taken_from(photo: Path) -> Moment | None:
    """As `moment_of`, and also for a frame that an export wrote. Its `video` then only tells it from other videos."""
    if written := _WRITTEN_STEM.fullmatch(photo.stem):
        hours, minutes, seconds, milliseconds = map(int, written.group(2, 3, 4, 5))
        return Moment(written[1], 3600 * hours + 60 * minutes + seconds + milliseconds / 1000)
    return moment_of(str(photo))


def time_key(name: str) -> str:
    """Sorts a video's frames by time, and other names as they are."""
    moment = moment_of(name)
    return f"{moment.video}#t={moment.seconds:013.3f}" if moment else name
