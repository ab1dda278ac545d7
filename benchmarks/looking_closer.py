"""What `detect` gains from each speed, from tiles or from another detector, on COCO's val split.

Usage: python benchmarks/looking_closer.py COCO [--speed NAME] [--tile] [--detector NAME] [--every N] [--time]

The figures are pycocotools'. A count is exact if a class that the photo has gets just its number of boxes by default.
With a detector, its network's outputs also go through transformers' own post-processing. `--time` encodes each photo
anew, and measures nothing else. Without a detector only the public interface is used, so it runs on any release.
"""

import argparse
import io
import statistics
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import phrasebox


def row(image_id: int, category_id: int, box_xyxy: list[float], score: float) -> dict:
    left, top, right, bottom = box_xyxy
    return {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [left, top, right - left, bottom - top],
        "score": score,
    }


def figures(truth: COCO, rows: list[dict], image_ids: list[int]) -> str:
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(truth, truth.loadRes(rows), "bbox")
        evaluation.params.imgIds = image_ids
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return "AP {:.1f}; small {:.1f}, medium {:.1f}, large {:.1f}".format(*100 * evaluation.stats[[0, 3, 4, 5]])


class Peer:
    """Keeps the outputs of a fixed-class detector's last run."""

    def __init__(self, model: phrasebox.Model, ids: dict[str, int]) -> None:
        self.detector, self.ids, self.rows = model.detector.run._detector, ids, []  # noqa: SLF001
        self.detector.network.register_forward_hook(lambda _, __, outputs: setattr(self, "outputs", outputs))

    def add(self, image: dict) -> None:
        size, names = [(image["height"], image["width"])], self.detector.network.config.id2label
        (found,) = self.detector.processor.post_process_object_detection(self.outputs, threshold=0, target_sizes=size)
        for box_xyxy, score, label in zip(*(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True):
            if names[label] in self.ids:
                self.rows.append(row(image["id"], self.ids[names[label]], box_xyxy, score))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("coco", type=Path)
    parser.add_argument("--speed", default="balanced")
    parser.add_argument("--detector")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--tile", action="store_true")
    parser.add_argument("--time", action="store_true")
    given = parser.parse_args()
    with redirect_stdout(io.StringIO()):
        truth = COCO(given.coco / "annotations/instances_val2017.json")
    truth.dataset.setdefault("info", {})
    ids, image_ids = {one["name"]: one["id"] for one in truth.cats.values()}, sorted(truth.imgs)[:: given.every]
    paths = [given.coco / "val2017" / truth.imgs[image_id]["file_name"] for image_id in image_ids]
    detector = {"detector": given.detector} if given.detector else {}
    model = phrasebox.load(speed=given.speed, threads=given.threads, **detector)
    if given.time:
        times = []
        for path in paths:
            start = time.perf_counter()
            model.detect(path, list(ids), tile=given.tile)
            times.append(time.perf_counter() - start)
        print(f"{len(paths)} photos: median {1000 * statistics.median(times):.0f} ms")
        return

    peer, rows, is_exact = Peer(model, ids) if detector else None, [], []
    for image_id, path in zip(image_ids, paths, strict=True):
        scene, counts = model.encode(path, cache=True), Counter(one["category_id"] for one in truth.imgToAnns[image_id])
        for phrase in model.detect(scene, ids, threshold=0, tile=given.tile).phrases:
            rows += [row(image_id, phrase.class_id, one.box, one.score) for one in phrase.instances]
        by_default = model.detect(scene, ids, tile=given.tile).phrases
        is_exact += [len(one.instances) == counts[one.class_id] for one in by_default if counts[one.class_id]]
        if peer:
            peer.add(truth.imgs[image_id])
    print(f"{len(paths)} photos: {figures(truth, rows, image_ids)}; exact counts {100 * statistics.mean(is_exact):.1f}")
    if peer:
        print(f"In transformers: {figures(truth, peer.rows, image_ids)}")


if __name__ == "__main__":
    main()
