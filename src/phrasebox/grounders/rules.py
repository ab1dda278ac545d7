"""Every weight of decoding that is set by hand."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    vote: bool = True
    worn: bool = True
    colour_evidence: bool = True
    unfamiliar: bool = True
    count_box: bool = True
    group_members: bool = True
    nested_discount: float = 0.5
    rivalry: float = 1.0
    one_class_iou: float = 0.85
    templates: tuple[str, ...] = ("{}", "a {}", "a photo of a {}")
    colour_rivalry: float = 2.0
    geometry: bool = True
    sides: bool = True
    grounder_say: float = 1.0
    count_from: int = 2
    worn_conditions: bool = False
    speck: float = 0.25
    whole: bool = True
    bare: bool = True


NO_RULES = Rules(
    False, False, False, False, False, False, 1, 0, 1, ("{}",), 0, False, False, 0, 1000, True, 0, False, False
)
