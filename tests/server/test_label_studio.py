"""The ML backend, against a mock whose routes and requests are shaped like those of Label Studio 1.23."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from label_studio_sdk.converter import brush
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image

from phrasebox import ObjectClass
from phrasebox.datasets.studio_shapes import to_polygon
from phrasebox.server import studio_client, studio_routes
from phrasebox.values.masks import Mask
from tests.support.fuzzing import statuses
from tests.support.helpers import CUP, EXAMPLES, example, overlap, saved, served

BACKEND = "/v1/label-studio"
UPLOAD = "/data/upload/1/46eaa5a3-coffee.jpg"
COFFEE = (EXAMPLES / "coffee.jpg").read_bytes()
LEGACY, PERSONAL = "0123abcd", "header.refresh.signature"
LABELS = '<Label value="cup" alias="c"/><Label value="Löffel" predicted_values="spoon, teaspoon"/><Label value="猫"/>'
CLASSES = ["cup", ObjectClass("spoon", synonyms=["teaspoon"])]


def config_with(tools):
    return f'<View>{tools}<View><Image name="pic" value="$photo"/></View></View>'


def tool(tag, name="box", labels=LABELS):
    return f'<{tag} name="{name}" toName="pic">{labels}</{tag}>'


BOXES = config_with(tool("RectangleLabels"))


class Handler(BaseHTTPRequestHandler):
    """Of the server's `files`, bytes are a file, a string is a redirect, and a function gives one of those."""

    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] not in (f"Token {LEGACY}", "Bearer short-lived"):
            return self.reply(401)
        file = self.server.files.get(self.path)
        file = file() if callable(file) else file
        return self.reply(303, location=file) if isinstance(file, str) else self.reply(200 if file else 404, file)

    def do_POST(self):
        self.server.asked.append(self.path)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_right = self.path.endswith("/api/token/refresh/") and body == {"refresh": PERSONAL}
        return self.reply(200, b'{"access": "short-lived"}') if is_right else self.reply(401)

    def reply(self, status, content=None, location=None):
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, *_):
        pass


@contextmanager
def mock_studio():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.url = {UPLOAD: COFFEE}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def studio():
    with mock_studio() as server:
        yield server


@pytest.fixture
def instant(model, coffee):
    """Any photo encodes to the same scene."""
    instant = replace(model)
    instant.encode = lambda photo: coffee
    return instant


def backend(model, studio, **settings):
    return served(model, **{"label_studio": studio.url, "label_studio_token": LEGACY} | settings)


def predict(client, *photos, config=BOXES):
    tasks = [
        {"id": number, "data": {"photo": photo}, "meta": {}, "project": 1, "annotations": [], "predictions": []}
        for number, photo in enumerate(photos, start=1)
    ]
    params = {"login": None, "password": None, "context": None}
    body = {"tasks": tasks, "project": "1.1798865636", "label_config": config, "params": params}
    return client.post(f"{BACKEND}/predict", json=body)


def set_up(client, config=BOXES, hostname=""):
    body = {
        "project": "1.1798865636",
        "schema": config,
        "hostname": hostname,
        "access_token": "x",
        "extra_params": None,
    }
    return client.post(f"{BACKEND}/setup", json=body)


def regions_for(client, config):
    (prediction,) = predict(client, UPLOAD, config=config).json()["results"]
    assert LabelInterface(config).validate_prediction(prediction, return_errors=True) == []
    return prediction["result"]


def pixels_of(region):
    x, y, width, height = (region["value"][key] / 100 for key in ("x", "y", "width", "height"))
    return np.multiply([x, y, x + width, y + height], (region["original_width"], region["original_height"]) * 2)


def instances_of(result):
    return [one for phrase in result.phrases for one in phrase.instances]


def test_boxes_equal_the_librarys_under_the_projects_own_names(instant, model, coffee, studio, caplog):
    expected = model.detect(coffee, CLASSES)
    with backend(instant, studio) as client:
        regions = regions_for(client, BOXES)
        split = regions_for(client, config_with(tool("Labels", "what") + tool("Rectangle", "where", "")))
        strict = regions_for(client, BOXES.replace('alias="c"', 'model_score_threshold="1"'))
    labels = [
        [label] for label, phrase in zip(("c", "Löffel"), expected.phrases, strict=True) for _ in phrase.instances
    ]
    assert ["c"] in labels and ["Löffel"] in labels
    assert [one["value"]["rectanglelabels"] for one in regions] == labels
    assert [one["score"] for one in regions] == [one.score for one in instances_of(expected)]
    for drawn in (regions, split[::2]):
        np.testing.assert_allclose(list(map(pixels_of, drawn)), [one.box for one in instances_of(expected)], atol=0.01)
    assert [one["id"] for one in split[::2]] == [one["id"] for one in split[1::2]]
    assert [one["value"]["labels"] for one in split[1::2]] == labels
    assert {one["value"]["rectanglelabels"][0] for one in strict} == {"Löffel"}
    assert "'猫' does not look like English" in caplog.text


def test_brushes_and_polygons_follow_the_librarys_masks(instant, model, coffee, studio):
    masks = [one.mask for one in instances_of(model.detect(coffee, CLASSES, masks=True))]
    with backend(instant, studio) as client:
        both = regions_for(client, config_with(tool("BrushLabels", "mask") + tool("RectangleLabels")))
        polygons = regions_for(client, config_with(tool("PolygonLabels")))
    for mask, box, painted, polygon in zip(masks, both[::2], both[1::2], polygons, strict=True):
        assert painted["parentID"] == box["id"] and "parentID" not in polygon
        assert ((brush.decode_rle(painted["value"]["rle"]).reshape(400, 600, 4)[..., 3] > 0) == mask).all()
        assert polygon["value"]["points"] == to_polygon(Mask.of(mask))["points"]


def test_a_polygon_goes_around_the_largest_part_with_few_corners():
    rows, columns = np.indices((400, 600))
    radii = np.hypot(columns + 0.5 - 400, rows + 0.5 - 200)
    ring_and_speck = ((radii > 100) & (radii < 150)) | ((rows < 20) & (columns < 20))
    corners = np.multiply(to_polygon(Mask.of(ring_and_speck))["points"], (6, 4)) - (400, 200)
    assert len(corners) == 40
    np.testing.assert_allclose(np.hypot(*corners.T), 150, atol=1)
    assert np.hypot(*(corners - np.roll(corners, 1, axis=0)).T).max() < 50
    assert to_polygon(Mask.of(radii < 0)) is None


def test_a_taught_class_is_found_on_a_sideways_photo_beside_a_named_one(taught, studio):
    exif = Image.Exif()
    exif[0x0112] = 6
    studio.files[UPLOAD] = saved(example("coffee").transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    labels = '<Label value="型" predicted_values="horse"/><Label value="spoon"/>'
    with backend(taught, studio) as client:
        regions = regions_for(client, config_with(tool("RectangleLabels", labels=labels)))
        version = set_up(client).json()["model_version"]
    assert {one["value"]["rectanglelabels"][0] for one in regions} == {"型", "spoon"}
    assert overlap(pixels_of(regions[0]), CUP) > 0.7
    folder = replace(taught.few_shot.folder, header={"taught": "again"})
    with backend(replace(taught, few_shot=taught.few_shot.with_folder(folder)), studio) as client:
        assert set_up(client).json()["model_version"] != version


@pytest.mark.parametrize(("token", "root"), [(LEGACY, ""), (PERSONAL, "/studio")])
def test_uploads_local_files_and_buckets_are_fetched_with_either_token(instant, studio, token, root):
    bucket = base64.urlsafe_b64encode(b"s3://bucket/a.jpeg").decode()
    routes = {
        "s3://bucket/a.jpeg": f"/tasks/1/resolve/?fileuri={bucket}",
        f"{studio.url}{root}{UPLOAD}": UPLOAD,
        f"{root}/data/local-files?d=a%20b.jpg": "/data/local-files/?d=a%20b.jpg",
        "upload/1/a.jpg": "/storage-data/uploaded/?filepath=upload%2F1%2Fa.jpg",
    }
    studio.files = {root + route: COFFEE for route in routes.values()}
    studio.files[f"{root}/data/local-files?d=a%20b.jpg"] = f"{root}/data/local-files/?d=a%20b.jpg"
    with backend(instant, studio, label_studio=studio.url + root, label_studio_token=token) as client:
        results = predict(client, *routes).json()["results"]
    assert [one.get("error") or bool(one["result"]) for one in results] == [True] * 4


def test_nothing_but_the_named_studios_files_is_fetched(instant, studio):
    with mock_studio() as other, backend(instant, studio) as client:
        studio.files |= {"/data/out": other.url + UPLOAD + "?signature=secret", "/data/in": "/api/projects/"}
        elsewhere = [
            other.url + UPLOAD,
            other.url.removeprefix("http:") + UPLOAD,
            f"{studio.url}@{other.url.removeprefix('http://')}{UPLOAD}",
            studio.url.replace("http:", "https:") + UPLOAD,
            (EXAMPLES / "coffee.jpg").as_uri(),
            "/data/out",
        ]
        no_files = ["/api/projects/", "/data/../api/", "/data/%2e%2e/api/", str(EXAMPLES / "coffee.jpg"), "/data/in"]
        assert set_up(client, hostname=other.url).status_code == 200
        *refused, last = predict(client, *elsewhere, *no_files, UPLOAD).json()["results"]
    causes = [f"fetched only from {studio.url}"] * len(elsewhere) + ["not among the files"] * len(no_files)
    for one, cause in zip(refused, causes, strict=True):
        assert cause in one["error"] and "secret" not in one["error"]
    assert last["result"]
    assert (other.asked, studio.asked) == ([], ["/data/out", "/data/in", UPLOAD])


def test_a_bad_task_gets_its_cause_and_spoils_no_other(instant, studio, caplog):
    studio.files |= {
        "/data/text": b"hello",
        "/data/large": bytes(1_000_001),
        "/data/wide": saved(Image.new("1", (2000, 2000)), "PNG"),
        "/data/loop": "/data/loop",
    }
    causes = {
        "/data/text": "not a photo",
        "/data/large": "limit of 1 MB",
        "/data/wide": "limit of 1 megapixels",
        "/data/loop": "too many times",
        "/data/gone": "answered 404",
        "/data/\n": "not a URL",
        "s3://\ud800": "not a URL",
        None: "no photo under 'photo'",
    }
    with backend(instant, studio, max_upload_mb=1, max_megapixels=1) as client:
        tasks = [{"id": 1, "data": {"photo": photo}} for photo in (*causes, UPLOAD)]
        body = json.dumps({"tasks": tasks, "label_config": BOXES})  # httpx would not encode half a character.
        reply = client.post(f"{BACKEND}/predict", content=body, headers={"Content-Type": "application/json"})
    *refused, last = reply.json()["results"]
    for one, cause in zip(refused, causes.values(), strict=True):
        assert "result" not in one and cause in one["error"] and cause in caplog.text
    assert last["result"]


def test_a_wrong_token_or_a_stopped_studio_is_named(instant, studio):
    with backend(instant, studio, label_studio_token="wrong") as client:
        assert "--label-studio-token" in predict(client, UPLOAD).json()["results"][0]["error"]
    with backend(instant, studio, label_studio_token="a.wrong.one") as client:
        reply = predict(client, UPLOAD)
        assert reply.status_code == 502 and "--label-studio-token" in reply.json()["detail"]
        studio.shutdown()
        studio.server_close()
        assert "cannot reach" in predict(client, UPLOAD).json()["detail"]


def test_a_batch_that_runs_out_of_time_keeps_what_is_done(instant, studio, monkeypatch):
    monkeypatch.setattr(studio_routes, "_SECONDS_FOR_BATCH", -1)
    with backend(instant, studio) as client:
        done, left = predict(client, UPLOAD, UPLOAD).json()["results"]
        assert done["result"] and "time ran out" in left["error"]
        studio.shutdown()  # It still listens, and never answers.
        monkeypatch.setattr(studio_client, "_SECONDS", 0.05)
        assert "did not answer" in predict(client, UPLOAD).json()["results"][0]["error"]


def test_the_token_is_the_password_and_a_batch_takes_a_place_among_the_photos(instant, studio):
    entered, released = threading.Event(), threading.Event()
    studio.files[UPLOAD] = lambda: entered.set() or (released.wait(60) and COFFEE)
    with backend(instant, studio, token="sesame", queue=1) as client, ThreadPoolExecutor(1) as pool:
        for client.auth in (None, ("sesame", "wrong")):
            replies = client.get(f"{BACKEND}/health"), set_up(client), predict(client, UPLOAD)
            assert [reply.status_code for reply in replies] == [401] * 3
        client.auth = ("anyone", "sesame")
        waiting = pool.submit(predict, client, UPLOAD)
        assert entered.wait(60)
        replies = client.get(f"{BACKEND}/health"), set_up(client), client.post("/v1/ground")
        released.set()
        assert [reply.status_code for reply in (*replies, waiting.result())] == [200, 200, 503, 200]


def test_a_configuration_with_nothing_to_look_for_is_refused(instant, studio, tmp_path):
    (tmp_path / "labels.xml").write_text(LABELS)
    laughs = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    causes = {
        "<View>": "not valid XML",
        f'<!DOCTYPE View [<!ENTITY e0 "ha">{laughs}]><View>&e10;</View>': "not valid XML",
        f'<!DOCTYPE View [<!ENTITY file SYSTEM "{(tmp_path / "labels.xml").as_uri()}">]>'
        + config_with(tool("RectangleLabels", labels="&file;")): "not valid XML",
        BOXES.replace("Image", "Text"): "<Image",
        BOXES.replace('name="box"', ""): "'name' is missing",
        BOXES.replace('alias="c"', 'model_score_threshold="high"'): "'high'",
        config_with(tool("KeyPointLabels")): "no label to look for",
        config_with(tool("RectangleLabels", labels='<Label value="猫"/>')): "no label to look for",
    }
    with backend(instant, studio) as client:
        for config, cause in causes.items():
            for reply in (set_up(client, config), predict(client, UPLOAD, config=config)):
                assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_the_routes_exist_only_for_a_named_studio(instant):
    with served(instant) as client:
        assert [set_up(client).status_code, predict(client, UPLOAD).status_code] == [404] * 2


@pytest.mark.parametrize(
    ("address", "token", "cause"),
    [
        ("localhost:8080", LEGACY, "such as http://"),
        ("http://localhost:99999", LEGACY, "such as http://"),
        ("http://me:secret@localhost", LEGACY, "such as http://"),
        ("http://localhost:8080", "", "LABEL_STUDIO_API_KEY"),
    ],
)
def test_bad_options_get_one_line(cli, monkeypatch, address, token, cause):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    result = cli("serve", "--label-studio", address)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr and "secret" not in result.stderr


def test_a_damaged_request_gives_predictions_or_a_refusal(instant, studio):
    body = {"tasks": [{"id": 1, "data": {"photo": UPLOAD}}], "label_config": BOXES}
    with backend(instant, studio) as client:
        assert statuses(client, f"{BACKEND}/predict", body, 40) >= {200, 422}
