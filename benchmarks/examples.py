"""What one example box finds. Each part can be run alone.

Usage: python benchmarks/examples.py SAMPLES [--model NAME] [--threads N] [own] [trays] [names]

SAMPLES holds coco-more/ and domains/. The example is one of its class's boxes at random, however small or hidden.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from teaching import SETS, domain, precisions, recalls_and_f1s

import phrasebox
from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.average_precision import Matches, match_class
from phrasebox.training.examples.trays import HELD_OUT_SHAPES, SHAPES, draw_tray
from phrasebox.values.grounding import as_instances

LEAST_THINGS, TRAYS = 4, 100


class Shown(NamedTuple):
    photo: Example
    category: phrasebox.ObjectClass
    box_xyxy: np.ndarray
    """In pixels."""


def crowded(data: Dataset, model: phrasebox.Model) -> Iterator[tuple[Shown, phrasebox.Scene]]:
    """Each class of which a photo has four or more."""
    rng, by_id = np.random.default_rng(0), {category.id: category for category in data.classes}
    for photo in data.examples:
        for target in (target for target in photo.targets if len(target.boxes_xyxy) >= LEAST_THINGS):
            scene, boxes_xyxy = model.encode(photo.photo, cache=True), photo.fractions(target.boxes_xyxy).clip(0, 1)
            boxes_xyxy = boxes_xyxy * ((scene.width, scene.height) * 2)
            boxes_xyxy = boxes_xyxy[(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2] > 2).all(axis=1)]
            yield Shown(photo, by_id[target.class_id], rng.choice(boxes_xyxy)), scene


def found(
    model: phrasebox.Model, scene: phrasebox.Scene, asked: phrasebox.ObjectClass, on: Shown, threshold: float | None
) -> Matches:
    try:
        instances = model.detect(scene, [asked], threshold=threshold).phrases[0].instances
    except phrasebox.PhraseboxError:  # It sees no thing at the example.
        instances = ()
    in_frame = as_instances(instances).scaled(*np.divide(on.photo.frame, (scene.width, scene.height)))
    return match_class(on.category, [on.photo], [{on.category.name.lower(): in_frame}])


def f1s(each: list[Matches]) -> str:
    right, wrong, things = np.sum([(one.right[0].sum(), one.wrong[0].sum(), one.things.sum()) for one in each], axis=0)
    pooled = f"F1 {200 * right / (right + wrong + things):.1f} at recall {100 * right / things:.1f}"
    return f"{len(each)} examples: {pooled}; the mean of their own F1s {recalls_and_f1s(each)[1].mean():.1f}"


def own(samples: Path, model: phrasebox.Model) -> None:
    """In the example's own photo, with a name that says nothing. The example is one of the things to find."""
    sets = {
        "coco-more": [read_dataset(samples / "coco-more", "val")],
        "domains": [domain(samples, n, "val") for n in SETS],
    }
    every = []
    for name, datasets in sets.items():
        each = [
            found(model, scene, phrasebox.ObjectClass("thing", examples=[(scene, shown.box_xyxy)]), shown, None)
            for data in datasets
            for shown, scene in crowded(data, model)
        ]
        every += each
        print(f"{name}, {f1s(each)}", flush=True)
    print(f"Both, {f1s(every)}")


def trays(samples: Path, model: phrasebox.Model) -> None:
    is_right = defaultdict(list)
    for seed in range(TRAYS):
        is_new = seed % 8 < 4
        tray = draw_tray(seed, shapes=HELD_OUT_SHAPES if is_new else SHAPES)
        scene = model.encode(tray.photo, cache=True)
        (parts,) = model.detect(scene, [phrasebox.ObjectClass("part", examples=[(scene, tray.boxes_xyxy[0])])]).phrases
        for group in ("all", f"the others differ in {tray.differs_in}", f"shapes {'not ' * is_new}trained on"):
            is_right[group].append(abs(len(parts.instances) / len(tray.boxes_xyxy) - 1) <= 0.1)
    for group, each in sorted(is_right.items()):
        print(f"Trays counted within 10%, {group}: {sum(each)} of {len(each)}", flush=True)


def names(samples: Path, model: phrasebox.Model) -> None:
    """A good name alone, and with an example from the photo before that has the class."""
    earlier, each, has_box, data = {}, defaultdict(list), [], read_dataset(samples / "coco-more", "val")
    ids = {category.name: category.id for category in data.classes}
    for shown, scene in crowded(data, model):
        if example := earlier.get(name := shown.category.name):
            asked = {"the name": (name, []), "the example": ("thing", [example]), "both": (name, [example])}
            for label, (said, examples) in asked.items():
                category = phrasebox.ObjectClass(said, examples=examples)
                each[label].append([found(model, scene, category, shown, threshold) for threshold in (None, 0)])
        present = {target.class_id for target in shown.photo.targets if target.boxes_xyxy}
        for example in [example for other, example in earlier.items() if ids[other] not in present][-2:]:
            absent = model.detect(scene, [phrasebox.ObjectClass("thing", examples=[example])]).phrases[0]
            has_box.append(bool(absent.instances))
        earlier.pop(name, None)  # The latest come last.
        earlier[name] = (scene, shown.box_xyxy)
    print(f"An example of a class that a photo lacks gets a box there in {100 * np.mean(has_box):.1f}%")
    for label, pairs in each.items():
        by_default, ranked = map(list, zip(*pairs, strict=True))
        print(f"From {label}, {f1s(by_default)}, and of their APs {precisions(ranked).mean():.1f}")


def main() -> None:
    parts = {part.__name__: part for part in (own, trays, names)}
    parser = argparse.ArgumentParser()
    parser.add_argument("samples", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="graph")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_intermixed_args()
    model = phrasebox.load(arguments.model, threads=arguments.threads)
    for name in arguments.parts:
        parts[name](arguments.samples, model)


if __name__ == "__main__":
    main()
