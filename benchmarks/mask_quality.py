"""The IoU of masks from COCO's true boxes with its polygons, for each `--speed` and for transformers' SAM 2.1.

Usage: python benchmarks/mask_quality.py COCO_FOLDER --out FOLDER. Each photo's IoUs are kept there, and reused.
"""

import argparse
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO

import phrasebox
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.files import write_json
from phrasebox.runtime.session import Compute

CONTENDERS = ("peer", "accurate", "balanced", "fast")
SMALL_AREA = 32**2


@cache
def segmenter(name: str) -> Callable[[Path, np.ndarray], np.ndarray]:
    if name != "peer":
        return phrasebox.load(speed=name).segment
    from mask_peer import MaskPeer

    return MaskPeer(Compute.choose().threads or os.cpu_count()).segment


def overlaps(name: str, coco: COCO, photo: Path, things: list[dict], out: Path) -> list[float]:
    if not (path := out / name / f"{photo.stem}.json").exists():
        corners, sides = np.hsplit(np.array([thing["bbox"] for thing in things]), 2)
        masks = segmenter(name)(photo, np.hstack([corners, corners + sides]))
        truth = np.array([coco.annToMask(thing) > 0 for thing in things])
        write_json(path, ((masks & truth).sum(axis=(1, 2)) / (masks | truth).sum(axis=(1, 2)).clip(1)).tolist())
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=CONTENDERS[1:], default=CONTENDERS[1:])
    arguments = parser.parse_args()
    coco = COCO(arguments.coco / "annotations/instances_val2017.json")
    photos = {
        arguments.coco / "val2017" / image["file_name"]: things
        for image in coco.imgs.values()
        if (things := coco.loadAnns(coco.getAnnIds(image["id"], iscrowd=False)))
    }
    ids = np.array([photo.stem for photo, things in photos.items() for _ in things])
    is_small = np.array([thing["area"] < SMALL_AREA for things in photos.values() for thing in things])
    print(f"| | All {len(ids)} things | {is_small.sum()} small ones | The others | Paired gain over the peer |")
    print("|---|---|---|---|---|")
    ious = {}
    for name in ("peer", *arguments.only):
        ious[name] = np.concatenate([overlaps(name, coco, *pair, arguments.out) for pair in photos.items()])
        parts = (f"{100 * ious[name][part].mean():.1f}" for part in (is_small, ~is_small))
        gain = mean_with_interval(ious[name] - ious["peer"], ids) if name != "peer" else ""
        print(f"| {name} | {mean_with_interval(ious[name], ids)} | {' | '.join(parts)} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
