"""One typed text on one photo, and the checks that say whether its result is right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image
from pluralizer import Pluralizer

from phrasebox import Grounding
from phrasebox.values.boxes import Box, iou

Check = Callable[[Grounding], bool]
Item = TypeVar("Item")
plural = Pluralizer().plural


@dataclass(frozen=True, eq=False)
class Picture:
    name: str
    source: Path | Image.Image


@dataclass(frozen=True)
class Case:
    kind: str
    picture: Picture
    text: str
    check: Check | None
    """None where the right result is a refusal."""
    is_class: bool = False
    """The text goes to `detect`, and not to `ground`."""


def pick(rng: np.random.Generator, items: Sequence[Item], count: int) -> list[Item]:
    return [items[index] for index in rng.permutation(len(items))[:count]]


def article(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def main_boxes(result: Grounding) -> np.ndarray:
    """(N, 4): the instances of the main phrase, or of the only class, as fractions of the photo."""
    instances = () if result.main is None else result.phrases[result.main].instances
    return np.reshape([one.box for one in instances], (-1, 4)) / ((result.width, result.height) * 2)


def finds(*truth_xyxy: Box) -> Check:
    """The main phrase has one instance on each of these boxes, and no other."""

    def check(result: Grounding) -> bool:
        fits = iou(main_boxes(result)[:, None], np.reshape(truth_xyxy, (-1, 4))) >= 0.5
        return fits.shape[0] == fits.shape[1] and bool(fits.any(axis=0).all())

    return check


def finds_only(*truth_xyxy: Box) -> Check:
    """As `finds`, and no other phrase has a box."""
    return lambda result: finds(*truth_xyxy)(result) and sum(bool(phrase.box) for phrase in result.phrases) == 1


def is_present(result: Grounding) -> bool:
    return len(main_boxes(result)) > 0


def is_absent(result: Grounding) -> bool:
    return not is_present(result)


def has_phrases(*texts: str) -> Check:
    return lambda result: [phrase.text for phrase in result.phrases] == list(texts)
