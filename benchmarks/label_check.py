"""Does `review` sort a data set's faults to the front? python benchmarks/label_check.py SAMPLES [SET...] [--seeds N]

A tenth of the boxes are deleted, and another tenth get another class, each at random. The figure is the share of
those faults in the first fifth of the sorted photos. Where photos have many boxes the faults are spread over most of
them, so the best possible order is printed too, and the order by number of boxes, which needs no model.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.review.checking import check_labels
from phrasebox.review.jobs import Job, Steps
from phrasebox.review.project import open_project
from phrasebox.review.suggester import Suggester
from phrasebox.values.boxes import iou

DOMAINS = ("aquarium", "blood", "chess", "pothole", "safety")


def files_of(samples, name):
    if name in DOMAINS:
        return samples / "domains" / name / "annotations/val.json", samples / "domains" / name / "images"
    return samples / name / "annotations/instances_val2017.json", samples / name / "val2017"


def corrupted(coco, seed):
    """The data set with its faults, and the annotations that they struck. With one class there are only deletions."""
    rng, boxes = np.random.default_rng(seed), [one for one in coco["annotations"] if not one.get("iscrowd")]
    class_ids, count = sorted({one["category_id"] for one in boxes}), len(boxes) // 10
    chosen = [boxes[place] for place in rng.permutation(len(boxes))[: count * min(len(class_ids), 2)]]
    changed = {one["id"]: None for one in chosen[:count]} | {
        one["id"]: one | {"category_id": int(rng.choice([other for other in class_ids if other != one["category_id"]]))}
        for one in chosen[count:]
    }
    kept = filter(None, (changed.get(one["id"], one) for one in coco["annotations"]))
    return coco | {"annotations": list(kept)}, chosen


def measure(model, annotations, photos, seed):
    coco, faults = corrupted(json.loads(annotations.read_text()), seed)
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch) / "labels.json").write_text(json.dumps(coco))
        with open_project(source, Path(scratch) / "project", photos) as project:
            check_labels(Suggester(project, model), Steps(Job(1, "check")))
            records = [project.photos.record(photo_id) for photo_id in project.photos.ids(order="disagreement")]
    image_ids = {one["file_name"]: one["id"] for one in coco["images"]}
    counts = Counter(one["image_id"] for one in faults)
    in_order = np.array([counts[image_ids[record.name]] for record in records])
    by_boxes = in_order[sorted(range(len(records)), key=lambda n: (-len(records[n].decisions.boxes), records[n].name))]
    orders = {"sorted": in_order, "best possible": np.sort(in_order)[::-1], "by boxes": by_boxes}
    shares = {name: order[: round(len(records) / 5)].sum() / len(faults) for name, order in orders.items()}

    marks_on_faults, faults_marked = [], 0
    for record in records:
        struck = np.reshape([one["bbox"] for one in faults if one["image_id"] == image_ids[record.name]], (-1, 4))
        struck_xyxy = np.hstack([struck[:, :2], struck[:, :2] + struck[:, 2:]])
        is_on = iou(np.reshape([one.box for one in record.disagreements], (-1, 1, 4)), struck_xyxy) > 0.5
        marks_on_faults += is_on.any(axis=1).tolist()
        faults_marked += is_on.any(axis=0).sum()
    return shares | {"faults marked": faults_marked / len(faults), "marks on faults": np.mean(marks_on_faults or 0)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("sets", nargs="*", default=[*DOMAINS, "coco"])
    parser.add_argument("--seeds", type=int, default=3)
    options, model = parser.parse_args(), phrasebox.load()
    for name in options.sets:
        runs = [measure(model, *files_of(options.samples, name), seed) for seed in range(options.seeds)]
        means = ", ".join(f"{key} {np.mean([run[key] for run in runs]):.0%}" for key in runs[0])
        print(f"{name}: {means}; sorted by seed", *(f"{run['sorted']:.0%}" for run in runs), flush=True)


if __name__ == "__main__":
    main()
