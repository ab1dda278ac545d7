"""`train aligned`, `probe` and `transfer`, on a tiny encoder."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import phrasebox
from phrasebox.datasets.bottom_up import BottomUpFile
from phrasebox.datasets.formats import read_dataset
from phrasebox.errors import SetupError
from phrasebox.evaluation.vqa import vqa_accuracy
from phrasebox.loading import fingerprint
from phrasebox.runtime.session import Compute
from phrasebox.training.aligned.agreement import agreed_labels
from phrasebox.training.aligned.extraction import batch_of, boxed_cases
from phrasebox.training.aligned.model import Inputs, Start, open_aligned
from phrasebox.training.aligned.presets import PRESETS
from phrasebox.training.aligned.regions import common_nouns
from phrasebox.training.aligned.transfer import retrieval_ranks
from phrasebox.training.loop import Schedule
from tests.support.fuzzing import refusals
from tests.support.helpers import CUP, EXAMPLES, SAUCER, SPOON, save_tiny


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    save_tiny("BertModel", folder)
    return folder


@pytest.fixture
def train(cli, bert, tmp_path):
    def run(dataset, name, *options):
        steps = ["--pretrain-steps", 2, "--steps", 3, "--agreement-steps", 2, "--alpha", 0.1]
        result = cli("train", "aligned", dataset, "--model", bert, *steps, "--out", tmp_path / name, *options)
        assert result.returncode == 0, result.stderr
        return tmp_path / name, result.stdout

    return run


@pytest.mark.weights
def test_no_annotated_box_or_span_reaches_training(train, flickr, tmp_path):
    bare = shutil.copytree(flickr, tmp_path / "bare")
    for name in ("coffee", "astronaut"):
        for path, markup in (
            (f"Annotations/{name}.xml", "<object>.*</object>"),
            (f"Sentences/{name}.txt", r"\[/EN\S+ |\]"),
        ):
            (bare / path).write_text(re.sub(markup, "", (bare / path).read_text()))
    first, second, reseeded = (
        (train(data, name, "--val-split", "cat", "--seed", seed)[0] / "weights.safetensors").read_bytes()
        for data, name, seed in ((flickr, "first", 0), (bare, "second", 0), (flickr, "third", 1))
    )
    assert first == second != reseeded


@pytest.mark.parametrize("options", [["--architecture", "lxmert"], ["--architecture", "vl-bert"], ["--supervised"]])
def test_the_folder_picks_torchs_regions(train, flickr, coffee, options):
    folder, _ = train(flickr, "model", "--val-split", "cat", "--no-detector", *options)
    model = open_aligned(str(folder), Inputs(Compute()), Start(), list)
    case = next(case for case in boxed_cases(read_dataset(flickr, "val"), model) if case.photo_id == "coffee")
    with torch.no_grad():
        scores = model.network.scores(
            batch_of(model, [case]), json.loads((folder / "model.json").read_text())["settings"]["layer"]
        )
    expected = model.supply.regions(case).boxes_xyxy[scores[-1].argmax(1)] * (600, 400, 600, 400)
    result = phrasebox.load(folder).ground(
        coffee, case.query.caption, spans=[mention.span for mention in case.query.entities], threshold=0
    )
    np.testing.assert_allclose([phrase.box for phrase in result.phrases], expected, atol=0.1)


@pytest.mark.weights
def test_a_table_of_captions_gives_a_model_that_runs_without_torch_and_knows_absence(train, flickr, tmp_path):
    rows = [f"{example.photo},{example.caption}" for example in read_dataset(flickr, "train").examples]
    (tmp_path / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    folder, printed = train(
        tmp_path / "captions.csv", "model", "--objectives", "mlm,mrm,olp,bao,mrr,mrc,itm,ot", "--alpha", 1
    )
    assert re.search(r"After alignment .*: layer \d tells", printed)
    script = (
        "import sys, phrasebox; result = phrasebox.load(sys.argv[1]).ground(sys.argv[2], 'a cup near a giraffe');"
        "print([phrase.box is None for phrase in result.phrases], 'torch' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, folder, EXAMPLES / "coffee.jpg"], text=True)
        == "[False, True] False\n"
    )


@pytest.mark.weights
def test_writing_a_model_does_not_switch_its_dropout_on(bert, tmp_path):
    model = open_aligned(str(bert), Inputs(Compute()), Start(), lambda: ["cup"])
    model.write(tmp_path, 1, None, "")
    assert not any(part.training for part in model.network.modules())


@pytest.mark.parametrize("name", ["tokenizer.json", "labels.safetensors"])
def test_a_fingerprint_covers_the_tokenizer_and_the_labels_where_there_are_any(tmp_path, name):
    (tmp_path / "model.json").write_bytes(b"{}")
    assert fingerprint(tmp_path) == hashlib.sha256(b"{}").hexdigest()[:16]
    (tmp_path / name).write_bytes(b"first")
    first = fingerprint(tmp_path)
    (tmp_path / name).write_bytes(b"second")
    assert fingerprint(tmp_path) != first


@pytest.mark.weights
def test_the_size_of_a_micro_batch_changes_no_loss(train, flickr, monkeypatch):
    monkeypatch.setattr("phrasebox.networks.aligned.encoder._DROPOUT", 0)
    losses = []
    for size in (32, 2):
        for module in ("tasks", "agreement"):
            monkeypatch.setattr(f"phrasebox.training.aligned.{module}.MICRO_BATCH", size)
        folder, _ = train(flickr, str(size), "--val-split", "cat", "--no-detector")
        rows = [json.loads(path.read_text()) for path in sorted(folder.glob("phases/*/metrics.jsonl"))]
        losses.append([loss for row in rows for loss in row["loss"].values()])
    assert len(losses[0]) == 2 + 4 + 1  # Pre-training's, alignment's and agreement's.
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


def test_agreement_follows_a_like_phrase_of_another_caption_only():
    votes, same_size = np.array([[0.5, 0.5], [0, 1], [1, 0], [1, 0]]), np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 1]])
    man, dog = np.eye(2)
    labels = agreed_labels(votes, np.array([man, man, man, dog]), np.array([0, 1, 0, 2]), same_size)
    np.testing.assert_allclose(labels[0], [0.1 / 1.2, 1.1 / 1.2], atol=1e-4)
    alone = agreed_labels(votes[:1], man[None], np.array([0]), np.array([[0, 0, 1, 1], [0, 0, 1, 1 / 32]]))
    np.testing.assert_allclose(alone, [[2 / 3, 1 / 3]], atol=1e-4)


def write_tsv(path, columns):
    def packed(values, kind=np.float32):
        return base64.b64encode(np.asarray(values, kind).tobytes()).decode()

    lines = []
    for number, name in enumerate(["coffee", "astronaut", "cat", "COCO_val2014_000000000009"]):
        tail = [3, packed([CUP, SAUCER, SPOON]), packed(np.eye(12)[3 * number :][:3])]
        labels = [packed([2, 0, 1], np.int64), packed([1, 1, 1])] * 2
        lines.append([name, 600, 400, *tail] if columns == 6 else [name, 400, 600, *labels, *tail])
    path.write_text("".join("\t".join(map(str, line)) + "\r\n" for line in lines))
    return path


@pytest.mark.parametrize("columns", [6, 10])
def test_both_tsv_layouts(tmp_path, columns):
    regions = BottomUpFile(write_tsv(tmp_path / "features.tsv", columns)).regions("9.jpg")
    np.testing.assert_allclose(regions.boxes_xyxy[2] * (600, 400, 600, 400), SPOON, atol=1e-3)
    assert (regions.features.argmax(axis=1).tolist(), regions.labels[0]) == ([9, 10, 11], 2 * (columns == 10))


@pytest.mark.weights
def test_a_saved_lxmert_is_probed_and_aligned_on_its_own_features(cli, flickr, tmp_path):
    save_tiny("LxmertModel", tmp_path / "lxmert")
    model, features = ["--model", tmp_path / "lxmert"], ["--features", write_tsv(tmp_path / "features.tsv", 10)]
    assert "--features" in cli("probe", flickr, *model).stderr
    result = cli("probe", flickr, *model, *features, "--linear", flickr, "--out", tmp_path / "figures", "--json")
    (probe,) = json.loads(result.stdout)["models"]
    assert [figure["count"] for figure in probe["detected_regions"] + probe["annotated_boxes"]] == [8] * 12
    for name in ("layers.png", "heat-map.png"):
        with Image.open(tmp_path / "figures" / name) as picture:
            assert picture.width > 600
    command = [
        "train",
        "aligned",
        flickr,
        *model,
        *features,
        "--val-split",
        "cat",
        "--steps",
        2,
        "--out",
        tmp_path / "model",
    ]
    assert "olp needs labels" in cli(*command).stderr
    (tmp_path / "labels.txt").write_text("saucer\nspoon\ncup,mug\n")
    assert "pre-training" not in cli(*command, "--labels", tmp_path / "labels.txt").stdout
    assert "TSV" in cli("ground", "example:cat", "a cat", "--model", tmp_path / "model").stderr


@pytest.mark.weights
def test_transfer_learns_what_the_text_gives_away(cli, bert, flickr, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "cpu", replace(PRESETS["cpu"], transfer=Schedule(60, 3, 5e-3, 0)))
    labels = {"a cup": "entailment", "a cat stares": "neutral", "a woman sits by": "contradiction"}
    for split, names in (("train", ["coffee", "astronaut"]), ("test", ["cat"])):
        lines = [
            {"Flickr30K_ID": name, "sentence2": text, "gold_label": label}
            for name in names
            for text, label in labels.items()
        ]
        (tmp_path / f"snli_ve_{split}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    options = ["--photos", flickr / "images", "--model", bert, "--baseline", bert, "--json"]
    summary = json.loads(cli("transfer", "snli-ve", tmp_path, *options, "--out", tmp_path / "run").stdout)
    assert (summary["model"]["accuracy"]["value"], summary["gain"]["accuracy"]["value"], summary["chance"]) == (
        100,
        0,
        33.33,
    )


@pytest.mark.weights
def test_retrieval_learns_which_photo_a_caption_is_of(cli, bert, flickr, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "cpu", replace(PRESETS["cpu"], retrieval=Schedule(200, 5, 5e-3, 0, validations=1)))
    # Transfer trains on no test photo and holds out its first, so copies under other names take those parts.
    data, names = shutil.copytree(flickr, tmp_path / "data"), ["coffee", "astronaut", "cat"]
    for name, copy in [("cat", "held"), *((name, f"test-{name}") for name in names)]:
        for pattern in ("Sentences/{}.txt", "Annotations/{}.xml", "images/{}.jpg"):
            shutil.copy(data / pattern.format(name), data / pattern.format(copy))
    (data / "train.txt").write_text("\n".join(["held", *names]))
    (data / "test.txt").write_text("\n".join(f"test-{name}" for name in names))
    summary = json.loads(cli("transfer", "retrieval", data, "--model", bert, "--json", "--out", tmp_path).stdout)
    assert list(summary["model"]) == ["recall_at_1", "recall_at_5", "recall_at_10"]
    assert summary["chance"] == 33.33
    assert summary["model"]["recall_at_1"]["value"] >= 80


@pytest.mark.weights
def test_retrieval_and_vqa_run_on_the_samples(cli, bert, samples, tmp_path):
    options = [
        "--model",
        bert,
        "--steps",
        2,
        "--max-photos",
        4,
        "--max-test-photos",
        3,
        "--speed",
        "fast",
        "--json",
        "--out",
        tmp_path,
    ]
    vqa = json.loads(cli("transfer", "vqa", samples / "vqa", *options).stdout)
    captions = samples / "coco/annotations/captions_val2017.json"
    retrieval = json.loads(cli("transfer", "retrieval", captions, *options).stdout)
    assert (vqa["photos"], retrieval["photos"], retrieval["chance"]) == (3, 3, 33.33)


def test_the_official_metrics():
    assert [vqa_accuracy("2", ["Two"] * count + ["3"] * (10 - count)) for count in range(5)] == pytest.approx(
        [0, 0.3, 0.6, 0.9, 1]
    )
    assert vqa_accuracy("the dog, isnt it", ["Dog isn't it?"] * 9 + ["cat"]) == 1
    assert vqa_accuracy("two", ["2"] * 10) == 0
    assert retrieval_ranks(np.array([[3, 1, 2], [3, 1, 2], [0, 0, 0]]), np.array([0, 2, 1])).tolist() == [1, 2, 3]


def test_a_damaged_tsv_file_is_refused_or_read(tmp_path):
    path = write_tsv(tmp_path / "features.tsv", 10)
    assert refusals([path], lambda: BottomUpFile(path).regions("coffee"), 100)


def test_a_failed_download_is_not_blamed_on_the_captions():
    def find():
        raise SetupError("MiniLM could not be downloaded")

    with pytest.raises(SetupError, match="could not be downloaded"):
        common_nouns(["A dog on a sofa"], find)
