"""Figure 2 of the context graph paper: the same captions, grounded without their relations and with them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from phrasebox.datasets.example import Dataset
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.files import atomic_file, write_bytes
from phrasebox.model import Model
from phrasebox.values.boxes import iou

SHOWN = {"mended": 3, "broken": 1}


def draw_figure(model: Model, dataset: Dataset, out: Path) -> str:
    """Write the first captions that relations mend and break, left without and right with. Returns the counts."""
    if (out / "counts.txt").exists():
        return (out / "counts.txt").read_text()
    changes, photo_ids = [], []
    remaining = dict(SHOWN)
    for examples in dataset.by_photo():
        scene = model.encode(examples[0].photo, cache=True)
        for example in examples:
            query = model.read_caption(example.caption, [target.span for target in example.targets])
            both = [model.ground_query(scene, asked, threshold=0) for asked in (replace(query, relations=()), query)]
            size = [scene.width, scene.height] * 2
            caption_changes = [
                np.diff(
                    [
                        int(iou(np.divide(phrase.box, size), example.fractions(target.merged_xyxy)) >= 0.5)
                        for phrase in pair
                    ]
                )[0]
                for target, *pair in zip(example.targets, both[0].phrases, both[1].phrases, strict=True)
                if target.boxes_xyxy
            ]
            changes += caption_changes
            photo_ids += [example.photo_id] * len(caption_changes)
            kind = "mended" if sum(caption_changes) > 0 else "broken"
            if sum(caption_changes) and remaining[kind]:
                _save_pair([result.draw() for result in both], out / f"{kind}-{remaining[kind]}.jpg")
                remaining[kind] -= 1
    text = (
        f"Of {len(changes):,} phrases, relations mend {changes.count(1)} and break {changes.count(-1)}: "
        f"a paired gain of {mean_with_interval(changes, photo_ids)}."
    )
    write_bytes(out / "counts.txt", text.encode())
    return text


def _save_pair(pictures: list[Image.Image], path: Path) -> None:
    left, right = pictures
    pair = Image.new("RGB", (left.width + 20 + right.width, max(left.height, right.height)), "white")
    pair.paste(left, (0, 0))
    pair.paste(right, (left.width + 20, 0))
    with atomic_file(path) as file:
        pair.save(file, "JPEG", quality=90)
