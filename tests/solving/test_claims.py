"""A search's checks, on made-up photos."""

from dataclasses import replace
from math import prod
from types import SimpleNamespace

import pytest

from phrasebox.search.parsing import read_search
from phrasebox.solving.claims import Claim, claims
from phrasebox.solving.solve import solve
from tests.support.made_up import NOUNS, cell

PETS = (("dog", cell(0)), ("dog", cell(1)), ("cat", cell(4)), ("person", cell(3, 2)))
_NAMES = {*NOUNS, "dogs", "cats", "horses", "animals", "man"}


def phrases(words):
    """Each noun, with the article or number before it."""
    return [
        (range(at - 1 - (words[at - 1] == "other"), at + 1), None) for at, word in enumerate(words) if word in _NAMES
    ]


def read(photo, text):
    finder = SimpleNamespace(find=phrases, is_known=lambda word: True)
    return read_search(text, replace(photo.model, finder=lambda: finder)), photo.model.scorer(photo.scene)


@pytest.mark.parametrize(
    ("text", "is_true"),
    [
        ("a dog and a cat", True),
        ("a dog and a horse", False),
        ("a horse or a cat", True),
        ("two dogs", True),
        ("at least three dogs", False),
        ("a dog but no horses", True),
        ("a dog but no cats", False),
        ("a dog and no other animals", False),
        ("a dog to the left of a cat", True),
        ("a dog to the right of a cat", False),
        ("a cat on the right", True),
        ("a cat on the left", False),
        ("a man on a dog", False),
    ],
)
def test_the_claims_hold_together_just_if_the_text_is_true(seen, text, is_true):
    made = [probability for claim, probability in claims(*read(seen(PETS), text)) if claim is not Claim.CLARITY]
    assert (prod(made) > 0.5) == is_true


def test_a_hit_shows_the_things_that_bear_it_out(seen):
    query, scorer = read(seen((("dog", cell(0)), ("cat", cell(2)), ("dog", cell(4)))), "a dog to the right of a cat")
    dog, cat = solve(query, scorer, [0.25, 0.25])
    assert [*dog.instances.boxes_xyxy[:, 0], *cat.instances.boxes_xyxy[:, 0]] == pytest.approx([0.8, 0.4])


def test_no_instance_is_sought_before_every_presence_is_claimed(seen):
    query, scorer = read(seen(PETS), "two horses to the left of a cat")
    scorer.presence, scorer.instances = lambda entities: [0.01] * len(entities), None
    assert next(claims(query, scorer)) == (Claim.PRESENCE, 0.01)
