"""Fit the CALIBRATION of src/phrasebox/solving/match.py: python scripts/fit_match.py SAMPLES [MODEL]

Its four numbers are chosen on half of the photos of statements/pairs.jsonl, at both speeds that run SigLIP 2.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

sys.path.insert(0, str(Path(__file__).parent.parent / "benchmarks"))

from statements import pairs_by_photo

import phrasebox
from phrasebox.solving import match
from phrasebox.values.probability import log_odds

_PRIOR_ODDS = 1.35  # The pairs are half false, and users' captions are more often true.


def evidence(model: phrasebox.Model, samples: Path) -> list[match.Evidence]:
    """Of each true caption, and then of its false one."""
    with patch.object(match, "CALIBRATION", wraps=match.CALIBRATION) as calibration:
        for path, pairs in pairs_by_photo(samples)[::2]:
            scene = model.encode(path, cache=True)
            for caption in (pair[side] for pair in pairs for side in ("true", "false")):
                model.ground(scene, caption)
    return [call.args[0] for call in calibration.probabilities.call_args_list]


def fit(rows: list[match.Evidence]) -> match.Calibration:
    # With the bound, the fit would leave false things to it, and the other parts would count for too little.
    columns = match.Evidence(*np.transpose(rows))._replace(bound=np.ones(len(rows)))

    def loss(numbers: np.ndarray) -> float:
        logits = log_odds(match.Calibration(*numbers).probabilities(columns).clip(1e-3, 1 - 1e-3))
        return -(_PRIOR_ODDS * log_expit(logits[::2]) + log_expit(-logits[1::2])).mean()

    return match.Calibration(*minimize(loss, match.CALIBRATION, method="Nelder-Mead").x.round(3).tolist())


if __name__ == "__main__":
    models = (phrasebox.load(*sys.argv[2:], speed=speed) for speed in ("balanced", "accurate"))
    print(fit([row for model in models for row in evidence(model, Path(sys.argv[1]))]))
