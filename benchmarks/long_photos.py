"""COCO's val photos side by side in fours, against the same photos one at a time.

Usage: python benchmarks/long_photos.py COCO [SPEED] [THREADS]
"""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from looking_closer import figures, row
from PIL import Image
from pycocotools.coco import COCO

import phrasebox

PHOTOS, IN_A_ROW, HEIGHT = 120, 4, 480


def main(coco: Path, speed: str = "balanced", threads: str = "") -> None:
    with redirect_stdout(io.StringIO()):
        truth = COCO(coco / "annotations/instances_val2017.json")
    truth.dataset.setdefault("info", {})
    model = phrasebox.load(speed=speed, threads=int(threads or 0) or None)
    ids = {one["name"]: one["id"] for one in truth.cats.values()}
    image_ids = sorted(truth.imgs)[:PHOTOS]
    for count in (1, IN_A_ROW):
        rows = []
        for group in np.reshape(image_ids, (-1, count)).tolist():
            photos = [Image.open(coco / "val2017" / truth.imgs[one]["file_name"]).convert("RGB") for one in group]
            scaled = [photo.resize((round(photo.width * HEIGHT / photo.height), HEIGHT)) for photo in photos]
            lefts = np.cumsum([0, *(photo.width for photo in scaled)])
            for phrase in model.detect(model.encode(np.hstack(scaled), cache=True), ids, threshold=0).phrases:
                for one in phrase.instances:
                    place = min(np.searchsorted(lefts, np.mean(one.box[::2]), side="right"), count) - 1
                    box_xyxy = np.subtract(one.box, [lefts[place], 0] * 2) * photos[place].height / HEIGHT
                    rows.append(row(group[place], phrase.class_id, box_xyxy.tolist(), one.score))
        print(f"{count} in a row: {figures(truth, rows, image_ids)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
