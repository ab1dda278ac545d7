"""Box voting among the context graph's candidates."""

import numpy as np
import pytest

from phrasebox.grounding.context_graph import choose_candidates, with_votes
from phrasebox.language.parser import parse_spans
from tests.support.made_up import ListScorer, marked

OUTPUTS = {
    "boxes": np.array([[[0.6, 0, 1, 1], [0, 0, 0.4, 1], [0, 0, 0.3, 1]]]),
    "node_logits": np.log([[0.4, 0.3, 0.3]]),
    "right_logits": np.zeros((1, 3)),
}


class RightOneIsWet(ListScorer):
    def described(self, description, boxes_xyxy):
        return np.where((boxes_xyxy[:, 0] > 0.5) == description.wanted, 0.7, 0.3)


@pytest.mark.parametrize(
    ("text", "box_xyxy"),
    [("[a dog]", [0, 0, 0.35, 1]), ("[a wet dog]", [0.6, 0, 1, 1]), ("[a dog] that is not wet", [0, 0, 0.35, 1])],
)
def test_two_boxes_on_one_thing_outvote_a_better_single_one_unless_the_words_pick_that(text, box_xyxy):
    query = parse_spans(*marked(text))
    voted = with_votes(OUTPUTS, query, RightOneIsWet([]))
    assert voted["boxes"][0, choose_candidates(voted, query, 0)[0]] == pytest.approx(box_xyxy)
