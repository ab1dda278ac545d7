"""A JPEG, PNG or WebP file without its metadata. The compressed pixels are copied, so no quality is lost."""

import io
import re
from collections.abc import Iterator
from typing import IO

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# In compressed data, FF is followed by 00 or by a restart marker. Any other byte after it starts a segment.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_JPEG_COLOURS = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_PNG_PIXELS = frozenset(b"IHDR PLTE tRNS IDAT IEND".split())
_PNG_COLOURS = frozenset(b"iCCP sRGB gAMA cHRM cICP sBIT".split())
_WEBP_PIXELS = frozenset((b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF"))
_WEBP_METADATA_FLAGS = 0b1100  # In the first byte of VP8X: the file has EXIF, and XMP.


def without_metadata(content: bytes, *, keep_colours: bool = True) -> bytes | None:
    """Only what shows the stored pixels: no EXIF, XMP, comment, thumbnail or trailer. None for another format.

    Without `keep_colours` it is just the pixels' own parts, which is for a digest and is no file to open.
    """
    if content.startswith(b"\xff\xd8\xff"):
        return b"".join(_jpeg_parts(content, keep_colours))
    if content.startswith(PNG_SIGNATURE):
        kept = _PNG_PIXELS | _PNG_COLOURS if keep_colours else _PNG_PIXELS
        chunks = png_chunks(io.BytesIO(content))
        return PNG_SIGNATURE + b"".join(content[start:end] for kind, start, end in chunks if kind in kept)
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        body = b"WEBP" + b"".join(_webp_parts(content, keep_colours))
        return b"RIFF" + len(body).to_bytes(4, "little") + body
    return None


def png_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, and where in the file it starts and ends. Their contents are not read."""
    start, kind = len(PNG_SIGNATURE), b""
    while kind != b"IEND":
        file.seek(start)
        if len(head := file.read(8)) < 8:
            return
        kind, end = head[4:], start + 12 + int.from_bytes(head[:4])
        yield kind, start, end
        start = end


def _jpeg_parts(content: bytes, keep_colours: bool) -> Iterator[bytes]:
    yield content[:2]
    end, is_in_scan = 2, False
    while marker := _JPEG_MARKER.search(content, end):
        start, code = marker.start(), marker[0][1]
        if is_in_scan:
            yield content[end:start]
        if code == 0xD9:
            yield marker[0]
            return
        end, is_in_scan = start + 2 + int.from_bytes(content[start + 2 : start + 4]), code == 0xDA
        is_metadata = 0xE0 <= code <= 0xEF or code == 0xFE
        is_colour = code in _JPEG_COLOURS and content.startswith(_JPEG_COLOURS[code], start + 4)
        if not is_metadata or (is_colour and keep_colours):
            yield content[start:end]
    if is_in_scan:
        yield content[end:]  # The file is cut off.
    elif keep_colours:
        yield b"\xff\xd9"  # Damage that looks like a segment has swallowed the end marker, which a decoder waits for.


def _webp_parts(content: bytes, keep_colours: bool) -> Iterator[bytes]:
    start = 12
    while start + 8 < len(content):
        kind, size = content[start : start + 4], int.from_bytes(content[start + 4 : start + 8], "little")
        chunk = content[start : start + 8 + size + size % 2]
        if kind in _WEBP_PIXELS or (kind == b"ICCP" and keep_colours):
            yield chunk
        elif kind == b"VP8X" and size and keep_colours:
            yield chunk[:8] + bytes([chunk[8] & ~_WEBP_METADATA_FLAGS]) + chunk[9:]
        start += len(chunk)
