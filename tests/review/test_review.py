"""`phrasebox review` without its page: the store, suggestions, teaching, exports and imports."""

import csv
import io
import json
import random
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from PIL import Image
from pycocotools.coco import COCO

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.labelling.exports import FORMATS
from phrasebox.review.project import open_project
from phrasebox.review.records import Decisions, KeptBox
from tests.support.fuzzing import SCALE
from tests.support.helpers import client_of, example, overlap
from tests.support.reviewing import (
    SIZE,
    add_class,
    board,
    decide,
    finished_job,
    load,
    record,
    review_truly,
    reviewed,
    suggested,
    write_photos,
)

BOX = [10, 20, 110, 220]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = write_photos(tmp_path_factory.mktemp("review") / "photos", 6)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    yield folder
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture
def client(photos, tmp_path):
    with reviewed(photos, tmp_path / "project") as client:
        yield client


def found_count(marks, class_id, true_boxes):
    return sum(
        any(one["class_id"] == class_id and overlap(one["box"], box) > 0.5 for one in marks) for box in true_boxes
    )


@pytest.mark.weights
def test_a_stale_save_is_refused_and_a_repeated_one_counts_once(client):
    cup = add_class(client, "cup")
    first, rival = ({"revision": 0, "decisions": {"boxes": [{"class_id": cup, "box": [0, 0, 9, n]}]}} for n in (8, 9))
    assert [client.put("v1/photos/1", json=body).status_code for body in (first, first, rival)] == [200, 200, 409]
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
        database.execute("PRAGMA user_version = 3")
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


@pytest.mark.weights
def test_filters_count_boxes_and_open_suggestions(client):
    cat, zebra = add_class(client, "cat"), add_class(client, "zebra")
    decide(client, 2, [(zebra, BOX)], is_reviewed=True)
    dismissed = [{"class_id": one["class_id"], "box": one["box"]} for one in suggested(client, 3)]
    assert decide(client, 3, dismissed=dismissed).json()["suggestions"] == []
    assert all(found_count(suggested(client, number), cat, board(number)[1]["cat"]) for number in (1, 4, 5, 6))
    queries = [{"class_id": cat}, {"class_id": zebra}, {"reviewed": True}, {"reviewed": False, "class_id": zebra}]
    assert [client.get("v1/photos", params=query).json() for query in queries] == [[1, 4, 5, 6], [2], [2], []]
    assert found_count(decide(client, 3).json()["suggestions"], cat, board(3)[1]["cat"])  # As after an undo.


@pytest.mark.weights
def test_one_example_finds_more_of_a_class_whose_name_means_nothing(photos, tmp_path):
    with reviewed(photos, tmp_path, speed="balanced") as client:
        kind, (first, second) = add_class(client, "型 7"), board(1)[1]["cup"]
        assert suggested(client, 1) == []
        decide(client, 1, [{"class_id": kind, "box": first, "is_example": True}]).raise_for_status()
        assert [found_count(suggested(client, 1), kind, [box]) for box in (first, second)] == [0, 1]
        decide(client, 2, [{"class_id": kind, "box": [0, 0, 2, 2], "is_example": True}]).raise_for_status()
        assert found_count(suggested(client, 4), kind, board(4)[1]["cup"]) == 2
        assert client.get("v1/project").json()["classes"][0]["unusable_examples"] == 1


@pytest.mark.weights
def test_teaching_finds_the_rest_keeps_decisions_and_outlasts_a_restart_and_swapped_names(photos, tmp_path):
    def check_suggestions():
        marks = suggested(client, 6)
        assert [found_count(marks, ids[name], boxes) for name, boxes in board(6)[1].items()] == [2, 1]

    with reviewed(photos, tmp_path) as client:
        ids = {"cup": add_class(client, "A1"), "cat": add_class(client, "B2")}
        assert "two reviewed photos" in client.post("v1/teach").json()["detail"]
        for photo_id in (1, 2, 3, 4):
            review_truly(client, photo_id, ids)
        decide(client, 5, [(ids["cup"], BOX)], dismissed=[{"class_id": ids["cat"], "box": board(5)[1]["cat"][0]}])
        before = [record(client, photo_id)["decisions"] for photo_id in range(1, 7)]
        finished_job(client, "v1/teach")
        assert [record(client, photo_id)["decisions"] for photo_id in range(1, 7)] == before
        check_suggestions()
        assert not found_count(suggested(client, 5), ids["cat"], board(5)[1]["cat"])
        assert set(client.get("v1/photos?order=useful").json()[:2]) == {5, 6}
        lesson = client.get("v1/project").json()["lesson"]
        assert (lesson["photos"], [one["class_id"] for one in lesson["classes"]]) == (4, list(ids.values()))
        for name, revision, new_name in [("cup", 0, "C3"), ("cat", 0, "A1"), ("cup", 1, "B2")]:
            client.put(f"v1/classes/{ids[name]}", json={"name": new_name, "revision": revision}).raise_for_status()
    with reviewed(photos, tmp_path) as client:
        check_suggestions()


@pytest.mark.weights
def test_exports_hold_the_reviewed_boxes_and_mark_the_models(client, photos, tmp_path):
    ids = {name: add_class(client, name) for name in ("cup", "cat")}
    assert "no photo is reviewed" in client.post("v1/exports", json={"format": "coco"}).json()["detail"]
    review_truly(client, 2, ids)
    decide(client, 3, [(ids["cup"], BOX)])

    def exported(**options):
        export = finished_job(client, "v1/exports", **options)["export"]
        with zipfile.ZipFile(io.BytesIO(client.get(f"v1/exports/{export['number']}").content)) as archive:
            archive.extractall(folder := tmp_path / str(export["number"]))
        return folder, list(csv.DictReader((folder / "origins.csv").read_text("utf-8-sig").splitlines()))

    folder, origins = exported(format="yolo")
    true_boxes = [(index, box) for index, boxes in enumerate(board(2)[1].values()) for box in boxes]
    expected = [
        [index, (left + right) / 1280, (top + bottom) / 960, (right - left) / 640, (bottom - top) / 480]
        for index, (left, top, right, bottom) in true_boxes
    ]
    (labels,) = (folder / "data/labels").iterdir()
    assert [list(map(float, line.split())) for line in labels.read_text().splitlines()] == [
        pytest.approx(row, abs=1e-5) for row in expected
    ]
    assert Image.open(folder / "data/images/02.jpg").size == SIZE
    assert [row["origin"] for row in origins] == ["drawn"] * 3

    folder, origins = exported(format="coco", suggestions=True)
    coco = COCO(folder / "annotations.json")
    scores = sorted(annotation["score"] for annotation in coco.anns.values())
    assert (len(coco.imgs), scores.count(1)) == (6, 4)
    assert scores[:-4] == sorted(float(row["score"]) for row in origins if row["origin"] == "model") != []

    coco = COCO(exported(format="coco", masks=True)[0] / "annotations.json")
    assert all(coco.annToMask(one).sum() > one["bbox"][2] * one["bbox"][3] / 4 for one in coco.anns.values())
    assert len(coco.anns) == 3
    for name in FORMATS:
        assert len(list(exported(format=name)[0].iterdir())) > 1


@pytest.mark.weights
def test_the_how_to_runs_and_projects_results_and_data_sets_become_one_another(photos, tmp_path, cli, monkeypatch):
    cats = [board(number)[1]["cat"][0] for number in (2, 3)]

    def review_two(client):
        cat = add_class(client, "cat")
        for photo_id, box in zip((2, 3), cats, strict=True):
            decide(client, photo_id, [(cat, box)], is_reviewed=True).raise_for_status()
        decide(client, 4, [(cat, BOX)]).raise_for_status()
        examples = read_dataset(Path("project"), None).examples  # While the server has it open.
        assert [list(one.targets[0].boxes_xyxy[0]) for one in examples] == cats

    def see_results(client):
        instances = json.loads(Path("labels.jsonl").read_text().splitlines()[1])["phrases"][0]["instances"]
        assert record(client, 2)["suggestions"] == [one | {"class_id": 0} for one in instances] != []

    def see_data_set(client):
        kept = [one for photo_id in (1, 2) for one in record(client, photo_id)["decisions"]["boxes"]]
        assert [(one["origin"], one["box"]) for one in kept] == [("imported", box) for box in cats]

    def serve(app, *_):
        with client_of(app) as client:
            visits.pop(0)(client)

    visits = [review_two, see_results, see_data_set]
    monkeypatch.setattr("phrasebox.cli.serve.run", serve)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos, "photos")
    Path("classes.txt").write_text("cat\n")
    page = (Path(__file__).parents[2] / "docs/review.md").read_text()
    for name, *words in map(shlex.split, re.findall(r"^phrasebox (.*)", page, re.MULTILINE)):
        words += ["--port", "0"] * (name == "review") + ["--speed", "fast"] * (name != "convert")
        assert (result := cli(name, *words)).returncode == 0, result.stderr
    assert (visits, [kind.name for kind in load("my-model").classes]) == ([], ["cat"])


@pytest.mark.weights
def test_an_index_of_the_photos_is_searched_and_one_of_others_is_named(photos, tmp_path, cli, monkeypatch):
    def serve(app, *_):
        with client_of(app) as client:
            replies.append(client.get("v1/search", params={"text": "an astronaut"}).json())

    replies, mine = [], tmp_path / "mine"
    monkeypatch.setattr("phrasebox.cli.serve.run", serve)
    mine.mkdir()
    for name in ("astronaut", "cat"):
        example(name).save(mine / f"{name}.jpg")
    assert cli("index", mine, "--out", tmp_path / "index", "--speed", "fast").returncode == 0
    for folder in (mine, photos):
        out = tmp_path / f"{folder.name}-project"
        result = cli("review", folder, "--out", out, "--index", tmp_path / "index", "--port", "0", "--speed", "fast")
        assert result.returncode == 0, result.stderr
    assert replies[0] == [1]
    assert "other photos" in replies[1]["detail"]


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
        assert [(kind.name, kind.description) for kind in project.classes.all()] == [("cup", "mug")]
        decisions = project.photos.record(1).decisions
    assert (decisions.boxes, decisions.is_reviewed) == ((KeptBox(1, tuple(BOX), "accepted", True),), True)
    assert decisions.dismissed[0].box == (1, 2, 3, 4)


@pytest.mark.weights
def test_schemathesis_finds_no_server_error(photos, tmp_path):
    with reviewed(photos, tmp_path / "project", search=lambda text: [photos / "01.jpg"], token="sesame") as client:
        assert client.get("v1/photos/1/image").status_code == 401
        client.headers["Authorization"] = "Bearer sesame"
        project_id, class_id = client.get("v1/project").json()["id"], add_class(client, "cup")
        # With real ids, generated bodies reach the store and not only the 404.
        ids = f'photo_id = 1\n"path.class_id" = {class_id}\nproject = "{project_id}"\n'
        (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{ids}")
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        start = [sys.executable, "-m", "schemathesis.cli", "run", str(client.base_url.join("openapi.json"))]
        start += [
            "--checks",
            checks,
            "--seed",
            "0",
            "-H",
            "Authorization: Bearer sesame",
            "--phases",
            "coverage,fuzzing",
        ]
        start += ["--max-examples", str(8 * SCALE)]
        result = subprocess.run(start, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "passed" in result.stdout
