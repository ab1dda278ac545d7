"""Pruning, its corrections and the students that they make, on a small random tower."""

import copy

import numpy as np
import onnx
import pytest
import torch
from transformers import OwlViTConfig, OwlViTForObjectDetection

from phrasebox.encoders.owlvit import tower_inputs
from phrasebox.encoders.owlvit_spec import PIXEL_DEVIATION, PIXEL_MEAN
from phrasebox.networks.export import export_graph
from phrasebox.networks.pretrained import OwlImageTower
from phrasebox.runtime.graphs import bind
from phrasebox.runtime.quantise import quantise_patch_embedding
from phrasebox.runtime.session import Compute, Session
from phrasebox.runtime.students import make_student
from phrasebox.training.distillation.corrected import Corrected
from phrasebox.training.distillation.imitation import Imitation
from phrasebox.training.distillation.photos import Photos
from phrasebox.training.distillation.pruning import most_salient, output_layers, prune, weight_changes
from phrasebox.training.distillation.statistics import measure
from phrasebox.training.loop import Schedule, fit
from phrasebox.values.photo import open_photo
from tests.support.helpers import EXAMPLES

ENCODER, WIDTH = "owlvit.vision_model.encoder", 192
OUTPUTS = ["features", "boxes_cxcywh", "embeddings", "logit_shift", "logit_scale"]
INPUTS = tower_inputs(open_photo(EXAMPLES / "cat.jpg").pixels((160, 128)))
TENSORS = {name: torch.tensor(array) for name, array in INPUTS.items()}


@pytest.fixture
def teacher():
    torch.manual_seed(0)
    vision = {"hidden_size": WIDTH, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3}
    text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    hub = OwlViTForObjectDetection(OwlViTConfig(text_config=text, vision_config=vision, projection_dim=16))
    for parameter in hub.requires_grad_(False).parameters():
        noise = torch.randn_like(parameter)
        parameter.copy_(noise * parameter[0].numel() ** -0.5 if parameter.ndim > 1 else parameter + noise / 10)
    return OwlImageTower(hub.eval())


def exported(tower):
    """Its graph, and its weights by name."""
    graph = export_graph(tower, TENSORS, OUTPUTS, dict.fromkeys([*TENSORS, *OUTPUTS], "R"), strip_prefix="hub.")
    return onnx.load_from_string(graph), {name: part.numpy().copy() for name, part in tower.hub.state_dict().items()}


def run(model, weights):
    bind(model, weights)
    return Session(model.SerializeToString(), Compute()).run(**INPUTS)


def measured(teacher):
    photos = Photos(teacher, sorted(EXAMPLES.glob("*.jpg")), torch.nn.functional.normalize(torch.randn(9, 16)))
    samples = photos.samples([0, 1, 2, 0, 1], np.random.default_rng(0))
    student, task = copy.deepcopy(teacher), Imitation(photos, samples[1:])
    return student, task, measure(output_layers(student.hub, ENCODER), [task.probe(student, one) for one in samples])


def test_the_heads_and_neurons_that_go_are_those_that_nothing_reads(teacher):
    block = teacher.hub.get_submodule(ENCODER).layers[1]
    block.self_attn.out_proj.weight[:, 64:128] = 0
    block.mlp.fc2.weight[:, ::3] = 0
    student, task, statistics = measured(teacher)
    prune(student.hub, statistics, most_salient(statistics, heads=(3, 2), neurons=(48, 32)), rank=4)
    with torch.no_grad():
        assert task.validate(student)["features"] < 1e-3
    assert student.hub.get_submodule(ENCODER).layers[1].mlp.fc1.weight.shape == (32, WIDTH)


def test_a_correction_makes_up_for_lost_inputs_that_the_kept_ones_foretell():
    torch.manual_seed(0)
    linear, kept = torch.nn.Linear(8, 5).requires_grad_(False), torch.randn(4000, 6) + 1
    inputs = torch.cat([kept, kept @ torch.randn(6, 2) + 3], dim=1)
    statistics = measure({"fc2": linear}, [lambda: (linear(inputs.clone()) * torch.randn(4000, 5)).sum()])["fc2"]
    errors = [
        (Corrected(linear, statistics, torch.arange(6), rank)(kept) - linear(inputs)).square().mean() for rank in (0, 2)
    ]
    assert errors[1] < errors[0] / 100


def test_training_lowers_the_loss_and_the_changes_give_the_same_network_without_torch(teacher, tmp_path):
    student, task, statistics = measured(teacher)
    prune(student.hub, statistics, most_salient(statistics, heads=(1, 2), neurons=(16, 40)), rank=4)
    with torch.no_grad():
        before = task.validate(student)["minus_loss"]
    fit(student, task, Schedule(12, 2, 1e-3, 0, validations=1), tmp_path, seed=0, run={})
    with torch.no_grad():
        assert task.validate(student)["minus_loss"] > before
        expected = student(*TENSORS.values())

    model, weights = exported(teacher)
    make_student(model, weights, weight_changes(student.hub))
    for ours, theirs in zip(run(model, weights).values(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_the_rounding_errors_of_the_patch_embedding_cancel(teacher):
    model, weights = exported(teacher)
    quantise_patch_embedding(model, weights, (PIXEL_MEAN, PIXEL_DEVIATION))
    expected = teacher(*TENSORS.values())[0].numpy()
    error = np.abs(run(model, weights)["features"] - expected).mean()

    weight = teacher.hub.owlvit.vision_model.embeddings.patch_embedding.weight
    steps = weight.abs().amax((1, 2, 3), keepdim=True) / 63
    weight.copy_((weight / steps).round() * steps)
    assert error < np.abs(teacher(*TENSORS.values())[0].numpy() - expected).mean() / 2
