"""One score from both kinds of evidence: SigLIP 2's for the whole text, and that of the boxes for each claim.

The score's logit is a line in SigLIP 2's logit, plus a weighted log-probability for each claim. No claim can raise it,
so a photo's gist alone gives a bound, by which most photos are never checked.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.search.checks import Part
from phrasebox.vision.siglip import LOGIT_LINE

HALF_DETAIL = 4
"""The detail at which a text's weights are midway between those of a bare list of things and those of a caption."""
LEAST_CHANCE = 0.002
"""No claim is surely false, since the detector misses things."""
# Each pair is for a text without detail, and for one of nothing else. Set by hand, until fitted.
_INTERCEPT = (3.0, 1.0)
_GIST = (0.3, 1.0)
_NO_GIST = 1.0  # The logit before its claims of a text that only denies.
_PARTS = {
    Part.THING: (1.5, 0.2),
    Part.LACK: (1.5, 1.5),
    Part.LAYOUT: (1.0, 0.3),
    Part.RELATION: (1.0, 0.2),
    Part.COUNT: (1.5, 0.2),
}


@dataclass(frozen=True)
class Weights:
    intercept: float
    gist: float
    parts: Mapping[Part, float]

    @classmethod
    def of(cls, detail: float, has_gist: bool) -> "Weights":
        def blended(pair: tuple[float, float]) -> float:
            return float(np.interp(richness(detail) if has_gist else 0, (0, 1), pair))

        parts = {part: blended(pair) for part, pair in _PARTS.items()}
        return cls(blended(_INTERCEPT), blended(_GIST), parts) if has_gist else cls(_NO_GIST, 0, parts)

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
