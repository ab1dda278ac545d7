"""What teaching gives back: the model, and how well it knows each class, also as a table and a model card."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from phrasebox.grounding.similarity import Similarity
from phrasebox.model import Model
from phrasebox.progress import counted
from phrasebox.runtime.hub import DINOV2, OWLVIT

LEAST_PHOTOS, LEAST_BOXES = 5, 10
"""Of a class, for its figures to mean much."""
_CARD = """# Taught classes

Made by `phrasebox teach`. Use it with `phrasebox detect PHOTO --model FOLDER`.

- Encoders, which are downloaded and are not in this folder: `{regions}` and `{detail}`, both Apache-2.0.
- Started from: {start}
- The terms of the photos that it learned from apply to it. It keeps their boxes, names and some features.

{notes}

{table}
"""
_PLAIN_START = "`similarity`. To detect, it uses nothing that was trained on research-only data."
_OTHER_START = "`{}`, which still scores the classes' names, and whose terms apply too."


@dataclass(frozen=True, kw_only=True)
class ClassReport:
    """Its figures are shares from 0 to 1, from cross-validation by photo. One that cannot be measured is None."""

    name: str
    boxes: int
    photos: int
    """That hold it."""
    threshold: float
    goes_by_name: bool
    """What was learned did no better than its name, so only its threshold has changed."""
    ap: float | None = None
    """COCO's average precision, over IoU 0.5 to 0.95. It gains no more on `name_ap` than held-out photos do."""
    ap50: float | None = None
    name_ap: float | None = None
    """Of its name alone."""
    precision: float | None = None
    """At its threshold and IoU 0.5, as are `recall` and `f1`."""
    recall: float | None = None
    f1: float | None = None
    is_gain_unclear: bool = False
    """Its gain on its name is under two standard errors, so other photos may not show one."""

    @property
    def too_few(self) -> bool:
        """There are too few photos or boxes to tell how well it is known."""
        return self.photos < LEAST_PHOTOS or self.boxes < LEAST_BOXES


@dataclass(frozen=True)
class Lesson:
    """From `phrasebox.teach`."""

    model: Model
    photos: int
    classes: tuple[ClassReport, ...]


def report_rows(classes: Sequence[ClassReport]) -> list[tuple[str, ...]]:
    header = ("class", "photos", "boxes", "AP of name", "AP", "AP50", "precision", "recall", "F1", "threshold", "")
    rows: list[tuple[str, ...]] = [header]
    for one in classes:
        shares = (one.name_ap, one.ap, one.ap50, one.precision, one.recall, one.f1)
        figures = ["-" if share is None else f"{100 * share:.1f}" for share in shares]
        remarks = ["goes by its name"] * one.goes_by_name + ["no clear gain"] * one.is_gain_unclear
        remarks += ["too few to tell"] * one.too_few
        rows.append(
            (one.name, f"{one.photos:,}", f"{one.boxes:,}", *figures, f"{one.threshold:.2f}", "; ".join(remarks))
        )
    return rows


def report_notes(classes: Sequence[ClassReport], photos: int) -> list[str]:
    notes = [
        f"Learned from {counted(photos, 'photo')}. The figures are from cross-validation. It also chose the "
        "thresholds, so precision, recall and F1 are a little high."
    ]
    if few := sum(one.too_few for one in classes):
        notes.append(
            f"The photos are too few to tell for {counted(few, 'class', 'classes')}: "
            f"a class needs {LEAST_BOXES} boxes on {LEAST_PHOTOS} photos."
        )
    return notes


def card(start: str, classes: Sequence[ClassReport], photos: int) -> str:
    heading, *rows = report_rows(classes)
    lines = [heading, ["---"] * len(heading), *([_escaped(name), *figures] for name, *figures in rows)]
    return _CARD.format(
        regions=OWLVIT.name,
        detail=DINOV2.name,
        start=_PLAIN_START if start == Similarity.name else _OTHER_START.format(start),
        notes=" ".join(report_notes(classes, photos)),
        table="\n".join(f"| {' | '.join(cells)} |" for cells in lines),
    )


def _escaped(name: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!]", r"\\\g<0>", " ".join(name.split()))
