"""What teaching gives back: the model, and how well it knows each class."""

from collections.abc import Sequence
from dataclasses import dataclass

from phrasebox.model import Model
from phrasebox.progress import counted

LEAST_PHOTOS, LEAST_BOXES = 5, 10
"""Of a class, for its figures to mean much."""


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
    """COCO's average precision, over IoU 0.5 to 0.95."""
    ap50: float | None = None
    name_ap: float | None = None
    """Of its name alone."""
    precision: float | None = None
    """At its threshold and IoU 0.5, as are `recall` and `f1`."""
    recall: float | None = None
    f1: float | None = None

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
        remarks = ["goes by its name"] * one.goes_by_name + ["too few to tell"] * one.too_few
        rows.append(
            (one.name, f"{one.photos:,}", f"{one.boxes:,}", *figures, f"{one.threshold:.2f}", "; ".join(remarks))
        )
    return rows


def report_notes(classes: Sequence[ClassReport], photos: int) -> list[str]:
    notes = [
        f"Learned from {counted(photos, 'photo')}. The figures are from cross-validation, which also chose the "
        "thresholds, so they are a little high."
    ]
    if few := sum(one.too_few for one in classes):
        notes.append(
            f"The photos are too few to tell for {counted(few, 'class', 'classes')}: "
            f"a class needs {LEAST_BOXES} boxes on {LEAST_PHOTOS} photos."
        )
    return notes
