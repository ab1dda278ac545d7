"""One score from both kinds of evidence: SigLIP 2's for the whole text, and that of the boxes for each claim.

The score's logit is a line in SigLIP 2's logit, plus a weighted log-probability for each claim. No claim can raise it,
so a photo's gist alone gives a bound, by which most photos are never checked.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.search.checks import Part
from phrasebox.search.request import Request
from phrasebox.vision.siglip import LOGIT_LINE

HALF_DETAIL = 4
"""The detail at which a text's weights are midway between those of a bare list of things and those of a caption."""
LEAST_CHANCE = 0.001
"""No claim is surely false, since the detector misses things."""
# Each pair is for a text without detail, and for one of nothing else. All are from scripts/fit_search.py.
_INTERCEPT = (2.04, -1.98)
_PER_THING = (0.67, 0.7)
_GIST = (0.19, 0.91)
_PARTS = {
    Part.THING: (0.8, 0.16),
    Part.CLARITY: (0.34, 0.0),
    Part.LACK: (1.0, 1.0),
    Part.LAYOUT: (1.0, 0.02),
    Part.RELATION: (0.46, 0.0),
    Part.COUNT: (1.0, 0.0),
}
_NO_GIST = 1.0  # The logit before its claims of a text that only denies.
# The intercept and slope for a text whose things the detector cannot read. The default threshold then lies at a gist of
# -7.5. In the fitting data, no absent thing came above -7.9, and no Czech caption that ranked first fell under -5.3.
_GIST_ALONE = (0.8, 0.5)


@dataclass(frozen=True)
class Weights:
    intercept: float
    gist: float
    parts: Mapping[Part, float]

    @classmethod
    def of(cls, request: Request) -> "Weights":
        def blended(pair: tuple[float, float]) -> float:
            return float(np.interp(richness(request.detail) if request.gist else 0, (0, 1), pair))

        parts = {part: blended(pair) for part, pair in _PARTS.items()}
        if not request.gist:
            return cls(_NO_GIST, 0, parts)
        if request.detail == math.inf:
            return cls(*_GIST_ALONE, dict.fromkeys(Part, 0.0) | {Part.LACK: parts[Part.LACK]})
        return cls(blended(_INTERCEPT) + blended(_PER_THING) * len(request.wanted), blended(_GIST), parts)

    def bound(self, gist_cosines: np.ndarray) -> np.ndarray:
        """The logit of a photo that surely meets every claim."""
        return self.intercept + self.gist * gist_logits(gist_cosines)

    def cost(self, part: Part, chances: np.ndarray | float) -> np.ndarray:
        """What a claim with this probability takes from the logit."""
        return self.parts[part] * doubt(chances)


def richness(detail: float) -> float:
    return 1 - HALF_DETAIL / (HALF_DETAIL + detail)


def gist_logits(cosines: np.ndarray) -> np.ndarray:
    return LOGIT_LINE[0] * cosines + LOGIT_LINE[1]


def doubt(chances: np.ndarray | float) -> np.ndarray:
    return -np.log(np.clip(chances + LEAST_CHANCE, 0, 1))
