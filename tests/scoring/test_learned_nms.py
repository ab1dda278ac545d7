"""The learned NMS takes many shortlists at once, and each gets what it would get alone."""

import numpy as np
import pytest

from phrasebox.encoders.regions import Regions, TextMatch
from phrasebox.loading import open_heads
from phrasebox.runtime.session import Compute
from phrasebox.scoring import learned_nms
from phrasebox.values.boxes import iou, share_inside


@pytest.fixture
def regions():
    rng = np.random.default_rng(0)
    corners, embeddings = rng.uniform(0, 0.7, (150, 2)), rng.normal(1, 1, (150, 512))
    boxes_xyxy = np.hstack([corners, corners + rng.uniform(0.02, 0.3, (150, 2))]).astype(np.float32)
    embeddings = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float16)
    return Regions(boxes_xyxy, np.zeros((1, 1, 1)), text_match=TextMatch(embeddings, np.zeros(150), np.ones(150)))


def test_the_features_of_a_pair_are_those_of_its_two_boxes(regions):
    boxes = learned_nms.shortlist(regions, np.random.default_rng(1).normal(0, 1, 150), limit=30)
    (pairs,) = learned_nms.features(regions, boxes, 0, False)["pair_cues"]
    boxes_xyxy, embeddings = boxes.boxes_xyxy, regions.matcher().embeddings[boxes.region_indices].astype(float)
    expected = {
        "iou": 3 * iou(boxes_xyxy[:, None], boxes_xyxy),
        "inside": 2 * share_inside(boxes_xyxy[:, None], boxes_xyxy),
        "around": 2 * share_inside(boxes_xyxy, boxes_xyxy[:, None]),
        "cosine": 5 * embeddings @ embeddings.T - 3.5,
        "logit_gap": (boxes.scores - boxes.scores[:, None]) / 2,
        "is_better": boxes.scores > boxes.scores[:, None],
        "is_itself": 3 * np.eye(30),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(pairs[..., learned_nms.PAIR_FEATURES.index(name)], values, atol=1e-5, err_msg=name)


def test_neither_padding_nor_other_shortlists_change_a_score(regions, tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path))
    run, rng = open_heads(None, None, Compute()).nms, np.random.default_rng(2)
    lengths = [3, 100, 1, 40, 12, 39, 7]
    shortlists = [learned_nms.shortlist(regions, rng.normal(-1, 1, 150), length) for length in lengths]
    presence_logits = rng.normal(0, 2, len(lengths))
    together = learned_nms.rescored(run, regions, shortlists, presence_logits, False)
    assert list(map(len, together)) == lengths
    for found, boxes, presence_logit in zip(together, shortlists, presence_logits, strict=True):
        (logits,) = run(**learned_nms.features(regions, boxes, presence_logit, False))["logits"]
        order = np.argsort(-logits)
        assert found.region_indices.tolist() == boxes.region_indices[order].tolist()
        np.testing.assert_allclose(found.scores, 1 / (1 + np.exp(-logits[order])), rtol=1e-4)
