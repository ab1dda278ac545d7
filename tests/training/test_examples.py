"""The example head's training, and the trays that it learns from."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from phrasebox.networks.example_head import ExampleHead
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.scoring.few_shot.matching import EXAMPLE_FEATURES, KIND, OWN_FEATURES, PAIR_FEATURES
from phrasebox.training.examples.train import train_example_head
from phrasebox.training.examples.trays import HELD_OUT_SHAPES, SHAPES, draw_tray
from phrasebox.values.boxes import iou
from tests.support.drawn_parts import write_coco


@pytest.mark.parametrize("seed", range(4))
def test_a_trays_parts_lie_apart_and_inside_it(seed):
    tray = draw_tray(seed, shapes=SHAPES + HELD_OUT_SHAPES)
    boxes_xyxy = np.vstack([tray.boxes_xyxy, tray.others_xyxy])
    assert 10 <= len(tray.boxes_xyxy) <= 100 and len(tray.others_xyxy)
    assert (boxes_xyxy >= 0).all() and (boxes_xyxy <= tray.photo.size * 2).all()
    np.testing.assert_allclose(iou(boxes_xyxy[:, None], boxes_xyxy), np.eye(len(boxes_xyxy)))


def inputs(count):
    torch.manual_seed(0)
    nearest = torch.rand(2, 1, count, 4, EXAMPLE_FEATURES)
    return {
        "own": torch.randn(1, count, OWN_FEATURES),
        "examples": nearest[0],
        "counter_examples": nearest[1],
        "pairs": torch.randn(1, count, count, PAIR_FEATURES),
        "mask": torch.ones(1, count),
    }


def test_padding_changes_no_score():
    network, padded = ExampleHead(), inputs(9)
    padded["mask"][:, 6:] = 0
    plain = {name: part[:, :6, :6] if name == "pairs" else part[:, :6] for name, part in padded.items()}
    torch.testing.assert_close(network(**padded)[:, :6], network(**plain))


@pytest.mark.weights
def test_a_trial_run_writes_a_head_that_runs_without_torch_as_it_does_with(tmp_path):
    train_example_head(write_coco(tmp_path / "data", range(3), ("zorblet", "quint")), tmp_path / KIND, share=0.003)
    folder, network, given = ModelFolder.open(tmp_path / KIND, KIND), ExampleHead(), inputs(13)
    network.load_state_dict(load_file(folder.path / "weights.safetensors"))
    logits = folder.runner(Compute())(**{name: part.numpy() for name, part in given.items()})["logits"]
    np.testing.assert_allclose(logits, network(**given).detach(), atol=1e-4)
