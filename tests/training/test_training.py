import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import ResNetConfig, ResNetModel

import phrasebox
from phrasebox import PhraseboxError
from phrasebox.datasets.example import Example, Target
from phrasebox.encoders.resnet import ResNetMap, best_proposals
from phrasebox.files import atomic_file
from phrasebox.grounding.gate import MIN_PHOTOS
from phrasebox.runtime.batches import batched
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import CHECKPOINT_FILE, claimed
from phrasebox.training.context_graph.expressions import class_caption, made_up, mirror_words
from phrasebox.training.context_graph.task import PRESETS
from phrasebox.training.loop import Schedule, fit, mean_over_parts
from phrasebox.training.splits import hold_out, spread
from tests.support.dataset_files import write_files
from tests.support.helpers import CUP, EXAMPLES, overlap


class Line:
    """Fits y = 3x under dropout. Its val figure peaks at the second validation, whatever the weights."""

    train = range(10)

    def __init__(self, dies_at=None):
        self.dies_at, self.seen = dies_at, []

    def losses(self, network, items, done, rng):
        if done == self.dies_at:
            raise KeyboardInterrupt
        self.done = done
        inputs = torch.tensor(items)[:, None] / 10 + rng.random()
        return {"squared": (network(inputs) - 3 * inputs).square().mean()}

    def validate(self, network):
        self.seen.append(network[1].weight.item())
        return {"figure": -abs(self.done - 0.5)}


def fitted(task, out, optimiser="adamw", seed=0):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(1, 1))
    fit(network, task, Schedule(20, 3, 0.1, 0.0, optimiser), out, seed=seed, run={})
    return network[1].weight.item()


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one_and_keeps_the_best_weights(tmp_path, optimiser):
    whole, resumed = Line(), Line()
    best = fitted(whole, tmp_path / "whole", optimiser)
    with pytest.raises(KeyboardInterrupt):
        fitted(Line(dies_at=0.6), tmp_path / "broken", optimiser)
    assert fitted(resumed, tmp_path / "broken", optimiser) == best == whole.seen[1] != whole.seen[3]
    assert resumed.seen == whole.seen[2:]
    assert (tmp_path / "whole/metrics.jsonl").read_text() == (tmp_path / "broken/metrics.jsonl").read_text()


def test_uneven_micro_batches_train_as_their_whole_batch_does(tmp_path):
    def trained(size):
        def losses(network, items, done, rng):
            def squared(part):
                inputs = torch.tensor(part)[:, None] / 10
                return {"squared": (network(inputs) - 3 * inputs).square().mean()}

            parts = batched(items, size or len(items))
            return mean_over_parts(squared, parts, list(map(len, parts))) if size else squared(items)

        torch.manual_seed(0)
        network, out = torch.nn.Linear(1, 1), tmp_path / str(size)
        task = SimpleNamespace(train=range(10), losses=losses, validate=lambda network: {"figure": 0})
        fit(network, task, Schedule(6, 5, 0.1, 0.0, "sgd", validations=1), out, seed=0, run={})
        logged = json.loads((out / "metrics.jsonl").read_text())["loss"]["squared"]
        return network.weight.item(), network.bias.item(), logged

    assert trained(2) == pytest.approx(trained(None), rel=1e-5)


def test_a_half_written_checkpoint_is_cleared_away(tmp_path):
    with atomic_file(tmp_path / CHECKPOINT_FILE) as file:
        half_written = Path(file.name)
    (tmp_path / CHECKPOINT_FILE).rename(half_written)
    fitted(Line(), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {CHECKPOINT_FILE, "metrics.jsonl"}


def test_crowded_anchors_still_give_a_hundred_distinct_proposals():
    rng = np.random.default_rng(0)
    one_thing = rng.normal([0.2, 0.2, 0.8, 0.8], 0.002, (5000, 4))
    corners = rng.random((2000, 2))
    boxes_xyxy = np.vstack([one_thing, np.hstack([corners, corners + 0.05])])
    assert len(set(best_proposals(boxes_xyxy, -np.arange(7000.0)))) == 100


def test_a_folder_without_a_resnets_weights_is_refused(tmp_path):
    save_file({"other": torch.zeros(1)}, tmp_path / "model.safetensors")
    ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4).save_pretrained(tmp_path)
    with pytest.raises(PhraseboxError, match="has no weights"):
        ResNetMap(str(tmp_path), 64, Compute())


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    fitted(Line(), tmp_path)
    with pytest.raises(PhraseboxError, match="differs in seed"):
        fitted(Line(), tmp_path, seed=1)


def test_the_papers_rate_falls_tenfold_at_20k_and_40k_steps():
    schedule = PRESETS["paper"].schedule
    assert [schedule.rate(step) for step in (0, 19_999, 20_000, 40_000)] == pytest.approx([5e-2, 5e-2, 5e-3, 5e-4])


@pytest.mark.parametrize(("count", "most"), [(7038, 4000), (29, 10), (30, 10), (5, 4)])
def test_a_spread_has_even_gaps_up_to_the_end(count, most):
    chosen = spread(list(range(count)), most)
    gaps = np.diff([*chosen, count])
    assert (len(chosen), chosen[0]) == (most, 0)
    assert set(gaps) <= {count // most, count // most + 1}


@pytest.mark.parametrize("most", [None, 3, 4])
def test_a_spread_keeps_all_that_fit(most):
    assert spread([1, 2, 3], most) == [1, 2, 3]


def test_a_photo_is_held_out_with_all_of_its_items():
    items = [SimpleNamespace(photo_id=name) for name in "abacdecf"]
    parts = hold_out(items, most=2, every=2)
    assert ["".join(item.photo_id for item in part) for part in parts] == ["bdef", "aacc"]


def test_made_up_expressions_point_at_the_right_box():
    left, middle, right = (0, 50, 20, 70), (35, 30, 65, 80), (80, 50, 100, 70)
    dogs = Example("1", None, (100, 100), "three dogs", (Target((0, 10), ("animals",), (middle, right, left)),))
    checked = set()
    for seed in range(20):
        for example in made_up([dogs], np.random.default_rng(seed)):
            (target,) = example.targets
            assert "dog" in example.caption[slice(*target.span)]
            for word, box in {"second": middle, "left": left, "right": right, "middle": middle, "big": middle}.items():
                if word in example.caption:
                    assert target.boxes_xyxy == (box,), example.caption
                    checked.add(word)
                    break
    assert len(checked) == 5


def test_a_class_that_nobody_looked_for_is_not_taught_as_absent():
    photo = Example("a.jpg", None, (9, 9), "", (), unchecked={1})
    assert class_caption(photo, [phrasebox.ObjectClass("cat", 1), phrasebox.ObjectClass("dog", 2)]).caption == "dog"


def test_a_mirror_swaps_left_and_right_and_moves_the_spans():
    example = Example(
        "1", None, (9, 9), "Leftmost man, right of a bright lefty", (Target((0, 12), (), ()), Target((23, 37), (), ()))
    )
    mirrored = mirror_words(example)
    assert mirrored.caption == "rightmost man, left of a bright lefty"
    assert [mirrored.caption[slice(*target.span)] for target in mirrored.targets] == ["rightmost man", "a bright lefty"]


def with_copies_of_coffee(flickr, folder, *names):
    """The data set with more coffee photos. Each has a split of its name, so that val can measure what was learned."""
    data = shutil.copytree(flickr, folder)
    for name in names:
        for path in ("Sentences/coffee.txt", "Annotations/coffee.xml", "images/coffee.jpg"):
            shutil.copy(data / path, data / path.replace("coffee", name))
        (data / f"{name}.txt").write_text(name)
    return data


def test_train_graph_from_photos_gives_a_folder_that_grounds(cli, flickr, similarity, tmp_path):
    # The detector finds a cup unaided, so the network is taught to call it a spoon. For a noun that is in fewer than
    # MIN_PHOTOS photos, or that stands alone, the grounder would return the detector's box.
    names = [f"copy{number}" for number in range(MIN_PHOTOS)]
    data, out = with_copies_of_coffee(flickr, tmp_path / "data", "twin", *names), tmp_path / "mine"
    (data / "train.txt").write_text("\n".join(names))
    for name in ("twin", *names):
        (data / f"Sentences/{name}.txt").write_text("[/EN#1/other a spoon] stands on [/EN#2/other a saucer]")
    command = ["train", "graph", data, "--val-split", "twin", "--from-scratch", "--epochs", 24, "--out", out]
    assert cli(*command).returncode == 0
    losses = [json.loads(line)["loss"]["prune_match"] for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0]
    assert {path.name for path in out.iterdir()} == {
        "model.json",
        "weights.safetensors",
        "graph.onnx",
        "README.md",
        "metrics.jsonl",
    }
    assert f"{MIN_PHOTOS} photos of Flickr30k Entities" in (out / "README.md").read_text()
    trained, photo = phrasebox.load(out), EXAMPLES / "coffee.jpg"
    result = trained.ground(photo, "a cup", threshold=0)
    assert result.model == "mine"
    assert overlap(result.phrases[0].box, CUP) > 0.5
    untaught, taught = (
        model.ground(photo, "a spoon stands on a saucer", threshold=0).phrases[0].box for model in (similarity, trained)
    )
    assert overlap(untaught, CUP) < 0.5 < overlap(taught, CUP)
    assert "already holds a finished model" in cli(*command).stderr


@pytest.mark.weights
def test_the_resnet_source_learns_two_photos_without_owlvit(cli, flickr, tmp_path, monkeypatch):
    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 32, 32], depths=[1] * 4)).save_pretrained(
        tmp_path / "resnet"
    )
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "cache"))
    options = [
        "--val-split",
        "twin",
        "--from-scratch",
        "--epochs",
        40,
        "--regions",
        tmp_path / "resnet",
        "--out",
        tmp_path / "model",
    ]
    data = with_copies_of_coffee(flickr, tmp_path / "data", "twin")
    assert cli("train", "graph", data, *options).returncode == 0
    summary = json.loads(cli("evaluate", data, "--split", "twin", "--model", tmp_path / "model", "--json").stdout)
    assert summary["accuracy"]["value"] >= 50
    assert not list((tmp_path / "cache").rglob("owlvit*"))


@pytest.mark.parametrize("name", ["README.md", "weights.safetensors", "metrics.jsonl", "judges/notes.txt"])
def test_training_replaces_no_file_of_somebodys(cli, flickr, tmp_path, name):
    write_files(tmp_path, {name: "mine"})
    assert "did not write" in cli("train", "phrases", flickr, "--out", tmp_path).stderr
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_a_second_run_in_one_folder_is_refused(cli, flickr, tmp_path):
    with claimed(tmp_path):
        assert "another phrasebox" in cli("train", "phrases", flickr, "--out", tmp_path).stderr


def test_train_phrases_gives_a_finder_that_can_be_used(cli, flickr, tmp_path, coffee):
    printed = cli("train", "phrases", flickr, "--epochs", 40, "--out", tmp_path / "finder").stdout
    assert float(printed.split()[2]) >= 60
    result = phrasebox.load(phrases=tmp_path / "finder").ground(
        coffee, "A cup stands on a red saucer in the foreground"
    )
    assert [phrase.text for phrase in result.phrases] == ["A cup", "a red saucer"]
