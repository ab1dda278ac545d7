"""Each head learns a made-up rule through the code that trains the shipped ones, and is tested on new cases."""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from phrasebox.encoders.regions import Regions, TextMatch
from phrasebox.networks.learned_nms import LearnedNms
from phrasebox.networks.relation_head import RelationHead
from phrasebox.training.default_model.__main__ import main
from phrasebox.training.default_model.heads import matched_ious
from phrasebox.training.default_model.nms import NmsTask, nms_case
from phrasebox.training.default_model.prompts import LabelledPrompt, absent_thing
from phrasebox.training.default_model.relations import End, RelationTask, Triple
from phrasebox.training.default_model.rescoring import PromptedPhoto, RescoringTask
from phrasebox.training.loop import Schedule, as_tensors, fit

NOUNS = ("cat", "dog", "fox", "owl")
CELLS_XYXY = np.array([[x, y, x + 1, y + 1] for x in range(3) for y in range(3)], np.float32) / 3


def vector(word, width=512):
    values = np.random.default_rng(zlib.crc32(word.encode())).normal(size=width)
    return (values / np.linalg.norm(values)).astype(np.float32)


def embed(texts):
    return np.array([vector(text.split()[-1]) for text in texts])


def regions_of(boxes_xyxy, embeddings):
    ones = np.ones(len(boxes_xyxy), np.float32)
    return Regions(
        np.float32(boxes_xyxy), np.zeros((1, 1, 1)), text_match=TextMatch(np.float16(embeddings), -ones, ones)
    )


def trained(new_network, task, out, steps, batch_size):
    """The network, once its loss on val has at least halved."""
    torch.manual_seed(0)
    network = new_network().eval()
    with torch.no_grad():
        before = -task.validate(network)["fit"]
    fit(network, task, Schedule(steps, batch_size, 1e-2, weight_decay=0, validations=1), out, seed=0, run={})
    assert -task.validate(network.requires_grad_(False))["fit"] < before / 2
    return network


def test_the_rescoring_head_learns_things_that_the_detector_does_not_see(tmp_path):
    """A thing's embedding has nothing in common with its name's, so the detector's logits are noise."""
    rng = np.random.default_rng(0)

    def photo():
        present, missing = rng.choice(NOUNS, 2, replace=False).tolist()
        embeddings, cell = rng.normal(size=(9, 512)) / 512**0.5, rng.integers(9)
        embeddings[cell] = 0.8 * vector(f"{present}-like") + 0.6 * embeddings[cell]
        prompts = [LabelledPrompt(present, CELLS_XYXY[[cell]]), absent_thing(missing)]
        return PromptedPhoto(lambda: regions_of(CELLS_XYXY, embeddings), prompts), cell

    task = RescoringTask([photo()[0] for _ in range(60)], [photo()[0] for _ in range(10)], NOUNS, embed)
    network = trained(lambda: task.new_network(set(NOUNS)), task, tmp_path, steps=60, batch_size=2)
    right_cells = right_nouns = 0
    for new, cell in (photo() for _ in range(40)):
        inputs = task.inputs(new.regions(), [prompt.text for prompt in new.prompts])
        logits, presence_logits, *_ = network(**as_tensors(inputs, network))
        right_cells += logits[0].argmax() == cell
        right_nouns += presence_logits[0] > presence_logits[1]
    assert right_cells >= 36  # Chance is 1 in 9.
    assert right_nouns >= 36  # Chance is 1 in 2.


def test_the_learned_nms_learns_to_drop_a_part_that_scores_as_high_as_its_whole(tmp_path):
    """The part's IoU with the whole is 0.25, so plain NMS keeps both, and no threshold tells them apart."""
    rng = np.random.default_rng(0)

    def case():
        count = rng.integers(1, 5)
        corners, sides = CELLS_XYXY[rng.permutation(9)[:count], :2], rng.uniform(0.05, 0.3, (count, 1))
        wholes, parts = (np.hstack([corners, corners + share * sides]) for share in (1, 0.5))
        regions = regions_of(np.vstack([wholes, parts]), np.zeros((2 * count, 512)))
        return nms_case(regions, rng.uniform(-1, 1, 2 * count), 0, False, wholes)

    task = NmsTask([case() for _ in range(240)], [case() for _ in range(24)])
    network = trained(LearnedNms, task, tmp_path, steps=60, batch_size=1)
    exact = 0
    for new in (case() for _ in range(40)):
        is_kept = network(*as_tensors(new.inputs, network).values())[0].numpy() > 0
        exact += (is_kept == (new.ious.max(axis=0) > 0.99)).all()
    assert exact >= 36  # Chance is under 1 in 4.


def test_the_relation_head_learns_from_true_relations_alone_which_end_is_above(tmp_path):
    rng = np.random.default_rng(0)

    def triple():
        corners = np.stack([rng.uniform(0, 0.8, 2), rng.uniform([0, 0.5], [0.3, 0.8])], axis=1)
        upper, lower = (End(np.hstack([corner, corner + 0.2]), np.zeros(512), "other") for corner in corners)
        return Triple(upper, "tops", lower) if rng.random() < 0.5 else Triple(lower, "carries", upper)

    def words(texts):
        return [np.array([8 * vector(word, 384) for word in text]) for text in texts]

    task = RelationTask([triple() for _ in range(200)], [(triple(), True)], [triple() for _ in range(20)], words)
    network = trained(RelationHead, task, tmp_path, steps=60, batch_size=16)
    true = [triple() for _ in range(40)]
    swapped = [Triple(one.object, one.predicate, one.subject) for one in true]
    assert (task.logits(network, true) > 0).sum() >= 36  # Chance is 1 in 2.
    assert (task.logits(network, swapped) < 0).sum() >= 36


def test_matching_worked_example():
    """The first true box takes box 1 (0 + 8 × 0.9 beats 2 + 8 × 0.6), so the second is left with box 2."""
    ious = np.array([[0.6, 0.9, 0, 0], [0, 0.8, 0.5, 0.4]])
    assert matched_ious(np.array([2, 0, 0, 9]), ious, iou_weight=8) == pytest.approx([0, 0.9, 0.5, 0])


def test_a_wrong_start_is_refused_before_any_training(tmp_path):
    start = str(Path(__file__).parents[1] / "released/model-1")
    result = CliRunner().invoke(
        main, [str(tmp_path), str(tmp_path / "out"), "--captions", "flickr30k", "--start", start]
    )
    assert result.exit_code == 1
    assert "not a model of `--preset cpu`" in result.output
    assert not (tmp_path / "out").exists()
