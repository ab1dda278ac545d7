"""The kernel ridge regression of `teach`, against least squares by SVD."""

import numpy as np

from phrasebox.scoring.few_shot.features import Space
from phrasebox.scoring.few_shot.fitting import Fit
from phrasebox.scoring.few_shot.samples import Samples

WIDTH, RIDGE = 24, 0.3


def gaussian(points, centres):
    points, centres = points.astype(float), centres.astype(float)
    return np.exp(points @ centres.T - (points**2).sum(axis=1)[:, None] / 2 - (centres**2).sum(axis=1) / 2)


def test_photos_from_a_fixed_camera_give_the_head_that_least_squares_does():
    """Each has nearly the same regions, so the normal equations are nearly singular."""
    rng = np.random.default_rng(0)
    scene = rng.normal(0, WIDTH**-0.5, (100, WIDTH))

    def photo(noise):
        return (scene + rng.normal(0, noise * WIDTH**-0.5, scene.shape)).astype(np.float16)

    def samples():
        targets = np.zeros((100, 1), np.float16)
        targets[:10, 0] = rng.uniform(0.5, 1, 10)
        weights = np.full(100, 10, np.float32)
        return Samples(photo(0.2), targets, weights, np.arange(10), weights[:10], np.zeros((10, 4), np.float32))

    parts = [samples() for _ in range(30)]
    space = Space({"embedding": np.zeros(WIDTH)}, {"embedding": np.eye(WIDTH)})
    head = Fit(space, [parts[:15], parts[15:]]).head()

    points, targets = (np.vstack([getattr(part, name) for part in parts]) for name in ("points", "targets"))
    penalty_root = np.linalg.cholesky(RIDGE * gaussian(head.centres, head.centres)).T
    rows = np.vstack([10**0.5 * gaussian(points, head.centres), penalty_root])
    expected = np.linalg.lstsq(rows, np.pad(10**0.5 * targets[:, 0].astype(float), (0, len(penalty_root))))[0]
    inputs = gaussian(photo(0.5), head.centres)
    np.testing.assert_allclose(inputs @ head.score_weights[0], inputs @ expected, atol=0.02)
