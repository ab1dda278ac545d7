"""`phrasebox index`: what it keeps, and what a second run, a kill and a move do to it."""

import hashlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import phrasebox
from phrasebox.encoders.regions import regions_of
from phrasebox.labelling.rows import open_input
from phrasebox.outputs import locked
from phrasebox.scoring.stored import StoredRegions
from phrasebox.search.indexing import index_photos
from phrasebox.search.store import ENTRY, open_store
from phrasebox.search.worker import IndexSettings, Worker
from phrasebox.values.boxes import iou
from tests.support.helpers import EXAMPLES, example

pytestmark = pytest.mark.weights

FAST = ["--speed", "fast"]


def contents(index):
    with open_store(index) as store:
        return [(store.name(photo_id), store.entries([photo_id]).tobytes()) for photo_id in store.ids(0)]


def names(index):
    return [name for name, _ in contents(index)]


def change(index, statement):
    with closing(sqlite3.connect(index / "index.sqlite")) as database, database:
        database.execute(statement)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    shutil.copytree(EXAMPLES, folder / "photos")
    (folder / "photos/cut.jpg").write_bytes((EXAMPLES / "cat.jpg").read_bytes()[:5000])
    source = open_input(folder / "photos", captions=False, split=None, photos=None, names={})
    index_photos(source, folder / "index", IndexSettings("fast"), ray=None, overwrite=False)
    return folder


@pytest.fixture
def copied(finished, tmp_path):
    shutil.copytree(finished, tmp_path / "copy")
    return tmp_path / "copy/photos", tmp_path / "copy/index"


@pytest.fixture
def encoded(monkeypatch):
    encode, seen = Worker._encode, []
    monkeypatch.setattr(
        Worker, "_encode", lambda self, photo: seen.append(Path(photo.name).name) or encode(self, photo)
    )
    return seen


def test_an_entry_holds_the_scenes_own_regions_and_a_bad_photo_is_recorded(finished):
    assert names(finished / "index") == ["astronaut.jpg", "cat.jpg", "coffee.jpg"]
    assert json.loads((finished / "index/failed.jsonl").read_text())["image"] == "cut.jpg"
    (entry,) = np.frombuffer(dict(contents(finished / "index"))["coffee.jpg"], ENTRY)
    stored, scene = StoredRegions.of(entry), phrasebox.load("similarity", speed="fast").encode(EXAMPLES / "coffee.jpg")
    whole = regions_of(scene)
    overlaps = iou(stored.boxes_xyxy[:, None], whole.boxes_xyxy)
    assert entry["size"].tolist() == [scene.width, scene.height] and overlaps.max(axis=1).min() > 0.97
    assert np.abs(stored.matcher().embeddings - whole.matcher().embeddings[overlaps.argmax(axis=1)]).max() < 0.002
    for name, part in whole.average.arrays().items():
        np.testing.assert_allclose(stored.average.arrays()[name], part, rtol=1e-3, atol=1e-5)


def test_a_second_run_handles_only_new_changed_and_removed_photos(cli, copied, encoded):
    photos, index = copied
    before = dict(contents(index))
    for name in ("cut.jpg", "astronaut.jpg"):
        (photos / name).unlink()
    os.utime(photos / "coffee.jpg", (0, 0))
    shutil.copy(EXAMPLES / "astronaut.jpg", photos / "cat.jpg")
    shutil.copy(EXAMPLES / "cat.jpg", photos / "né'; DROP TABLE photos.jpg")
    assert cli("index", photos, "--out", index).returncode == 0
    assert sorted(encoded) == ["cat.jpg", "né'; DROP TABLE photos.jpg"]
    assert dict(contents(index)) == {
        "cat.jpg": before["astronaut.jpg"],
        "coffee.jpg": before["coffee.jpg"],
        "né'; DROP TABLE photos.jpg": before["cat.jpg"],
    }
    assert (index / "failed.jsonl").read_text() == ""


def test_it_finds_its_photos_when_moved_with_them_or_alone(similarity, finished, copied, tmp_path):
    photos, index = copied
    assert phrasebox.open_index(index, model=similarity).path_of("cat.jpg") == photos / "cat.jpg"
    alone = shutil.move(index, tmp_path / "alone")
    assert phrasebox.open_index(alone, model=similarity).path_of("cat.jpg") == finished / "photos/cat.jpg"


def test_a_slip_costs_no_index(cli, copied, tmp_path):
    photos, index = copied
    before = contents(index)
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([photos / "cat.jpg", "--out", index], "that this input lacks"),
        ([tmp_path / "empty", "--out", index, "--overwrite"], "names no photo"),
        ([photos, "--out", index, "--speed", "balanced"], "was made at --speed fast"),
        ([photos, "--out", photos], "is not an index"),
    ]:
        refused = cli("index", *arguments)
        assert refused.returncode == 2 and cause in refused.stderr
    with locked(index / "index.sqlite"):
        assert "another phrasebox" in cli("index", photos, "--out", index).stderr
    assert contents(index) == before


@pytest.mark.parametrize("in_common", ["cat.jpg", "coffee.jpg"])
@pytest.mark.parametrize("in_its_place", [False, True])
def test_another_collection_with_a_name_in_common_costs_no_index(cli, copied, tmp_path, in_common, in_its_place):
    photos, index = copied
    before, other = contents(index), photos if in_its_place else tmp_path / "other"
    shutil.rmtree(photos)
    other.mkdir()
    example("cat").rotate(5).save(other / in_common)
    refused = cli("index", other, "--out", index)
    assert refused.returncode == 2 and "that this input lacks" in refused.stderr
    assert contents(index) == before


def test_another_collection_with_the_same_names_or_one_same_photo_costs_no_index(cli, copied, tmp_path):
    photos, index = copied
    (other := tmp_path / "other").mkdir()
    shutil.copy(photos / "cat.jpg", other)
    assert cli("index", other, "--out", index).returncode == 2
    for name in names(index):
        example("cat").rotate(5).save(other / name)
    assert cli("index", other, "--out", index).returncode == 2


def test_a_collection_that_has_moved_is_not_encoded_again(cli, similarity, copied, encoded, tmp_path):
    photos, index = copied
    moved = photos.rename(tmp_path / "moved")
    for name in ("cut.jpg", "astronaut.jpg"):
        (moved / name).unlink()
    of_whole_file = hashlib.sha256((moved / "cat.jpg").read_bytes()).hexdigest()  # As version 0.2 stored it.
    change(index, f"UPDATE photos SET digest = '{of_whole_file}' WHERE id = 1")
    assert cli("index", moved, "--out", index).returncode == 0
    assert (encoded, names(index)) == ([], ["cat.jpg", "coffee.jpg"])
    assert phrasebox.open_index(index, model=similarity).path_of("cat.jpg") == moved / "cat.jpg"


def test_excluded_photos_and_a_nass_thumbnails_leave_an_index_however_many_they_are(cli, copied):
    photos, index = copied
    (photos / "@eaDir").mkdir()
    (photos / "coffee.jpg").rename(photos / "@eaDir/coffee.jpg")
    change(index, """UPDATE photos SET name = '"@eaDir/coffee.jpg"' WHERE name = '"coffee.jpg"'""")
    (photos / "clip.mov").write_bytes(b"film")
    result = cli("index", photos, "--out", index, "--exclude", "astro*", "--exclude", "cut.jpg")
    assert names(index) == ["cat.jpg"] and ".mov" in result.stderr


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
@pytest.mark.parametrize("is_database", [True, False])
def test_somebodys_index_sqlite_is_left_alone(cli, finished, tmp_path, options, is_database):
    if is_database:
        change(tmp_path, "CREATE TABLE photos (a)")
    else:
        (tmp_path / "index.sqlite").write_text("mine" * 99)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "is not an index" in cli("index", finished / "photos", "--out", tmp_path, *options).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_overwrite_makes_a_damaged_index_again_and_keeps_its_backup(cli, copied):
    photos, index = copied
    backup = shutil.copy(index / "index.sqlite", index / "index.sqlite.bak")
    before = backup.read_bytes()
    os.truncate(index / "index.sqlite", 9000)
    assert cli("index", photos / "cat.jpg", "--out", index, "--overwrite", *FAST).returncode == 0
    assert (names(index), backup.read_bytes()) == (["cat.jpg"], before)


def test_a_photo_that_is_turned_at_the_same_size_and_time_is_no_hit_until_it_is_indexed_again(
    cli, similarity, copied, encoded
):
    photos, index = copied
    opened, cat, exif = phrasebox.open_index(index, model=similarity), photos / "cat.jpg", Image.Exif()
    (photos / "cut.jpg").unlink()

    def save(orientation):
        exif[ExifTags.Base.Orientation] = orientation
        example("cat").save(cat, exif=exif)
        os.utime(cat, (1, 1))
        return cat.stat().st_size

    size = save(1)
    cli("index", photos, "--out", index)
    (hit,) = (one for one in opened.search("no dogs", threshold=0) if one.image == "cat.jpg")
    assert save(3) == size
    hits = opened.search("no dogs", threshold=0)
    assert {one.image for one in hits} == {"astronaut.jpg", "coffee.jpg"} and "cat.jpg" in hits.note
    with pytest.raises(phrasebox.PhraseboxError, match="has changed"):
        hit.draw()
    cli("index", photos, "--out", index)
    assert (encoded, len(opened.search("no dogs", threshold=0))) == (["cat.jpg"] * 2, 3)


def test_a_damaged_entry_is_named_and_indexed_again(cli, similarity, copied, encoded):
    photos, index = copied
    before = contents(index)
    (photos / "cut.jpg").unlink()
    change(index, "UPDATE entries SET content = zeroblob(length(content)) WHERE id = 1")
    with pytest.raises(phrasebox.PhraseboxError, match="damaged; run `phrasebox index`"):
        phrasebox.open_index(index, model=similarity).search("no cats")
    assert cli("index", photos, "--out", index).returncode == 0
    assert (encoded, contents(index)) == (["cat.jpg"], before)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "not an index"),
        (lambda index: os.truncate(index / "index.sqlite", 9000), "damaged"),
        (lambda index: (index / "index.sqlite").write_text("photo,caption\n" * 99), "damaged"),
        (lambda index: (index / "index.sqlite").write_text(""), "holds no photos"),
        (lambda index: change(index, "PRAGMA user_version = 3"), "needs a newer phrasebox"),
        (lambda index: change(index, "UPDATE about SET settings = replace(settings, 'siglip2', 'clip')"), "other enc"),
    ],
)
def test_an_index_that_cannot_be_used_gets_one_line(cli, copied, spoil, cause):
    spoil(copied[1])
    refused = cli("search", copied[1], "a cat")
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1) and cause in refused.stderr


def test_kills_and_searches_meanwhile_leave_the_index_of_an_unbroken_run(cli, similarity, tmp_path):
    photos, out, rng = tmp_path / "photos", tmp_path / "killed", random.Random(0)
    photos.mkdir()
    for number in range(8):
        example(("coffee", "astronaut", "cat")[number % 3]).rotate(number).save(photos / f"{number}.jpg")
    assert cli("index", photos, "--out", tmp_path / "whole", *FAST).returncode == 0
    command, counts = [sys.executable, "-m", "phrasebox", "index", photos, "--out", out, *FAST, "--threads", "1"], [0]
    for _ in range(2):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and photos_in(out) == counts[-1]:
                time.sleep(0.02)
            hits = phrasebox.open_index(out, model=similarity).search("no dogs", threshold=0)
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
        assert counts[-1] < len(hits) <= photos_in(out) or counts[-1] == 8
        counts.append(photos_in(out))
    assert counts[1] < 8, "the first run ended before it could be killed"
    assert cli("index", photos, "--out", out).returncode == 0
    assert contents(out) == contents(tmp_path / "whole")


def photos_in(index):
    try:
        with open_store(index) as store:
            return store.count() if store.settings() else 0
    except phrasebox.PhraseboxError:  # It is not there yet.
        return 0


def test_ray_makes_the_same_index(finished, tmp_path):
    command = [sys.executable, "-m", "phrasebox", "index", finished / "photos", "--out", tmp_path, *FAST, "--ray"]
    subprocess.run(command, check=True)
    assert contents(tmp_path) == contents(finished / "index")
