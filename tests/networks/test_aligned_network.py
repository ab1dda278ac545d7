"""The aligned encoder against transformers, and its objectives against worked examples."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from scipy.optimize import linprog

from phrasebox import PhraseboxError
from phrasebox.networks.aligned import objectives
from phrasebox.networks.aligned.checkpoints import HubCheckpoint
from phrasebox.networks.aligned.network import OBJECTIVES, AlignedEncoder
from phrasebox.networks.aligned.settings import ARCHITECTURES
from tests.support.helpers import save_tiny


def batch_of(text_padding=0, region_padding=0):
    """Two pairs, the second shorter. What lies under the padding is noise."""
    torch.manual_seed(0)
    text = {"tokens": torch.randint(5, 20, (2, 9)), "word_targets": torch.full((2, 9), -1)}
    text["word_targets"][:, 2] = 7
    text["token_mask"] = (torch.arange(9) < torch.tensor([[6], [4]])).float()
    text["word_mask"] = (torch.arange(9) < torch.tensor([[5], [3]])).float() * (torch.arange(9) > 0)
    regions = {
        "features": torch.randn(2, 8, 12),
        "boxes_xyxy": torch.rand(2, 8, 4).sort().values,
        "region_mask": (torch.arange(8) < torch.tensor([[5], [3]])).float(),
        "masked_regions": (torch.arange(8) % 3 == 1).expand(2, -1),
        "labels": torch.randint(3, (2, 8)),
        "label_ids": torch.randint(3, (2, 8, 2)),
        "label_weights": torch.rand(2, 8, 2),
    }
    cut = {name: part[:, : 6 + text_padding] for name, part in text.items()}
    return cut | {name: part[:, : 5 + region_padding] for name, part in regions.items()} | {"matched": torch.ones(2)}


def opened(folder, architecture="visualbert", **changes):
    checkpoint = HubCheckpoint.open(str(folder))
    network = AlignedEncoder(replace(checkpoint.layout(architecture, None, 12), **changes))
    checkpoint.fill(network)
    return network.eval()


def assert_same(ours, theirs, mask):
    torch.testing.assert_close(ours[mask.bool()], theirs[mask.bool()], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["VisualBertModel", "VisualBertForPreTraining"])
def test_states_equal_visualberts(tmp_path, kind):
    hub, batch = save_tiny(kind, tmp_path).base_model, batch_of()
    expected = hub(
        batch["tokens"],
        batch["token_mask"],
        visual_embeds=batch["features"],
        visual_attention_mask=batch["region_mask"],
        output_hidden_states=True,
    )
    for ours, theirs in zip(opened(tmp_path).states(batch), expected.hidden_states, strict=True):
        assert_same(ours["text"], theirs[:, :6], batch["token_mask"])
        assert_same(ours["regions"], theirs[:, 6:], batch["region_mask"])


def test_states_equal_lxmerts(tmp_path):
    hub, batch = save_tiny("LxmertModel", tmp_path), batch_of()
    expected = hub(
        batch["tokens"],
        batch["features"],
        batch["boxes_xyxy"],
        batch["token_mask"],
        batch["region_mask"],
        output_hidden_states=True,
    )
    states = opened(tmp_path).states(batch)
    for layer, theirs in zip((1, 2, 3, 4, 5), expected.language_hidden_states, strict=True):
        assert_same(states[layer]["text"], theirs, batch["token_mask"])
    for layer, theirs in zip((1, 2, 4, 5), expected.vision_hidden_states, strict=True):
        assert_same(states[layer]["regions"], theirs, batch["region_mask"])


def test_from_a_bert_the_words_and_their_head_are_berts_while_no_region_is_seen(tmp_path):
    hub, batch = save_tiny("BertForPreTraining", tmp_path), batch_of()
    network = opened(tmp_path)
    loss = network.losses(
        batch | {"region_mask": 0 * batch["region_mask"]}, {"mlm": 1}, torch.arange(hub.config.vocab_size)
    )["mlm"]
    logits = hub(batch["tokens"], batch["token_mask"]).prediction_logits[:, 2]
    assert loss.item() == pytest.approx(-logits.log_softmax(1)[:, 7].mean().item(), abs=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_padding_changes_no_loss_and_every_weight_learns(tmp_path, architecture):
    size = save_tiny("BertModel", tmp_path).config.vocab_size
    network = opened(tmp_path, architecture, label_count=3, label_words=True)
    network.label_pieces[:, :2] = torch.tensor([[5, 0], [6, 7], [8, 0]])
    weights = dict.fromkeys(OBJECTIVES, 1.0)
    tight, padded = (network.losses(batch, weights, torch.arange(size)) for batch in (batch_of(), batch_of(3, 3)))
    torch.testing.assert_close(tight, padded)
    sum(tight.values()).backward()
    idle = [name for name, weight in network.named_parameters() if weight.grad is None]
    assert idle == ["region_head.weight", "region_head.bias"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_masked_regions_do_not_swamp_the_first_gradient(tmp_path, architecture):
    size = save_tiny("BertModel", tmp_path).config.vocab_size
    network, batch, norms = opened(tmp_path, architecture), batch_of(), []
    for masked in (batch["masked_regions"], torch.zeros_like(batch["masked_regions"])):
        network.zero_grad()
        network.losses(batch | {"masked_regions": masked}, {"bao": 1}, torch.arange(size))["bao"].backward()
        norms.append(torch.nn.utils.clip_grad_norm_(network.parameters(), math.inf))
    assert norms[0] < 20 * norms[1]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_micro_batches_give_the_gradient_of_the_whole_batch(tmp_path, objective):
    """The parts differ in their counts of masked words, regions and matched pairs, and one has none."""
    size = save_tiny("BertModel", tmp_path).config.vocab_size
    network = opened(tmp_path, label_count=3)
    network.label_pieces[:, :2] = torch.tensor([[5, 0], [6, 7], [8, 0]])
    batch = {name: part[[0, 1, 1, 0, 1]] for name, part in batch_of().items()}
    batch |= {"features": torch.randn(5, 5, 12), "matched": torch.tensor([1.0, 1, 0, 1, 1])}
    batch["word_targets"][3, 1:5] = 9

    def gradient(parts):
        network.zero_grad()
        for rows in parts:
            network.losses(batch, {objective: 0.5}, torch.arange(size), rows)[objective].backward()
        return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])

    whole = gradient([None])
    assert whole.norm() > 0.01
    torch.testing.assert_close(gradient([[1, 4], [2], [0], [3]]), whole, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "first"), [("visualbert", 1), ("uniter", 1), ("vl-bert", 1), ("vilbert", 2), ("lxmert", 3)]
)
def test_the_layer_at_which_words_first_see_the_regions(tmp_path, architecture, first):
    save_tiny("BertModel", tmp_path)
    network, batch = opened(tmp_path, architecture), batch_of()
    pairs = zip(network.states(batch), network.states(batch | {"features": -batch["features"]}), strict=True)
    assert [torch.equal(one["text"], other["text"]) for one, other in pairs].index(False) == first


def test_mrm_picks_among_the_whole_batch():
    features, predicted = torch.tensor([[[2.0, 0], [0, 1]], [[-1, 0], [9, 9]]]), torch.tensor([3.0, 0]).expand(2, 2, 2)
    masked = torch.tensor([[True, False], [False, False]])
    loss = objectives.masked_region_modelling(predicted, features, torch.tensor([[1, 1], [1, 0]]), masked)
    assert loss.item() == pytest.approx(-math.log(math.e / (math.e + 1 + 1 / math.e)))


def test_olp_mrc_mrr_and_itm_worked_examples():
    logits = torch.tensor([[0.1, 0.2, 0.3, 0.4], [0.25] * 4]).log()
    olp = objectives.object_label_prediction(logits, torch.tensor([[1, 3], [2, 0]]))
    assert olp.item() == pytest.approx(-math.log(0.2 * 0.4 * 0.25) / 2)
    assert objectives.cross_entropy(logits, torch.tensor([3, 0])).item() == pytest.approx(-math.log(0.4 * 0.25) / 2)
    assert objectives.cross_entropy(logits[:0], torch.zeros(0).long()).item() == 0
    mrr = objectives.masked_region_regression(
        torch.tensor([[[3.0, 4], [9, 9]]]), torch.zeros(1, 2, 2), torch.tensor([[1, 0]])
    )
    assert mrr.item() == 12.5
    itm = objectives.image_text_matching(torch.tensor([math.log(3)] * 2), torch.tensor([1.0, 0]))
    assert itm.item() == pytest.approx(-math.log(0.75 * 0.25) / 2)


@pytest.mark.parametrize("seed", range(5))
def test_bao_is_equation_4_and_ot_is_the_linear_programmes_optimum(seed):
    rng = np.random.default_rng(seed)
    words, regions = (rng.normal(size=(count, 4)) for count in rng.integers(2, 6, 2))
    inputs = [torch.tensor(part)[None] for part in (words, regions, np.ones(len(words)), np.ones(len(regions)))]
    forward, backward = (np.exp(one @ other.T / 2) for one, other in ((regions, words), (words, regions)))
    trace = np.trace((forward / forward.sum(1, keepdims=True)) @ (backward / backward.sum(1, keepdims=True)))
    assert objectives.bidirectional_attention(*inputs).item() == pytest.approx(
        -np.log(1 + trace / min(len(words), len(regions)))
    )

    costs = 1 - words @ regions.T / np.outer(*(np.linalg.norm(part, axis=1) for part in (words, regions)))
    rows, columns = costs.shape
    sums = np.vstack([np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))])
    best = linprog(costs.ravel(), A_eq=sums, b_eq=[1 / rows] * rows + [1 / columns] * columns)
    assert objectives.optimal_transport(*inputs).item() == pytest.approx(best.fun, abs=0.01)


def test_another_kind_of_checkpoint_is_refused(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(PhraseboxError, match="it is a gpt2 model"):
        HubCheckpoint.open(str(tmp_path))
