"""`phrasebox track`."""

import json
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from phrasebox.cli import options
from phrasebox.cli.classes import AskedClasses, class_options, example_files
from phrasebox.cli.ground import log_readings, unchecked_lines
from phrasebox.cli.terminal import table
from phrasebox.errors import PhraseboxError, check_choice, require_extra
from phrasebox.files import atomic_file, read_json_lines
from phrasebox.model import check_options
from phrasebox.outputs import check_replaceable
from phrasebox.progress import log, progress
from phrasebox.values.photo import StoredFrame
from phrasebox.values.tracked_frame import TrackedFrame, mot_rows
from phrasebox.video.names import is_video_name

if TYPE_CHECKING:
    from phrasebox.video.reading import Video

_FORMATS: dict[str, Callable[[TrackedFrame], str]] = {
    "jsonl": lambda frame: json.dumps(frame.to_dict()) + "\n",
    "mot": mot_rows,
}


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    format_name: str | None
    draw: Path | None
    blur: Path | None
    overwrite: bool

    def check(self, *inputs: Path | None) -> None:
        """Before any work is done."""
        from phrasebox.video.writing import FORMATS, is_our_video

        if self.format_name:
            check_choice("format", self.format_name, _FORMATS)
        if self.out and is_video_name(self.out.name):
            raise PhraseboxError(f"{self.out}: --out writes the tracks as text; for a video, give --draw or --blur")
        for path in filter(None, (self.draw, self.blur)):
            if path.suffix.lower() not in FORMATS:
                raise PhraseboxError(f"{path}: a video's name ends in one of {', '.join(FORMATS)}")
        paths = [path for path in (self.out, self.draw, self.blur) if path]
        if len(set(map(Path.resolve, paths))) < len(paths):
            raise PhraseboxError("--out, --draw and --blur need a file each")
        for path in paths:
            options.check_output(path, *inputs)
            is_ours = _holds_tracks if path == self.out else is_our_video
            check_replaceable(path, is_ours, overwrite=self.overwrite or is_ours(path))

    def write(self, video: "Video", frames: Iterable[TrackedFrame]) -> TrackedFrame:
        """It gives the last frame. No file takes its name before all frames are written."""
        text_of = _FORMATS[self.format_name or ("mot" if self.out and self.out.suffix.lower() == ".txt" else "jsonl")]
        with ExitStack() as stack:
            file = stack.enter_context(atomic_file(self.out)) if self.out else self.format_name and sys.stdout.buffer
            if self.draw or self.blur:
                frames = stack.enter_context(closing(self._written_to_videos(video, frames)))
            for last in frames:
                if file:
                    file.write(text_of(last).encode())
        for path in filter(None, (self.out, self.draw, self.blur)):
            log.info(f"Wrote {path}")
        return last

    def _written_to_videos(self, video: "Video", frames: Iterable[TrackedFrame]) -> Generator[TrackedFrame]:
        from phrasebox.drawing.edited import cover
        from phrasebox.drawing.style import DRAWN_MARK
        from phrasebox.drawing.tracks import draw_tracks
        from phrasebox.video.writing import writing

        is_any_hidden = False
        with ExitStack() as stack:
            drawn = self.draw and stack.enter_context(writing(self.draw, video, DRAWN_MARK.decode()))
            blurred = self.blur and stack.enter_context(writing(self.blur, video))
            pairs = zip(frames, stack.enter_context(closing(video.frames())), strict=True)
            first = next(pairs)  # It may take until all is tracked, which must not count on this bar.
            for frame, original in progress(chain([first], pairs), "Writing", unit="frame", total=video.frame_count):
                image = original.image()
                if drawn:
                    drawn.write(original, draw_tracks(image.copy(), frame.grounding))
                if blurred:
                    blurred.write(original, cover(image, frame.hidden_boxes))
                is_any_hidden |= bool(frame.hidden_boxes)
                yield frame
        if self.blur and not is_any_hidden:
            log.warning(f"{video.path}: nothing was found, so nothing is blurred")


def _holds_tracks(path: Path) -> bool:
    """MOTChallenge's text has no room for a mark, and may be someone's labels."""
    with suppress(PhraseboxError, StopIteration):
        return bool(TrackedFrame.from_dict(next(read_json_lines(path))[1]))
    return False


@click.command()
@click.argument("path", metavar="VIDEO")
@class_options("the video's first frame")
@options.group(
    "outputs",
    Outputs,
    options.file("--out", help="Write each frame's boxes and ids."),
    options.name("--format", "format_name", help="jsonl, or mot, the default for .txt. Without --out, it is printed."),
    options.file("--draw", help="Write the video with boxes and ids."),
    options.file("--blur", help="Look closely, and write the video with all that was found covered."),
    options.flag("--overwrite", help="Replace a file even if phrasebox did not write it."),
)
@options.as_json
@options.flag("--explain", help="Also say how each class is read.")
@options.share("--threshold", help="The least mean score of a track.  [default: 0.25 and half the best, or as taught]")
@options.tile
@options.loader
def track(
    path: str,
    asked: AskedClasses,
    outputs: Outputs,
    as_json: bool,
    explain: bool,
    threshold: float | None,
    tile: bool,
    loader: options.Loader,
) -> None:
    """Follow every instance of each class through a video, and count them. Needs the video extra.

    Each CLASS is a noun, or a description in quotes, such as "red car". A taught model needs none, and nor does
    --example, whose PHOTO may be a frame, such as street.mp4#t=12.5.
    """
    require_extra("video", "phrasebox track")
    from phrasebox.video.reading import Video

    # All that can be checked at once is checked before the model loads.
    video = Video(path)
    check_options(threshold)
    categories = asked.read(StoredFrame(video, 0), loader.model)
    outputs.check(video.path, asked.class_file, *map(Path, example_files(categories)))

    model = loader.load()
    if explain:
        log_readings(model, categories)
    frames = model.track(path, categories, threshold=threshold, tile=tile, high_recall=bool(outputs.blur))
    last = outputs.write(video, frames)
    rows = [("class", "count"), *((name, str(count)) for name, count in last.counts.items())]
    summary = json.dumps(last.counts) if as_json else "\n".join([table(rows), *unchecked_lines(last.grounding)])
    print(summary, file=sys.stderr if outputs.format_name and not outputs.out else sys.stdout)
