"""A review project keeps what people decided, and uses it only where it holds."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from phrasebox import ObjectClass, PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.review.project import open_project
from phrasebox.review.records import ClassBox, Conflict, Decisions, KeptBox, Suggestion
from tests.support.helpers import client_of, overlap
from tests.support.reviewing import (
    CLASS_IDS,
    add_class,
    board,
    decide,
    finished_job,
    record,
    review_truly,
    reviewed,
    suggested,
    turn_by_exif,
    write_coco,
    write_photos,
)

BOX = (10, 20, 110, 220)


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 4)


@pytest.fixture
def review(cli, monkeypatch):
    """Runs the command, and gives `visit` a client of it. Returns what the command said."""

    def run(visit, *arguments):
        def serve(app, *_):
            with client_of(app) as client:
                visit(client)

        monkeypatch.setattr("phrasebox.cli.serve.run", serve)
        result = cli("review", *arguments, "--port", "0", "--speed", "fast")
        assert result.returncode == 0, result.stderr
        return result.stderr

    return run


def names_in(folder, split=None):
    return [one.photo_id for one in read_dataset(folder, split).examples]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def classes_of(client):
    fields = ("name", "description", "threshold", "examples")
    return [tuple(category[key] for key in fields) for category in client.get("v1/project").json()["classes"]]


@pytest.mark.parametrize("replace", [turn_by_exif, lambda path: board(9)[0].save(path)], ids=["turned", "same size"])
@pytest.mark.weights
def test_a_replaced_photos_boxes_are_not_used_until_it_returns(photos, tmp_path, replace, caplog):
    folder, original = tmp_path / "project", (photos / "01.jpg").read_bytes()
    with reviewed(photos, folder) as client:
        class_id, cup = add_class(client, "型"), board(1)[1]["cup"][0]
        decide(client, 1, [{"class_id": class_id, "box": cup, "is_example": True}], is_reviewed=True).raise_for_status()
        for photo_id in (2, 3):
            decide(client, photo_id, [(class_id, box) for box in board(photo_id)[1]["cup"]], is_reviewed=True)
        assert suggested(client, 4)
        replace(photos / "01.jpg")
        assert names_in(folder) == ["02.jpg", "03.jpg"]
        export = finished_job(client, "v1/exports", format="csv")["export"]
        assert (export["photos"], "01.jpg: was replaced or turned" in export["warnings"][0]) == (2, True)
        assert suggested(client, 4) == []  # Its example went with it.
    caplog.clear()
    with reviewed(folder, folder) as client:
        assert "replaced or turned" in caplog.text and "01.jpg" in caplog.text
        finished_job(client, "v1/teach")
        assert client.get("v1/project").json()["lesson"]["photos"] == 2
        (photos / "01.jpg").write_bytes(original)
        assert (record(client, 1)["fault"], record(client, 1)["decisions"]["boxes"][0]["box"]) == (None, cup)
    assert len(names_in(folder)) == 3


def test_a_tag_changes_nothing_and_a_photo_without_decisions_shows_as_it_is(photos, tmp_path):
    with open_project(photos, tmp_path / "project") as project:
        project.photos.decide(1, 0, Decisions((KeptBox(project.classes.add("cup"), BOX),), is_reviewed=True))
        project.photos.decide(3, 0, Decisions(is_reviewed=True))
        project.photos.decide(3, 1, Decisions())
        content = (photos / "01.jpg").read_bytes()
        (photos / "01.jpg").write_bytes(content[:2] + b"\xff\xfe\x00\x06nice" + content[2:])
        Image.new("RGB", (300, 200)).save(photos / "03.jpg")
        tagged, replaced = map(project.photos.checked_record, (1, 3))
        assert (tagged.fault, replaced.fault, replaced.width) == (None, None, 300)
        with pytest.raises(Conflict):  # From a page that still shows the old one.
            project.photos.decide(3, 2, Decisions(is_reviewed=True))
    assert names_in(tmp_path / "project") == ["01.jpg"]


def test_whatever_takes_a_photos_place_each_has_only_its_own_boxes(tmp_path):
    rng, folder, path = random.Random(0), tmp_path / "project", tmp_path / "photos/1.png"
    path.parent.mkdir()
    versions = [Image.new("RGB", (50, 50 + 10 * (number % 2)), (number, 0, 0)) for number in range(4)]
    versions[0].save(path)
    decided = {}
    for _ in range(8):
        with open_project(path.parent, folder) as project:
            class_id = project.classes.all()[0].id if decided else project.classes.add("cup")
            for step in range(4):
                versions[number := rng.randrange(4)].save(path)
                os.utime(path, (rng.random() * 1e9,) * 2)
                if number in decided:  # Even before the project has noticed.
                    assert read_dataset(folder, None).examples[0].targets[0].boxes_xyxy == (decided[number].box,)
                if project.photos.checked_record(1).is_replaced:
                    project.photos.files.start_again(1)
                photo = project.photos.record(1)
                assert photo.decisions.boxes == ((decided[number],) if number in decided else ())
                if not decided or rng.random() < 0.3:
                    decided[number] = KeptBox(class_id, (number, step, 40, 40))
                    project.photos.decide(1, photo.revision, Decisions((decided[number],), is_reviewed=True))
    assert len(decided) > 2


def test_a_project_of_version_1_is_read_unchanged_and_binds_its_boxes_when_opened(photos, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/review-1", tmp_path / "project")
    before = contents(folder)
    assert read_dataset(folder, None).examples[0].targets[0].boxes_xyxy == (BOX,)
    assert contents(folder) == before
    original = (photos / "01.jpg").read_bytes()
    Image.new("RGB", (480, 640)).save(photos / "01.jpg")
    with pytest.raises(PhraseboxError, match=r"replaced or turned.*01\.jpg"):
        read_dataset(folder, None)
    (photos / "01.jpg").write_bytes(original)
    with open_project(folder, folder) as project:
        assert project.photos.ids(is_done=True) == [1]
        assert project.photos.record(2).suggestions[0].box == (5, 6, 70, 80)
    turn_by_exif(photos / "01.jpg")
    with open_project(folder, folder) as project:
        assert project.photos.record(1).is_replaced


@pytest.mark.weights
def test_a_copy_of_the_database_alone_has_the_last_edit(photos, tmp_path):
    def backup():
        (copy := tmp_path / f"backup-{len(list(tmp_path.iterdir()))}").mkdir()
        shutil.copy(tmp_path / "project/review.sqlite", copy)
        with open_project(copy, copy) as project:
            assert project.database.column("PRAGMA integrity_check") == ["ok"]
            return [category.name for category in project.classes.all()], project.photos.record(1).revision

    with reviewed(photos, tmp_path / "project") as client:
        cup = add_class(client, "cup")
        assert backup() == (["cup"], 0)
        for revision in (1, 2):
            decide(client, 1, [(cup, [0, 0, 9, 9 + revision])]).raise_for_status()
            assert backup() == (["cup"], revision)


@pytest.mark.parametrize("version", [0, 1])
def test_somebody_elses_database_is_left_as_it_is(photos, tmp_path, version):
    (theirs := tmp_path / "theirs").mkdir()
    with closing(sqlite3.connect(theirs / "review.sqlite")) as database:
        database.executescript(f"CREATE TABLE photos (title); PRAGMA user_version = {version}")
    before = contents(theirs)
    with pytest.raises(PhraseboxError, match="not a review project"), open_project(photos, theirs):
        pass
    assert contents(theirs) == before


@pytest.mark.weights
def test_a_runs_boxes_stay_with_their_classes_synonyms_thresholds_and_examples(photos, tmp_path, cli, review):
    def visit(client):
        assert classes_of(client) == [("A1", "cat", 0.01, 0), ("B2", "", 0.05, 1)]
        assert suggested(client, 1) == record(client, 1)["suggestions"]  # The photo that was replaced.
        before = suggested(client, 3)
        (line,) = (line for line in lines if line["image"] == record(client, 3)["name"])
        boxes = [one["box"] for phrase in line["phrases"] for one in phrase["instances"]]
        assert boxes and sorted(one["box"] for one in before) == sorted(boxes)
        add_class(client, "zebra")
        assert suggested(client, 3) == before
        for threshold, revision in ((1, 0), (0.01, 1)):
            client.put("v1/classes/0", json={"name": "A1", "threshold": threshold, "revision": revision})
            assert all(one in suggested(client, 3) for one in before) == (threshold < 1)
        assert len(client.get("v1/photos").json()) == 4

    board(9)[0].save(tmp_path / "outside.jpg")
    categories = [
        {"name": "A1", "synonyms": ["cat"], "threshold": 0.01},
        {"name": "B2", "examples": [["outside.jpg", board(9)[1]["cup"][0]]]},
    ]
    (tmp_path / "classes.json").write_text(json.dumps(categories))
    options = ["--classes", tmp_path / "classes.json", "--threshold", "0.05", "--speed", "fast"]
    assert cli("label", photos, *options, "--out", tmp_path / "labels.jsonl").returncode == 0
    lines = list(map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines()))
    turn_by_exif(photos / "01.jpg")
    assert "01.jpg" in review(visit, tmp_path / "labels.jsonl", "--out", tmp_path / "project")


@pytest.mark.weights
def test_a_file_of_classes_brings_its_examples_and_undoes_no_edit(photos, tmp_path, review):
    def edit(client):
        assert any(one["class_id"] == 0 and overlap(one["box"], cup) > 0.5 for one in suggested(client, 1))
        client.put("v1/classes/1", json={"name": "kitten", "revision": 0}).raise_for_status()
        client.delete("v1/classes/2").raise_for_status()

    def see(client):
        seen.append(classes_of(client))

    cup, seen, file = board(1)[1]["cup"][0], [], tmp_path / "classes.json"
    board(9)[0].save(tmp_path / "outside.jpg")
    categories = [
        {"name": "型", "examples": [["outside.jpg", board(9)[1]["cup"][0]]]},
        {"name": "cat"},
        {"name": "dog"},
    ]
    file.write_text(json.dumps(categories))
    command = [photos, "--out", tmp_path / "project", "--classes", file]
    review(edit, *command)
    review(see, *command)
    file.write_text(json.dumps([categories[0], {"name": "cat", "threshold": 0.5}, {"name": "bird"}, categories[2]]))
    review(see, *command)
    assert seen == [
        [("型", "", None, 1), ("kitten", "", None, 0)],
        [("型", "", None, 1), ("kitten", "", 0.5, 0), ("bird", "", None, 0)],
    ]


def test_a_class_of_the_page_keeps_what_it_has_when_a_file_names_it(photos, tmp_path):
    with open_project(photos, tmp_path / "project") as project:
        project.classes.add("cup", "mug")
        for _ in range(2):
            project.given.follow([ObjectClass("Cup", 0, ["beaker"], 0.4)])
        assert [(one.name, one.description, one.threshold) for one in project.classes.all()] == [("cup", "mug", 0.4)]


@pytest.mark.weights
def test_each_box_keeps_its_origin_through_an_export_that_names_no_absolute_path(photos, tmp_path):
    def marks(project):
        names, photos = {category.id: category.name for category in project.classes.all()}, project.photos
        return sorted(
            (names[one.class_id], getattr(one, "origin", "model"), *map(round, one.box))
            for photo in map(photos.record, photos.ids())
            for one in (*photo.decisions.boxes, *photo.suggestions)
        )

    (photos / "more").mkdir()
    (photos / "04.jpg").rename(photos / "more/01.jpg")  # Its copy gets another name.
    source = write_coco(tmp_path / "guesses.json", photos, (1, 2, 3, 4), score=0.7)
    source.write_text(source.read_text().replace("04.jpg", "more/01.jpg"))
    with reviewed(source, tmp_path / "project") as client:
        review_truly(client, 1, CLASS_IDS)
        decide(client, 4, [{"class_id": CLASS_IDS["cat"], "box": board(4)[1]["cat"][0], "origin": "accepted"}])
        formats = ("jsonl", "coco", "yolo", "voc", "labelme", "label-studio", "odvg")
        jobs = [finished_job(client, "v1/exports", format=name, suggestions=True) for name in formats]
    with open_project(tmp_path / "project", tmp_path / "project") as project:
        expected = marks(project)
    assert [origin for _, origin, *_ in expected].count("model") == 8
    for folder in (Path(job["export"]["folder"]) for job in jobs):
        assert not any(bytes(tmp_path) in content for content in contents(folder).values()), folder
        again = folder / "data" if folder.name.endswith("yolo") else folder
        with open_project(again, tmp_path / folder.name, photos if "studio" in folder.name else None) as project:
            assert (marks(project), project.photos.counts().imported) == (expected, 1), folder


@pytest.mark.weights
def test_a_data_set_gets_no_guesses_beside_its_boxes_and_keeps_its_crowds(photos, tmp_path):
    source = write_coco(tmp_path / "coco.json", photos, (1, 3))
    content = json.loads(source.read_text())
    content["annotations"] = [content["annotations"][0] | {"iscrowd": 1}, content["annotations"][2]]
    source.write_text(json.dumps(content))
    with reviewed(source, tmp_path / "project") as client:
        client.put("v1/classes/1", json={"name": "coffee cup", "revision": 0}).raise_for_status()
        assert suggested(client, 1) == suggested(client, 2) == []
        late = add_class(client, "zebra")
        client.post("v1/confirm", json={}).raise_for_status()
        assert client.get("v1/project").json()["counts"]["unchecked"] == 2  # The data set says nothing of zebras.
        folder = Path(finished_job(client, "v1/exports", format="coco")["export"]["folder"])
        decide(client, 2, [(late, BOX)], is_reviewed=True)
    exported = json.loads((folder / "annotations.json").read_text())
    assert sorted((one["iscrowd"], one["bbox"]) for one in exported["annotations"]) == sorted(
        (one.get("iscrowd", 0), one["bbox"]) for one in content["annotations"]
    )
    assert [one.unchecked for one in read_dataset(tmp_path / "project", None).examples] == [{late}, set()]


def test_among_photos_only_one_with_a_label_file_is_confirmed(photos, tmp_path):
    for name, text in (("classes.txt", "cup"), ("01.txt", "0 0.5 0.5 0.25 0.5"), ("03.txt", "")):
        (photos / name).write_text(text)
    with open_project(photos, tmp_path / "project") as project:
        project.photos.confirm("imported", 1)
        assert (project.photos.ids(is_done=True), project.photos.counts().waiting) == ([1, 3], 2)


def test_a_box_hides_a_suggestion_of_another_class_only_on_the_same_thing():
    worker = KeptBox(1, (0, 0, 100, 200))
    same, vest = Suggestion(2, (5, 5, 100, 200), 0.9), Suggestion(2, (0, 40, 100, 150), 0.9)
    assert Decisions((worker,)).leaves_open([same, vest], ()) == [False, True]
    assert Decisions(dismissed=(ClassBox(1, worker.box),)).leaves_open([same], ()) == [True]


@pytest.mark.weights
def test_excluded_and_other_files_are_counted_and_the_patterns_stay(photos, tmp_path, review):
    def see(client):
        seen.append(client.get("v1/photos").json())

    seen, folder = [], tmp_path / "project"
    (photos / "clip.mov").touch()
    with open_project(photos, folder) as project:
        project.classes.add("cup")
        for photo_id in (1, 2):
            project.photos.decide(photo_id, 0, Decisions(is_reviewed=True))
    said = review(see, photos, "--out", folder, "--exclude", "02.*")
    assert ".mov" in said and "02.jpg" in said
    review(see, folder)
    assert names_in(folder) == ["01.jpg"]
    review(see, photos, "--out", folder)
    assert seen == [[1, 3, 4], [1, 3, 4], [1, 2, 3, 4]]
