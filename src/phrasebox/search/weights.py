"""One score from both kinds of evidence: SigLIP 2's for the whole text, and that of the boxes for each claim.

The score's logit is linear in SigLIP 2's logit, plus a weighted log-probability for each claim. No claim can raise it,
so the image embedding alone gives a bound, by which most photos are never checked.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.encoders.siglip import CAPTION_FITS
from phrasebox.solving.claims import Claim
from phrasebox.values.probability import Platt

HALF_DETAIL = 4
"""The detail at which a text's weights are midway between those of a bare list of things and those of a caption."""
LEAST_PROBABILITY = 0.001
"""No claim is surely false, since the detector misses things."""
# Each pair is for a `richness` of 0 and of 1. All are from scripts/fit_search.py.
_INTERCEPT = (2.04, -1.98)
_PER_THING = (0.67, 0.7)
_SIGLIP = (0.19, 0.91)
_CLAIMS = {
    Claim.PRESENCE: (0.8, 0.16),
    Claim.CLARITY: (0.34, 0.0),
    Claim.ABSENCE: (1.0, 1.0),
    Claim.LAYOUT: (1.0, 0.02),
    Claim.RELATION: (0.46, 0.0),
    Claim.COUNT: (1.0, 0.0),
}
_ONLY_NEGATIONS = 1.0  # The logit before its claims of a text that only negates.
# The intercept and slope for a text whose things the detector cannot read. The default threshold then lies at a logit
# of SigLIP 2 of -7.5. In the fitting data no absent thing came above -7.9, and no Czech caption that ranked first fell
# under -5.3.
_SIGLIP_ALONE = (0.8, 0.5)
SAME_SUBJECT = Platt(14.4, -11.5)
"""From the cosine of two photos to the probability that their largest things are of one class. From the same script."""


@dataclass(frozen=True)
class Weights:
    intercept: float
    siglip: float
    claims: Mapping[Claim, float]

    @classmethod
    def of(cls, things: int, detail: float, has_text: bool) -> "Weights":
        """For a query that wants so many things. `has_text`: it has words left for SigLIP 2."""

        def blended(pair: tuple[float, float]) -> float:
            return float(np.interp(richness(detail) if has_text else 0, (0, 1), pair))

        claims = {claim: blended(pair) for claim, pair in _CLAIMS.items()}
        if not has_text:
            return cls(_ONLY_NEGATIONS, 0, claims)
        if detail == math.inf:
            return cls(*_SIGLIP_ALONE, dict.fromkeys(Claim, 0.0) | {Claim.ABSENCE: claims[Claim.ABSENCE]})
        return cls(blended(_INTERCEPT) + blended(_PER_THING) * things, blended(_SIGLIP), claims)

    def bound(self, image_cosines: np.ndarray) -> np.ndarray:
        """The logit of a photo that surely meets every claim."""
        return self.intercept + self.siglip * CAPTION_FITS.logits(image_cosines)

    def cost(self, claim: Claim, probabilities: np.ndarray | float) -> np.ndarray:
        """What a claim with this probability takes from the logit."""
        return self.claims[claim] * surprisal(probabilities)


def richness(detail: float) -> float:
    """From 0 for a bare list of things towards 1 for a caption: where between its pair each weight lies."""
    return 1 - HALF_DETAIL / (HALF_DETAIL + detail)


def surprisal(probabilities: np.ndarray | float) -> np.ndarray:
    return -np.log(np.clip(probabilities + LEAST_PROBABILITY, 0, 1))
