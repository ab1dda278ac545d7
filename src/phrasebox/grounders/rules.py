"""The hand-set rules of decoding, each with the measurement that keeps it.

benchmarks/ablations.py turns each off in turn, and docs/results.md has its table. Some change nothing in the
default model, whose judges do their work, and stay for the models of version 0.1, which were fitted with them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    # In `ground`.
    detector_for_rare_nouns: bool = True
    """The gate may give a single thing the detector's box. Kept for lone names that training left out."""
    colour_weight: float = 3.0
    """Favours the wearer where "a green jacket" is seen in one place only. Kept for models without the appraiser."""
    places: bool = True
    """Places and ordinals are geometry over all the things of a kind. Kept by "ordinals" and "places"."""
    sides: bool = True
    """So are "left of", "right of", "above" and "below". Kept by "relations"."""
    counted_from: float = 3
    """From this stated number on, the things come from the census. Kept by "stated counts"."""
    grounder_say: float = 1.0
    """The power of the grounder's own score when geometry picks one thing. Kept by RefCOCO."""
    speck: float = 0.5
    """A thing under this share of the usual area counts less in an order. Kept by "ordinals in photos"."""
    one_box_each: bool = True
    """Two things that the text tells apart do not share a box. Kept by "two things, one box"."""

    # In `detect`.
    rivalry: float = 1.0
    """What a class's logit loses for each unit by which another class's is higher. Kept for the class heads of 0.1."""
    nested_discount: float = 0.5
    """What is left of the score of a box inside or around a better one. Kept for those heads, and for tiles."""
    whole_subjects: bool = True
    """A subject that is denied something must be a whole thing, and no part of one. Kept by "exclusion"."""

    # In both.
    templates: tuple[str, ...] = ("{}", "a {}", "a photo of a {}")
    """The mean of these finds more than a bare noun does. Kept by COCO's AP."""
    colour_rivalry: float = 2.0
    """The detector scores any vest well for "yellow vest", so other colours compete. Kept for `similarity`."""
    proof_of_lack: bool = True
    """A helmet is lacking only where hair is seen. Kept by "lacks, no wearer boxed"."""


NO_RULES = Rules(
    detector_for_rare_nouns=False,
    colour_weight=0,
    places=False,
    sides=False,
    counted_from=float("inf"),
    grounder_say=0,
    speck=0,
    one_box_each=False,
    rivalry=0,
    nested_discount=1,
    whole_subjects=False,
    templates=("{}",),
    colour_rivalry=0,
    proof_of_lack=False,
)
"""For a model of the context graph paper's own design, and for that paper's tables."""
