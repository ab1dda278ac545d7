"""Relation scores, `match`, and one box for each thing, on made-up regions: no network runs."""

import numpy as np
import pytest

from phrasebox.grounders.pipeline import Pipeline
from phrasebox.grounders.similarity import Similarity
from phrasebox.values.scene import scene_without_pixels
from tests.solving.test_decoding import NounSource, cell, marked, photo_of

PETS = photo_of(("dog", cell(0)), ("dog", cell(1)), ("cat", cell(3)), ("sofa", cell(3, 2)))


def ground(regions, text):
    pipeline = Pipeline(Similarity(NounSource()), finder=None)
    return pipeline.ground(scene_without_pixels(1000, 1000, "made up", regions), marked(text), None, None)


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
def test_match_joins_things_numbers_relations_and_lacks(text, is_true):
    assert (ground(PETS, text).match > 0.5) == is_true


def test_a_relation_has_no_score_where_either_thing_is_absent():
    assert [link.score for link in ground(PETS, "[a dog] beside [a horse]").relations] == [None]


def test_two_things_that_the_text_tells_apart_get_different_boxes():
    first, second = ground(PETS, "[a dog] next to [a dog]").phrases
    np.testing.assert_allclose(sorted([first.box, second.box]), np.multiply([cell(0), cell(1)], 1000), atol=0.1)


def test_two_words_for_one_thing_share_its_box():
    sofa, couch = ground(PETS, "[A sofa] stands there. [The couch] is soft.").phrases
    assert sofa.box == couch.box is not None
