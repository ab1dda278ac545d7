"""The annotated photos, and the figures that every part reports."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from behaviour_cases.coco import Boxed, read_boxed

from phrasebox import Model, Scene, load
from phrasebox.datasets.example import Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.statistics import balanced_weights, calibration_error, mean_with_interval

Rows = Iterator[tuple[str, str]]
"""Each figure's name and value."""
LARGE = 0.03
"""Of the photo's area."""


@dataclass
class Photos:
    samples: Path
    model_name: str
    tuning: bool
    share: float = 1
    """Of the photos."""

    @cached_property
    def model(self) -> Model:
        return load(self.model_name, threads=1)

    @cached_property
    def captioned(self) -> list[list[Example]]:
        photos = read_dataset(self.samples / "flickr30k", "val" if self.tuning else "sharp").by_photo()
        return photos[: round(self.share * len(photos))]

    @cached_property
    def boxed(self) -> tuple[list[Boxed], dict[str, str]]:
        """Photos with every object boxed, and each class's family."""
        folder, split = (self.samples / "coco", "train2017") if self.tuning else (self.samples / "coco-more", "val2017")
        photos, families = read_boxed(folder / f"annotations/instances_{split}.json", folder / split)
        return photos[: round(self.share * len(photos))], families

    def scene(self, photo: Boxed | list[Example]) -> Scene:
        return self.model.encode(photo.picture.source if isinstance(photo, Boxed) else photo[0].photo, cache=True)


def share(cases: Sequence[tuple[float, str]]) -> str:
    """Of (outcome, photo) pairs."""
    return f"{mean_with_interval(*zip(*cases, strict=True))} of {len(cases):,}"


def calibration(of_true: Sequence[float], of_false: Sequence[float]) -> str:
    """With true and false cases counting the same in all."""
    truth = np.arange(len(of_true) + len(of_false)) < len(of_true)
    return f"{calibration_error(np.array([*of_true, *of_false]), truth, balanced_weights(truth)):.3f}"


def report(parts: Mapping[str, Callable[[Photos], Rows]], description: str) -> None:
    """Prints the rows of the parts that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", default="graph")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    photos = Photos(arguments.samples, arguments.model, arguments.tuning)
    print("| What | Figure |\n|---|---|")
    for part in arguments.parts:
        for name, figure in parts[part](photos):
            print(f"| {name} | {figure} |", flush=True)
