"""Places, counts, negations and exclusions, on made-up photos."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebox import ObjectClass
from phrasebox.solving.places import probability_at
from phrasebox.values.instances import Instances
from phrasebox.values.query import Place
from tests.support.made_up import cell

ROW = (("cup", cell(0)), ("cup", cell(1)), ("dog", cell(2)), ("cup", cell(3, side=0.19)), ("cup", cell(4)))
GRID = [("cup", cell(column, row)) for row in range(3) for column in range(3)]
PETS = (("dog", cell(0)), ("cat", cell(1)), ("horse", cell(2)), ("cup", cell(3)))
# A wearer, a neighbour whose box takes the helmet in too, and one who carries a helmet at the hip.
SITE = (
    ("person", (0.15, 0.1, 0.37, 0.9)),
    ("person", (0.22, 0.08, 0.55, 0.9)),
    ("person", (0.7, 0.1, 0.9, 0.9)),
    ("helmet", (0.22, 0.1, 0.3, 0.2)),
    ("helmet", (0.75, 0.6, 0.85, 0.7)),
    ("hair", (0.38, 0.08, 0.46, 0.16)),
    ("hair", (0.76, 0.1, 0.84, 0.18)),
)


@pytest.mark.parametrize(
    ("things", "text", "expected"),
    [
        (ROW, "[the third cup] from the left", [[3]]),
        (ROW, "[3rd cup] from right", [[1]]),
        (ROW, "[the second to last cup]", [[3]]),
        (ROW, "[the fifth cup] from the left", [[]]),
        (ROW, "[the biggest cup]", [[3]]),
        (ROW, "[the far-right cup]", [[4]]),
        (ROW, "[every cup]", [[0, 1, 3, 4]]),
        (ROW, "[every cup] to the right of [the dog]", [[3, 4], [2]]),
        (ROW, "[all cups] except [the leftmost one]", [[1, 3, 4], []]),
        (GRID, "[the cup] in the bottom-left corner", [[6]]),
        (GRID, "[the top middle cup]", [[1]]),
        (GRID, "[the cup] in the middle", [[4]]),
        (GRID, "[the second cup] from the right in the bottom row", [[7]]),
        (GRID, "[nine cups]", [list(range(9))]),
        (PETS, "[all animals] except [the dog]", [[1, 2], []]),
        (PETS, "[every animal] but [the dog] and [the horse]", [[1], [], []]),
        (PETS, "[cat] not [dog]", [[1], []]),
        (PETS, "[the dog] that is not [a cat]", [[0], []]),
        ([("dog", cell(0))], "[the animal] that is not [a dog]", [[], []]),
        ([("cup", cell(0))], "[a cup] next to [another cup]", [[0], []]),
        (SITE, "[every person] without [a helmet]", [[1, 2], []]),
        (SITE, "[all helmetless people]", [[1, 2]]),
        (SITE, "[every person] wearing [a helmet]", [[0], [3]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ground(seen, things, text, expected):
    assert (photo := seen(things)).indices(photo.ground(text)) == expected


def test_a_helmet_counts_for_the_one_whose_head_it_is_on(seen):
    found = (site := seen(SITE)).detect("worker without a helmet", "no-helmet", "worker with a helmet")
    assert site.indices(found) == [[1, 2], [1, 2], [0]]


def test_a_helmet_is_not_said_to_be_missing_where_no_bare_head_is_seen(seen):
    assert (photo := seen([("person", cell(0))])).indices(photo.detect("no-helmet")) == [[]]


def test_a_synonyms_constraint_holds_for_the_whole_class(seen):
    found = (site := seen(SITE)).detect(ObjectClass("man", synonyms=["worker without a helmet"]))
    assert site.indices(found) == [[1, 2]]


def test_ground_and_detect_agree_on_negation(seen):
    riders = seen([("person", cell(0)), ("horse", (0, 0.1, 0.2, 0.4)), ("person", cell(3))])
    assert riders.indices(riders.ground("[man] not riding [a horse]")) == [[2], []]
    assert riders.indices(riders.detect("man not riding a horse")) == [[2]]


def test_ground_and_detect_agree_on_sides(seen):
    row = seen(ROW)
    assert row.indices(row.ground("[every cup] left of [a dog]"))[:1] == row.indices(row.detect("cup left of a dog"))
    assert row.indices(row.detect("cup left of a dog", "horse")) == [[0, 1], []]


def test_competing_classes_share_no_thing_whatever_their_order(seen):
    room = seen([("sofa", cell(0)), ("dog", cell(2))])
    sofa, couch, dog = room.indices(room.detect("sofa", "couch", "dog"))
    assert (sofa + couch, dog) == ([0], [1])
    assert room.indices(room.detect("couch", "sofa", "dog")) == [couch, sofa, dog]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6), st.integers(1, 5), st.randoms())
def test_the_probability_of_a_rank_equals_brute_force(probabilities, rank, random):
    columns = random.sample(range(len(probabilities)), len(probabilities))
    expected = np.zeros(len(probabilities))
    for real in itertools.product([False, True], repeat=len(probabilities)):
        from_left = sorted(itertools.compress(range(len(probabilities)), real), key=columns.__getitem__)
        if len(from_left) >= rank:
            expected[from_left[rank - 1]] += np.where(real, probabilities, np.subtract(1, probabilities)).prod()
    things = Instances.of([cell(column) for column in columns], probabilities)
    np.testing.assert_allclose(probability_at(Place(("left",), rank), things), expected, atol=1e-9)
