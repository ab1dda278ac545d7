import io
import json

import pytest
from PIL import Image

from phrasebox import ObjectClass
from tests.support.fuzzing import statuses
from tests.support.helpers import CUP, EXAMPLES, THREE_PLACES, saved, served

COFFEE = {"image": (EXAMPLES / "coffee.jpg").read_bytes()}


@pytest.fixture(scope="module")
def client(model):
    with served(model) as client:
        yield client


@pytest.mark.parametrize("options", [{}, {"threshold": 0.6, "masks": True}, {"tile": True}])
def test_replies_equal_the_librarys_results(client, model, coffee, options):
    classes = ["spoon", {"name": "mug", "id": 7, "synonyms": ["cup"], "threshold": 0.3}]
    expected = model.detect(coffee, ["spoon", ObjectClass("mug", 7, ["cup"], 0.3)], **options)
    form = {"classes": json.dumps(classes), **options}
    assert client.post("/v1/detect", files=COFFEE, data=form).json() == expected.to_dict()
    as_file = COFFEE | {"classes": form.pop("classes")}
    assert client.post("/v1/detect", files=as_file, data=form).json() == expected.to_dict()
    path, body = "/v1/scenes/example:coffee/detect", {"classes": classes, **options}
    assert client.post(path, json=body).json() == expected.to_dict()
    picture = Image.open(io.BytesIO(client.post(f"{path}/picture", json=body).content))
    assert picture.tobytes() == expected.draw().tobytes()


def test_an_example_lies_on_the_photo_itself_or_on_another_scene(client, model, coffee, row_of_cups):
    row = model.encode(row_of_cups)
    other = client.post("/v1/scenes", files=COFFEE).json()["id"]
    for source, example in ((row, {"box": [350, 160, 545, 340]}), (coffee, {"box": CUP, "scene": other})):
        form = {"classes": json.dumps([{"name": "型", "examples": [example]}])}
        reply = client.post("/v1/detect", files={"image": saved(row_of_cups, "PNG")}, data=form).json()
        assert reply == model.detect(row, [ObjectClass("型", examples=[(source, example["box"])])]).to_dict()
        middles = [(one["box"][0] + one["box"][2]) / 2 for one in reply["phrases"][0]["instances"][:3]]
        assert all(place[0] < middle < place[2] for middle, place in zip(sorted(middles), THREE_PLACES, strict=True))


@pytest.mark.parametrize(
    ("classes", "status", "cause"),
    [
        (None, 422, "say which classes"),
        ([], 422, "0 classes"),
        ("cup", 422, "classes: "),
        (["cup", "Cup"], 422, "two classes"),
        ([{"name": "cup", "synonym": "mug"}], 422, "classes.0.synonym"),
        (["cup"] * 2001, 422, "2000"),
        ([{"name": "cup", "examples": [{"box": [0, 0, 9000, 9000]}]}], 422, "outside its photo"),
        ([{"name": "cup", "examples": [[str(EXAMPLES / "cat.jpg"), CUP]]}], 422, "classes.0.examples.0"),
        ([{"name": "cup", "examples": [{"box": CUP, "photo": str(EXAMPLES / "cat.jpg")}]}], 422, "examples.0.photo"),
        ([{"name": "cup", "examples": [{"box": CUP, "scene": str(EXAMPLES / "coffee.jpg")}]}], 404, "unknown"),
    ],
)
def test_bad_classes_get_one_line_and_open_no_file(client, classes, status, cause):
    for reply in (
        client.post("/v1/detect", files=COFFEE, data={"classes": json.dumps(classes)}),
        client.post("/v1/scenes/example:coffee/detect", json={"classes": classes}),
    ):
        assert reply.status_code == status
        assert cause in reply.json()["detail"]


def test_a_taught_model_lists_its_classes_and_needs_none(client, taught):
    assert client.get("/v1/classes").json() == []
    scene = taught.encode(COFFEE["image"])
    expected = taught.detect(scene).to_dict()
    assert expected["phrases"][0]["instances"]
    with served(taught, token="sesame") as client:
        assert client.get("/health").json()["is_taught"]
        assert [client.get("/v1/classes").status_code, client.post("/v1/detect", files=COFFEE).status_code] == [401] * 2
        client.headers["Authorization"] = "Bearer sesame"
        listed = client.get("/v1/classes").json()
        assert [(one["name"], one["threshold"]) for one in listed] == [("型", taught.classes[0].threshold)]
        assert client.post("/v1/detect", files=COFFEE).json() == expected
        path = "/v1/scenes/example:coffee/detect"
        assert client.post(path, json={}).json() == client.post(path, json={"classes": listed}).json() == expected
        mixed = ["spoon", "型"]
        assert client.post(path, json={"classes": mixed}).json() == taught.detect(scene, mixed).to_dict()


def test_a_damaged_request_gives_a_result_or_a_refusal(client):
    mug = {"name": "mug", "id": 7, "synonyms": ["cup"], "threshold": 0.3, "examples": [{"box": CUP}]}
    assert statuses(client, "/v1/scenes/example:coffee/detect", {"classes": ["spoon", mug]}, 40) >= {200, 422}
