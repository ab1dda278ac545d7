import io
import json

import pytest
from PIL import Image

import phrasebox
from phrasebox import ObjectClass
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


def test_an_example_lies_on_the_photo_itself_or_on_another_scene(client, row_of_cups):
    other = client.post("/v1/scenes", files=COFFEE).json()["id"]
    for example in ({"box": [350, 160, 545, 340]}, {"box": CUP, "scene": other}):
        form = {"classes": json.dumps([{"name": "型", "examples": [example]}])}
        reply = client.post("/v1/detect", files={"image": saved(row_of_cups, "PNG")}, data=form).json()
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


def test_a_taught_model_needs_no_classes(similarity, tmp_path):
    pairs = [(EXAMPLES / "coffee.jpg", {"cup": [CUP]}), (EXAMPLES / "cat.jpg", {})]
    taught = phrasebox.teach(pairs, out=tmp_path / "model", model=similarity).model
    with served(taught) as client:
        assert client.get("/health").json()["is_taught"]
        assert client.post("/v1/detect", files=COFFEE).json() == taught.detect(COFFEE["image"]).to_dict()
