"""The exported DINOv2 against transformers."""

import numpy as np
import pytest
import torch
from transformers import AutoImageProcessor, AutoModel

from phrasebox.encoders.dinov2 import DINOV2, Dinov2
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import open_photo
from tests.support.helpers import example

pytestmark = pytest.mark.weights


@pytest.mark.parametrize(("speed", "least_cosine"), [("accurate", 0.9999), ("balanced", 0.97)])
def test_patch_features_equal_those_of_transformers(speed, least_cosine):
    image = example("coffee").resize((448, 336))
    processor = AutoImageProcessor.from_pretrained(DINOV2.name, do_resize=False, do_center_crop=False)
    with torch.no_grad():
        states = AutoModel.from_pretrained(DINOV2.name)(**processor(image, return_tensors="pt")).last_hidden_state
    ours = Dinov2(speed, Compute()).encode(open_photo(image)).feature_map
    cosines = torch.cosine_similarity(torch.tensor(ours.astype(np.float32)), states[0, 1:].reshape(24, 32, -1), dim=2)
    assert cosines.mean() > least_cosine
