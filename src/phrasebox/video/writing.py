"""A copy of a video with other pictures: upright, with the same times and sound, and with none of its metadata."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.files import atomic_file
from phrasebox.video.pixels import colour_tags
from phrasebox.video.reading import Frame, Video

FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_WRITTEN_MARK = "Written by phrasebox"
_H264 = "libx264", {"crf": "18", "preset": "veryfast"}
_VP9 = "libvpx-vp9", {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"}
# An encoder holds a frame for each thread and for each that it looks ahead: gigabytes, above 4K. These hold two or so.
_LARGE_PIXELS = 4096 * 2304
_FEW_FRAMES = {"libx264": {"tune": "zerolatency"}, "libvpx-vp9": {"lag-in-frames": "0"}}
_TICK = Fraction(1, 90_000)  # Seconds. Every usual frame rate is a whole number of these.
# The sound that each format's players take as it is. Other sound is encoded anew, with the first codec.
_SOUND = {
    "mp4": ("aac", "mp3", "ac3", "eac3", "alac"),
    "mov": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_s16le", "pcm_s16be", "pcm_s24le"),
    "matroska": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_s16le", "pcm_s24le", "opus", "vorbis", "flac"),
    "webm": ("opus", "vorbis"),
}


def is_our_video(path: Path) -> bool:
    with suppress(PhraseboxError), Video(path).opened() as (container, _):
        return any(value.startswith(_WRITTEN_MARK) for value in container.metadata.values())
    return False


@contextmanager
def writing(path: Path, source: Video, remark: str = "") -> Iterator["Writer"]:
    """The file takes its name only once it is whole. `remark` goes into its comment."""
    name = FORMATS[path.suffix.lower()]
    with atomic_file(path) as partial, source.opened() as (original, _):
        try:  # FFmpeg opens it by its name too, since through a Python file it would not report a full disk as such.
            with av.open(f"file:{partial.name}", "w", format=name) as container:
                container.metadata["comment"] = f"{_WRITTEN_MARK}. {remark}".strip()
                writer = Writer(container, name, source, original)
                yield writer
                writer.finish()
        except av.FFmpegError as error:
            raise SetupError(f"{path}: cannot be written: {error.strerror}") from None


class Writer:
    """Only pictures and sound are carried over. Cameras put their location in tags, data streams and subtitles."""

    def __init__(self, container: OutputContainer, format_name: str, source: Video, original: InputContainer) -> None:
        codec, options = _VP9 if format_name == "webm" else _H264
        is_large = source.width * source.height > _LARGE_PIXELS
        options = options | _FEW_FRAMES[codec] if is_large else options
        stream = container.add_stream(codec, source.frame_rate, options=options)
        assert isinstance(stream, av.VideoStream)
        encoder, is_odd = stream.codec_context, source.width % 2 or source.height % 2
        encoder.width, encoder.height, encoder.sample_aspect_ratio = source.width, source.height, source.pixel_aspect
        encoder.pix_fmt = "yuv444p" if is_odd and codec == "libx264" else "yuv420p"  # H.264's 4:2:0 has even sides.
        encoder.time_base = stream.time_base = _TICK
        encoder.thread_type = "SLICE" if is_large else "AUTO"
        self._container, self._stream, self._source = container, stream, source
        self._sound = _Sound(container, format_name, original, source.start)
        self._reformatter = VideoReformatter()
        self._durations: dict[int, int] = {}
        self._last_pts = -1

    def write(self, original: Frame, image: Image.Image) -> None:
        encoder = self._stream.codec_context
        if not encoder.is_open:
            encoder.colorspace, encoder.color_primaries, encoder.color_trc = colour_tags(original.decoded)
            encoder.color_range = ColorRange.MPEG
        frame = self._reformatter.reformat(
            av.VideoFrame.from_image(image),
            format=encoder.pix_fmt,
            dst_colorspace=encoder.colorspace if encoder.colorspace in set(Colorspace) else Colorspace.DEFAULT,
            dst_color_range=ColorRange.MPEG,
        )
        # A damaged header may put several frames within one tick.
        frame.pts = self._last_pts = max(round(original.seconds / _TICK), self._last_pts + 1)
        frame.time_base = _TICK
        # Under a variable rate, a frame's own account may be that of another, so it serves only for the last.
        if self._durations:
            last = max(self._durations)
            self._durations[last] = frame.pts - last
        self._durations[frame.pts] = round(self._source.duration_of(original) / _TICK)
        self._encode(frame)
        self._sound.copy(until=original.seconds)

    def finish(self) -> None:
        self._encode(None)
        self._sound.finish()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts or 0)  # Or the last frame would last for no time.
            self._container.mux(packet)


class _Sound:
    """Every sound track, on the clock of the pictures."""

    def __init__(self, container: OutputContainer, format_name: str, original: InputContainer, start: Fraction) -> None:
        self._container = container
        self._outputs: dict[int, Any] = {}
        self._encoded: set[int] = set()
        # A phone's spatial audio has no decoder, and comes with a plain track of the same sound.
        streams = [one for one in original.streams.audio if one.codec_context and one.sample_rate and one.channels]
        for stream in streams:
            if stream.codec_context.codec.canonical_name in _SOUND[format_name] and "mpeg" not in original.format.name:
                self._outputs[stream.index] = container.add_stream_from_template(stream)
            else:
                codec, layout = "libopus" if format_name == "webm" else "aac", min(stream.codec_context.channels, 2)
                self._outputs[stream.index] = container.add_stream(codec, 48_000, layout=f"{layout}c")
                self._encoded.add(stream.index)
        self._packets = _whole_packets(original, streams, start)
        self._seconds = -float("inf")

    def copy(self, until: float) -> None:
        """It keeps pace with the pictures, or the muxer would hold one stream in memory until the other came."""
        while self._seconds < until and (packet := next(self._packets, None)) is not None:
            self._seconds, output = float((packet.pts or 0) * packet.time_base), self._outputs[packet.stream_index]
            if packet.stream_index in self._encoded:
                for frame in _decoded(packet):
                    self._container.mux(output.encode(frame))
            else:
                packet.stream = output
                self._container.mux(packet)

    def finish(self) -> None:
        self.copy(until=float("inf"))
        for index in self._encoded:
            self._container.mux(self._outputs[index].encode(None))


def _whole_packets(original: InputContainer, streams: list[av.AudioStream], start: Fraction) -> Iterator[av.Packet]:
    """As far as the file can be read, timed from `start`. Where a clock jumps back, they go on from where it was."""
    origins = {one.index: round(start / (one.time_base or 1)) for one in streams}
    last: dict[int, int] = {}
    with suppress(av.FFmpegError, IndexError):  # As in `Decoding.packets`.
        for packet in original.demux(tuple(streams)) if streams else ():
            if packet.size and packet.pts is not None and not packet.is_corrupt:
                index = packet.stream_index
                if index in last and packet.pts - origins[index] <= last[index]:
                    origins[index] = packet.pts - last[index] - (packet.duration or 1)
                packet.pts = packet.dts = last[index] = packet.pts - origins[index]
                yield packet


def _decoded(packet: av.Packet) -> list[av.AudioFrame]:
    with suppress(av.FFmpegError):
        return packet.decode()
    return []
