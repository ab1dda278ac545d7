"""Whether `graph` still finds things that its training data hardly names: COCO's classes, beside `similarity`.

Each class that a photo holds is asked for by name, and is found if the box fits any of its instances.
Usage: python benchmarks/open_vocabulary.py COCO_FOLDER
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.values.boxes import iou

ABSENT_PER_PHOTO = 4


def photos(coco: Path) -> Iterator[tuple[Path, dict[str, np.ndarray], list[str]]]:
    """Each photo, the boxes of its classes as fractions, and some classes that it lacks. People are left out."""
    rng = np.random.default_rng(0)
    for split in ("train2017", "val2017"):
        content = json.loads((coco / f"annotations/instances_{split}.json").read_text())
        names = {category["id"]: category["name"] for category in content["categories"] if category["name"] != "person"}
        boxes: dict[int, dict[str, list]] = defaultdict(lambda: defaultdict(list))
        for thing in content["annotations"]:
            if thing["category_id"] in names:
                left, top, width, height = thing["bbox"]
                boxes[thing["image_id"]][names[thing["category_id"]]].append([left, top, left + width, top + height])
        for image in content["images"]:
            present = {
                name: np.divide(found, [image["width"], image["height"]] * 2)
                for name, found in boxes[image["id"]].items()
            }
            lacking = [str(name) for name in rng.permutation(sorted(set(names.values()) - present.keys()))]
            yield coco / split / image["file_name"], present, lacking[:ABSENT_PER_PHOTO]


def main(coco: Path, model: str = "graph") -> None:
    results = {}
    for name in ("similarity", model):
        loaded = phrasebox.load(name)
        found, kept, rejected = [], [], []
        for path, present, lacking in photos(coco):
            scene = loaded.encode(path, cache=True)
            for thing in [*present, *lacking]:
                caption = f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"
                (phrase,) = loaded.ground(scene, caption, spans=[(0, len(caption))], top_k=1).phrases
                if thing in present:
                    box = np.divide(phrase.candidates[0].box, [scene.width, scene.height] * 2)
                    found.append((int(iou(box, present[thing]).max() >= 0.5), path.name))
                    kept.append((phrase.box is not None, path.name))
                else:
                    rejected.append((phrase.box is None, path.name))
        results[name] = found
        figures = [mean_with_interval(*zip(*cases, strict=True)) for cases in (found, kept, rejected)]
        print("{}: found {}; present kept {}; absent rejected {}".format(name, *figures))
    (before, photo_ids), (after, _) = (zip(*results[name], strict=True) for name in results)
    print(f"Paired gain on {len(before):,} phrases: {mean_with_interval(np.subtract(after, before), photo_ids)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
