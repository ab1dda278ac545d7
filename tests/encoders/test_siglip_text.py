"""SigLIP 2's text tower against transformers."""

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, SiglipTextModel

from phrasebox.encoders.siglip import SentenceTower
from phrasebox.runtime.hub import SIGLIP
from phrasebox.runtime.session import Compute

pytestmark = pytest.mark.weights
TEXTS = [
    "cracked vase",
    "vase",
    "rusty tractor",
    "nurse pouring tea for an old man in a wheelchair",
    "two sleeping otters",
]


@pytest.fixture(scope="module")
def expected():
    tokenizer = AutoTokenizer.from_pretrained(SIGLIP.name, revision=SIGLIP.revision)
    peer = SiglipTextModel.from_pretrained(SIGLIP.name, revision=SIGLIP.revision).requires_grad_(False)
    tokens = tokenizer(TEXTS, padding="max_length", max_length=64, return_tensors="pt").input_ids
    return torch.nn.functional.normalize(peer(tokens).pooler_output).numpy()


@pytest.mark.parametrize(("short_padding", "least_cosine"), [(False, 0.99), (True, 0.97)])
def test_each_text_is_near_that_of_transformers(expected, short_padding, least_cosine):
    cosines = SentenceTower(Compute(), short_padding=short_padding).encode(TEXTS) @ expected.T
    assert cosines.diagonal().min() > least_cosine
    assert cosines.argmax(axis=1).tolist() == [*range(len(TEXTS))]


def test_a_text_is_the_same_alone_as_packed_and_a_long_one_is_read_to_its_end():
    long = "the day was long and nothing much happened, " * 8
    alone, together = (SentenceTower(Compute(), short_padding=True) for _ in range(2))
    vectors = together.encode(
        [long + "until a red kite flew over the beach", *TEXTS, long + "until a wet dog ran into the kitchen", ""]
    )
    np.testing.assert_array_equal(vectors[1:-2], np.vstack([alone.encode([text]) for text in TEXTS]))
    assert vectors[0] @ vectors[-2] < 0.99
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
