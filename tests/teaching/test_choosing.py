"""The choice of a class's blend, and the gain that the report may promise."""

import numpy as np
import pytest
import teaching

from phrasebox.evaluation.average_precision import Matches
from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend
from phrasebox.teaching.choosing import BLENDS, choose_blend, held_out_gain

PHOTOS, THINGS = 10, 4


def matches(rng, recall):
    """Each thing is found, with this probability, by a box of a random score."""
    photos = np.repeat(np.arange(PHOTOS), THINGS)[rng.permutation(PHOTOS * THINGS)]
    right = np.tile(rng.random(len(photos)) < recall, (10, 1))
    return Matches(np.linspace(1, 0, len(photos)), photos, right, ~right, np.full(PHOTOS, THINGS))


def test_the_luck_of_the_best_of_many_blends_is_not_promised():
    rng, plain, nested = np.random.default_rng(0), [], []
    for _ in range(30):
        tried = {blend: matches(rng, 0.7) for blend in (*BLENDS, NAME_ALONE)}
        best, name = (tried[blend].precisions(np.ones(PHOTOS)).mean() for blend in (choose_blend(tried), NAME_ALONE))
        plain.append(best - name)
        nested.append(held_out_gain(tried))
    gains, errors = np.transpose(nested)
    assert np.mean(plain) > 0.08
    assert abs(gains.mean()) < 0.04 and np.mean(gains > 2 * errors) <= 0.2


def test_a_real_gain_is_clear():
    rng = np.random.default_rng(0)
    gain, error = held_out_gain({Blend(0, 1): matches(rng, 1), NAME_ALONE: matches(rng, 0.2)})
    assert gain > max(2 * error, 0.7)


@pytest.mark.parametrize("draw", [1, 2])
def test_a_class_that_the_detector_knows_is_no_worse_for_being_taught(similarity, samples, draw):
    assert max(teaching.losses_on_safety(samples, similarity, draw, val_photos=25).values()) <= 2
