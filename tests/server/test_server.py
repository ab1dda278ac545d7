import io
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image

from phrasebox.cli import serve
from phrasebox.server.settings import ServerSettings
from tests.support.fuzzing import SCALE
from tests.support.helpers import EXAMPLES, saved, served

COFFEE = {"image": (EXAMPLES / "coffee.jpg").read_bytes()}


class Instant:
    """The real model, except that any photo encodes to one scene, and does so only while `open` is set."""

    def __init__(self, model, scene):
        self.name, self.threshold, self._model, self._scene = model.name, model.threshold, model, scene
        self.classes = ()
        self.open, self.entered = threading.Event(), threading.Event()
        self.open.set()

    def encode(self, photo):
        self.entered.set()
        assert self.open.wait(60)
        return self._scene

    def ground(self, photo, caption, **options):
        return self._model.ground(self._scene, caption, **options)

    def detect(self, photo, classes, *, masks, tile, **options):
        return self._model.detect(self._scene, classes, **options)

    def segment(self, photo, boxes):
        return self._model.segment(self._scene, boxes)


@pytest.fixture
def instant(model, coffee):
    return Instant(model, coffee)


@pytest.fixture(scope="module")
def client(model):
    with served(model, max_upload_mb=1, max_megapixels=1) as client:
        yield client


def test_replies_equal_the_librarys_results(client, model, coffee):
    caption, spans = "🎉 a spoon and a horse", [[14, 21], [2, 9]]
    expected = model.ground(coffee, caption, spans=spans, threshold=0).to_dict()
    form = {"caption": caption, "spans": json.dumps(spans), "threshold": "0"}
    assert client.post("/v1/ground", files=COFFEE, data=form).json() == expected

    scene = client.post("/v1/scenes", files=COFFEE).json()
    path = f"/v1/scenes/{scene['id']}"
    assert client.post(f"{path}/ground", json={"caption": caption, "spans": spans, "threshold": 0}).json() == expected
    picture = Image.open(io.BytesIO(client.post(f"{path}/picture", json={"caption": "a cup"}).content))
    assert picture.tobytes() == model.ground(coffee, "a cup").draw().tobytes()
    assert client.delete(path).status_code == 204
    assert client.get(f"{path}/photo").status_code == 404


@pytest.mark.parametrize(
    ("files", "form", "status", "cause"),
    [
        ({"image": b"hello"}, {}, 422, "not a photo"),
        ({"image": COFFEE["image"][:5000]}, {}, 422, "truncated"),
        ({"image": saved(Image.new("1", (2000, 2000)), "PNG")[:200]}, {}, 422, "limit of 1 megapixels"),
        ({"image": bytes(1_100_000)}, {}, 413, "limit of 1 MB"),
        ({"other": b""}, {"image": str(EXAMPLES / "cat.jpg")}, 422, "image: "),
        (COFFEE, {"caption": "a" * 10_001}, 422, "10000"),
        (COFFEE, {"caption": "一只狗"}, 422, "English"),
        (COFFEE, {"spans": "[[0, 99]]"}, 422, "span (0, 99)"),
        (COFFEE, {"spans": "0-5"}, 422, "spans: not valid JSON"),
        (COFFEE, {"threshold": "nan"}, 422, "threshold"),
    ],
)
def test_bad_requests_get_one_line(client, files, form, status, cause):
    reply = client.post("/v1/ground", files=files, data={"caption": "a cup"} | form)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_a_body_without_a_stated_length_is_limited_too(client):
    chunks = (b" " * 100_000 for _ in range(4))
    reply = client.post("/v1/scenes/x/ground", content=chunks, headers={"Content-Type": "application/json"})
    assert reply.status_code == 413


def test_old_scenes_leave_the_cache_and_used_ones_stay(model):
    scene = model.encode(COFFEE["image"])  # The shared one grows when another test asks for masks.
    with served(Instant(model, scene), cache_mb=3) as client:
        first, second = (client.post("/v1/scenes", files=COFFEE).json()["id"] for _ in range(2))
        client.get(f"/v1/scenes/{first}/photo")
        client.post("/v1/scenes", files=COFFEE)
        kept, evicted = (
            client.post(f"/v1/scenes/{name}/ground", json={"caption": "a cup"}) for name in (first, second)
        )
    assert first != second
    assert (kept.status_code, evicted.status_code) == (200, 404)
    assert "upload the photo again" in evicted.json()["detail"]


def test_a_full_photo_queue_gives_503_and_holds_up_no_caption(instant):
    with served(instant, queue=1) as client, ThreadPoolExecutor(1) as pool:
        scene = client.post("/v1/scenes", files=COFFEE).json()["id"]
        instant.open.clear()
        instant.entered.clear()
        waiting = pool.submit(client.post, "/v1/scenes", files=COFFEE)
        assert instant.entered.wait(60)
        refused = client.post("/v1/scenes", files=COFFEE)
        answered = client.post(f"/v1/scenes/{scene}/ground", json={"caption": "a cup"})
        instant.open.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert (answered.status_code, waiting.result().status_code) == (200, 201)
        assert client.post("/v1/scenes", files=COFFEE).status_code == 201


def test_host_origin_and_token_are_checked(instant):
    app = "http://localhost:5173"
    with served(instant, token="sesame", cors_origins=(app,), allowed_hosts=("photos.test",)) as client:

        def status(**headers):
            return client.post(
                "/v1/scenes", files=COFFEE, headers={"Authorization": "Bearer sesame"} | headers
            ).status_code

        assert [status(), status(Host="photos.test:80"), status(Origin=app)] == [201] * 3
        assert [status(Host="rebound.test"), status(Origin="http://other.test")] == [400, 403]
        assert [status(Authorization=value) for value in ("", "Bearer sesam", "Basic sesame")] == [401] * 3
        assert client.get("/health").json()["status"] == "ok"
        assert client.post("/v1/scenes", headers={"Origin": app}).headers["Access-Control-Allow-Origin"] == app


def test_an_exposed_server_answers_to_addresses_but_not_to_unlisted_names():
    exposed, local = ServerSettings(host="0.0.0.0"), ServerSettings()
    assert (exposed.is_exposed, local.is_exposed) == (True, False)
    assert [exposed.answers_to(name) for name in ("192.0.2.7", "localhost", "rebound.test")] == [True, True, False]
    assert [local.answers_to(name) for name in ("192.0.2.7", "::1", "")] == [False, True, False]


def test_schemathesis_finds_no_server_error(instant, tmp_path):
    with served(instant) as client:
        scene = client.post("/v1/scenes", files=COFFEE).json()["id"]
        # With a real scene, generated captions reach the model and not only the 404.
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\nscene_id = "{scene}"\n')
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(client.base_url.join("openapi.json"))]
        command += ["--checks", checks, "--max-examples", str(12 * SCALE), "--seed", "0", "--exclude-method", "DELETE"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "passed" in result.stdout


@pytest.mark.weights
def test_the_command_serves_on_loopback():
    command = [sys.executable, "-m", "phrasebox", "serve", "--port", "0", "--model", "similarity", "--speed", "fast"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "Serving" in line).split()[3]
            assert address.startswith("http://127.0.0.1:")
            assert httpx.get(f"{address}health", timeout=30, trust_env=False).json()["model"] == "similarity"
        finally:
            process.terminate()


def test_a_port_in_use_gets_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1])
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "in use" in result.stderr


def test_a_server_of_photos_that_others_can_reach_gets_a_token(caplog):
    caplog.set_level("INFO", "phrasebox")
    first, second = (serve.with_token(ServerSettings("0.0.0.0"), 8000).token for _ in range(2))
    assert len(first) >= 22 and first != second and f":8000/#token={first}" in caplog.text
    for settings in (ServerSettings(), ServerSettings("::1"), ServerSettings("0.0.0.0", token="sesame")):
        assert serve.with_token(settings, 8000) == settings
