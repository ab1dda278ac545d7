"""The detectors of transformers against its own post-processing: two with real weights, the others tiny and seeded."""

import json
import shutil
import string
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers as hf

import phrasebox
from phrasebox import PhraseboxError
from phrasebox.detectors.checkpoint import Checkpoint
from phrasebox.detectors.interface import CheckedDetector
from phrasebox.detectors.pretrained import open_pretrained
from phrasebox.runtime.session import Compute
from tests.support.fuzzing import refusals
from tests.support.helpers import CUP, SPOON, example, overlap

PROMPTS = ["cat", "red cup", "spoon"]
SIZES = [(150, 90), (70, 160)]
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY_DETR = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
TINY_DETR |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "num_queries": 12}


def owlv2():
    pieces = [*string.ascii_lowercase, *(f"{one}</w>" for one in string.ascii_lowercase)]
    vocabulary = {piece: number for number, piece in enumerate(["!", *pieces, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = hf.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    config = hf.Owlv2Config(
        text_config=TINY | {"vocab_size": len(vocabulary), "bos_token_id": 53, "eos_token_id": 54},
        vision_config=TINY | {"image_size": 64, "patch_size": 16},
        projection_dim=32,
    )
    network = hf.Owlv2ForObjectDetection(config)
    for weight in (*network.box_head.parameters(), *network.class_head.parameters()):
        torch.nn.init.normal_(weight, std=0.1)
    return network, hf.Owlv2Processor(hf.Owlv2ImageProcessorPil(size={"height": 64, "width": 64}), tokenizer)


def grounding_dino():
    # The network knows BERT's special tokens by their numbers.
    named = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
    named |= dict(enumerate(["cat", "red", "cup", "spo", "##on"], 200))
    tokenizer = hf.BertTokenizer(vocab={named.get(number, f"[unused{number}]"): number for number in range(1030)})
    backbone = hf.SwinConfig(embed_dim=8, depths=[1, 1, 1], num_heads=[1, 1, 1], window_size=2, out_indices=[2, 3])
    config = hf.GroundingDinoConfig(
        backbone_config=backbone,
        text_config=TINY | {"model_type": "bert", "vocab_size": 1030},
        num_feature_levels=2,
        max_text_len=12,
        **TINY_DETR,
    )
    images = hf.GroundingDinoImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 160})
    return hf.GroundingDinoForObjectDetection(config), hf.GroundingDinoProcessor(images, tokenizer)


def rt_detr():
    backbone = hf.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = hf.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[8, 16, 16],
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        id2label=dict(enumerate(["spoon", "aeroplane", "cat", "red cup"])),
        **TINY_DETR,
    )
    return hf.RTDetrForObjectDetection(config), hf.RTDetrImageProcessorPil(size={"height": 64, "width": 64})


def saved(make, folder):
    torch.manual_seed(0)
    network, processor = make()
    network.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return network, processor


def opened(name):
    return open_pretrained(Checkpoint.find(name), Compute.choose("cpu"))


def assert_among(expected, found):
    """Each of transformers' boxes is one of ours, with its score and its prompt."""
    expected, found = (np.column_stack([np.asarray(part, dtype=float) for part in rows]) for rows in (expected, found))
    assert len(expected) > 2
    assert np.abs(expected[:, None] - found).max(axis=2).min(axis=1).max() < 1e-3


def decoded(result):
    return result[0]["boxes"], result[0]["scores"], result[0]["labels"]


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
@torch.no_grad()
def test_owlv2(tmp_path, size):
    (network, processor), image = saved(owlv2, tmp_path), example("coffee").resize(size)
    outputs = network(**processor(images=image, text=[PROMPTS], return_tensors="pt"))
    expected = processor.post_process_grounded_object_detection(outputs, threshold=0, target_sizes=[size[::-1]])
    assert_among(decoded(expected), opened(tmp_path).detect(image, PROMPTS))
    with pytest.raises(PhraseboxError, match="reads 14 tokens"):
        opened(tmp_path).detect(image, ["a very long name for a thing"])


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
@torch.no_grad()
def test_grounding_dino(tmp_path, size):
    (network, processor), image = saved(grounding_dino, tmp_path), example("coffee").resize(size)
    inputs = processor(images=image, text=[PROMPTS], return_tensors="pt")
    outputs = network(**inputs)
    boxes_xyxy, scores, indices = opened(tmp_path).detect(image, PROMPTS)
    for index, tokens in enumerate([[1], [3, 4], [6, 7]]):  # [CLS] cat . red cup . spo ##on . [SEP]
        logits = torch.full_like(outputs.logits, -torch.inf)
        logits[..., tokens] = outputs.logits[..., tokens]
        (expected,) = processor.post_process_grounded_object_detection(
            type(outputs)(logits=logits, pred_boxes=outputs.pred_boxes), inputs.input_ids, 0, 0, [size[::-1]]
        )
        assert set(expected["text_labels"]) == {PROMPTS[index]}
        assert_among((expected["boxes"], expected["scores"]), (boxes_xyxy[indices == index], scores[indices == index]))
    # A list that is too long for one text is read in several.
    longer = opened(tmp_path).detect(image, ["cat", "red cup", "cat", "red cup", *PROMPTS])
    np.testing.assert_allclose(longer[1][longer[2] >= 4], scores, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
@torch.no_grad()
def test_rt_detr(tmp_path, size):
    (network, processor), image = saved(rt_detr, tmp_path), example("coffee").resize(size)
    outputs = network(**processor(images=image, return_tensors="pt"))
    boxes_xyxy, scores, labels = decoded(processor.post_process_object_detection(outputs, 0, [size[::-1]]))
    detector = opened(tmp_path)
    assert_among((boxes_xyxy, scores, 3 - labels), detector.detect(image, detector.classes[::-1]))


@pytest.mark.weights
def test_the_real_owl_vit_gives_the_boxes_of_our_own_at_accurate(model):
    result = phrasebox.load(detector="google/owlvit-base-patch32").detect(
        example("coffee"), ["spoon", "cup"], threshold=0
    )
    assert overlap(result.phrases[0].instances[0].box, SPOON) > 0.6
    assert overlap(result.phrases[1].instances[0].box, CUP) > 0.6


@pytest.mark.weights
def test_the_real_detr_takes_its_classes_and_leaves_those_that_coco_never_labelled(model, coffee):
    detr = phrasebox.load(detector="facebook/detr-resnet-50")
    names = ["cups", "spoon", "giraffe", "plate", "saucer"]
    result = detr.detect(coffee, names, threshold=0)
    cup, spoon, giraffe, *others = result.phrases
    assert min(overlap(cup.instances[0].box, CUP), overlap(spoon.instances[0].box, SPOON)) > 0.85
    assert (giraffe.presence < 0.01, result.detector) == (True, "facebook/detr-resnet-50")
    assert [one.instances for one in others] == [
        one.instances for one in model.detect(coffee, names[3:], threshold=0).phrases
    ]
    assert detr.ground(coffee, "a spoon beside a cup").phrases[0].box == spoon.instances[0].box


@pytest.mark.weights
def test_the_commands_take_a_detector_and_a_run_keeps_to_it(cli, tmp_path):
    saved(rt_detr, detector := tmp_path / "tiny")
    (tmp_path / "photos").mkdir()
    example("coffee").save(tmp_path / "photos/a.png")
    (tmp_path / "classes.txt").write_text("airplane\ncup\n")
    label = ["label", tmp_path / "photos", "--classes", tmp_path / "classes.txt", "--threshold", 0.01, "--out"]
    assert cli(*label, tmp_path / "out.jsonl", "--detector", detector).returncode == 0
    printed = cli(
        "detect", tmp_path / "photos/a.png", "airplane", "cup", "--threshold", 0.01, "--json", "--detector", detector
    )
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["detector"], row["phrases"]) == ("tiny", json.loads(printed.stdout)["phrases"])
    # In a process of its own, since Ray reads its environment on import. The folder is named from the working one.
    on_ray = [sys.executable, "-m", "phrasebox", *map(str, label), "ray.jsonl", "--detector", "tiny", "--ray"]
    subprocess.run(on_ray, cwd=tmp_path, check=True)
    from_ray = json.loads((tmp_path / "ray.jsonl").read_text())
    assert from_ray["detector"] == "tiny"
    assert from_ray["phrases"][0]["presence"] == pytest.approx(row["phrases"][0]["presence"], abs=2e-4)
    assert "differ in detector" in cli(*label, tmp_path / "out.jsonl").stderr
    (detector / "config.json").write_text((detector / "config.json").read_text().replace("aeroplane", "boat"))
    assert "differ in detector" in cli(*label, tmp_path / "out.jsonl", "--detector", detector).stderr


@pytest.mark.slow
def test_no_code_and_no_pickle_of_a_checkpoint_is_run(tmp_path):
    saved(rt_detr, good := tmp_path / "good")
    code, pickled, cut = (shutil.copytree(good, tmp_path / name) for name in ("code", "pickled", "cut"))
    (code / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Network"}}
    settings = json.loads((good / "config.json").read_text())
    (code / "config.json").write_text(json.dumps(settings | own))
    assert opened(code).classes[0] == "spoon"
    (code / "config.json").write_text(json.dumps(settings | own | {"model_type": "own"}))
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    (cut / "config.json").write_text(json.dumps(settings | {"encoder_layers": 2}))
    (good / "model.safetensors").write_bytes(b"damaged")
    for folder, cause in (
        (code, "no code"),
        (pickled, "pickles"),
        (cut, "lack"),
        (good, "cannot open"),
        (tmp_path, "no config"),
    ):
        with pytest.raises(PhraseboxError, match=cause):
            opened(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_processor_that_does_not_fit_its_network_is_one_line(tmp_path):
    _, processor = saved(owlv2, tmp_path)
    processor.image_processor.size = {"height": 96, "width": 96}
    processor.save_pretrained(tmp_path)
    with pytest.raises(PhraseboxError, match=rf"^{tmp_path.name}: transformers cannot run it: .+$"):
        opened(tmp_path).detect(example("coffee"), PROMPTS)


@pytest.mark.slow
def test_a_lack_of_memory_is_no_fault_of_the_checkpoint(tmp_path):
    saved(rt_detr, tmp_path)
    detector = opened(tmp_path)
    detector.network.forward = Mock(side_effect=MemoryError)
    with pytest.raises(MemoryError):
        detector.detect(example("coffee"), PROMPTS)


@pytest.mark.slow
@pytest.mark.parametrize("make", [rt_detr, owlv2])
def test_a_damaged_checkpoint_gives_boxes_or_a_message(tmp_path, make):
    saved(make, tmp_path)
    image = example("coffee").resize(SIZES[0])
    assert refusals(list(tmp_path.iterdir()), lambda: CheckedDetector(opened(tmp_path))(image, PROMPTS), 40)


@pytest.mark.parametrize("name", ["nobody/nothing", "no such folder", ""])
def test_an_unknown_detector_is_one_line(cli, name):
    result = cli("detect", "example:cat", "cat", "--detector", name)
    assert result.returncode and f"unknown detector {name!r}" in result.stderr and result.stderr.count("\n") == 1


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("phrasebox.errors.find_spec", lambda name: None)
    with pytest.raises(PhraseboxError, match=r"pip install '\.\[detectors\]'"):
        phrasebox.load(detector="facebook/detr-resnet-50")
