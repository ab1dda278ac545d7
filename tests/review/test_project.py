"""A review project's store: what it refuses, and what it keeps through a kill, a move and a full disk."""

import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from PIL import Image

from phrasebox import PhraseboxError
from phrasebox.review.project import open_project
from phrasebox.review.records import Decisions, KeptBox
from tests.support.fuzzing import SCALE
from tests.support.reviewing import (
    add_class,
    decide,
    finished_job,
    record,
    reviewed,
)

BOX = [10, 20, 110, 220]


@pytest.mark.weights
def test_a_stale_save_is_refused_and_a_repeated_one_counts_once(client):
    cup = add_class(client, "cup")
    first, stale = ({"revision": 0, "decisions": {"boxes": [{"class_id": cup, "box": [0, 0, 9, n]}]}} for n in (8, 9))
    assert [client.put("v1/photos/1", json=body).status_code for body in (first, first, stale)] == [200, 200, 409]
    assert (record(client, 1)["revision"], record(client, 1)["decisions"]["boxes"][0]["box"]) == (1, [0, 0, 9, 8])
    renamed = [client.put(f"v1/classes/{cup}", json={"name": name, "revision": 0}) for name in ("mug", "jug")]
    assert [reply.status_code for reply in renamed] == [204, 409]
    assert "still has 1 box" in client.delete(f"v1/classes/{cup}").json()["detail"]
    assert client.put("v1/photos/2?project=another", json=first).status_code == 410


@pytest.mark.weights
def test_bad_edits_are_refused_with_their_cause(client):
    cup = add_class(client, "cup")
    for box in ([5, 5, 5, 9], [0, 0, 641, 9], [-1, 0, 9, 9], [0, 0, 9, 500]):  # The last fits photo 2 as it is stored.
        assert "not a box inside" in decide(client, 2, [(cup, box)]).json()["detail"]
    assert "no class" in decide(client, 2, [(99, BOX)]).json()["detail"]
    for name, cause in [("CUP", "two classes"), ("?", "a word"), ("a\0b", "control")]:
        assert cause in client.post("v1/classes", json={"name": name}).json()["detail"]
    assert [client.get(f"v1/photos/{name}/image").status_code for name in ("7", "01.jpg")] == [404, 422]
    assert (record(client, 2)["revision"], len(client.get("v1/project").json()["classes"])) == (0, 1)


def test_a_full_disk_refuses_the_edit_and_keeps_the_one_before(photos, tmp_path):
    with open_project(photos, tmp_path / "project") as project:
        cup = project.classes.add("cup")
        few, many = (Decisions(tuple(KeptBox(cup, (0, 0, 9, 1 + n / 9)) for n in range(count))) for count in (1, 900))
        project.photos.decide(1, 0, few)
        project.database.run("PRAGMA max_page_count = 1")  # SQLite now fails as it does on a full disk.
        with pytest.raises(PhraseboxError, match="disk full"):
            project.photos.decide(1, 1, many)
        assert project.photos.record(1).decisions == few
        project.database.run("PRAGMA max_page_count = 9999")
        assert project.photos.decide(1, 1, many).decisions == many


@contextmanager
def command(*arguments):
    """The real command, and a client of it."""
    start = [sys.executable, "-m", "phrasebox", "review", *arguments, "--port", "0", "--speed", "fast"]
    with subprocess.Popen([*start, "--model", "similarity"], stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "Serving" in line).split()[3]
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()


@pytest.mark.weights
def test_every_acknowledged_edit_outlives_a_kill(photos, tmp_path):
    """Edit n of a photo puts n in each of its boxes, so a torn save would show too."""
    rng, acknowledged = random.Random(0), dict.fromkeys((1, 2, 3), 0)

    def boxes_of(revision):
        return [[place, 0, 600, 1 + revision / 64] for place in range(20 if revision else 0)]

    for number in range(1 + 2 * SCALE):
        with command(*([tmp_path] if number else [photos, "--out", tmp_path])) as (process, client):
            if not number:
                cup = add_class(client, "cup")
            for photo_id, revision in acknowledged.items():
                stored = record(client, photo_id)
                assert stored["revision"] in (revision, revision + 1)
                assert [one["box"] for one in stored["decisions"]["boxes"]] == boxes_of(stored["revision"])
                acknowledged[photo_id] = stored["revision"]
            with pytest.raises(httpx.TransportError):
                for count in range(100_000):
                    if count == 5:
                        threading.Timer(rng.uniform(0, 0.2), process.kill).start()
                    revision = acknowledged[photo_id := rng.choice((1, 2, 3))]
                    decisions = {"boxes": [{"class_id": cup, "box": box} for box in boxes_of(revision + 1)]}
                    reply = client.put(f"v1/photos/{photo_id}", json={"revision": revision, "decisions": decisions})
                    acknowledged[photo_id] = reply.raise_for_status().json()["revision"]


def test_a_project_that_has_lost_a_setting_is_called_damaged(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/0.3/project", tmp_path / "project")
    with closing(sqlite3.connect(folder / "review.sqlite")) as database, database:
        database.execute("DELETE FROM settings WHERE key = 'photos'")
    with pytest.raises(PhraseboxError, match="damaged"), open_project(folder, folder):
        pass


def test_a_project_is_open_once_and_only_on_its_own_photos(photos, tmp_path):
    def refusal(source, folder):
        with pytest.raises(PhraseboxError) as error, open_project(source, folder):
            pass
        return str(error.value)

    folder, others = tmp_path / "project", tmp_path / "others"
    with open_project(photos, folder) as project:
        project.photos.decide(1, 0, Decisions(is_reviewed=True))
        assert "open in another" in refusal(photos, folder)
    others.mkdir()
    assert "holds no photos" in refusal(others, folder)
    shutil.copy(photos / "03.jpg", others / "01.jpg")
    assert "holds others" in refusal(others, folder)
    assert "something other than a project" in refusal(photos, others)
    with closing(sqlite3.connect(folder / "review.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "needs a newer phrasebox" in refusal(photos, folder)
    (folder / "review.sqlite").write_bytes(b"not a database" * 100)
    assert "damaged" in refusal(photos, folder)


@pytest.mark.weights
def test_photos_may_come_go_break_and_move_with_their_project(photos, tmp_path):
    mine = shutil.copytree(photos, tmp_path / "old/photos")
    with reviewed(mine, tmp_path / "old/project") as client:
        cup = add_class(client, "cup")
        for photo_id in (1, 3, 4):
            decide(client, photo_id, [(cup, BOX)], is_reviewed=True).raise_for_status()
    (mine / "01.jpg").rename(tmp_path / "away.jpg")
    Image.new("RGB", (300, 300)).save(mine / "03.jpg")
    (mine / "00.jpg").write_text("no photo")
    folder = (tmp_path / "old").rename(tmp_path / "new") / "project"
    with reviewed(folder, folder) as client:
        assert client.get("v1/photos").json() == [7, 2, 3, 4, 5, 6]
        assert "not a photo" in record(client, 7)["fault"]
        assert "its boxes belong on 640×480" in client.get("v1/photos/3/image").json()["detail"]
        export = finished_job(client, "v1/exports", format="csv")["export"]
        assert (export["photos"], "03.jpg" in export["warnings"][0]) == (1, True)
    (tmp_path / "away.jpg").rename(tmp_path / "new/photos/01.jpg")
    with reviewed(folder, folder) as client:
        assert record(client, 1)["decisions"]["boxes"][0]["box"] == BOX


def test_label_files_among_photos_are_taken_over_and_other_files_do_no_harm(photos, tmp_path):
    mine = shutil.copytree(photos, tmp_path / "photos")
    (mine / "notes.json").write_text("{")
    with open_project(mine, tmp_path / "first") as project:
        assert len(project.photos.ids()) == 6
    (mine / "classes.txt").write_text("cup\n")
    (mine / "03.txt").write_text("0 0.5 0.5 0.25 0.5\n")
    with open_project(mine, tmp_path / "second") as project:
        kept = [project.photos.record(photo_id).decisions.boxes for photo_id in project.photos.ids()]
    assert kept == [(), (), (KeptBox(0, (240, 120, 400, 360), "imported"),), (), (), ()]


def test_a_project_of_version_1_opens_whole(photos, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/review-1", tmp_path / "project")
    with open_project(folder, folder, photos) as project:
        assert [(category.name, category.description) for category in project.classes.all()] == [("cup", "mug")]
        decisions = project.photos.record(1).decisions
    assert (decisions.boxes, decisions.is_reviewed) == ((KeptBox(1, tuple(BOX), "accepted", True),), True)
    assert decisions.dismissed[0].box == (1, 2, 3, 4)
