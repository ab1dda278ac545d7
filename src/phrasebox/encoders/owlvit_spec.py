"""All the figures that are particular to OWL-ViT B/32: its sizes, its speeds and the calibration of its logits."""

from typing import NamedTuple

from phrasebox.values.probability import Platt

PATCH = 32
"""In pixels."""
CANVAS = 24
"""The patches along each side of the input that it was trained on."""
FEATURE_WIDTH, TEXT_WIDTH = 768, 512


class Speed(NamedTuple):
    grids: tuple[tuple[int, int], ...]
    """Patches along the photo's long and short side. A photo is stretched to the nearest of these shapes."""
    int8: bool


BY_SPEED = {
    "accurate": Speed(((24, 24),), int8=False),
    "balanced": Speed(((24, 18),), int8=True),
    "fast": Speed(((12, 8), (11, 9), (10, 10)), int8=True),
}

# scripts/calibrate_zero_shot.py fits these. Blurring's threshold and stored class heads depend on the third.
# Each turns a logit into the probability that...
PHRASE_PRESENT = Platt(1.457, 5.2562)  # a caption's phrase is in the photo, from its best region's logit;
PHRASE_BOX_RIGHT = Platt(0.426, 2.1572)  # that region is the phrase's box;
INSTANCE_RIGHT = Platt(1.89, 2.51)  # a region that NMS keeps is an instance of a class.
PERSON_RIGHT = (1.26, 0.26, 0.74)
"""The third for people, whom it underrates: the weights of `ZeroShotScorer.person_features`."""
THING_SEEN = Platt(3, 9.6)
"""That a region shows a thing. It is set by hand, to give a half at -3.2, near where PHRASE_PRESENT does."""
