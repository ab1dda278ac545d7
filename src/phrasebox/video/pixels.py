"""From a decoded frame to upright 8-bit RGB."""

import threading
from collections import defaultdict
from fractions import Fraction
from functools import lru_cache

import av
import av.filter
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorTrc, VideoReformatter
from PIL import Image

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG.
_BT709 = 1
_TONE_MAPPING = threading.Lock()
# By the signs of a, b, c and d in the display matrix, which maps (x, y) to (ax + cy, bx + dy).
_TRANSPOSES: dict[tuple[int, ...], Image.Transpose] = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


class Converter:
    """For the frames of one video. All get one size, and the orientation of the first."""

    def __init__(self, first: av.VideoFrame, size: tuple[int, int] | None = None) -> None:
        signs = _display_signs(first)
        self.is_sideways = signs[0] == 0
        self.size = size or ((first.height, first.width) if self.is_sideways else (first.width, first.height))
        """(width, height), upright."""
        self.transpose = _TRANSPOSES.get(signs)
        self._reformatters: dict[tuple[int, int], VideoReformatter] = defaultdict(VideoReformatter)
        self._turn = threading.Lock()

    def image(self, frame: av.VideoFrame) -> Image.Image:
        return self._converted(_tone_mapped(frame) if frame.color_trc in _HDR else frame, self.size)

    def thumbnail(self, frame: av.VideoFrame, size: tuple[int, int]) -> Image.Image:
        """Stretched to (width, height). It is quick enough for every frame, and leaves HDR's colours as they are."""
        return self._converted(frame, size)

    def _converted(self, frame: av.VideoFrame, size: tuple[int, int]) -> Image.Image:
        width, height = size[::-1] if self.is_sideways else size
        with self._turn:
            rgb = self._reformatters[size].reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
        image = Image.fromarray(rgb.to_ndarray())
        return image if self.transpose is None else image.transpose(self.transpose)


def colour_tags(frame: av.VideoFrame) -> tuple[int, int, int]:
    """FFmpeg's codes of the matrix, primaries and transfer function with which to store the frame's `image`."""
    if frame.color_trc in _HDR or frame.format.is_rgb:
        return _BT709, _BT709, _BT709
    return frame.colorspace, frame.color_primaries, frame.color_trc


def _tone_mapped(frame: av.VideoFrame) -> av.VideoFrame:
    """Read as they are, HDR's colours are pale, and a red car is hardly red."""
    with _TONE_MAPPING:
        graph = _tone_mapper(frame.width, frame.height, frame.format.name, frame.color_trc)
        graph.vpush(frame)
        return graph.vpull()


@lru_cache(maxsize=4)
def _tone_mapper(width: int, height: int, pixel_format: str, _transfer: int) -> av.filter.Graph:
    """It takes seconds to compute its table of colours, so all videos of one kind share it.

    What is brighter than SDR's white is clipped. The perceptual intent would keep that, but leaves all else dull.
    """
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format=av.VideoFormat(pixel_format), time_base=Fraction(1)),
        graph.add("scale", "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    ).configure()
    return graph


def _display_signs(frame: av.VideoFrame) -> tuple[int, ...]:
    if (matrix := frame.side_data.get(Type.DISPLAYMATRIX)) is None:
        return 1, 0, 0, 1
    a, b, c, d = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return tuple(np.sign([a, 0, 0, d] if abs(a) >= abs(b) else [0, b, c, 0]).astype(int).tolist())
