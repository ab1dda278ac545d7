"""How often each kind of typed text gets the right result, at the thresholds that a user gets by default.

Usage: python benchmarks/behaviour.py SAMPLES_FOLDER [--model NAME] [--tuning] [--any-crops] [--failures KIND...]

The folder holds flickr30k/, coco/, refcoco-more/, domains/ and multi30k/. Settings are chosen on the --tuning cases,
which share no photo or crop with the reported ones.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from behaviour_cases import photos, wordings
from behaviour_cases.case import Case, main_boxes
from behaviour_cases.coco import Boxed, read_boxed
from behaviour_cases.collages import Collages

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.store import SceneStore, StoredSource
from phrasebox.evaluation.statistics import Figure, mean_with_interval
from phrasebox.runtime.session import Compute
from phrasebox.training.default_model.collages import is_tuning, lone_crops, recognisable


def boxed_half(samples: Path, tuning: bool) -> tuple[list[Boxed], list[Boxed], dict[str, str]]:
    """Half of the photos of coco/, half of refcoco-more's, and each class's family."""
    sets = []
    for annotations, folder in (
        ("coco/annotations/instances_train2017.json", "coco/train2017"),
        ("coco/annotations/instances_val2017.json", "coco/val2017"),
        ("refcoco-more/refcoco/instances.json", "refcoco-more/images"),
    ):
        boxed, families = read_boxed(samples / annotations, samples / folder)
        sets.append([one for one in boxed if is_tuning(Path(one.picture.name)) == tuning])
    return sets[0] + sets[1], sets[2], families


def all_cases(samples: Path, tuning: bool = False, share: float = 1, any_crops: bool = False) -> list[Case]:
    """`share` keeps that part of the photos and collages."""
    rng = np.random.default_rng(int(tuning))
    coco, more, families = boxed_half(samples, tuning)
    crops = lone_crops((one.picture.source, one.size, one.boxes) for one in coco + more)
    detector = StoredSource(OwlVit("balanced", Compute()), SceneStore())
    collages = Collages(crops if any_crops else recognisable(crops, list(families), detector), families, rng)
    flickr = read_dataset(samples / "flickr30k", "val" if tuning else "sharp").by_photo()
    parts = [
        *collages.parts(),
        photos.colours(flickr, rng),
        photos.objects(coco, families, rng),
        photos.lacks(safety_photos(samples, tuning), rng),
        photos.wearers(flickr, rng),
    ]
    cases = []
    for part in parts:
        by_picture = [list(group) for _, group in itertools.groupby(part, lambda case: case.picture)]
        cases += itertools.chain(*by_picture[: round(share * len(by_picture))])
    return cases + list(photos.texts(cases[0].picture, sorted(families), samples / "multi30k/captions.jsonl", rng))


def safety_photos(samples: Path, tuning: bool) -> list[Boxed]:
    folder = samples / "domains/safety"
    return read_boxed(folder / f"annotations/{'train50' if tuning else 'val'}.json", folder / "images")[0]


def outcomes(model: phrasebox.Model, cases: Sequence[Case]) -> Iterator[bool]:
    for picture, group in itertools.groupby(cases, lambda case: case.picture):
        scene = model.encode(picture.source, cache=True)
        for case in group:
            try:
                result = model.detect(scene, [case.text]) if case.is_class else model.ground(scene, case.text)
            except phrasebox.PhraseboxError:
                yield case.check is None
            else:
                yield case.check is not None and case.check(result)


def by_kind(cases: Sequence[Case], values: Sequence[float]) -> dict[str, Figure]:
    """Intervals are over photos; for the kinds that have one photo only, over texts."""
    groups = defaultdict(list)
    for case, value in zip(cases, values, strict=True):
        groups[case.kind].append((value, case.picture.name, case.text))
    figures = {}
    for kind, rows in groups.items():
        kind_values, pictures, texts = zip(*rows, strict=True)
        figures[kind] = mean_with_interval(kind_values, pictures if len(set(pictures)) > 1 else texts)
    return figures


def helmet_report(model: phrasebox.Model, sites: list[Boxed]) -> str:
    """Every wording of `no-helmet` on every photo, counted by box."""
    on_helmet, found = [], []
    for site in sites:
        scene = model.encode(site.picture.source, cache=True)
        worn_xyxy, bare_xyxy = (np.reshape(site.boxes.get(name, []), (-1, 4)) for name in ("helmet", "no-helmet"))
        for wording, thing in itertools.product(wordings.LACKS, wordings.LACKED["helmet"]):
            found_xyxy = main_boxes(model.detect(scene, [wording.format(thing=thing, Thing=thing.title())]))
            on_helmet += list(photos.is_on(found_xyxy, worn_xyxy))
            found += [photos.is_on(found_xyxy, box[None]).any() for box in bare_xyxy]
    return (
        f"no-helmet and its wordings: {sum(on_helmet)} of {len(on_helmet)} boxes are on a helmet or its wearer; "
        f"{sum(found)} of {len(found)} bare heads are found"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", default="graph")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--share", type=float, default=1, help="of the photos and collages")
    parser.add_argument("--any-crops", action="store_true", help="paste crops that the detector cannot name too")
    parser.add_argument("--failures", nargs="+", default=[], metavar="KIND", help="list the texts that fail")
    arguments = parser.parse_args()
    model, cases = (
        phrasebox.load(arguments.model),
        all_cases(arguments.samples, arguments.tuning, arguments.share, arguments.any_crops),
    )
    right = list(outcomes(model, cases))
    print("| Kind | Cases | Right |\n|---|---|---|")
    for kind, figure in by_kind(cases, right).items():
        print(f"| {kind} | {figure.count} | {figure} |")
    print(f"\n{helmet_report(model, safety_photos(arguments.samples, arguments.tuning))}")
    for case, is_right in zip(cases, right, strict=True):
        if case.kind in arguments.failures and not is_right:
            print(f"{case.kind}, {case.picture.name}: {case.text}")


if __name__ == "__main__":
    main()
