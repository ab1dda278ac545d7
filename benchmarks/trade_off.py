"""What each `--speed` costs in accuracy on full-size photos, beside the peer.

Usage: python benchmarks/trade_off.py FLICKR_FOLDER --out FOLDER. What is right and wrong is kept there, and reused.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.datasets.example import Dataset
from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders.owlvit_text import TextTower
from phrasebox.encoders.regions import regions_of
from phrasebox.evaluation.predictions import encoded_photos
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.files import write_json
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import iou

CONTENDERS = ("peer", "similarity, balanced", "graph, accurate", "graph, balanced", "graph, fast")


def judge(name: str, dataset: Dataset) -> dict[str, list]:
    """The peer's answer is its best box for the phrase. `accurate` gives the peer's boxes and scores, and is stored."""
    kind, speed = ("similarity, accurate" if name == "peer" else name).split(", ")
    model, text_tower = phrasebox.load(kind, speed=speed), TextTower(Compute(), int8=False)
    right, photo_ids = [], []
    for examples, scene in encoded_photos(model, dataset):
        for example in examples:
            if not (targets := [target for target in example.targets if target.boxes_xyxy]):
                continue
            if name == "peer":
                vectors = text_tower.encode([example.caption[slice(*target.span)] for target in targets])
                pixels_xyxy = scene.region_boxes[regions_of(scene).logits(vectors).argmax(axis=1)]
            else:
                result = model.ground(scene, example.caption, spans=[one.span for one in example.targets], threshold=0)
                pairs = zip(example.targets, result.phrases, strict=True)
                pixels_xyxy = np.array([phrase.box for target, phrase in pairs if target.boxes_xyxy])
            boxes_xyxy = pixels_xyxy / ([scene.width, scene.height] * 2)
            right += (iou(boxes_xyxy, example.fractions([target.merged_xyxy for target in targets])) >= 0.5).tolist()
            photo_ids += [example.photo_id] * len(targets)
    return {"right": right, "photo_ids": photo_ids}


def judged(name: str, dataset: Dataset, out: Path) -> dict[str, list]:
    if not (path := out / f"{name}.json").exists():
        write_json(path, judge(name, dataset))
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.flickr, "sharp")
    marks = {name: judged(name, dataset, arguments.out) for name in CONTENDERS}
    right, ids = {name: np.array(marked["right"], int) for name, marked in marks.items()}, marks["peer"]["photo_ids"]
    print("| | Accuracy | Paired gain over the peer | Over `accurate` |\n|---|---|---|---|")
    for name, is_right in right.items():
        cells = (mean_with_interval(is_right - other, ids) for other in (0, right["peer"], right["graph, accurate"]))
        print(f"| {name} | {' | '.join(str(cell) if cell.low < cell.high else '' for cell in cells)} |")


if __name__ == "__main__":
    main()
