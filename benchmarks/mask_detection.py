"""Box AP and mask AP of `detect` on COCO, and whether a mask's extent would be a better box than the model's.

Usage: python benchmarks/mask_detection.py COCO_FOLDER --out FOLDER. Each photo's result is kept there, and reused.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.detection import Detections, detect_dataset, read_detections, summarise_detections
from phrasebox.files import write_json


def detected(dataset: Dataset, out: Path) -> list[dict]:
    """The instances that have a mask, which are the 100 best of each photo, as COCO's results with an `extent`."""
    model, rows = phrasebox.load(), []
    for example in dataset.examples:
        if not (path := out / f"{example.image_id}.json").exists():
            (record,) = detect_dataset(model, replace(dataset, examples=(example,)), masks=True).records
            found = [
                {"image_id": example.image_id, "category_id": phrase.class_id, "score": one.score, "box": one.box}
                | {"segmentation": mask.to_dict(), "extent": mask.extent if mask.area else one.box}
                for phrase in record.result.phrases
                for one in phrase.instances
                if (mask := one.compact_mask)
            ]
            write_json(path, found)
        rows += json.loads(path.read_text())
    return rows


def moved(rows: list[dict], share: float, dataset: Dataset, path: Path) -> Detections:
    """With each box taken that share of the way to its mask's extent."""
    boxes_xyxy = np.array([(1 - share) * np.array(row["box"]) + share * np.array(row["extent"]) for row in rows])
    boxes_xywh = np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]]).tolist()
    write_json(path, [row | {"bbox": box} for row, box in zip(rows, boxes_xywh, strict=True)])
    return read_detections(path, dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.coco, "val")
    rows = detected(dataset, arguments.out)
    as_found = moved(rows, 0, dataset, arguments.out / "results.json")
    summary = summarise_detections(dataset, as_found, None)
    print("| | AP | At IoU 0.5 | At IoU 0.75 |\n|---|---|---|---|")
    for name, prefix in (("Boxes", ""), ("Masks", "mask_")):
        print(f"| {name} | {' | '.join(str(summary[prefix + key]) for key in ('ap', 'ap50', 'ap75'))} |")
    for name, share in (("the mask's extent", 1), ("halfway to it", 0.5)):
        summary = summarise_detections(dataset, moved(rows, share, dataset, arguments.out / "moved.json"), as_found)
        print(f"Box AP of {name}: {summary['ap']}; paired gain {summary['baseline']['gain']}")


if __name__ == "__main__":
    main()
