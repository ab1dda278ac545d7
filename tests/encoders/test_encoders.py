"""The exported encoders against transformers."""

from functools import cache

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer, OwlViTForObjectDetection, OwlViTProcessor

from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.owlvit_text import TextTower
from phrasebox.language.word_states import WordEncoder
from phrasebox.runtime.hub import MINILM, OWLVIT
from phrasebox.runtime.quantise import drop_neurons
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import Photo, open_photo
from tests.support.helpers import EXAMPLES, example, overlap

TEXTS = ["a cup", "a cup of coffee", "The barista's crêpe-pan, no. 12", "spoon"]


@pytest.fixture(scope="module")
def peer():
    network, processor = (
        OwlViTForObjectDetection.from_pretrained(OWLVIT.name),
        OwlViTProcessor.from_pretrained(OWLVIT.name),
    )

    embeddings = network.owlvit.vision_model.embeddings
    first, canvas = embeddings.position_embedding.weight.split([1, 576])

    @cache
    def run(width, height):
        corner = canvas.reshape(24, 24, -1)[: height // 32, : width // 32].flatten(0, 1)
        embeddings.interpolate_pos_encoding = lambda *_: torch.cat([first, corner])[None]
        size = {"height": height, "width": width}
        inputs = processor(text=[TEXTS], images=example("coffee"), size=size, return_tensors="pt")
        with torch.no_grad():
            return network(**inputs, interpolate_pos_encoding=(width, height) != (768, 768))

    return run


def encoded(speed):
    source = OwlVit(speed, Compute())
    regions = source.encode(open_photo(EXAMPLES / "coffee.jpg"))
    return regions, regions.logits(source.embed(TEXTS))


def corners(output):
    centres, sides = output.pred_boxes[0].numpy().reshape(-1, 2, 2).transpose(1, 0, 2)
    return np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)


@pytest.mark.weights
def test_fp32_equals_transformers(peer):
    (regions, logits), expected = encoded("accurate"), peer(768, 768)
    np.testing.assert_allclose(regions.boxes_xyxy, corners(expected), atol=1e-3)
    np.testing.assert_allclose(logits, expected.logits[0].T, atol=0.02)
    np.testing.assert_allclose(regions.feature_map, expected.image_embeds[0], atol=0.02)


@pytest.mark.parametrize(("speed", "size"), [("balanced", (768, 576)), ("fast", (384, 256))])
@pytest.mark.weights
def test_int8_stays_near_transformers(peer, speed, size):
    """The correlation is about 0.98. On a processor whose kernels overflowed, it would be near 0."""
    (regions, logits), expected = encoded(speed), peer(*size)
    assert np.corrcoef(logits.ravel(), expected.logits[0].T.ravel())[0, 1] > 0.96
    whole = peer(768, 768)
    assert overlap(regions.boxes_xyxy[logits[3].argmax()], corners(whole)[whole.logits[0, :, 3].argmax()]) > 0.7


@pytest.mark.parametrize("speed", ["balanced", "fast"])
@pytest.mark.weights
def test_a_photo_at_the_input_size_keeps_it(speed):
    """Photos are resized ahead of the encoder, on other threads, and must not be resized again."""
    source = OwlVit(speed, Compute())
    for size in np.random.default_rng(0).integers(1, 5000, (200, 2)).tolist():
        resized = source.input_size(Photo("", *size, b""))
        assert source.input_size(Photo("", *resized, b"")) == resized
        assert resized[0] == resized[1] or (resized[0] > resized[1]) == (size[0] > size[1])


@pytest.mark.weights
def test_a_query_is_the_same_alone_as_packed_and_a_long_one_is_read_to_its_end():
    long = "a very " + "big and " * 10
    alone = np.vstack([OwlVit("fast", Compute()).embed([text]) for text in TEXTS[:2]])
    together = OwlVit("fast", Compute()).embed([*TEXTS, long + "kite", long + "dog"])
    np.testing.assert_array_equal(together[:2], alone)
    assert together[-1] @ together[-2] < 0.99


@pytest.mark.weights
def test_whole_words_get_the_tokens_that_transformers_gives_them():
    tower, peer = TextTower(Compute(), int8=True), AutoTokenizer.from_pretrained(OWLVIT.name)
    words = [piece.removesuffix("</w>") for piece in peer.get_vocab() if piece.isascii()]
    texts = [*TEXTS, *(f"a {word}" for word in words if word.isalpha())]
    assert list(map(tower.tokens, texts)) == peer(texts, add_special_tokens=False).input_ids


def test_dropping_neurons_equals_holding_them_at_their_means():
    rng = np.random.default_rng(0)
    shapes = {"fc1.weight": (6, 4), "fc1.bias": 6, "fc2.weight": (4, 6), "fc2.bias": 4}
    weights = {f"block.{name}": rng.normal(size=shape) for name, shape in shapes.items()}
    states, dropped, means = rng.normal(size=(3, 4)), np.array([1, 4]), np.array([0.5, -2.0])
    hidden = np.tanh(states @ weights["block.fc1.weight"].T + weights["block.fc1.bias"])
    hidden[:, dropped] = means
    expected = hidden @ weights["block.fc2.weight"].T + weights["block.fc2.bias"]

    drop_neurons(weights, {"block.dropped": dropped, "block.means": means})
    hidden = np.tanh(states @ weights["block.fc1.weight"].T + weights["block.fc1.bias"])
    assert hidden.shape == (3, 4)
    np.testing.assert_allclose(hidden @ weights["block.fc2.weight"].T + weights["block.fc2.bias"], expected)


@pytest.mark.weights
def test_word_states_equal_transformers():
    words = ("an", "unbelievably", "tall", "giraffe")
    inputs = AutoTokenizer.from_pretrained(MINILM.name)(list(words), is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MINILM.name)(**inputs, output_hidden_states=True).hidden_states[3][0]
    expected = [states[[owner == word for owner in inputs.word_ids()]].mean(0) for word in range(len(words))]
    np.testing.assert_allclose(WordEncoder(Compute()).encode([words])[0], np.stack(expected), atol=5e-3)
