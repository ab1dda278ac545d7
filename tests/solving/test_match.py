"""Relation scores, `match`, and one box for each thing, on made-up photos."""

import numpy as np
import pytest

from tests.support.made_up import cell

PETS = (("dog", cell(0)), ("dog", cell(1)), ("cat", cell(3)), ("sofa", cell(3, 2)))


@pytest.mark.parametrize(
    ("text", "is_true"),
    [
        ("[a dog] and [a cat]", True),
        ("[a dog] and [a horse]", False),
        ("[two dogs]", True),
        ("[three dogs]", False),
        ("[two cats]", False),
        ("[a cat] to the right of [a dog]", True),
        ("[a cat] to the left of [a dog]", False),
        ("[a cat] above [a sofa]", True),
        ("[a cat] on [a sofa]", False),
        ("[the cat] that is not on [the sofa]", True),
        ("[two dogs] but no [horses]", True),
        ("[two dogs] but no [cats]", False),
        ("[a dog] and [another dog]", True),
        ("[a cat] and [another cat]", False),
    ],
)
def test_match_joins_things_numbers_relations_and_negations(seen, text, is_true):
    assert (seen(PETS).ground(text).match > 0.5) == is_true


def test_a_relation_has_no_score_where_either_thing_is_absent(seen):
    assert [link.score for link in seen(PETS).ground("[a dog] beside [a horse]").relations] == [None]


def test_two_things_that_the_text_tells_apart_get_different_boxes(seen):
    first, second = seen(PETS).ground("[a dog] next to [a dog]").phrases
    np.testing.assert_allclose(sorted([first.box, second.box]), np.multiply([cell(0), cell(1)], 1000), atol=0.1)


def test_two_words_for_one_thing_share_its_box(seen):
    sofa, couch = seen(PETS).ground("[A sofa] stands there. [The couch] is soft.").phrases
    assert sofa.box == couch.box is not None
