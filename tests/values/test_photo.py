import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from pillow_heif import register_heif_opener

from phrasebox import PhraseboxError
from phrasebox.errors import SetupError
from phrasebox.values.photo import open_photo, read_header
from tests.support.helpers import example, saved

# For each EXIF orientation, what a camera does to the upright photo before it stores it.
STORED = {
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.transpose(1, 0, 2),
    6: lambda pixels: np.rot90(pixels),
    7: lambda pixels: pixels[::-1, ::-1].transpose(1, 0, 2),
    8: lambda pixels: np.rot90(pixels, -1),
}


def distance(photo, image):
    assert (photo.width, photo.height) == photo.decode().size == image.size
    return np.abs(np.asarray(photo.decode(), float) - np.asarray(image.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_applied(kind, orientation, tmp_path):
    register_heif_opener()
    upright = example("coffee").resize((150, 100))
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(STORED[orientation](np.asarray(upright))), kind, exif=exif.tobytes())
    assert distance(open_photo(content), upright) < 8
    (tmp_path / "photo").write_bytes(content)
    assert read_header(tmp_path / "photo").upright_size == upright.size


@pytest.mark.parametrize("first_brand", [b"heic", b"mif1"])
def test_only_heic_needs_its_extra(first_brand, monkeypatch):
    register_heif_opener()
    image = example("coffee").resize((150, 100))
    content = saved(image, "HEIF")
    content = content[:8] + first_brand + content[12:]
    assert distance(open_photo(content), image) < 8

    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PhraseboxError, match=r"pip install '\.\[heic\]'") as caught:
        open_photo(content)
    assert not isinstance(caught.value, SetupError)  # That would end a job over a folder.
    assert distance(open_photo(saved(image, "AVIF")), image) < 8
    with pytest.raises(PhraseboxError, match="not a photo in a known format"):
        open_photo(b"\0\0\0\x18ftypisom\0\0\0\0isommp42")


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("RGB", "BMP"), ("L", "JPEG")]
)
def test_pixel_formats_decode_to_the_same_picture(mode, kind):
    image = example("cat").convert(mode)
    assert distance(open_photo(saved(image, kind)), image) < 4


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_grey_is_scaled_and_not_clipped(bits):
    grey = example("coffee").convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) << (bits - 8))
    assert distance(open_photo(saved(deep, "PNG")), grey) < 1


def test_transparency_is_laid_on_white():
    assert open_photo(Image.new("RGBA", (2, 2), (9, 9, 9, 0))).decode().getpixel((0, 0)) == (255, 255, 255)


def test_half_transparency_is_blended_with_white():
    assert open_photo(Image.new("LA", (2, 2), (100, 51))).decode().getpixel((0, 0)) == (224, 224, 224)


def test_arrays_of_each_type_agree():
    image = example("cat")
    pixels = np.asarray(image)
    for array in (pixels, pixels / 255, pixels.astype(np.uint16) * 257):
        assert distance(open_photo(array), image) == 0


def test_a_photo_keeps_its_pixels_when_the_callers_change():
    image = Image.new("RGB", (4, 4), "red")
    photo = open_photo(image)
    image.paste("blue", (0, 0, 4, 4))
    assert photo.decode().getpixel((1, 1)) == (255, 0, 0)


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty file"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not a photo"),
        (saved(example("cat"), "JPEG")[:4000], "truncated"),
        (png_header(20_000, 10_001), "200 megapixels"),
        ("no/such/photo.jpg", "no/such/photo.jpg: cannot be read"),
        ("https://example.com/a.jpg", "not fetched"),
        (np.zeros((3, 50, 60), np.uint8), "shape"),
        (np.full((5, 5, 3), 300.0), "floats from 0 to 1"),
        (42, "not int"),
        (io.StringIO("text"), "opened as text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_photos_are_refused_with_the_cause(source, cause):
    with pytest.raises(PhraseboxError, match=cause):
        open_photo(source).decode()


def test_a_photo_between_pillows_limit_and_ours_opens():
    content = bytearray(saved(Image.new("RGB", (8, 8)), "JPEG"))
    size_at = content.index(b"\xff\xc0") + 5
    content[size_at : size_at + 4] = struct.pack(">HH", 12_240, 16_320)
    assert open_photo(bytes(content)).width == 16_320


def test_a_tiff_over_pillows_limit_is_decoded(monkeypatch):
    content = saved(example("cat"), "TIFF", compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert open_photo(content).decode().size == (451, 300)


def test_an_open_file_is_read_from_its_start():
    file = io.BytesIO()
    example("cat").save(file, "PNG")
    assert distance(open_photo(file), example("cat")) == distance(open_photo(file), example("cat")) == 0


def test_a_bgr_array_is_passed_with_its_channels_reversed():
    cv2 = pytest.importorskip("cv2")
    bgr = cv2.imdecode(np.frombuffer(saved(example("cat"), "PNG"), np.uint8), cv2.IMREAD_COLOR)
    assert distance(open_photo(bgr[:, :, ::-1]), example("cat")) == 0


def test_a_photo_with_a_long_comment_can_be_saved_as_jpeg():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("comment", "x" * 100_000)
    photo = open_photo(saved(example("cat"), "PNG", pnginfo=notes))
    assert distance(open_photo(saved(photo.thumbnail(500), "JPEG", quality=95)), example("cat")) < 4


@pytest.mark.parametrize(("size", "side"), [((2048, 2048), 2048), ((4032, 3024), 2048), ((1500, 3000), 1600)])
def test_a_thumbnail_of_a_jpeg_is_about_as_large_as_was_asked_for(size, side):
    assert 0.93 * side < max(open_photo(saved(Image.new("RGB", size), "JPEG")).thumbnail(side).size) <= side
