"""Cases on real photos, made by rule from their annotations."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from behaviour_cases import wordings
from behaviour_cases.case import (
    Case,
    Check,
    Picture,
    article,
    finds,
    has_phrases,
    is_absent,
    is_present,
    main_boxes,
    pick,
    plural,
)
from behaviour_cases.coco import Boxed
from phrasebox import Grounding
from phrasebox.datasets.example import Example
from phrasebox.training.default_model.collages import pasted
from phrasebox.values.boxes import Box, area, iou, share_inside

_COLOURED = re.compile(rf"(?:an? |the )?({'|'.join(wordings.COLOURS)}) ([a-z-]+)")
_LARGE = 0.03


def colours(photos: list[list[Example]], rng: np.random.Generator) -> Iterator[Case]:
    """A phrase with its colour, and with one that no caption of the photo names."""
    for examples in photos:
        picture = Picture(examples[0].photo_id, examples[0].photo)
        texts = {
            one.caption[slice(*target.span)].lower() for one in examples for target in one.targets if target.boxes_xyxy
        }
        for match in pick(rng, list(filter(None, map(_COLOURED.fullmatch, sorted(texts)))), 2):
            start = article if match[0].startswith("a") else str
            yield Case("colour, true", picture, start(f"{match[1]} {match[2]}"), is_present)
            yield Case(
                "colour, swapped", picture, start(f"{pick(rng, _unnamed(examples), 1)[0]} {match[2]}"), is_absent
            )


def wearers(photos: list[list[Example]], rng: np.random.Generator) -> Iterator[Case]:
    """Collages of two people, each of whom wears a colour that no caption of the other's photo names."""
    people = []
    for examples in photos:
        worn = {
            example.fractions(person.boxes_xyxy[0]).tobytes(): (example, person, match)
            for example in examples
            for person, garment in itertools.pairwise(example.targets)
            if person.types == ("people",) and len(person.boxes_xyxy) == 1 and garment.types == ("clothing",)
            if example.caption[person.span[1] : garment.span[0]].strip() in ("in", "wearing")
            if (match := _COLOURED.fullmatch(example.caption[slice(*garment.span)].lower()))
        }
        for example, person, match in worn.values():
            with Image.open(example.photo) as image:
                crop = image.convert("RGB").resize(example.frame).crop(person.boxes_xyxy[0])
            people.append((crop, match, _unnamed(examples)))
    pairs = [
        (one, other)
        for one, other in itertools.permutations(people, 2)
        if one[1][1] in other[2] and other[1][1] in one[2]
    ]
    for number, pair in enumerate(pick(rng, pairs, 100)):
        collage, boxes = pasted([crop for crop, _, _ in pair], 2, rng)
        picture = Picture(f"pair {number}", collage)
        for (_, match, _), box in zip(pair, boxes, strict=True):
            yield Case(
                "colour picks the wearer",
                picture,
                f"the person {pick(rng, ['in', 'wearing'], 1)[0]} {match[0]}",
                finds(box),
            )
            yield Case("colour in classes", picture, f"person in {match[0]}", finds(box), is_class=True)


def _unnamed(examples: list[Example]) -> list[str]:
    return [colour for colour in wordings.COLOURS if all(colour not in one.caption.lower() for one in examples)]


def objects(photos: list[Boxed], families: dict[str, str], rng: np.random.Generator) -> Iterator[Case]:
    for photo in photos:
        large = [name for name, boxes in photo.boxes.items() if area(np.array(boxes)).max() > _LARGE]
        for name in pick(rng, large, 2):
            yield Case("look-alikes, true", photo.picture, article(name), is_present)
            alike = [other for other in families if families[other] == families[name] and other not in photo.boxes]
            yield from (
                Case("look-alikes, absent", photo.picture, article(one), is_absent) for one in pick(rng, alike, 1)
            )
        for name in large:
            boxes = photo.boxes[name]
            if not photo.has_crowd and len(boxes) > 1:
                yield Case("counts in photos", photo.picture, name, _has_count(len(boxes)), is_class=True)
            if area(np.array(boxes)).min() > _LARGE and not photo.has_crowd:
                yield from _names(photo, name, families[name], rng)
                yield from _in_order(photo, name, rng)
                if len(boxes) <= 2:
                    text = f"{article(name)} next to another {name}"
                    yield Case("two things, one box", photo.picture, text, _boxes_each_once(boxes))


def _names(photo: Boxed, name: str, family: str, rng: np.random.Generator) -> Iterator[Case]:
    truth_xyxy = np.array(photo.boxes[name])

    def finds_one(result: Grounding) -> bool:
        return bool((iou(main_boxes(result)[:1, None], truth_xyxy) >= 0.5).any())

    words = name.split()
    styled = [f"{'_'.join(words)}_({family})", "_".join(plural(name).split()).upper()]
    styled += ["".join(words), "".join(map(str.title, words))] * (len(words) > 1)
    styled += [wordings.SPELLINGS[name]] if name in wordings.SPELLINGS else []
    yield Case("plain class names", photo.picture, name, finds_one, is_class=True)
    yield Case("names from data sets", photo.picture, pick(rng, styled, 1)[0], finds_one, is_class=True)
    for text in wordings.LINKED_NAMES.get(name, ()):
        yield Case("names with a link word", photo.picture, text, finds_one, is_class=True)


def _in_order(photo: Boxed, name: str, rng: np.random.Generator) -> Iterator[Case]:
    boxes = sorted(photo.boxes[name], key=lambda box: box[0] + box[2])
    if len(boxes) > 1 and np.diff([box[0] + box[2] for box in boxes]).min() > 0.2:
        for side, order in (("left", boxes), ("right", boxes[::-1])):
            for (word, digits), box in zip(wordings.ORDINAL_WORDS, order, strict=False):
                text = pick(rng, wordings.ORDINALS, 1)[0].format(thing=name, nth=word, digits=digits, side=side)
                yield Case("ordinals in photos", photo.picture, text, finds(box))


def _boxes_each_once(truth_xyxy: list[Box]) -> Check:
    """Each of the things has a phrase, and a phrase that is left over has no box."""

    def check(result: Grounding) -> bool:
        found_xyxy = np.reshape([phrase.box for phrase in result.phrases if phrase.box], (-1, 4))
        fits = iou(found_xyxy[:, None] / ((result.width, result.height) * 2), np.array(truth_xyxy)) >= 0.5
        return len(found_xyxy) == len(truth_xyxy) and bool(fits.any(axis=0).all())

    return check


def _has_count(count: int) -> Check:
    return lambda result: len(main_boxes(result)) == count


def lacks(photos: list[Boxed], rng: np.random.Generator) -> Iterator[Case]:
    """On a building site: no box may be on a thing that is said to be lacking, and each who lacks it needs one."""
    for photo in photos:
        for name, spellings in wordings.LACKED.items():
            worn_xyxy, bare_xyxy = (np.reshape(photo.boxes.get(key, []), (-1, 4)) for key in (name, f"no-{name}"))
            for wording in pick(rng, wordings.LACKS, 4):
                (thing,) = pick(rng, spellings, 1)
                text = wording.format(thing=thing, Thing=thing.title())
                yield Case("negation, no wearer boxed", photo.picture, text, _avoids(worn_xyxy), is_class=True)
                yield from (Case("negation, found", photo.picture, text, _covers(box), True) for box in bare_xyxy)


def is_on(found_xyxy: np.ndarray, worn_xyxy: np.ndarray) -> np.ndarray:
    """For each found box, whether it holds most of one of the worn things, as the thing's or its wearer's box does."""
    return (share_inside(worn_xyxy, found_xyxy[:, None]) > 0.5).any(axis=1)


def _avoids(worn_xyxy: np.ndarray) -> Check:
    return lambda result: not is_on(main_boxes(result), worn_xyxy).any()


def _covers(bare_xyxy: np.ndarray) -> Check:
    return lambda result: bool(is_on(main_boxes(result), bare_xyxy[None]).any())


def texts(picture: Picture, names: list[str], captions: Path, rng: np.random.Generator) -> Iterator[Case]:
    """Kinds that are about the reading alone, so that any photo serves."""
    for frame in wordings.COMPOUND_FRAMES:
        before, after = ["a woman"] * ("woman" in frame), ["a table"] * ("table" in frame)
        for name in wordings.NAMES_WITH_AND:
            yield Case("names with and", picture, frame.format(name), has_phrases(*before, name, *after))
        for pair in wordings.PAIRS_WITH_AND:
            yield Case(
                "names with and", picture, frame.format(pair), has_phrases(*before, *pair.split(" and "), *after)
            )
    for wording in wordings.LISTS * 20:
        items = pick(rng, names, 3)
        yield Case("lists", picture, wording.format(*items), has_phrases(*items))
    for line in pick(rng, captions.read_text().splitlines(), 100):
        for language, caption in json.loads(line).items():
            start = " ".join(caption.split()[: rng.integers(3, 9)])
            if language in ("de", "fr", "cs"):
                yield Case("other languages", picture, start, None)
