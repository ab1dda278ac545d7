"""The members of a plural, from a Scorer's things and a grounder's box."""

import pytest

from phrasebox.language.parser import parse_spans
from phrasebox.solving.plurals import select_several
from phrasebox.solving.results import Estimate
from phrasebox.values.instances import Instances
from tests.support.made_up import cell

FIRST_TWO = (0, 0, 0.35, 0.15)


@pytest.mark.parametrize(
    ("text", "scores", "count", "right"),
    [
        ("two dogs", [1, 0.1, 0.05], 1, 0.15),  # No second is made up, and the box shrinks to the one.
        ("three dogs", [1, 0.1, 0.05], 1, 0.15),
        ("two dogs", [1, 0.4, 0.05], 2, 0.35),  # The text makes a doubtful one likelier.
        ("three dogs", [1, 0.9, 0.05], 3, 0.55),
        ("dogs", [1, 0.9, 0.9], 2, 0.35),  # The third is not among those that the grounder means.
        ("dogs", [1, 0.01, 0.9], 2, 0.55),  # Unless it is needed for there to be several.
        ("all dogs", [1, 0.9, 0.9], 3, 0.55),
    ],
)
def test_members(text, scores, count, right):
    (entity,) = parse_spans(text, [(0, len(text))]).entities
    box = Instances.of(FIRST_TWO)
    found = select_several(entity, Instances.of([cell(0), cell(1), cell(2)], scores), Estimate(1, box, box))
    assert (len(found.instances), found.candidates.boxes_xyxy[0, 2]) == (count, pytest.approx(right))
