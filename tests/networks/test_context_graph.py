"""The network's parts against the paper's equations and independent implementations."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import parser
from safetensors.torch import load_file

from phrasebox.encoders.regions import Regions
from phrasebox.errors import PhraseboxError
from phrasebox.files import ASSETS
from phrasebox.grounding.graph_inputs import text_inputs
from phrasebox.language.parser import parse_spans
from phrasebox.networks.context_graph import geometry
from phrasebox.networks.context_graph.export import export_context_graph
from phrasebox.networks.context_graph.graphs import MessagePassing
from phrasebox.networks.context_graph.losses import LossWeights, edge_overlaps, graph_losses, soft_labels
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.proposals import PhotoTensors
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.layers import BiGru
from phrasebox.networks.learned_nms import LearnedNms
from phrasebox.networks.relation_head import RelationHead
from phrasebox.networks.rescoring_head import RescoringHead
from phrasebox.runtime.folder import GRAPH_FILE, WEIGHTS_FILE, ModelFolder, write_model_folder
from phrasebox.runtime.session import Compute, Session
from phrasebox.scoring.prompts import COLOURS
from phrasebox.training.checkpoint import Checkpoint, finish, load_weights
from phrasebox.training.context_graph.task import PRESETS

RELEASED = Path(__file__).parents[1] / "released"
SHIPPED = ASSETS / "models/graph"
SMALL = Architecture(map_width=12, query_width=8, width=16, edge_width=8, hidden_width=16, proposals=12, candidates=4)
PAPER = replace(PRESETS["paper"].architecture, map_width=12, query_width=0, width=16, edge_width=16, proposals=12)
GRAPHS = [
    parse_spans("the left man in a hat waves at two goats. A dog", [(0, 12), (16, 21), (31, 40), (42, 47)]),
    parse_spans("cup", [(0, 3)]),
    parse_spans("a cat sits quietly on top of a very old and worn rug", [(0, 5), (29, 52)]),
]


def random_boxes(*shape):
    return torch.rand(*shape, 2, 2).sort(dim=-2).values.flatten(-2)


def random_photo(architecture, rows=5, columns=4):
    count = rows * columns
    embeddings = torch.randn(count, architecture.query_width).half().float() / 3
    feature_map = torch.randn(rows, columns, architecture.map_width).half().float()
    return PhotoTensors(
        random_boxes(count), feature_map, embeddings.half().float(), torch.randn(count), torch.ones(count)
    )


def inputs(architecture, graphs):
    def vector(text, width):
        return np.random.default_rng(list(text.encode())).normal(size=width).astype(np.float32)

    arrays = text_inputs(
        graphs,
        lambda passages: [np.array([vector(word, 384) for word in passage]) for passage in passages],
        lambda texts: np.array([vector(text, architecture.query_width) for text in texts]),
    )
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def as_arrays(photo, text):
    arrays = {name: tensor.numpy() for name, tensor in (photo._asdict() | text).items()}
    return arrays | {name: arrays[name].astype(np.float16) for name in ("feature_map", "embeddings")}


def random_network(architecture):
    """With no layer left at its zero start, which would hide what lies before it."""
    torch.manual_seed(0)
    network = ContextGraph(architecture)
    for parameter in network.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    return network.eval()


@given(st.integers(0, 1000), st.sampled_from([1, 7, 14]))
def test_roi_average_equals_onnx_runtimes_roi_align(seed, resolution):
    torch.manual_seed(seed)
    feature_map, boxes = torch.randn(6, 9, 3), random_boxes(1, 5)
    reference = parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 16]>
        g (float[1,3,6,9] map, float[5,4] boxes, int64[5] photos) => (float[5,3,?,?] bins) {{
            bins = RoiAlign<output_height = {resolution}, output_width = {resolution}, sampling_ratio = 1,
                            coordinate_transformation_mode = "half_pixel">(map, boxes, photos)
        }}"""
    )
    bins = Session(reference.SerializeToString(), Compute(threads=1)).run(
        map=feature_map.permute(2, 0, 1)[None].numpy(),
        boxes=(boxes[0] * torch.tensor([9, 6, 9, 6])).numpy(),
        photos=np.zeros(5, np.int64),
    )["bins"]
    np.testing.assert_allclose(geometry.roi_average(feature_map, boxes, resolution)[0], bins.mean((2, 3)), atol=1e-4)


def test_offsets_worked_example():
    box, target = torch.tensor([0.2, 0.2, 0.4, 0.6]), torch.tensor([0.2, 0.3, 0.6, 0.7])
    offsets = geometry.encode_offsets(box, target)
    np.testing.assert_allclose(offsets, [5, 2.5, 5 * np.log(2), 0], atol=1e-5)
    np.testing.assert_allclose(geometry.apply_offsets(box, offsets), target, atol=1e-6)


def test_soft_labels_worked_example():
    np.testing.assert_allclose(
        soft_labels(torch.tensor([[0.9, 0.6, 0.4], [0.1, 0.2, 0.49]])), [[0.6, 0.4, 0], [0, 0, 0]]
    )
    truth = torch.tensor([[0, 0, 0.5, 0.5], [0, 0, 1, 1]])
    boxes = torch.tensor([[[0, 0, 0.5, 0.5]], [[0, 0, 1, 0.5]]])
    assert edge_overlaps(boxes, truth, torch.tensor([[0, 1]])).item() == pytest.approx((0.25 + 0.5) / (0.25 + 1))


def test_equation_13_worked_example():
    boxes = torch.tensor([[[0, 0, 1, 1], [0, 0, 1, 0.5], [0, 0, 0.1, 0.1]]])
    outputs = {
        "proposal_boxes": boxes,
        "refined_boxes": boxes,
        "proposal_logits": torch.tensor([[0.5, 0.25, 0.25]]).log(),
        "proposal_offsets": torch.zeros(1, 3, 4),
        "instance_logits": torch.zeros(1, 3),
    }
    losses = graph_losses(outputs, boxes[:, :1], torch.ones(1), torch.tensor([[-1, -1]]), PRESETS["paper"].losses)
    assert losses["prune_match"].item() == pytest.approx(-2 / 3 * np.log(0.5) - 1 / 3 * np.log(0.25))
    assert losses["prune_offsets"].item() == pytest.approx(0.1 * ((5 - 0.5) + (5 * np.log(2) - 0.5)) / 2)


def test_the_gru_equals_torchs_bidirectional_one_on_each_row_alone():
    ours, theirs = BiGru(3, 8), torch.nn.GRU(3, 4, bidirectional=True)
    backwards = {f"{name}_reverse": value for name, value in ours.backwards.state_dict().items()}
    theirs.load_state_dict(ours.forwards.state_dict() | backwards)
    states, lengths = torch.randn(3, 5, 3), torch.tensor([5, 1, 3])
    for row, length, found in zip(states, lengths, ours(states, lengths), strict=True):
        torch.testing.assert_close(found[:length], theirs(row[:length])[0])


@torch.no_grad()
def test_message_passing_equals_equations_8_and_9_written_as_loops():
    torch.manual_seed(0)
    layer, edges = MessagePassing(6, 4, relations=True), [(0, 1), (0, 2), (2, 1)]
    nodes, features = torch.randn(4, 2, 6), torch.randn(3, 2, 2, 4)
    new_nodes, new_features = layer(nodes, features, torch.tensor(edges), torch.zeros(4, 2))
    received = {}
    for edge, near, far in np.ndindex(3, 2, 2):
        subject, target, feature = nodes[edges[edge][0], near], nodes[edges[edge][1], far], features[edge, near, far]
        feature = feature + layer.edge_out((layer.subject(subject) + layer.object(target) + layer.edge(feature)).relu())
        torch.testing.assert_close(new_features[edge, near, far], feature)
        first, second = (layer.node_message(node) + layer.edge_message(feature) for node in (subject, target))
        received.setdefault((edges[edge][0], near, layer.outgoing), []).append((first @ second / 2, second))
        received.setdefault((edges[edge][1], far, layer.incoming), []).append((first @ second / 2, first))
    expected = nodes.clone()
    for (phrase, candidate, project), messages in received.items():
        logits, values = map(torch.stack, zip(*messages, strict=True))
        expected[phrase, candidate] += project(logits.softmax(0) @ values)
    torch.testing.assert_close(new_nodes, expected)


@pytest.mark.parametrize(("architecture", "weights"), [(SMALL, LossWeights()), (PAPER, PRESETS["paper"].losses)])
def test_every_parameter_receives_gradient(architecture, weights):
    network, text = random_network(architecture), inputs(architecture, GRAPHS[:1])
    text["absent_queries"] = torch.randn(1, 3, 2, architecture.query_width)
    outputs = network([random_photo(architecture)], text, [4], [2])
    truth = outputs["candidate_boxes"][:, :1] * 0.95
    sum(graph_losses(outputs, truth, torch.ones(4), text["edges"], weights).values()).backward()
    # A softmax is blind to a bias that all its inputs share.
    shared_biases = ("edge_similarity.out.bias", ".bias.bias")
    silent = [name for name, part in network.named_parameters() if part.grad is None or not part.grad.any()]
    assert [name for name in silent if not name.endswith(shared_biases)] == []


@torch.no_grad()
def test_a_batchs_neighbours_change_nothing():
    network, photos = random_network(SMALL), [random_photo(SMALL), random_photo(SMALL, 6, 6)]
    together = network(photos, inputs(SMALL, GRAPHS), [5, 2], [2, 1])
    alone = network(photos[1:], inputs(SMALL, GRAPHS[2:]), [2], [1])
    for name in ("boxes", "node_logits", "presence_logits"):
        torch.testing.assert_close(together[name][5:], alone[name], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "architecture", [SMALL, PAPER, replace(SMALL, phrase_graph=False, pruning=False, object_graph=False)]
)
@torch.no_grad()
@pytest.mark.slow
def test_the_export_equals_torch_at_every_size(architecture, tmp_path):
    network = random_network(architecture)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    write_model_folder(
        tmp_path, kind="graph", name="x", settings={}, weights=weights, graph=export_context_graph(network), card=""
    )
    run = ModelFolder.open(tmp_path, "graph").runner(Compute(), Regions.INPUTS)
    for graph, size in zip(GRAPHS, [(5, 4), (4, 4), (7, 9)], strict=True):
        photo, text = random_photo(architecture, *size), inputs(architecture, [graph])
        expected = network([photo], text, [0], [0])
        for name, found in run(**as_arrays(photo, text)).items():
            np.testing.assert_allclose(found, expected[name], atol=2e-4, err_msg=name)


def test_pair_features_worked_example():
    first, second = torch.tensor([[[0.2, 0.4, 0.4, 0.6]]]), torch.tensor([[[0.2, 0.1, 0.8, 0.7]]])
    overlaps, edge_shifts, log_ratios = [1 / 9, 1, 1 / 9], [0, -1.5, 2, 0.5], [np.log(3) / 2] * 2
    expected = [*overlaps, *edge_shifts, *log_ratios, 0.4, -0.2, 1, -1, 1]
    assert geometry.pair_features(first, second)[0, 0, 0].tolist() == pytest.approx(expected, abs=1e-5)


@torch.no_grad()
def test_without_its_additions_a_network_is_the_papers():
    full, paper = random_network(SMALL), ContextGraph(replace(SMALL, cues=False, rival_layers=0, query_width=0)).eval()
    full.additions.clear()
    paper.load_state_dict(full.state_dict())
    arguments = [random_photo(SMALL)], inputs(SMALL, GRAPHS[:1]), [4], [2]
    found, expected = full(*arguments), paper(*arguments)
    assert {"boxes", "node_logits", "edge_logits"} <= found.keys()
    torch.testing.assert_close(found, {name: expected[name] for name in found})


@pytest.mark.parametrize("path", [SHIPPED, RELEASED / "model-2", RELEASED / "model-1"], ids=["shipped", "0.2", "0.1"])
@torch.no_grad()
def test_released_weights_give_in_torch_what_their_own_graph_gives(path):
    """That graph was traced from the released code, so this holds every feature's place and every layer's name."""
    folder = ModelFolder.open(path, "graph")
    network = ContextGraph(Architecture(**folder.settings["architecture"])).eval()
    load_weights(network, folder)
    torch.manual_seed(0)
    photo, text = random_photo(network.architecture, 7, 9), inputs(network.architecture, GRAPHS[:1])
    photo, text["queries"] = photo._replace(embeddings=photo.embeddings / 8), text["queries"] / 22  # About unit length.
    rescored = {"appraisals": torch.randn(4, 63), "appraised_presence": torch.randn(4)}
    text |= rescored if network.architecture.appraised else {}
    expected = network([photo], text, [0], [0], False, [text["appraisals"]] if "appraisals" in text else [])
    outputs = folder.runner(Compute())(**as_arrays(photo, text))
    if path != SHIPPED:
        del outputs["detector_logits"]  # Released graphs have it. It involves no weight, and nothing reads it.
    for name, found in outputs.items():
        np.testing.assert_allclose(found, expected[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("kind", ["appraiser", "census", "relations"])
@torch.no_grad()
def test_a_shipped_head_gives_in_torch_and_exported_anew_what_its_own_graph_gives(kind, tmp_path):
    folder = ModelFolder.open(SHIPPED / "judges" / kind, kind)
    torch.manual_seed(0)

    def unit(*shape):
        return torch.nn.functional.normalize(torch.randn(*shape, 512), dim=-1)

    if kind == "appraiser":
        nouns = len(folder.settings["nouns"])
        network = RescoringHead(nouns)
        given = {"embeddings": unit(5).half(), "logit_shift": -torch.rand(5), "logit_scale": 5 + torch.rand(5)}
        given |= {f"average_{name}": part[:1].float() for name, part in given.items()}
        given |= {"boxes_xyxy": random_boxes(5), "queries": unit(3, 2), "colours": torch.eye(3, len(COLOURS))}
        given |= {"kinds": torch.eye(3, nouns)}
    elif kind == "census":
        network = LearnedNms()
        given = {"box_cues": torch.randn(1, 4, 7), "pair_cues": torch.randn(1, 4, 4, 9), "mask": torch.ones(1, 4)}
    else:
        network = RelationHead()
        given = {"predicates": torch.randn(2, network.predicate[0].in_features)}
        given |= {"subjects_xyxy": random_boxes(2, 3), "subject_looks": unit(2, 3)}
        given |= {"objects_xyxy": random_boxes(2, 4), "object_looks": unit(2, 4)}
    load_weights(network.eval(), folder)
    if kind == "appraiser":
        given["queries"][0] = network.nouns[network.is_trained.argmax()]  # A noun with parameters of its own.
    expected = network(*given.values())
    finish(tmp_path, network, kind=kind, settings={}, encoders=[], graph=network.export(), card="")
    arrays = {name: part.numpy() for name, part in given.items()}
    released, anew = (one.runner(Compute())(**arrays) for one in (folder, ModelFolder.open(tmp_path, kind)))
    for name, in_torch in zip(released, expected if kind == "appraiser" else [expected], strict=True):
        np.testing.assert_allclose(in_torch, released[name], atol=1e-3)
        np.testing.assert_allclose(anew[name], released[name], atol=1e-3)


def test_the_parameters_keep_the_order_that_released_checkpoints_number_them_in():
    """The exporter listed the released graph's weights in that order."""
    folder = ModelFolder.open(path := RELEASED / "model-2", "graph")
    network, weights = ContextGraph(Architecture(**folder.settings["architecture"])), load_file(path / WEIGHTS_FILE)
    load_weights(network, folder)
    released = [weights[value.name] for value in onnx.load(path / GRAPH_FILE).graph.input if value.name in weights]
    torch.testing.assert_close([parameter.half() for parameter in network.parameters()], released, atol=0, rtol=0)


def test_a_checkpoint_with_the_released_name_of_the_giou_loss_is_resumed(tmp_path):
    network = torch.nn.Linear(1, 1)
    optimiser = torch.optim.SGD(network.parameters())
    Checkpoint(tmp_path / "checkpoint", {"losses": {"growth": 2}}).save(network, optimiser)
    assert Checkpoint(tmp_path / "checkpoint", {"losses": {"giou": 2}}).restore(network, optimiser)
    with pytest.raises(PhraseboxError, match="differs in losses"):
        Checkpoint(tmp_path / "checkpoint", {"losses": {"giou": 0}}).restore(network, optimiser)
