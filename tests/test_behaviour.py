"""Floors for each kind of typed text, and for believing the photo, on a small part of the two benchmarks.

Each floor lies under the whole benchmark's figure, in docs/results.md, by about this part's interval.
"""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import behaviour
from truth_cases import detection, relations
from truth_cases.photos import Photos

FLOORS = {
    "ordinals": 75,
    "places": 78,
    "every and each": 60,
    "stated counts": 65,
    "hyphenated places": 80,
    "exclusion": 80,
    "questions and commands": 75,
    "relations": 65,
    "colour, true": 75,
    "colour, swapped": 72,
    "look-alikes, true": 85,
    "look-alikes, absent": 55,
    "counts in photos": 5,
    "plain class names": 60,
    "names from data sets": 60,
    "two things, one box": 30,
    "names with a link word": 15,
    "ordinals in photos": 25,
    "lacks, no wearer boxed": 82,
    "lacks, found": 10,
    "colour picks the wearer": 80,
    "colour in classes": 55,
    "names with and": 93,
    "lists": 97,
    "other languages": 92,
}
TRUTH_FLOORS = {
    "Left of and above: the true one outscores its swapped roles": 78,
    "Verbs: the true one outscores its swapped roles": 85,
    "`detect`: people over 3% of the photo found": 82,
    "`detect`: exact counts of the classes that a photo has": 35,
}


@pytest.fixture(scope="module")
def figures(model, samples):
    cases = behaviour.all_cases(samples, share=0.15)
    return behaviour.by_kind(cases, list(behaviour.judged(model, cases)))


def test_every_kind_has_a_floor(figures):
    assert set(figures) == set(FLOORS)


@pytest.mark.parametrize("kind", FLOORS)
def test_a_kind_of_typed_text(figures, kind):
    assert figures[kind].value >= FLOORS[kind]


def test_relations_and_people(samples):
    photos = Photos(samples, "graph", tuning=True, share=0.25)
    parts = (relations.sides, relations.verbs, detection.people_and_counts)
    figures = {name: float(figure.split()[0]) for part in parts for name, figure in part(photos)}
    assert {name: figures[name] for name, floor in TRUTH_FLOORS.items() if figures[name] < floor} == {}
