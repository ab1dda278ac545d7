"""`phrasebox review` without its page: exports, search and the HTTP interface."""

import csv
import io
import subprocess
import sys
import zipfile

import pytest
from PIL import Image
from pycocotools.coco import COCO

from phrasebox.labelling.exports import FORMATS
from tests.support.fuzzing import SCALE
from tests.support.helpers import client_of, example
from tests.support.reviewing import (
    SIZE,
    add_class,
    board,
    decide,
    finished_job,
    review_truly,
    reviewed,
)

BOX = [10, 20, 110, 220]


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
