import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import phrasebox
from phrasebox.datasets.example import Example, Target
from phrasebox.datasets.formats import read_dataset
from phrasebox.errors import PhraseboxError
from phrasebox.loading import SHIPPED, open_heads, scorer_over
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import Checkpoint
from phrasebox.training.context_graph import fine_tuning
from phrasebox.training.context_graph.data import read_photos
from phrasebox.training.context_graph.fine_tuning import open_network
from phrasebox.training.context_graph.rehearsal import with_rehearsal
from phrasebox.training.splits import Splits, without
from phrasebox.upgrade import RETIRED_FINGERPRINT, warn_of_retired_model
from tests.support.helpers import EXAMPLES, HELMET, SAUCER, SPOON, WOMAN, example, overlap

# A made-up word, which only training can tie to the spoon.
WORD = "zorblet"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Five crops of the coffee photo, by their offsets, and the cat."""
    folder = tmp_path_factory.mktemp("fine-tuning") / "photos"
    folder.mkdir()
    for shift in range(0, 100, 20):
        example("coffee").crop((shift, 0, shift + 500, 400)).save(folder / f"{shift}.jpg")
    shutil.copy(EXAMPLES / "cat.jpg", folder)
    return folder


def write_captions(path, photos):
    """In these captions "a teacup" is the saucer, which the shipped model cannot know."""
    lines = []
    for shift in range(0, 100, 20):
        phrases = [{"span": [0, 8], "box": np.subtract(SAUCER, (shift, 0) * 2).tolist()}]
        lines.append(
            {
                "image": str(photos / f"{shift}.jpg"),
                "width": 500,
                "height": 400,
                "caption": "a teacup",
                "phrases": phrases,
            }
        )
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def spoon_xywh(shift):
    left, top, right, bottom = SPOON
    return [left - shift, top, right - left, bottom - top]


def test_a_fifth_is_held_out_by_photo(photos, tmp_path):
    data = write_captions(tmp_path / "data.jsonl", photos)
    data.write_text(f"{data.read_text()}\n" * 2)
    whole = read_dataset(data, "train")
    val = Splits().read_val(whole, data)
    held, kept = ({one.photo for one in part.examples} for part in (val, without(whole, val)))
    assert (len(val.examples), len(held), len(kept), held & kept) == (2, 1, 4, set())


@pytest.mark.weights
def test_a_model_that_does_worse_is_not_handed_back(cli, photos, tmp_path):
    train = write_captions(tmp_path / "train.jsonl", photos)
    val = {
        "image": str(EXAMPLES / "coffee.jpg"),
        "width": 600,
        "height": 400,
        "caption": "a teacup",
        "phrases": [{"span": [0, 8], "box": [170, 18, 411, 305]}],
    }
    (tmp_path / "val.jsonl").write_text(json.dumps(val))
    # Training keeps its best checkpoint, so it must run long enough for the first one to be worse already.
    result = cli("train", "graph", train, "--val", tmp_path / "val.jsonl", "--epochs", 180, "--out", tmp_path / "model")
    assert "the starting weights are kept" in result.stdout
    folders = (ModelFolder.open(path, "graph") for path in (tmp_path / "model", SHIPPED / "graph"))
    ours, shipped = (open_network(folder).state_dict() for folder in folders)
    assert all(np.array_equal(ours[name], shipped[name]) for name in shipped)


@pytest.mark.weights
def test_a_run_that_began_from_the_retired_model_is_resumed_and_says_so(cli, photos, tmp_path, monkeypatch):
    """That model is gone. In its place, graph-2's weights without the rescoring head's are trained for a while."""
    out, save = tmp_path / "model", Checkpoint.save
    command = "train", "graph", write_captions(tmp_path / "data.jsonl", photos), "--epochs", 18, "--out", out
    shipped = open_network(ModelFolder.open(Path(__file__).parents[1] / "released/model-2", "graph")).state_dict()
    # Its presence head gives 0, since it only corrects. This makes it the detector's best logit + 3.
    first, last = (f"additions.presence.out.{layer}" for layer in (0, 2))
    shipped[f"{first}.weight"][0], shipped[f"{first}.bias"][0] = 0, 5
    shipped[f"{first}.weight"][0, 0], shipped[f"{last}.weight"][0, 0], shipped[f"{last}.bias"][0] = 1, 2, -11

    def restore_shipped(checkpoint, network, optimiser):
        assert network.load_state_dict(shipped, strict=False).unexpected_keys == ["additions.rescoring.embed.weight"]

    def save_and_stop(*arguments):
        save(*arguments)
        raise PhraseboxError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(fine_tuning, "stored_run", lambda _: {"start": RETIRED_FINGERPRINT})
        patch.setattr(Checkpoint, "restore", restore_shipped)
        patch.setattr(Checkpoint, "save", save_and_stop)
        assert "stopped" in cli(*command).stderr
    warn_of_retired_model.cache_clear()
    said = cli(*command).stderr
    assert "graph-1 is no longer shipped" in said
    assert "Resuming from step 2" in said
    (phrase,) = phrasebox.load(out).ground(EXAMPLES / "coffee.jpg", "a teacup").phrases
    assert overlap(phrase.box, SAUCER) > 0.7


@pytest.mark.weights
def test_a_run_that_began_from_graph_2_is_resumed_and_says_so(cli, photos, tmp_path, monkeypatch):
    out, save = tmp_path / "model", Checkpoint.save
    command = "train", "graph", write_captions(tmp_path / "data.jsonl", photos), "--epochs", 6, "--out", out

    def save_as_released_and_stop(checkpoint, *arguments):
        del checkpoint._run["architecture"]["presence"]
        checkpoint._run["start"] = "a76947b9803a1ded"
        save(checkpoint, *arguments)
        raise PhraseboxError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr("phrasebox.training.checkpoint._FORMAT_VERSION", 2)
        patch.setattr(Checkpoint, "save", save_as_released_and_stop)
        assert "stopped" in cli(*command, "--model", Path(__file__).parents[1] / "released/model-2").stderr
    warn_of_retired_model.cache_clear()
    result = cli(*command)
    assert (result.returncode, "graph-2 is no longer shipped" in result.stderr) == (0, True)
    assert "Resuming from step 1" in result.stderr


@pytest.mark.weights
def test_class_data_teaches_its_classes_too(cli, photos, tmp_path):
    shifts = range(0, 100, 20)
    content = {
        "images": [{"id": shift, "file_name": f"{shift}.jpg", "width": 500, "height": 400} for shift in shifts],
        "categories": [{"id": 1, "name": WORD}],
        "annotations": [{"image_id": shift, "category_id": 1, "bbox": spoon_xywh(shift)} for shift in shifts],
    }
    (tmp_path / "data.json").write_text(json.dumps(content))
    result = cli(
        "train", "graph", tmp_path / "data.json", "--photos", photos, "--epochs", 1, "--out", tmp_path / "tuned"
    )
    before, after = map(float, re.search(r"precision: ([\d.]+) before, ([\d.]+) after", result.stdout).groups())
    assert after > before + 20
    model = phrasebox.load(tmp_path / "tuned")
    (instance,) = model.detect(EXAMPLES / "coffee.jpg").phrases[0].instances
    assert overlap(instance.box, SPOON) > 0.7
    assert model.name == "tuned"


@pytest.mark.weights
def test_accelerate_launch_fine_tunes_in_two_processes(photos, tmp_path):
    data = write_captions(tmp_path / "data.jsonl", photos)
    launch = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes",
        "2",
        "--main_process_ip",
        "127.0.0.1",
    ]
    job = ["-m", "phrasebox", "train", "graph", data, "--epochs", "60", "--threads", "1", "--out", tmp_path / "model"]
    printed = subprocess.check_output([*launch, *job], text=True)
    assert printed.count("Grounding after") == 1
    # Two processes share the 240 photos seen, six each at a step.
    assert json.loads((tmp_path / "model/metrics.jsonl").read_text().splitlines()[-1])["step"] == 20
    (phrase,) = phrasebox.load(tmp_path / "model").ground(EXAMPLES / "coffee.jpg", "a teacup").phrases
    assert overlap(phrase.box, SAUCER) > 0.7


def test_rehearsal_boxes_familiar_things_and_leaves_the_users_nouns_alone(model):
    scorer = scorer_over(model.encoder, open_heads(None, model.grounder.words, Compute()))
    labelled = Example("a", EXAMPLES / "astronaut.jpg", (512, 512), "a helmet", (Target((0, 8), (), (HELMET,)),))
    items = read_photos([([labelled], model.encoder)], model.finder(), None)
    boxes = {}
    for item in with_rehearsal(items * 5, model.grounder, scorer, np.random.default_rng(0)):
        for caption, mirror in item.rehearsed:
            for mention, plain, mirrored in zip(
                caption.query.entities, caption.boxes_xyxy, mirror.boxes_xyxy, strict=True
            ):
                boxes.setdefault(mention.noun, []).extend(plain * 512)
                np.testing.assert_allclose(mirrored[:, 0], 1 - plain[:, 2], atol=1e-6)
    assert not {"helmet", "helmets"} & boxes.keys()
    assert np.median([overlap(box, WOMAN) for box in boxes["woman"]]) > 0.7
