"""What examples and `teach` achieve, and what they cost. Each part can be run alone.

Usage: python benchmarks/teaching.py SAMPLES [--model NAME] [accuracy] [known] [safety] [choice] [speed] [scale]

SAMPLES holds domains/SET/{images,annotations/{train10,train50,val}.json}, and for `known` and `scale` COCO data in
coco-more/. Encoded photos go to the scene store, so a second run is quicker.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.labels import Labels, Record
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.evaluation.average_precision import Matches, match_class
from phrasebox.labelling.selection import least_certain
from phrasebox.teaching.job import teach_labelled
from phrasebox.teaching.labelled import from_dataset
from phrasebox.values.grounding import as_instances
from phrasebox.values.photo import open_photo

SETS = ("blood", "chess", "safety", "aquarium", "pothole")
DRAWS = 3


def domain(samples: Path, name: str, split: str) -> Dataset:
    folder = samples / "domains" / name
    return read_dataset(folder / "annotations" / f"{split}.json", None, folder / "images")


def taught(model: phrasebox.Model, data: Dataset, examples: Sequence[Example] = ()) -> phrasebox.Model:
    with tempfile.TemporaryDirectory() as out:
        labelled = from_dataset(replace(data, examples=tuple(examples or data.examples)))
        return teach_labelled(labelled, Path(out), model).model


def matches(
    model: phrasebox.Model, val: Dataset, classes: Sequence | None, threshold: float | None = 0
) -> list[Matches]:
    """For each of val's classes. Without a threshold, at the model's own."""
    found = []
    for example in val.examples:
        result = model.detect(model.encode(example.photo, cache=True), classes, threshold=threshold)
        scale = np.divide(example.frame, (result.width, result.height))
        found.append({phrase.text.lower(): as_instances(phrase.instances).scaled(*scale) for phrase in result.phrases})
    return [match_class(kind, val.examples, found) for kind in val.classes]


def precisions(of_classes: Sequence[Matches]) -> np.ndarray:
    """(classes, 10), in percent."""
    return 100 * np.array([one.precisions(np.ones(len(one.things))) for one in of_classes])


def mean_ap(model: phrasebox.Model, val: Dataset, classes: Sequence | None = None) -> float:
    return float(np.nanmean(precisions(matches(model, val, classes or val.classes))))


def recalls_and_f1s(of_classes: Sequence[Matches]) -> np.ndarray:
    right, wrong, things = np.array(
        [(one.right[0].sum(), one.wrong[0].sum(), one.things.sum()) for one in of_classes]
    ).T
    return 100 * np.array([right / things, 2 * right / (right + wrong + things)])


def with_examples(model: phrasebox.Model, data: Dataset, seed: int) -> list[phrasebox.ObjectClass]:
    """Three boxes of each class, at random."""
    rng, classes = np.random.default_rng(seed), []
    scenes = {example.photo: model.encode(example.photo, cache=True) for example in data.examples}
    for kind in data.classes:
        pairs = [
            (scene := scenes[example.photo], example.fractions([box])[0] * ((scene.width, scene.height) * 2))
            for example in data.examples
            for target in example.targets
            for box in target.boxes_xyxy * (target.class_id == kind.id)
        ]
        classes.append(replace(kind, examples=[pairs[place] for place in rng.permutation(len(pairs))[:3]]))
    return classes


def show(rows: dict[str, list[float]]) -> None:
    print("", *SETS, "mean", sep=" | ")
    for label, figures in rows.items():
        print(label, *(f"{figure:.1f}" for figure in (*figures, np.mean(figures))), sep=" | ", flush=True)


def accuracy(samples: Path, model: phrasebox.Model) -> None:
    rows: dict[str, list[float]] = {}
    for name in SETS:
        val, ten = domain(samples, name, "val"), domain(samples, name, "train10")
        figures = {"AP from names": mean_ap(model, val)}
        figures["AP from examples"] = np.mean([mean_ap(model, val, with_examples(model, ten, n)) for n in range(DRAWS)])
        for count in (10, 50):
            learned = taught(model, domain(samples, name, f"train{count}"))
            by_class = precisions(matches(learned, val, None))
            recalls, f1s = recalls_and_f1s(matches(learned, val, None, threshold=None))
            figures[f"AP from {count} photos"], figures[f"F1 from {count} photos"] = by_class.mean(), f1s.mean()
            figures[f"Least recall where AP50 > 50, {count} photos"] = recalls[by_class[:, 0] > 50].min(initial=100)
        print(name, *(f"{label}: {figure:.1f}" for label, figure in figures.items()), sep="; ", file=sys.stderr)
        for label, figure in figures.items():
            rows.setdefault(label, []).append(figure)
    show(rows)


def showing(data: Dataset, kind: phrasebox.ObjectClass) -> list[Example]:
    return [one for one in data.examples if one.photo and any(target.class_id == kind.id for target in one.targets)]


def known(samples: Path, model: phrasebox.Model) -> None:
    """Classes that the detector knows well, scored on the val photos with a dog and as many others."""
    train, val = (read_dataset(samples / "coco-more", split) for split in ("train", "val"))
    person, dog = (next(kind for kind in val.classes if kind.name == name) for name in ("person", "dog"))
    val = replace(val, examples=tuple(dict.fromkeys([*showing(val, dog), *val.examples[:: len(val.examples) // 60]])))
    for kind in (person, dog):
        of_class, photos = replace(val, classes=(kind,)), showing(train, kind)
        figures = []
        for seed in range(DRAWS):
            chosen = [photos[place] for place in np.random.default_rng(seed).permutation(len(photos))[:10]]
            chosen = [replace(one, targets=tuple(t for t in one.targets if t.class_id == kind.id)) for one in chosen]
            figures.append(f"{mean_ap(taught(model, replace(train, classes=(kind,)), chosen), of_class):.1f}")
        print(f"{kind.name}, {len(val.examples)} photos: by name {mean_ap(model, of_class):.1f}; taught", *figures)


def losses_on_safety(samples: Path, model: phrasebox.Model, draw: int, val_photos: int = 50) -> dict[str, float]:
    """The AP that each class loses against its name, taught from one fifth of the 50 photos."""
    data, val = domain(samples, "safety", "train50"), domain(samples, "safety", "val")
    val, learned = (
        replace(val, examples=val.examples[:val_photos]),
        taught(model, data, data.examples[10 * draw :][:10]),
    )
    before, after = (precisions(matches(one, val, val.classes)).mean(axis=1) for one in (model, learned))
    return {kind.name: loss for kind, loss in zip(val.classes, before - after, strict=True) if not np.isnan(loss)}


def safety(samples: Path, model: phrasebox.Model) -> None:
    for draw in range(5):
        losses = losses_on_safety(samples, model, draw)
        print(f"AP lost, draw {draw}:", *(f"{name} {loss:.1f};" for name, loss in losses.items()), flush=True)


def taught_by_doubt(model: phrasebox.Model, pool: Dataset) -> phrasebox.Model:
    """The least certain five photos are taught, and then five more."""
    learned, chosen = model, []
    for _ in range(2):
        left = {one.photo_id: one for one in pool.examples if one not in chosen}
        records = [
            Record(key, learned.detect(model.encode(one.photo, cache=True), pool.classes)) for key, one in left.items()
        ]
        labels = least_certain(Labels(partial(iter, records), PhotoFolder(pool.photo_folder, [])), 5)
        chosen += [left[record.image] for record in labels.records()]
        learned = taught(model, pool, chosen)
    return learned


def choice(samples: Path, model: phrasebox.Model) -> None:
    """Ten photos by doubt, against ten at random. One choice is mostly luck, so it is made from several pools of 35."""
    for source, scored in (("train50", "val"), ("val", "train50")):
        rows: dict[str, list[float]] = {f"least certain of {source}": [], f"random of {source}": []}
        for name in SETS:
            data, others, figures = domain(samples, name, source), domain(samples, name, scored), []
            for seed in range(DRAWS):
                pool = tuple(data.examples[n] for n in np.random.default_rng(seed).permutation(len(data.examples))[:35])
                learneds = taught_by_doubt(model, replace(data, examples=pool)), taught(model, data, pool[:10])
                figures.append([mean_ap(learned, others) for learned in learneds])
            for row, figure in zip(rows.values(), np.mean(figures, axis=0), strict=True):
                row.append(figure)
        show(rows)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def speed(samples: Path, model: phrasebox.Model) -> None:
    """On chess, which has the most classes. Run `accuracy` first, which encodes the photos."""
    val = domain(samples, "chess", "val")
    learned = taught(model, domain(samples, "chess", "train10"))
    for count in (10, 50):
        fit = partial(taught, model, domain(samples, "chess", f"train{count}"))
        print(f"The fit on {count} photos: {seconds(fit):.1f} s")
    times = [
        [seconds(partial(one.detect, example.photo, val.classes)) for one in (model, learned)]
        for example in val.examples[:15]
    ]
    plain, learned = map(statistics.median, np.transpose(times))
    print(
        f"detect, from the file: {1000 * plain:.0f} ms plain, {1000 * learned:.0f} ms taught ({learned / plain:.2f}×)"
    )


class _Repeating(phrasebox.Model):
    """Takes a photo's file with two more bytes at its end for that photo, which it has encoded."""

    def encode(self, photo, *, cache=False):
        return super().encode(photo.content[:-2], cache=True)


def scale(samples: Path, model: phrasebox.Model) -> None:
    """The fit alone, on copies of the two first photos of each class."""
    train = read_dataset(samples / "coco-more", "train")
    originals = list(dict.fromkeys(example for kind in train.classes for example in showing(train, kind)[:2]))
    names, repeating = (
        {kind.id: kind.name for kind in train.classes},
        _Repeating(**{part.name: getattr(model, part.name) for part in fields(model)}),
    )

    def copies(count: int):
        for number in range(count):
            example = originals[number % len(originals)]
            photo = open_photo(example.photo)
            size = (photo.width, photo.height) * 2
            boxes = {names[one.class_id]: example.fractions(one.boxes_xyxy) * size for one in example.targets}
            large = {name: some[(some[:, 2:] - some[:, :2] > 2).all(axis=1)] for name, some in boxes.items()}
            yield photo.content + number.to_bytes(2), large

    for count in (len(originals), 500, 2000):  # The first encodes them.
        with tempfile.TemporaryDirectory() as out:
            start, lesson = time.perf_counter(), phrasebox.teach(copies(count), out=out, model=repeating)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{count} photos of {len(lesson.classes)} classes: {time.perf_counter() - start:.0f} s, {peak:.1f} GB",
            flush=True,
        )


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, known, safety, choice, speed, scale)}
    parser = argparse.ArgumentParser()
    parser.add_argument("samples", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="graph")
    arguments = parser.parse_intermixed_args()
    model = phrasebox.load(arguments.model)
    for name in arguments.parts:
        parts[name](arguments.samples, model)


if __name__ == "__main__":
    main()
