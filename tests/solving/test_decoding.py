"""Places, counts, lacks and exclusions, on made-up regions: no network runs."""

import itertools
import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebox import ObjectClass
from phrasebox.grounders.decoder import Decoder
from phrasebox.grounders.detector import THRESHOLD, Detector, one_class_each
from phrasebox.grounders.order import chance_at
from phrasebox.grounders.parts import parts_of
from phrasebox.grounders.rules import Rules
from phrasebox.grounders.similarity import Similarity
from phrasebox.language.parser import parse_spans
from phrasebox.values.instances import Instances
from phrasebox.values.query import Place
from phrasebox.values.regions import Regions, TextMatch

NOUNS = ["dog", "cat", "cup", "person", "helmet", "horse", "sofa", "hair", "anything else"]
SYNONYMS = {"couch": "sofa", "worker": "person", "man": "person", "people": "person"}


class NounSource:
    """A detector that knows a few nouns perfectly, and no other word."""

    reads_text = True

    def embed(self, texts):
        def row(text):
            words = [SYNONYMS.get(word, word).removesuffix("s") for word in text.split()]
            return next((NOUNS.index(word) for word in words if word in NOUNS), -1)

        return np.eye(len(NOUNS), dtype=np.float32)[list(map(row, texts))]

    def is_word(self, text):
        return True


def photo_of(*things):
    """Each thing is a noun and its box."""
    embeddings = NounSource().embed([noun for noun, _ in things])
    # A region's logit is 0 for its noun and -10 for any other.
    match = TextMatch(embeddings, np.full(len(things), -1.0), np.full(len(things), 10.0))
    return Regions(np.array([box for _, box in things], np.float32), np.zeros((1, 1, 1)), text_match=match)


def cell(column, row=0, side=0.15):
    return (0.2 * column, 0.3 * row, 0.2 * column + side, 0.3 * row + side)


def marked(text):
    found = enumerate(re.finditer(r"\[.*?\]", text))
    return parse_spans(re.sub(r"[\[\]]", "", text), [(m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in found])


def indices(found, regions):
    return sorted(int(np.abs(regions.boxes_xyxy - box).sum(axis=1).argmin()) for box in found.boxes_xyxy)


def ground(regions, text):
    """For each phrase the indices of its regions, which are none where it is absent."""
    estimate = partial(Similarity(NounSource()).estimate, regions, rules=Rules())
    decoder = Decoder(NounSource())
    estimates = decoder.decode(marked(text), estimate, decoder.evidence(regions), top_k=1)
    return [indices(one.instances, regions) if one.presence >= 0.5 else [] for one in estimates]


def detect(regions, *classes):
    detector = Detector(NounSource())
    queries = detector.read(classes)
    found = one_class_each(detector.find(regions, queries), queries, [THRESHOLD] * len(queries))
    return [indices(things[things.scores >= THRESHOLD], regions) for things in found]


ROW = photo_of(("cup", cell(0)), ("cup", cell(1)), ("dog", cell(2)), ("cup", cell(3, side=0.19)), ("cup", cell(4)))
GRID = photo_of(*(("cup", cell(column, row)) for row in range(3) for column in range(3)))
PETS = photo_of(("dog", cell(0)), ("cat", cell(1)), ("horse", cell(2)), ("cup", cell(3)))
# A wearer, a neighbour whose box takes the helmet in too, and one who carries a helmet at the hip.
SITE = photo_of(
    ("person", (0.15, 0.1, 0.37, 0.9)),
    ("person", (0.22, 0.08, 0.55, 0.9)),
    ("person", (0.7, 0.1, 0.9, 0.9)),
    ("helmet", (0.22, 0.1, 0.3, 0.2)),
    ("helmet", (0.75, 0.6, 0.85, 0.7)),
    ("hair", (0.38, 0.08, 0.46, 0.16)),
    ("hair", (0.76, 0.1, 0.84, 0.18)),
)


@pytest.mark.parametrize(
    ("regions", "text", "expected"),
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
        (photo_of(("dog", cell(0))), "[the animal] that is not [a dog]", [[], []]),
        (photo_of(("cup", cell(0))), "[a cup] next to [another cup]", [[0], []]),
        (SITE, "[every person] without [a helmet]", [[1, 2], []]),
        (SITE, "[all helmetless people]", [[1, 2]]),
        (SITE, "[every person] wearing [a helmet]", [[0], [3]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ground(regions, text, expected):
    assert ground(regions, text) == expected


def test_a_helmet_counts_for_the_one_whose_head_it_is_on():
    assert detect(SITE, "worker without a helmet", "no-helmet", "worker with a helmet") == [[1, 2], [1, 2], [0]]


def test_a_helmet_is_not_said_to_be_lacking_where_no_bare_head_is_seen():
    assert detect(photo_of(("person", cell(0))), "no-helmet") == [[]]


def test_a_synonyms_condition_holds_for_the_whole_class():
    assert detect(SITE, ObjectClass("man", synonyms=["worker without a helmet"])) == [[1, 2]]


def test_ground_and_detect_agree_on_negation():
    riders = photo_of(("person", cell(0)), ("horse", (0, 0.1, 0.2, 0.4)), ("person", cell(3)))
    assert ground(riders, "[man] not riding [a horse]") == [[2], []]
    assert detect(riders, "man not riding a horse") == [[2]]


def test_rival_classes_share_no_thing_whatever_their_order():
    room = photo_of(("sofa", cell(0)), ("dog", cell(2)))
    sofa, couch, dog = detect(room, "sofa", "couch", "dog")
    assert (sofa + couch, dog) == ([0], [1])
    assert detect(room, "couch", "sofa", "dog") == [couch, sofa, dog]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6), st.integers(1, 5), st.randoms())
def test_the_chance_of_a_rank_equals_brute_force(chances, rank, random):
    columns = random.sample(range(len(chances)), len(chances))
    expected = np.zeros(len(chances))
    for real in itertools.product([False, True], repeat=len(chances)):
        from_left = sorted(itertools.compress(range(len(chances)), real), key=columns.__getitem__)
        if len(from_left) >= rank:
            expected[from_left[rank - 1]] += np.where(real, chances, np.subtract(1, chances)).prod()
    things = Instances.of([cell(column) for column in columns], chances)
    np.testing.assert_allclose(chance_at(Place(("left",), rank), things), expected, atol=1e-9)


@pytest.mark.parametrize("glue", [". ", " near ", ", "])
def test_a_long_query_is_cut_into_small_parts_that_hold_each_phrase_once(glue):
    query = marked(glue.join(["[a man] holds [a cup] over [a dog]"] * 30))
    parts = list(parts_of(query))
    assert sorted(index for part_indices, _ in parts for index in part_indices) == list(range(90))
    for part_indices, part in parts:
        assert len(part.mentions) <= 32
        assert sum(map(len, part.passages)) < 160
        assert all(any(set(one.words) <= set(passage) for passage in part.passages) for one in part.mentions)
        kept = {(part_indices[link.subject], link.predicate, part_indices[link.object]) for link in part.relations}
        assert kept == {
            (link.subject, link.predicate, link.object)
            for link in query.relations
            if {link.subject, link.object} <= set(part_indices)
        }
