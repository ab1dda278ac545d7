"""`detect` beside the peer on COCO's 80 classes: average precision and time, in one run. Run it on an idle machine.

Usage: python benchmarks/detection.py COCO_FOLDER
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peer import Peer
from speed import processor

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.labels import Record
from phrasebox.evaluation.detection import Detections, read_detections, summarise_detections
from phrasebox.values.boxes import cxcywh_to_xyxy
from phrasebox.values.instances import Instances
from phrasebox.values.probability import sigmoid


def peer_detections(peer: Peer, photo: Path, names: list[str], frame: tuple[int, int]) -> list[dict[str, Instances]]:
    """As transformers post-processes them, each region with its best class; and with every class for every region."""
    logits, boxes_cxcywh = peer.run(str(photo), names)
    scores, boxes_xyxy = sigmoid(logits), cxcywh_to_xyxy(boxes_cxcywh) * (frame * 2)
    every = {name: Instances(boxes_xyxy, column) for name, column in zip(names, scores.T, strict=True)}
    return [{name: every[name][scores.argmax(axis=1) == index] for index, name in enumerate(names)}, every]


def main(coco: Path) -> None:
    threads, dataset = os.cpu_count(), read_dataset(coco, "val")
    names = [kind.name for kind in dataset.classes]
    peer, model = Peer(threads), phrasebox.load(threads=threads, device="cpu")
    theirs, lines, times = {}, [], []
    for example, *_ in dataset.by_photo():
        start = time.perf_counter()
        theirs[example.photo_id] = peer_detections(peer, example.photo, names, example.frame)
        between = time.perf_counter()
        time.sleep(0.2)  # The peer's threads stop spinning.
        again = time.perf_counter()
        result = model.detect(example.photo, names, threshold=0)
        times.append((between - start, time.perf_counter() - again))
        lines.append(json.dumps(Record(example.photo_id, result).to_dict()))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ours.jsonl").write_text("\n".join(lines))
        ours = read_detections(Path(folder, "ours.jsonl"), dataset)

    slow, quick = map(statistics.median, np.transpose(times))
    print(f"{processor()}, {threads} threads; {len(times)} photos")
    print(f"For each photo: the peer {slow * 1000:.0f} ms, detect {quick * 1000:.0f} ms ({slow / quick:.1f}×)")
    for number, kind in enumerate(("best class of each region", "every class of each region")):
        summary = summarise_detections(
            dataset, ours, Detections(kind, {key: per_kind[number] for key, per_kind in theirs.items()})
        )
        print(f"AP {summary['ap']}; the peer, {kind}: {summary['baseline']['ap']}; gain {summary['baseline']['gain']}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
