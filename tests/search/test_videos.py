"""Videos in an index: the moments that a search gives, and what an update does to their frames."""

import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image, ImageOps

import phrasebox
from phrasebox import errors
from phrasebox.runtime.session import Compute, Product
from phrasebox.search import indexing
from phrasebox.search.blocks import exact_block
from phrasebox.search.files import video_digest
from phrasebox.search.index import best_photos
from phrasebox.search.inputs import open_collection
from phrasebox.search.store import ENTRY, open_store
from phrasebox.search.targets import FirstStage
from phrasebox.search.worker import Done, IndexSettings
from phrasebox.server.app import create_app
from phrasebox.server.settings import ServerSettings
from phrasebox.sqlite import stored_version
from phrasebox.values.photo import open_photo
from tests.mcp.test_mcp import ask, refusals, server_of
from tests.support.helpers import EXAMPLES, example
from tests.support.videos import write_video

SHOTS = ("cat", "cat", "coffee", "coffee", "coffee", "astronaut", "cat")
"""One for each second."""
VIDEO = "trip #1.mp4"


def shot(name, shift=0):
    return ImageOps.fit(example(name), (400, 288)).crop((shift, 0, 384 + shift, 288))


@pytest.fixture(scope="module")
def joined(tmp_path_factory, similarity):
    """A folder with the video, one photo and the index."""
    folder = tmp_path_factory.mktemp("joined")
    write_video(folder / VIDEO, (shot(SHOTS[number // 2], number) for number in range(2 * len(SHOTS))), rate=2)
    shutil.copy(EXAMPLES / "astronaut.jpg", folder)
    indexing.index_photos(open_collection(folder), folder / "index", IndexSettings("fast"), None, False, every=1)
    return folder


@pytest.fixture(scope="module")
def index(joined, similarity):
    return phrasebox.open_index(joined / "index", model=similarity)


def runs(hits):
    return [(hit.start_seconds, hit.end_seconds) for hit in hits]


def test_a_query_for_one_of_several_joined_clips_gives_its_moment_first_and_once(index, joined):
    cup = index.search("a cup of coffee")[0]
    assert (cup.video, cup.path, SHOTS[int(cup.seconds)], runs([cup])) == (VIDEO, joined / VIDEO, "coffee", [(2, 4)])
    assert cup.image == f"{VIDEO}#t={cup.seconds:g}" and cup.grounding.phrases[0].box and cup.draw().size
    assert sorted(runs(index.search("a cat")[:2])) == [(0, 1), (6, 6)]
    (photo,) = (hit for hit in index.search("an astronaut")[:2] if not hit.video)
    assert (photo.image, photo.seconds, runs([photo]), photo.photo) == (
        "astronaut.jpg",
        None,
        [(None, None)],
        photo.path,
    )
    everything = index.search("a cup of coffee", threshold=0)
    assert len(everything) == 5 and index.search("a cup of coffee", threshold=0, top=3) == everything[:3]


def test_a_frame_is_a_query_but_its_name_is_never_words(index, joined):
    assert runs(index.search(joined / f"{VIDEO}#t=3.5"))[0] == (2, 4)
    with pytest.raises(phrasebox.PhraseboxError, match="a file's name"):
        index.search(f"{joined / VIDEO}#t=3")


def test_the_command_prints_and_draws_moments(cli, index, joined, tmp_path, monkeypatch):
    monkeypatch.setattr("phrasebox.search.index.open_index", lambda *_, **__: index)
    result = cli("search", joined / "index", f"{joined / VIDEO}#t=3", "--draw", tmp_path / "hits.png")
    assert result.stdout.splitlines()[1].split()[-2:] == ["0:03.0", "0:02.0-0:04.0"] and "Skipped" not in result.stderr
    drawn = np.asarray(Image.open(tmp_path / "hits.png").convert("RGB"))[-250:-80, 60:320].mean(axis=(0, 1))
    assert np.abs(drawn - np.asarray(shot("coffee"))[60:240, 55:330].mean(axis=(0, 1))).max() < 15
    first = json.loads(cli("search", joined / "index", "a cup of coffee", "--all").stdout.splitlines()[0])
    assert first["image"] == f"{joined / VIDEO}#t={first['seconds']:g}" and 2 <= first["seconds"] <= 4


def test_the_routes_give_only_the_frames_of_the_index(index, joined, similarity):
    with TestClient(create_app(similarity, ServerSettings(), index), base_url="http://127.0.0.1") as client:
        hit = client.post("/v1/search", json={"image": f"{VIDEO}#t=3"}).json()["hits"][0]
        assert [hit[name] for name in ("video", "seconds", "start_seconds", "end_seconds")] == [VIDEO, 3, 2, 4]
        assert client.get("/v1/search/photo", params={"image": hit["image"]}).headers["content-type"] == "image/jpeg"
        for name in (VIDEO, f"{VIDEO}#t=3.5", f"{joined / VIDEO}#t=3", f"../{joined.name}/{VIDEO}#t=3"):
            assert client.get("/v1/search/photo", params={"image": name}).status_code == 404
            assert client.post("/v1/search", json={"image": name}).status_code == 404


def test_an_agent_gets_moments_and_no_frame_from_outside_its_folder(joined, similarity, tmp_path):
    root = shutil.copytree(joined, tmp_path / "root")
    server, frame = server_of(root, similarity), f"{VIDEO}#t=3"
    _, listing, found, cups = ask(
        server, ("list_photos", {}), ("search", {"query": frame}), ("detect", {"photo": frame, "classes": ["cup"]})
    )
    hit = found.structured_content["hits"][0]
    assert [hit[name] for name in ("photo", "video", "seconds", "start_seconds")] == [frame, VIDEO, 3, 2]
    assert VIDEO in listing.structured_content["names"] and cups.structured_content["phrases"][0]["instances"]

    (root / VIDEO).symlink_to((root / VIDEO).rename(tmp_path / VIDEO))
    shutil.copy(EXAMPLES / "cat.jpg", root / frame)
    (root / "link.jpg").symlink_to(frame)
    names = (frame, f"../{frame}", str(tmp_path / frame), "link.jpg")
    calls = [
        *(("search", {"query": one}) for one in names),
        *(("ground", {"photo": one, "caption": "a"}) for one in names),
    ]
    assert all("no such file in the folder" in text for text in refusals(server, *calls))
    _, found = ask(server, ("search", {"query": "astronaut.jpg", "threshold": 0}))
    assert [hit["photo"] for hit in found.structured_content["hits"]] == ["astronaut.jpg"]


def test_a_replaced_video_is_no_hit(joined, similarity, tmp_path):
    root = shutil.copytree(joined, tmp_path / "root")
    write_video(root / VIDEO, [shot("cat")] * 14, rate=2)
    hits = phrasebox.open_index(root / "index", model=similarity).search("no dogs", threshold=0)
    assert [hit.image for hit in hits] == ["astronaut.jpg"] and "1 file replaced" in hits.note and VIDEO in hits.note


class MadeUp:
    """A target whose logit is an entry's width. The first stage knows nothing, or prefers the wrong frames."""

    shortlist = 30

    def first_stage(self, block):
        return FirstStage(-block.ids.astype(float), np.full(len(block.ids), np.inf))

    def logit(self, entry, cutoff):
        return float(entry["size"][0])


def best_of(folder, frames, top):
    """`frames` are (video, seconds, look, logit). A logit of 1 or more fits."""
    with open_store(folder, to_write=True) as store, store.database:
        for video, seconds, look, logit in frames:
            entry = np.zeros((), ENTRY)
            entry["size"], entry["image_embedding"][look] = logit, 1
            store.keep(store.set_file(f"{video}#t={seconds}", 0, 0), entry.tobytes(), "digest")
        block = exact_block(store, store.ids(0), Product(Compute.choose("cpu", 1)))
        best = best_photos(MadeUp(), [block], store, top, 1, False, lambda _: True)
    return [(run.logit, run.start_seconds, run.end_seconds) for run in best]


@pytest.mark.parametrize("top", [1, 5, None])
def test_each_stretch_of_like_frames_that_fit_gives_its_best(tmp_path, top):
    rng = np.random.default_rng(0)
    looks, logits = np.repeat(rng.integers(2, size=10), 3), rng.permutation(100)[:30] * (rng.random(30) < 0.8)
    frames = [(f"{number // 14}.mp4", number, looks[number], logits[number]) for number in range(30)]
    stretches = (list(some) for _, some in itertools.groupby(frames, lambda one: (one[0], one[2], one[3] > 0)))
    truth = sorted(((max(one[3] for one in some), some[0][1], some[-1][1]) for some in stretches), reverse=True)
    assert (
        best_of(tmp_path, [frames[place] for place in rng.permutation(30)], top)
        == [one for one in truth if one[0]][:top]
    )


@pytest.mark.parametrize("logit", [0, 5])
def test_a_shot_that_is_longer_than_the_shortlist_leaves_room_for_others(tmp_path, logit):
    frames = [("a.mp4", second, 0, logit) for second in range(200)] + [("a.mp4", 200, 0, 7), ("a.mp4", 201, 1, 3)]
    assert best_of(tmp_path, frames, 2) == [(7, 0 if logit else 200, 200), (3, 201, 201)]


class Collection:
    """A photo and a video of four seconds. No network runs: an entry holds its photo's brightness."""

    def __init__(self, cli, folder):
        self.cli, self.photos, self.out, self.encoded, self.stop_at = cli, folder / "photos", folder / "index", [], None
        self.photos.mkdir()
        Image.new("L", (16, 16)).save(self.photos / "still.png")
        self.film("a.mkv", 1, 2, 3, 4)

    def film(self, name, *shades):
        write_video(self.photos / name, (np.full((16, 16, 3), 20 * shade, np.uint8) for shade in shades), rate=1)

    def index(self, pending):
        for photo_id, path in pending:
            if len(self.encoded) == self.stop_at:
                raise KeyboardInterrupt
            self.encoded.append(Path(path).name)
            done = Done(photo_id, fault="cannot be read")
            with errors.on_item_fault():
                entry, photo = np.zeros((), ENTRY), open_photo(path)
                entry["size"] = round(np.mean(photo.decode()) / 20)
                done = Done(photo_id, entry.tobytes(), video_digest(Path(path)) or photo.image_digest)
            yield done

    def update(self, *options):
        self.encoded.clear()
        return self.cli("index", self.photos, "--out", self.out, *options)

    def shades(self):
        with open_store(self.out) as store:
            found = {store.name(one): int(store.entries([one])["size"][0, 0]) for one in store.ids(0)}
        return {name: shade for name, shade in found.items() if name != "still.png"}


@pytest.fixture
def collection(cli, tmp_path, monkeypatch):
    made = Collection(cli, tmp_path)
    monkeypatch.setattr(indexing, "Worker", lambda *_: made)
    return made


HALF = {"a.mkv#t=0": 1, "a.mkv#t=2": 3}


def test_a_video_is_counted_until_every_is_given_and_then_stays_without_being_opened(collection, monkeypatch):
    assert "--every SECONDS would take (1, such as a.mkv)" in collection.update().stderr and not collection.shades()
    assert "1 photo and 2 frames of 1 video, 2 new" in collection.update("--every", 2).stderr
    collection.film("b.mkv", 5)
    os.utime(collection.photos / "a.mkv", (1, 1))
    collection.photos = collection.photos.rename(collection.photos.with_name("moved"))
    monkeypatch.delattr("av.open")
    assert "would take (1, such as b.mkv)" in collection.update().stderr
    assert "left out: videos" not in collection.update("--every", 2, "--exclude", "b.mkv").stderr
    assert (collection.encoded, collection.shades()) == ([], HALF)


def test_a_changed_video_is_renewed_and_a_deleted_or_excluded_one_is_dropped(collection):
    collection.film("b.mkv", 5, 5, 5, 5, 5)
    collection.film("c.mkv", 6, 6, 6, 6, 6)
    collection.update("--every", 2)
    collection.film("a.mkv", 7, 8)
    (collection.photos / "b.mkv").unlink()
    assert "Removing 7 frames of 3 videos" in collection.update("--exclude", "c.mkv").stderr
    assert collection.shades() == {"a.mkv#t=0": 7}


def test_another_every_encodes_only_the_new_frames_and_a_stopped_run_resumes(collection):
    collection.update("--every", 2)
    collection.stop_at = 1
    assert collection.update("--every", 1).returncode and collection.encoded == ["a.mkv#t=1"]
    collection.stop_at = None
    assert collection.update().returncode == 0 and collection.encoded == ["a.mkv#t=3"]
    assert collection.shades() == {f"a.mkv#t={second}": second + 1 for second in range(4)}
    assert collection.update("--every", 4).returncode == 0 and collection.shades() == {"a.mkv#t=0": 1}


def test_without_the_extra_frames_stay_and_a_changed_video_waits_for_it(collection, monkeypatch):
    collection.update("--every", 2)
    with monkeypatch.context() as patch:
        patch.setitem(errors._EXTRAS, "video", ("no_such_module",))
        assert collection.update().returncode == 0 and collection.shades() == HALF
        assert "pip install '.[video]'" in collection.update("--every", 1).stderr and collection.shades() == HALF
        collection.film("a.mkv", 7, 8, 9)
        assert "pip install '.[video]'" in collection.update().stderr and not collection.shades()
    collection.update()
    assert collection.shades() == {"a.mkv#t=0": 7, "a.mkv#t=2": 9}


def test_a_slip_costs_no_frames(collection, cli):
    collection.update("--every", 1)
    before, video = collection.shades(), collection.photos / "a.mkv"
    for arguments, cause in [
        ([collection.photos / "still.png"], "that this input lacks"),
        ([video, "--overwrite"], "--every SECONDS"),
        ([video, "--overwrite", "--every", 0], "above 0"),
    ]:
        refused = cli("index", *arguments, "--out", collection.out)
        assert refused.returncode == 2 and cause in refused.stderr
    assert collection.shades() == before


@pytest.mark.parametrize(("source", "expected"), [("a.mkv", HALF), ("list.csv", HALF), ("a.mkv#t=1", {"a.mkv#t=1": 2})])
def test_a_video_or_a_frame_is_taken_alone_or_from_a_list(collection, cli, source, expected):
    (collection.photos / "list.csv").write_text("image\na.mkv\na.mkv\n")
    for options in (["--every", 2], []):
        assert cli("index", collection.photos / source, "--out", collection.out, *options).returncode == 0
    assert collection.shades() == expected and collection.encoded == list(expected)


def test_a_cut_off_video_gives_what_it_has_and_an_unreadable_one_is_counted(collection):
    noise = np.random.default_rng(0).integers(256, size=(10, 64, 64, 3), dtype=np.uint8)
    video = write_video(collection.photos / "a.mkv", noise, rate=1, options={"bf": "0"})
    os.truncate(video, video.stat().st_size * 55 // 100)
    (collection.photos / "b.mp4").write_text("film")
    result = collection.update("--every", 2)
    assert list(collection.shades()) == ["a.mkv#t=0", "a.mkv#t=2", "a.mkv#t=4"]
    assert "stops at 0:04.0" in result.stderr and "videos that cannot be read (1" in result.stderr


@pytest.mark.parametrize("place", [2_000_000, 10_000_000, -2_000_000])
def test_a_long_videos_digest_sees_an_edit_in_its_index_at_either_end_or_in_its_middle(tmp_path, place):
    content = bytearray(20_000_000)
    (tmp_path / "a.mp4").write_bytes(content)
    (tmp_path / "copy.mp4").write_bytes(content)
    content[place] = 1
    (tmp_path / "edited.mp4").write_bytes(content)
    first, copy, edited = (video_digest(tmp_path / name) for name in ("a.mp4", "copy.mp4#t=1", "edited.mp4"))
    assert first == copy != edited


def test_an_index_of_version_1_takes_a_video_and_keeps_its_entry(collection):
    shutil.copytree(Path(__file__).parents[1] / "released/index-1", collection.out)
    with open_store(collection.out) as store:
        before = {name: store.entries([store.file(name).id]).tobytes() for name in store.names()}
        assert stored_version(store.database) == 1
    for name in before:
        shutil.copy(EXAMPLES / name, collection.photos)
    assert collection.update("--every", 2).returncode == 0 and collection.encoded == [*HALF, "still.png"]
    with open_store(collection.out) as store:
        assert {name: store.entries([store.file(name).id]).tobytes() for name in before} == before
        assert stored_version(store.database) == 2
