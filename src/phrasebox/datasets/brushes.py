"""Label Studio's brush regions: the RGBA bytes of a canvas, row by row, as runs packed into bits.

After the number of bytes (32 bits) and the widths of a byte and of four kinds of length, each block says whether it
repeats one value (1 bit), its kind of length (2 bits), its length less one, and then its value or values.
"""

from collections.abc import Sequence

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.values.masks import Mask

_CHANNELS = 4
_LENGTH_BITS = (3, 4, 8, 16)
_LONGEST = 2 ** _LENGTH_BITS[-1]


def to_brush(mask: Mask) -> list[int]:
    left, top, _, _ = extent = mask.extent
    by_row = Mask.of_window(mask.window(extent).T, (top, left), (mask.height, mask.width))
    count = _CHANNELS * mask.width * mask.height
    bits = [f"{count:032b}{8 - 1:05b}", *(f"{width - 1:04b}" for width in _LENGTH_BITS)]
    for number, run in enumerate(np.diff(_CHANNELS * by_row.boundaries(), prepend=0, append=count).tolist()):
        lengths = (min(run - start, _LONGEST) for start in range(0, run, _LONGEST))
        bits += (f"111{length - 1:016b}{255 * (number % 2):08b}" for length in lengths)
    return np.packbits(np.frombuffer("".join(bits).encode(), dtype=np.uint8) == ord("1")).tolist()


def from_brush(packed: Sequence[int], size: tuple[int, int]) -> Mask:
    """`size` is the canvas's (width, height). A brush has a soft edge, and a pixel counts from half opaque."""
    bits, place = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(width: int) -> int:
        nonlocal place
        place += width
        if place > len(bits):
            raise PhraseboxError("a brush's rle ends too soon")
        return int(bits[place - width : place], 2)

    count, value_bits = take(32), take(5) + 1
    if count != _CHANNELS * size[0] * size[1]:
        raise PhraseboxError(f"a brush's rle is not for {size[0]}×{size[1]} pixels")
    length_bits = [take(4) + 1 for _ in _LENGTH_BITS]
    starts, done = [0], 0
    while done < count:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            if (take(value_bits) > 127) == len(starts) % 2:
                starts.append(done // _CHANNELS)  # Opacity is a pixel's last byte.
            done += run
    runs = np.diff(starts, append=count // _CHANNELS).tolist()
    by_row = Mask.from_dict({"size": size, "counts": runs})
    left, top, _, _ = extent = by_row.extent
    return Mask.of_window(by_row.window(extent).T, (top, left), size)
