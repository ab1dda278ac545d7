"""Floors for each kind of typed text, and for believing the photo, on a small part of the two benchmarks."""

import json
from pathlib import Path

import behaviour
import numpy as np
import pytest
from truth_cases import detection, relations
from truth_cases.photos import Photos

# The measured figure, and the floor. int8's rounding turns a case or two of a kind on another processor, so a floor
# allows two or three cases, and one in the smallest kinds.
FLOORS = {
    "ordinals": (97.7, 90),
    "places": (100, 92),
    "every and each": (94.7, 86),
    "stated counts": (100, 89),
    "hyphenated places": (96.9, 87),
    "exclusion": (95.2, 88),
    "questions and commands": (94.4, 88),
    "relations": (90, 80),
    "colour, true": (96, 88),
    "colour, swapped": (88, 80),
    "look-alikes, true": (100, 91),
    "look-alikes, absent": (80, 70),
    "counts in photos": (44.4, 33),
    "plain class names": (86.4, 72),
    "names from data sets": (86.4, 72),
    "two things, one box": (52.4, 42),
    "names with a link word": (50, 40),
    "ordinals in photos": (100, 83),
    "negation, no wearer boxed": (87.5, 82),
    "negation, found": (33.3, 25),
    "colour picks the wearer": (93.3, 83),
    "colour in classes": (76.7, 66),
    "names with and": (98, 97),
    "lists": (99.5, 98.5),
    "other languages": (96.3, 95),
}
TEXT_ONLY = {"names with and", "lists", "other languages"}
TRUTH_FLOORS = {
    "Left of and above: the true one outscores its swapped roles": (91.3, 86),
    "Left of and above: true ones that score 0.5 or more": (94.2, 89),
    "Verbs: the true one outscores its swapped roles": (96.3, 93),
    "Verbs: true ones that score 0.5 or more": (93.5, 89),
    "`detect`: people over 3% of the photo found": (88.5, 82),
    "`detect`: exact counts of the classes that a photo has": (45.9, 42),
}


def recorded_crops(crops, *_):
    """The choice that `recognisable` made on one processor, as each crop's place among those of its class.

    Another processor would choose a few others, and every random case that follows would then be a different one.
    """
    chosen = json.loads((Path(__file__).parent / "support/collage_crops.json").read_text())
    return {name: [crops[name][place] for place in places] for name, places in chosen.items()}


@pytest.fixture(scope="module")
def figures(model, samples):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(behaviour, "recognisable", recorded_crops)
        cases = behaviour.all_cases(samples, share=0.15)
    return behaviour.by_kind(cases, list(behaviour.outcomes(model, cases)))


def test_every_kind_has_a_floor(figures):
    assert set(figures) == set(FLOORS)


@pytest.mark.parametrize("kind", FLOORS)
def test_a_kind_of_typed_text(figures, kind):
    measured, floor = FLOORS[kind]
    assert figures[kind].value >= floor, f"it was {measured}"


def test_all_600_cases_on_photos_together(figures):
    """Small losses in many kinds pass each kind's own floor. The measured figure is 88.3."""
    on_photos = [figure for kind, figure in figures.items() if kind not in TEXT_ONLY]
    assert np.average([one.value for one in on_photos], weights=[one.count for one in on_photos]) >= 86.5


@pytest.mark.weights
def test_relations_and_people(samples):
    photos = Photos(samples, "graph", tuning=True, share=0.25)
    parts = (relations.sides, relations.verbs, detection.people_and_counts)
    figures = {name: float(figure.split()[0]) for part in parts for name, figure in part(photos)}
    assert {name: figures[name] for name, (_, floor) in TRUTH_FLOORS.items() if figures[name] < floor} == {}
