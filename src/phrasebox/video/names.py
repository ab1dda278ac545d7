"""Which files are videos, and how one frame is named among photos: "clip.mp4#t=1.5", as in a web address."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

VIDEO_SUFFIXES = frozenset(".mp4 .m4v .mov .3gp .mkv .webm .avi .mts .m2ts .mpg .mpeg .wmv .flv .ogv".split())
_FRAME_NAME = re.compile(r"(.+)#t=(\d{1,9}(?:\.\d+)?)", re.DOTALL | re.ASCII)


class Moment(NamedTuple):
    video: str
    seconds: float
    """From the video's first frame."""


def is_video_name(name: str) -> bool:
    return PurePosixPath(name.strip().replace("\\", "/")).suffix.lower() in VIDEO_SUFFIXES


def frame_name(video: object, seconds: float) -> str:
    """To the millisecond."""
    return f"{video}#t={f'{seconds:.3f}'.rstrip('0').rstrip('.')}"


def moment_of(name: str) -> Moment | None:
    """The inverse of `frame_name`, and None for any other name."""
    match = _FRAME_NAME.fullmatch(name)
    return Moment(match[1], float(match[2])) if match and is_video_name(match[1]) else None


def file_name_of(name: str) -> str:
    """The name of a frame's video. Any other name is itself."""
    return moment.video if (moment := moment_of(name)) else name


def clock_time(seconds: float) -> str:
    """For people: "1:05.2", or "1:01:05.2"."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{f'{minutes // 60}:{minutes % 60:02}' if minutes >= 60 else minutes}:{tenths / 10:04.1f}"
