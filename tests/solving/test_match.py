"""Relation scores, `match`, and one box for each thing, on made-up photos."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from phrasebox import Grounding
from phrasebox.datasets.formats import read_dataset
from phrasebox.solving.match import CALIBRATION, Evidence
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


def test_a_word_that_was_not_checked_is_named_and_never_makes_match_high(seen):
    plain, described = (seen(PETS).ground(text) for text in ("[a cat]", "[a sleeping cat]"))
    assert (plain.phrases[0].unchecked, described.phrases[0].unchecked) == ((), ("sleeping",))
    assert described.match <= 0.5 < 0.85 < plain.match


def test_a_phrase_that_names_no_thing_does_not_make_the_text_false(seen):
    assert seen(PETS).ground("[a dog] in [a race]").match == 0.5  # "Race" is unchecked.
    assert seen(PETS).ground("[a dog] in [a cup]").match < 0.1


def test_an_excluded_thing_is_marked_and_an_absent_one_is_not(seen):
    phrases = seen(PETS).ground("[all dogs] except [the cat]. [A horse].").phrases
    assert [(one.excluded, bool(one.box)) for one in phrases] == [(False, True), (True, False), (False, False)]


@given(st.lists(st.floats(0, 30), min_size=2, max_size=2), st.integers(1, 9), st.integers(0, 40), st.floats(-20, 5))
def test_match_never_rises_as_a_part_gets_less_likely(surprisals, things, words, logit):
    low, high = (CALIBRATION.probabilities(Evidence(one, things, words, logit, 1)) for one in sorted(surprisals))
    assert 0 <= high <= low <= 1


def test_the_match_of_a_lone_phrase_is_its_presence(seen):
    result = seen(PETS).ground("[the cat]")
    assert result.match == result.phrases[0].presence


def test_an_excluded_thing_is_stored_as_such_and_teaches_no_absence(seen, tmp_path):
    result = seen(PETS).ground("[all dogs] except [the cat]. [A sleeping horse].")
    assert Grounding.from_dict(result.to_dict()) == result
    (tmp_path / "results.jsonl").write_text(json.dumps({"image": "pets.jpg"} | result.to_dict()))
    Image.new("RGB", (result.width, result.height)).save(tmp_path / "pets.jpg")
    (example,) = read_dataset(tmp_path / "results.jsonl", None).examples
    assert [target.absent for target in example.targets] == [False, False, True]
