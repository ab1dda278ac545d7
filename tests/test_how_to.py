"""The commands and the Python of each how-to, on tiny inputs. `test_NAME` runs docs/NAME.md."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import phrasebox
from phrasebox import Grounding
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.photos import is_drawing
from phrasebox.loading import taught_folder
from phrasebox.runtime.prepared import Pretrained
from tests.support import reviewing
from tests.support.drawn_parts import BLOCK, CROSS, DISC, SIZE, drawn, finds_exactly, write_coco
from tests.support.helpers import CUP, EXAMPLES, client_of, example, overlap, pasted
from tests.support.how_to import HowTo, blocks, lines, shell
from tests.support.videos import read_video, write_video

pytestmark = pytest.mark.weights


@pytest.fixture
def how_to(request, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(HowTo, request.node.name.removeprefix("test_"), cli, monkeypatch)


def write_examples(*names):
    Path("photos").mkdir()
    for name in names:
        example(name).save(f"photos/{name}.png")


def records(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def test_ground(how_to):
    shutil.copy(EXAMPLES / "coffee.jpg", "table.jpg")
    (variables,) = how_to().run().python()
    assert is_drawing(Path("found-1.jpg")) and is_drawing(Path("found-2.jpg"))
    cup, dog = variables["result"].phrases
    assert overlap(cup.box, CUP) > 0.5 and dog.box is None


def test_detect(how_to):
    example("astronaut").save("site.jpg")
    page = how_to().run()
    assert "plate, without a fork" in page.result("--explain").stderr and is_drawing(Path("found.jpg"))
    helmet, person = page.python()[0]["result"].phrases
    assert [list(one.box) for one in helmet.instances] == [[40, 60, 72, 95]] and person.instances


def test_label(how_to):
    write_examples("coffee", "cat")
    Path("captions.csv").write_text("image,caption\nphotos/coffee.png,a cup\nphotos/cat.png,a cat\n")
    Path("classes.txt").write_text("cup | mug\ncat\n")
    Path("footage").mkdir()
    write_video("footage/clip.mp4", [example("cat")] * 3, rate=1)
    how_to().run()
    assert overlap(records("labels.jsonl")[0]["phrases"][0]["box"], CUP) > 0.5
    assert [record["seconds"] for record in records("frames.jsonl")] == [0, 2]
    assert sorted(path.parent.name for path in Path("dataset/labels").glob("*/*.txt")) == ["train", "val"]
    assert len(json.loads(Path("doubtful.json").read_text())) == 2


def corrected(task):
    """What Label Studio exports after someone has boxed each part."""
    boxes, (width, height) = drawn(int(Path(task["data"]["image"]).stem))[1], SIZE
    values = [
        {"x": 100 * left / width, "y": 100 * top / height, "rectanglelabels": [name]}
        | {"width": 100 * (right - left) / width, "height": 100 * (bottom - top) / height}
        for category, name in {DISC: "washer", CROSS: "bracket"}.items()
        for left, top, right, bottom in boxes[category]
    ]
    regions = [{"type": "rectanglelabels", "value": value} for value in values]
    return task | {"annotations": [{"result": regions}], "predictions": [17]}


def test_teach(how_to):
    def correct(line):
        if "corrected.json" in line:
            tasks = list(map(corrected, json.loads(Path("review.json").read_text())))
            Path("corrected.json").write_text(json.dumps(tasks[:2]))
            Path("more.json").write_text(json.dumps(tasks[2:]))

    write_coco(Path("photos"), range(3)).unlink()
    Path("classes.yaml").write_text(blocks("teach", "yaml")[0])
    page = how_to(speed="balanced").run(before=correct)
    assert page.result("--example").stdout.count("example") == 3
    assert "Learned from 3 photos" in page.result("more.json").stdout
    assert len(next(Path("dataset/labels").rglob("2.txt")).read_text().splitlines()) == 5
    for variables in page.python():
        (washer,) = (phrase for phrase in variables["result"].phrases if phrase.text == "washer")
        assert finds_exactly(washer, drawn(1)[1][DISC])


def test_review(how_to, monkeypatch):
    cats = [reviewing.board(number)[1]["cat"][0] for number in (2, 3)]

    def review_two(client):
        cat = reviewing.add_class(client, "cat")
        for photo_id, box in zip((2, 3), cats, strict=True):
            reviewing.decide(client, photo_id, [(cat, box)], is_reviewed=True).raise_for_status()
        reviewing.decide(client, 4, [(cat, [10, 20, 110, 220])]).raise_for_status()
        examples = read_dataset(Path("project"), None).examples  # While the server has it open.
        assert [list(one.targets[0].boxes_xyxy[0]) for one in examples] == cats

    def see_results(client):
        instances = records("labels.jsonl")[1]["phrases"][0]["instances"]
        assert reviewing.record(client, 2)["suggestions"] == [one | {"class_id": 0} for one in instances] != []

    def confirm_data_set(client):
        kept = [one for photo_id in (1, 2) for one in reviewing.record(client, photo_id)["decisions"]["boxes"]]
        assert [(one["origin"], one["box"]) for one in kept] == [("imported", box) for box in cats]
        client.post("v1/confirm", json={}).raise_for_status()
        assert client.get("v1/photos?reviewed=true").json() == [1, 2]

    def serve(app, *_):
        with client_of(app) as client:
            visits.pop(0)(client)

    visits = [review_two, see_results, confirm_data_set]
    monkeypatch.setattr("phrasebox.cli.serve.run", serve)
    reviewing.write_photos(Path("photos"), 4)
    Path("classes.txt").write_text("cat\n")
    how_to().run()
    assert (visits, [category.name for category in reviewing.load("my-model").classes]) == ([], ["cat"])


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_masks(how_to):
    write_examples("coffee", "astronaut")
    Path("classes.txt").write_text("cup\nspoon\n")
    Path("faces.txt").write_text("human face\n")
    page = how_to().run()

    assert re.findall(r"(\w+)\.png: nothing was found", page.result("--format blurred").stderr) == ["coffee"]
    before, after = (np.asarray(Image.open(f"{folder}/astronaut.png")).astype(int) for folder in ("photos", "blurred"))
    face = np.s_[90:150, 195:255]
    assert np.abs(np.diff(after[face], axis=0)).mean() < np.abs(np.diff(before[face], axis=0)).mean() / 3
    assert np.array_equal(after[300:], before[300:])
    assert {Image.open(path).mode for path in (*Path("pieces").iterdir(), *Path("cutouts").glob("*/*"))} == {"RGBA"}
    assert all(one["area"] and "counts" in one["segmentation"] for one in COCO("masks.json").anns.values())
    assert all(len(line.split()) > 20 for line in Path("dataset/labels/coffee.txt").read_text().splitlines())
    mask_ap = re.search(r"Mask AP +([\d.]+)", page.result("evaluate").stdout)[1]
    assert float(mask_ap) > 95  # The truth is the model's own.

    (variables,) = page.python()
    cup, (own,) = variables["cup"], variables["own"]
    assert (cup & own).sum() / (cup | own).sum() > 0.7


def test_search(how_to):
    write_examples("coffee", "cat")
    both = pasted(example("cat"), (900, 600), (20, 150, 420, 450))
    both.paste(example("coffee").resize((400, 300)), (480, 150))
    both.save("photos/both.png")
    Path("holiday").mkdir()
    write_video("holiday/farm.mp4", [example("cat")] * 2, rate=1)
    page = how_to(speed="balanced").run()

    assert re.findall(r"\S+\.png", page.result("--draw").stdout) == ["coffee.png"] and is_drawing(Path("hits.jpg"))
    assert re.findall(r"\S+\.png", page.result("example:cat").stdout)[0] == "cat.png"
    assert {Path(record["image"]).name for record in records("cats.labels.jsonl")} == {"cat.png", "both.png"}
    assert page.result("search holiday").stdout.count("farm.mp4") == 1
    assert page.python()[0]["hits"][0].image == "both.png"


def test_track(how_to, cli):
    write_video("street.mp4", [example("astronaut").resize((320, 320))] * 2, rate=1)
    page = how_to().run()
    assert records("tracks.jsonl")[-1]["counts"] == {"person": 1, "red car": 0}
    assert re.search(r"face +1\b", page.result("--blur").stdout)
    assert len(read_video("tracks.mp4")) == len(read_video("private.mp4")) == 2
    shown = ("--example", "street.mp4#t=1.5:120,80,260,210", "--out", "parcels.txt", "--speed", "fast", "--json")
    assert list(json.loads(cli("track", "street.mp4", "parcel", *shown).stdout)) == ["parcel"]
    assert page.python()[0]["one"].track_id == 1


def test_deploy(how_to, monkeypatch):
    replies, networks, needed_before = [], set(), {}

    def serve(app, *_):
        with client_of(app) as client:
            assert client.post("/v1/detect").status_code == 401
            address = str(client.base_url).rstrip("/")
            for line in (line for line in lines("deploy") if line.startswith("curl")):
                replies.append(json.loads(shell(line.replace("http://127.0.0.1:8000", address))))

    folder = Pretrained.folder
    monkeypatch.setattr(Pretrained, "folder", lambda self: networks.add(folder(self)) or folder(self))
    monkeypatch.setattr("phrasebox.cli.serve.run", serve)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_coco(Path("photos"), range(3))
    photo, boxes = drawn(7)
    photo.save("tray.png")
    how_to().run(before=lambda line: needed_before.update({line.split()[1]: set(networks)}))

    assert networks and networks == needed_before["teach"]  # Nothing but what was downloaded.
    assert taught_folder("my-model").base == "graph-open"
    detected, grounded = map(Grounding.from_dict, replies)
    assert [phrase.text for phrase in detected.phrases] == [DISC, CROSS, BLOCK]
    assert all(finds_exactly(phrase, boxes[phrase.text]) for phrase in detected.phrases)
    assert overlap(grounded.phrases[0].box, boxes[BLOCK][0]) > 0.5


def test_evaluate(how_to, flickr):
    shutil.copytree(flickr, "flickr30k")
    page = how_to().run()
    accuracy = json.loads(page.result("--json").stdout)["accuracy"]["value"]
    assert re.search(rf"Accuracy +{accuracy:.1f}", page.result("--report").stdout) and accuracy > 50
    assert Path("errors.html").is_file()


def test_train(how_to, flickr):
    shutil.copytree(flickr, "flickr30k")
    how_to(epochs=1, pretrain_steps=1, steps=1, agreement_steps=1, alpha=0.1).run()
    for folder in ("my-model", "aligned"):
        (cup,) = phrasebox.load(folder, speed="fast").ground(EXAMPLES / "coffee.jpg", "a cup").phrases
        assert overlap(cup.box, CUP) > 0.5
    assert {path.name for path in Path("figures").iterdir()} == {"layers.png", "heat-map.png"}
