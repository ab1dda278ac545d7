"""What is written never harms what was there, and tells nothing that it need not."""

import io
import json
import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms
from PIL.PngImagePlugin import PngInfo

import phrasebox
from phrasebox.errors import PhraseboxError
from phrasebox.outputs import locked
from phrasebox.values.metadata import without_metadata
from phrasebox.values.photo import open_photo, read_header
from tests.support.helpers import EXAMPLES

QUICK = ("--model", "similarity", "--speed", "fast")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SECRET = "12 Elm Street"


def noise(seed=0, size=(60, 40)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8))


def tags(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.ImageDescription] = orientation, SECRET
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (52.0, 31.0, 12.0)}
    return exif


def tagged(image, name, orientation=1, **options):
    """A file with a place in every kind of metadata that its format has, and in a trailer."""
    text = PngInfo()
    text.add_text("Location", SECRET)
    secret, file = SECRET.encode(), io.BytesIO()
    exif = tags(orientation).tobytes()
    image.save(file, name, exif=exif, xmp=secret, comment=secret, pnginfo=text, icc_profile=PROFILE, **options)
    return file.getvalue() + (secret if name in ("JPEG", "PNG") else b"")


def dataset(folder, photos):
    """A COCO file beside these files' contents, with one box on each."""
    folder.mkdir(exist_ok=True)
    for name, content in photos.items():
        (folder / name).write_bytes(content)
    images = [{"id": number, "file_name": name} for number, name in enumerate(photos)]
    boxes = [{"id": one["id"], "image_id": one["id"], "category_id": 1, "bbox": [5, 5, 10, 10]} for one in images]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cup"}]}
    (folder / "set.json").write_text(json.dumps(content))
    return folder / "set.json"


@pytest.fixture
def source(tmp_path):
    return dataset(tmp_path / "in", {f"{number}.jpg": tagged(noise(number), "JPEG") for number in range(2)})


@given(st.integers(0, 999), st.sampled_from(["JPEG", "PNG", "WEBP"]), st.booleans(), st.integers(0, 3))
def test_a_file_without_its_metadata_has_the_same_pixels_profile_and_digest(seed, name, is_progressive, restarts):
    content = tagged(noise(seed), name, progressive=is_progressive, restart_marker_blocks=restarts)
    bare = without_metadata(content)
    before, after = (Image.open(io.BytesIO(one)) for one in (content, bare))
    assert np.array_equal(before, after) and after.info["icc_profile"] == PROFILE
    assert SECRET.encode() in content and SECRET.encode() not in bare and not after.getexif()
    assert open_photo(content).image_digest == open_photo(bare).image_digest


@pytest.mark.parametrize("name", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_the_digest_changes_with_the_pixels_and_with_the_orientation_alone(name):
    files = tagged(noise(), name), tagged(noise(1), name), tagged(noise(), name, orientation=3)
    assert len({open_photo(content).image_digest for content in files}) == 3


@pytest.mark.parametrize("kind", [b"eXIf", b"zTXt"])
def test_exif_behind_a_pngs_pixels_gives_one_size_everywhere(tmp_path, kind):
    noise().save(path := tmp_path / "a.png")
    exif = tags(6).tobytes()
    profile = b"Raw profile type exif\0\0" + zlib.compress(b"\nexif\n%d\n%s\n" % (len(exif), exif.hex().encode()))
    body = kind + (exif[6:] if kind == b"eXIf" else profile)
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    path.write_bytes(path.read_bytes()[:-12] + chunk + path.read_bytes()[-12:])
    photo = open_photo(path)
    assert read_header(path).upright_size == (photo.width, photo.height) == photo.decode().size == (40, 60)


@pytest.mark.parametrize("options", [["yolo"], ["voc"], ["coco", "--val-share", 0.5], ["blurred"]])
def test_exported_photos_are_copies_with_their_colours_and_without_their_place(cli, tmp_path, options):
    photos = {
        f"{name}-{turn}.{name}": tagged(noise(), name, turn)
        for name in ("jpeg", "png", "webp", "tiff")
        for turn in (1, 6)
    }
    source = dataset(tmp_path / "in", photos)
    assert cli("convert", source, "--out", tmp_path / "out", "--format", *options).returncode == 0
    copies = [path for path in (tmp_path / "out").rglob("*-[16].*") if path.suffix not in (".txt", ".xml")]
    assert len(copies) == len(photos)
    for path in copies:
        with Image.open(path) as copy:
            assert copy.size == ((60, 40) if path.stem.endswith("1") else (40, 60))
            assert copy.info["icc_profile"] == PROFILE and ExifTags.IFD.GPSInfo not in copy.getexif()
        assert SECRET.encode() not in path.read_bytes()
        noise(1).save(path)  # As a trainer may.
    assert {name: (tmp_path / "in" / name).read_bytes() for name in photos} == photos


def test_a_profile_for_grey_or_cmyk_is_not_put_on_an_rgb_copy():
    noise().convert("CMYK").save(file := io.BytesIO(), "JPEG", icc_profile=PROFILE[:16] + b"CMYK" + PROFILE[20:])
    assert open_photo(file).decode().info == {}


@pytest.mark.parametrize("name", ["yolo", "voc", "pictures", "blurred"])
def test_an_export_is_replaced_despite_litter_but_not_with_a_users_work_in_it(cli, tmp_path, source, name):
    out = tmp_path / "out"
    command = ["convert", source, "--format", name, "--out", out]
    assert cli(*command).returncode == 0
    for litter in (".DS_Store", "labels.cache", "Thumbs.db", "._0.jpg"):
        (out / litter).write_text("litter")
    assert "--overwrite" in cli(*command).stderr
    assert cli(*command, "--overwrite").returncode == 0
    (out / "notes.txt").write_text("mine")
    assert cli(*command, "--overwrite").returncode == 2 and (out / "notes.txt").read_text() == "mine"


@pytest.mark.weights
def test_a_run_replaces_its_own_export_despite_litter(cli, tmp_path, source):
    command = ["label", source, "--format", "yolo", "--out", tmp_path / "out", *QUICK]
    assert cli(*command).returncode == 0
    (tmp_path / "out/labels/train.cache").write_text("litter")
    assert cli(*command).returncode == 0


def test_an_export_never_replaces_its_own_input(cli, tmp_path, source):
    cli("convert", source, "--format", "yolo", "--out", out := tmp_path / "out")
    cli("convert", out, "--format", "coco", "--out", tmp_path / "of-out.json")
    for reading in (out, out / "data.yaml", tmp_path / "of-out.json"):
        assert "would be lost" in cli("convert", reading, "--format", "voc", "--out", out, "--overwrite").stderr


@pytest.mark.parametrize(("name", "ending"), [("label-studio", "xml"), ("odvg", "label_map.json")])
def test_a_file_beside_the_output_is_replaced_only_if_phrasebox_wrote_it(cli, tmp_path, source, name, ending):
    out, beside = tmp_path / "out.json", tmp_path / f"out.json.{ending}"
    command = ["convert", source, "--format", name, "--out", out, "--overwrite"]
    beside.write_text("mine")
    assert beside.name in cli(*command).stderr and beside.read_text() == "mine" and not out.exists()
    beside.unlink()
    assert cli(*command).returncode == 0
    source.write_text(source.read_text().replace("cup", "mug"))
    assert cli(*command).returncode == 0 and "mug" in beside.read_text()
    beside.write_text("corrected")
    assert cli(*command).returncode == 2 and beside.read_text() == "corrected"


def test_somebodys_folder_with_the_name_of_a_run_is_left_alone(cli, tmp_path, source):
    (tmp_path / "out.jsonl.run").mkdir()
    (tmp_path / "out.jsonl.run/settings.json").write_text("{}")
    assert cli("label", source, "--out", tmp_path / "out.jsonl", "--overwrite", *QUICK).returncode == 2
    assert {path.name: path.read_text() for path in (tmp_path / "out.jsonl.run").iterdir()} == {"settings.json": "{}"}


@pytest.mark.parametrize("option", ["--draw", "--blur"])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.weights
def test_a_picture_replaces_its_predecessor_but_no_photo(cli, tmp_path, option, suffix):
    out = tmp_path / f"out{suffix}"
    command = ["detect", "example:cat", "cat", option, out, *QUICK]
    noise().save(out)
    mine = out.read_bytes()
    assert "--overwrite" in cli(*command).stderr and out.read_bytes() == mine
    assert "is an input" in cli(*command, "--overwrite", "--example", f"{out}:1,1,30,30").stderr
    assert out.read_bytes() == mine
    assert [cli(*command, "--overwrite").returncode, cli(*command).returncode] == [0, 0]


def test_a_second_writer_is_refused_until_the_first_is_done(tmp_path):
    with locked(tmp_path / "out"), pytest.raises(PhraseboxError, match="another phrasebox"), locked(tmp_path / "out"):
        pass
    with locked(tmp_path / "out"):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.weights
def test_a_photo_turned_by_its_flag_alone_is_labelled_again(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    photo, out = tmp_path / "photos/a.jpg", tmp_path / "out.jsonl"
    boxes = []
    for orientation in (1, 3):
        photo.write_bytes(tagged(Image.open(EXAMPLES / "astronaut.jpg"), "JPEG", orientation))
        os.utime(photo, (1_700_000_000,) * 2)
        assert cli("label", photo.parent, "--caption", "a face", "--threshold", 0, "--out", out, *QUICK).returncode == 0
        boxes.append(json.loads(out.read_text())["phrases"][0]["box"])
    assert boxes[0][3] < 256 < boxes[1][1]


@pytest.mark.weights
def test_label_runs_from_a_source_tree(tmp_path):
    """Such a tree has no record of an installation."""
    shutil.copy(EXAMPLES / "cat.jpg", tmp_path)
    program = (
        "import importlib.metadata as found, phrasebox.__main__ as command; look_up = found.Distribution.from_name; "
        "found.Distribution.from_name = lambda name: look_up(name.replace('phrasebox', 'absent')); command.main()"
    )
    arguments = ["label", tmp_path, "--caption", "a cat", "--out", tmp_path / "out.jsonl", *QUICK]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, cwd=Path(phrasebox.__file__).parents[1])
    assert json.loads((tmp_path / "out.jsonl").read_text())["phrases"][0]["box"]


@pytest.mark.weights
def test_each_changed_photo_is_named(cli, tmp_path):
    source = dataset(tmp_path / "in", {f"{number}.jpg": tagged(noise(number), "JPEG") for number in range(4)})
    cli("label", source, "--out", tmp_path / "run.jsonl", *QUICK)
    for name in ("0.jpg", "2.jpg"):
        noise(9).save(source.with_name(name))
    source.with_name("1.jpg").write_bytes(without_metadata(source.with_name("1.jpg").read_bytes()))
    result = cli("convert", tmp_path / "run.jsonl", "--format", "voc", "--out", tmp_path / "out")
    assert "(2, such as 0.jpg, 2.jpg)" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out/JPEGImages").iterdir()) == ["1.jpg", "3.jpg"]
