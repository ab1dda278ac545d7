from types import SimpleNamespace

import numpy as np
import pytest

from phrasebox.encoders.regions import Regions, TextMatch
from phrasebox.scoring.zero_shot import ZeroShotScorer

WORDS = ["person", "man", "woman", "child", "boy", "girl"]


def test_a_person_scores_by_all_the_words_for_people_and_by_size():
    """At a logit of -1.5, a word has the odds exp(1.89 × -1.5 + 2.51) = 0.72, and an unfitting one next to none."""
    boxes_xyxy = np.array([[0, 0, 0.2, 0.5], [0.3, 0, 0.5, 0.5], [0.6, 0, 0.7, 0.1]], np.float32)
    fits = np.array([[1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 1, 0], [1, 0, 0, 0, 0, 0]], np.float16)
    regions = Regions(boxes_xyxy, np.zeros((1, 1, 1)), text_match=TextMatch(fits, np.full(3, -1.15), np.full(3, 10)))
    source = SimpleNamespace(embed=lambda texts: np.eye(len(WORDS))[[WORDS.index(text.split()[-1]) for text in texts]])
    (found,) = ZeroShotScorer(source, regions)._class_instances([["person"]])
    assert found.region_indices.tolist() == [1, 0, 2]
    odds = np.array([1.445, 0.7225, 0.7225]) ** 1.26 * np.array([0.1, 0.1, 0.01]) ** 0.26 * np.exp(0.74)
    assert found.scores == pytest.approx(odds / (1 + odds), abs=0.002)
