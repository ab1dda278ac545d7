"""One pass over a video's stream, which goes on past what it cannot decode, and notices that."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import av
from av.container import InputContainer

_SHORTFALL = 0.1  # Seconds by which a whole file, apart from its last frame, may be shorter than its header says.
_HEADER_BYTES = 256  # More than lies between two packets of a whole Matroska file.


class Decoding:
    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.stream, self._container = stream, container
        self._format = container.format.name.partition(",")[0]
        self._frame_seconds = 1 / (stream.guessed_rate or Fraction(25))
        self.is_damaged = False
        """So far."""
        self.is_cut_off = False
        """Known once all packets are read."""

    def packets(self) -> Iterator[av.Packet]:
        """The video's. Those of the sound are read too, since the header gives the length of the longest stream."""
        end, video_end, end_byte, count = Fraction(0), Fraction(0), None, 0
        doubtful: list[av.Packet] = []
        try:
            for packet in (one for one in self._container.demux() if one.size):
                if (time := time_of(packet)) is not None:
                    # Matroska's reader skips from damage to the next cluster without a word.
                    if self._format == "matroska" and end_byte and (packet.pos or 0) > end_byte + _HEADER_BYTES:
                        self.is_damaged |= time > end + self._frame_seconds / 2
                    end = max(end, packet_end := time + (packet.duration or 0) * packet.time_base)
                    video_end = max(video_end, packet_end) if packet.stream is self.stream else video_end
                end_byte = (packet.pos or 0) + packet.size
                if packet.stream is self.stream:
                    # A packet that is marked as corrupt may still decode, unless it is the torn end of the file.
                    yield from doubtful
                    count, doubtful = count + 1, [packet] * packet.is_corrupt
                    if not doubtful:
                        yield packet
        except (av.FFmpegError, OSError):
            self.is_cut_off = True
        except IndexError:  # PyAV raises it after the last packet, if a stream began in the middle of the file.
            pass
        stated = stated_seconds(self._container, self.stream) or 0
        if self._format == "mov" and self.stream.duration and self.stream.time_base:
            # It states each stream's own length, so whole sound does not hide the loss of pictures.
            end, stated = video_end, float(self.stream.duration * self.stream.time_base)
        is_short = end < stated - self._frame_seconds - _SHORTFALL
        self.is_cut_off |= bool(doubtful) or (is_short and count != self.stream.frames)

    def frames(self) -> Iterator[av.VideoFrame]:
        # A decoder with threads for whole frames drops the good ones that it holds when a later one is damaged.
        self.stream.codec_context.thread_type = "SLICE"
        # HEVC's decoder drops frames without an error. In MP4 and MOV, each packet is one frame and has its time.
        awaited: set[int] = set()
        is_first = True
        for packet in itertools.chain(self.packets(), [None]):
            if packet is not None and packet.pts is not None and self._format == "mov" and not packet.is_discard:
                awaited.add(packet.pts)
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                self.is_damaged = True
                continue
            for frame in frames:
                passed = {pts for pts in awaited if frame.pts is not None and pts <= frame.pts}
                self.is_damaged |= frame.is_corrupt or (len(passed) > 1 and not (is_first or frame.interlaced_frame))
                awaited, is_first = awaited - passed, False
                frame.time_base = self.stream.time_base
                yield frame


def stated_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    """The length that the header gives."""
    if container.format.name == "avi" and stream.frames and stream.time_base:
        return float(stream.frames * stream.time_base)  # FFmpeg scales its duration to what is left of the file.
    return container.duration / av.time_base if container.duration else None


def time_of(item: av.Packet | av.VideoFrame) -> Fraction | None:
    """In seconds, on the file's own clock."""
    stamp = item.best_effort_timestamp if isinstance(item, av.VideoFrame) else item.pts
    return None if stamp is None or not item.time_base else stamp * item.time_base
