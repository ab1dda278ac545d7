"""Lone phrases: wrong colours, look-alikes and wrong numbers."""

from collections.abc import Iterable

import numpy as np
from behaviour_cases import photos as cases
from behaviour_cases.case import Case, plural
from behaviour_cases.wordings import NUMBER_WORDS

from phrasebox.values.boxes import area
from truth_cases.photos import LARGE, Photos, Rows, calibration, share


def colours(photos: Photos) -> Rows:
    yield from _kept_and_rejected("Colours", cases.colours(photos.captioned, np.random.default_rng(0)), photos)


def look_alikes(photos: Photos) -> Rows:
    made = cases.objects(*photos.boxed, np.random.default_rng(0))
    yield from _kept_and_rejected("Look-alikes", (case for case in made if case.kind.startswith("look-alikes")), photos)


def _kept_and_rejected(name: str, made: Iterable[Case], photos: Photos) -> Rows:
    true, false = [], []
    for case in made:
        scene = photos.model.encode(case.picture.source, cache=True)
        (phrase,) = photos.model.ground(scene, case.text, spans=[(0, len(case.text))]).phrases
        (true if case.kind.endswith("true") else false).append((phrase.presence, case.picture.name))
    threshold, of_true, of_false = photos.model.threshold, *([value for value, _ in part] for part in (true, false))
    yield f"{name}: true ones kept", share([(presence >= threshold, photo) for presence, photo in true])
    yield f"{name}: false ones rejected", share([(presence < threshold, photo) for presence, photo in false])
    least = np.quantile(of_true, 0.1)
    yield f"{name}: rejected where 90% are kept", share([(presence < least, photo) for presence, photo in false])
    yield f"{name}: calibration error of `presence`", calibration(of_true, of_false)


def counts(photos: Photos) -> Rows:
    wins, rng = [], np.random.default_rng(0)
    for photo in photos.boxed[0]:
        for name, boxes in photo.boxes.items():
            if 2 <= len(boxes) <= 5 and area(np.array(boxes)).min() > LARGE / 3:
                wrong = rng.choice([number for number in range(2, 7) if number != len(boxes)])
                texts = (f"{NUMBER_WORDS[number]} {plural(name)}" for number in (len(boxes), wrong))
                true, false = (photos.model.ground(photos.scene(photo), text).match or 0 for text in texts)
                wins.append((true > false, photo.picture.name))
    yield "The right number has a higher `match` than a wrong one", share(wins)
