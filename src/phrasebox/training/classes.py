"""The classes of detection data, for `train graph`. They are learned as `phrasebox teach` learns them."""

from collections.abc import Sequence
from pathlib import Path

from phrasebox.datasets.example import Dataset
from phrasebox.evaluation.detection import detect_dataset, summarise_detections
from phrasebox.loading import DEFAULT_MODEL, open_model
from phrasebox.progress import log
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.teaching.job import teach_labelled
from phrasebox.teaching.labelled import from_dataset, joined
from phrasebox.training.checkpoint import on_first_process


def teach_classes(
    train: Sequence[Dataset], val: Dataset, out: Path, start: ModelFolder | None, compute: Compute
) -> list[str]:
    """Write what is learned to `out`, a folder in the new model's, and return its figures on val in words."""
    with on_first_process() as is_first:
        if not is_first:
            return []
        log.info("To learn classes alone, `phrasebox teach` is quicker and uses every photo")
        model = open_model(start.path if start else DEFAULT_MODEL, "balanced", compute)
        taught = teach_labelled(joined(list(map(from_dataset, train))), out, model, is_part=True).model
        if not val.classes:
            return []
        summary = summarise_detections(val, detect_dataset(taught, val), detect_dataset(model, val))
        before, after = summary["baseline"]["ap"].value, summary["ap"].value
        return [f"Detection, average precision: {before:.1f} before, {after:.1f} after"]
