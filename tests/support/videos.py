"""Small videos, written by PyAV alone, as cameras and editors save them."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, frames, *, rate=25, times=None, codec="libx264", pix_fmt=None, sound=None, **more):
    """`frames` are RGB arrays or PIL images, `times` their seconds, and `sound` the name of an audio codec.

    `rotation` (degrees, anticlockwise) and `mirrored` say how a player is to turn the frames. `metadata` and
    `container_options` go to the file, and `options` to the encoder.
    """
    frames = (np.asarray(frame) for frame in frames)
    with av.open(str(path), "w", container_options=more.get("container_options", {})) as file:
        file.metadata.update(more.get("metadata", {}))
        quick = {"libx264": {"preset": "veryfast", "crf": "16"}, "libx265": {"x265-params": "log-level=none"}}
        video = file.add_stream(codec, rate, options=quick.get(codec, {}) | more.get("options", {}))
        audio = file.add_stream(sound, 48000, layout="mono") if sound else None
        for stream in filter(None, (video, audio)):
            stream.metadata.update(more.get("metadata", {}))
        if times is not None:
            video.codec_context.time_base = Fraction(1, 1000)
        if "rotation" in more:
            video.set_display_rotation(more["rotation"], hflip=more.get("mirrored", False))
        for index, pixels in enumerate(frames):
            if index == 0:
                encoder = video.codec_context
                encoder.height, encoder.width = pixels.shape[:2]
                encoder.pix_fmt = pix_fmt or ("yuv444p" if encoder.height % 2 or encoder.width % 2 else "yuv420p")
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = index if times is None else round(times[index] * 1000)
            frame.time_base = Fraction(1, 1000) if times is not None else 1 / Fraction(rate)
            file.mux(video.encode(frame))
            if audio:
                file.mux(audio.encode(_tone(index, 48000 // rate)))
        for stream in filter(None, (video, audio)):
            file.mux(stream.encode())
    return path


def _tone(index, length):
    samples = np.sin((index * length + np.arange(length)) * 2 * np.pi * 440 / 48000).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(0.5 * samples[None], "flt", "mono")
    frame.sample_rate, frame.pts, frame.time_base = 48000, index * length, Fraction(1, 48000)
    return frame


def read_video(path):
    """The seconds and the RGB array of each frame, as stored."""
    with av.open(str(path)) as file:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]
