"""Captions made from a photo's annotations: lone phrases, expressions of position and size, and mirror images."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phrasebox.datasets.example import Example, Target
from phrasebox.language import lexicon
from phrasebox.language.class_names import read_literally
from phrasebox.language.entities import describe
from phrasebox.language.inflection import plural, singular
from phrasebox.language.words import split_words
from phrasebox.values.boxes import Box, area, as_box, iou, share_inside
from phrasebox.values.classes import ObjectClass, listed

# The phrase is in brackets.
_TEMPLATES = {
    "left": ("[left {}]", "[{}] on the left", "[leftmost {}]", "[{}] left", "[{}] on left", "[far left {}]"),
    "middle": ("[middle {}]", "[{}] in the middle", "[{}] in center", "[center {}]"),
    "top": ("[top {}]", "[{}] at the top", "[upper {}]", "[highest {}]"),
    "bottom": ("[bottom {}]", "[{}] at the bottom", "[lower {}]", "[lowest {}]"),
    "front": ("[front {}]", "[{}] in front", "[closest {}]", "[{}] in the foreground", "[nearest {}]"),
    "back": ("[{}] in the back", "[{}] in the background", "[farthest {}]", "[back {}]"),
    "big": ("[biggest {}]", "[largest {}]", "[bigger {}]"),
    "small": ("[smallest {}]", "[smaller {}]"),
    "second left": ("[second {}] from the left", "[{}] second from left"),
    "top left": ("[top left {}]", "[{}] in the top left corner"),
    "bottom left": ("[bottom left {}]", "[{}] at the bottom left"),
}
_TEMPLATES |= {
    place.replace("left", "right"): tuple(template.replace("left", "right") for template in templates)
    for place, templates in _TEMPLATES.items()
    if "left" in place
}
_SIDE = re.compile(r"\b(left|right)(?=most\b|hand\b|\b)", re.IGNORECASE)
_CLEARLY = 0.06  # Of the photo's side: a smaller difference in position is not one that people would name.


def made_up(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """A few new captions for the photo of `examples`."""
    first = examples[0]
    by_noun = _things_by_noun(examples)
    placed = [
        (templates[rng.integers(len(templates))].format(noun), [boxes[index]])
        for noun, boxes in by_noun.items()
        for place, index in _clear_places(first.fractions(boxes))
        for templates in [_TEMPLATES[place]]
    ]
    placed += [(template, list(boxes)) for template, boxes in _beside(by_noun)]
    made = []
    for index in rng.permutation(len(placed))[:5]:
        template, boxes = placed[index]
        template = template.replace("[", "[the ") if rng.random() < 0.5 else template
        made.append(_example(first, template, [(box,) for box in boxes]))
    boxed = [(example.caption[slice(*target.span)], target) for example in examples for target in _boxed(example)]
    for text, target in (boxed[index] for index in rng.permutation(len(boxed))[:1]):
        text = re.sub(r"^(an?|the) +(?=\w)", "", text, flags=re.IGNORECASE) if rng.random() < 0.5 else text
        made.append(replace(first, caption=text, targets=(replace(target, span=(0, len(text))),)))
    return made


def class_caption(example: Example, classes: Sequence[ObjectClass]) -> Example:
    """Detection data as a caption that lists the photo's classes, and a few that it has not."""
    rng = np.random.default_rng(zlib.crc32(example.photo_id.encode(errors="replace")))
    names, held = {category.id: category.name for category in classes}, {target.class_id for target in example.targets}
    missing = [
        category.name for category in classes if category.id not in held and category.id not in example.unchecked
    ]
    phrases = [(missing[index], Target((0, 0), (), (), absent=True)) for index in rng.permutation(len(missing))[:4]]
    for target in example.targets:
        name = names[target.class_id]
        if len(target.boxes_xyxy) == 1:
            phrases.append((name, target))
        elif target.boxes_xyxy and not read_literally(name).constraints:
            phrases.append((plural(name), target))
    caption, spans = listed(text for text, _ in phrases)
    targets = tuple(replace(target, span=span) for (_, target), span in zip(phrases, spans, strict=True))
    return replace(example, caption=caption, targets=targets)


def mirror_words(example: Example) -> Example:
    """The example with "left" and "right" swapped in its caption. Its boxes stay, to be mirrored with the photo."""

    def swap(text: str) -> str:
        return _SIDE.sub(lambda match: "right" if match.group().lower() == "left" else "left", text)

    def moved(target: Target) -> Target:
        start, end = (len(swap(example.caption[:edge])) for edge in target.span)
        return replace(target, span=(start, end))

    if not _SIDE.search(example.caption):
        return example
    return replace(example, caption=swap(example.caption), targets=tuple(map(moved, example.targets)))


def _boxed(example: Example) -> list[Target]:
    return [target for target in example.targets if target.boxes_xyxy and not example.referring]


def _things_by_noun(examples: Sequence[Example]) -> dict[str, list[Box]]:
    """The distinct single things that each noun names in the photo. A noun with a box around a crowd is left out."""
    by_noun: dict[str, list[Box]] = {}
    crowded = set()
    for example in examples:
        for target in _boxed(example):
            texts = [word.text for word in split_words(example.caption[slice(*target.span)])]
            if not texts or "scene" in target.types:
                continue
            mention = describe(target.span, range(0), texts)
            names = {singular(mention.noun)} - lexicon.GROUPS - lexicon.COLOURS
            for name in sorted(names | ({"person"} if "people" in target.types else set())):
                if mention.count != 1 and len(target.boxes_xyxy) == 1:
                    crowded.add(name)
                known = by_noun.setdefault(name, [])
                for box in target.boxes_xyxy:
                    if not known or iou(np.array(box), np.array(known)).max() < 0.6:
                        known.append(as_box(box))
    return {name: boxes for name, boxes in by_noun.items() if name not in crowded and len(boxes) <= 6}


def _clear_places(boxes_xyxy: np.ndarray) -> Iterator[tuple[str, int]]:
    """Each place that clearly picks out one of several boxes, with that box's index."""
    if len(boxes_xyxy) < 2 or (share_inside(boxes_xyxy[:, None], boxes_xyxy) > 0.9).sum() > len(boxes_xyxy):
        return
    across, down = ((boxes_xyxy[:, axis] + boxes_xyxy[:, axis + 2]) / 2 for axis in (0, 1))
    size = np.log(np.maximum(area(boxes_xyxy), 1e-6))
    # Each place's measure, and the lead over the runner-up that it needs.
    measures = {
        "left": (-across, _CLEARLY),
        "right": (across, _CLEARLY),
        "top": (-down, 2 * _CLEARLY),
        "bottom": (down, 2 * _CLEARLY),
        "big": (size, 0.35),
        "small": (-size, 0.35),
        "front": (size + 5 * boxes_xyxy[:, 3], 1.0),
        "back": (-size - 5 * boxes_xyxy[:, 3], 1.0),
    }
    winners = {}
    for place, (measure, lead) in measures.items():
        runner_up, winner = np.argsort(measure)[-2:]
        if measure[winner] - measure[runner_up] > lead:
            winners[place] = int(winner)
    yield from winners.items()
    for corner in ("top left", "top right", "bottom left", "bottom right"):
        upright, side = corner.split()
        if upright in winners and winners[upright] == winners.get(side):
            yield corner, winners[side]
    order = np.argsort(across).tolist()
    if len(order) > 2 and np.diff(across[order]).min() > _CLEARLY:
        yield from [("second left", order[1]), ("second right", order[-2])]
        if len(order) % 2:
            yield from 2 * [("middle", order[len(order) // 2])]  # Twice, since few photos allow it.


def _beside(by_noun: dict[str, list[Box]]) -> Iterator[tuple[str, tuple[Box, Box]]]:
    """Expressions such as "the dog to the left of the ball", where just one of several lies on that side."""
    landmarks = [(name, boxes[0]) for name, boxes in by_noun.items() if len(boxes) == 1]
    for noun, boxes in by_noun.items():
        for name, landmark in landmarks[:2]:
            left = [box for box in boxes if box[0] + box[2] < 2 * landmark[0]]
            right = [box for box in boxes if box[0] + box[2] > 2 * landmark[2]]
            if len(left) == len(right) == 1:
                yield f"[{noun}] to the left of [{name}]", (left[0], landmark)
                yield f"[{noun}] to the right of [{name}]", (right[0], landmark)


def _example(like: Example, template: str, boxes: Sequence[tuple[Box, ...]]) -> Example:
    targets = tuple(
        Target((match.start() - 2 * number, match.end() - 2 * number - 2), (), boxes_xyxy)
        for number, (match, boxes_xyxy) in enumerate(zip(re.finditer(r"\[.*?\]", template), boxes, strict=True))
    )
    return replace(like, caption=re.sub(r"[\[\]]", "", template), targets=targets)
