import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phrasebox.values.instances import Instances
from phrasebox.values.nms import decay, soft_nms


def test_soft_nms_drops_a_duplicate_and_halves_a_part():
    whole, duplicate, part, other = [0, 0, 10, 10], [1, 0, 11, 10], [1, 1, 4, 4], [20, 0, 30, 10]
    found = Instances.of([part, duplicate, whole, other], [0.7, 0.8, 0.9, 0.4])
    kept = soft_nms(found, 0.1)
    assert (kept.boxes_xyxy.tolist(), kept.scores.tolist()) == ([whole, other, part], [0.9, 0.4, 0.35])
    assert soft_nms(found, 0.95).boxes_xyxy.tolist() == [whole]


@given(st.integers(0, 1000), st.integers(1, 30))
def test_soft_nms_gives_each_box_its_score_times_the_decays_of_those_before(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.random((count, 2))
    found = Instances(np.hstack([corners, corners + rng.random((count, 2))]), rng.random(count), np.arange(count))
    decays = decay(found.boxes_xyxy[:, None], found.boxes_xyxy)
    kept = soft_nms(found, 0.05)
    rows = kept.region_indices
    expected = [found.scores[row] * decays[rows[:place], row].prod() for place, row in enumerate(rows)]
    np.testing.assert_allclose(kept.scores, expected)
    assert (np.delete(found.scores * decays[rows].prod(axis=0), rows) < 0.05).all()
    assert soft_nms(found, 0.05, decays).region_indices.tolist() == rows.tolist()
