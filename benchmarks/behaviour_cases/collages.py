"""Collages of pasted crops, on which the answer to a place, a count or an exclusion is known exactly."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from behaviour_cases import wordings
from behaviour_cases.case import Case, Picture, article, finds, finds_only, pick, plural
from phrasebox.training.default_model.collages import pasted
from phrasebox.values.boxes import Box


class Collages:
    def __init__(self, crops: dict[str, list[Image.Image]], families: dict[str, str], rng: np.random.Generator) -> None:
        self.crops = {name: images for name, images in sorted(crops.items()) if len(images) >= 2}
        self.families, self.rng = families, rng
        self.made = 0

    def parts(self) -> list[Iterator[Case]]:
        return [self.rows(72), self.grids(50), self.families_of_things(48), self.assortments(72)]

    def rows(self, count: int) -> Iterator[Case]:
        """Three to six of a kind in a row or a column, and on every other collage one thing of another family."""
        for number in range(count):
            name, stranger = self._strangers(2)
            names = [name] * int(self.rng.integers(3, 7))
            if number % 2 and len(names) < 6:
                names.insert(int(self.rng.integers(len(names))), stranger)
            is_row = number % 3 > 0
            picture, boxes = self._paste(names, columns=len(names) if is_row else 1)
            boxes = [box for box, other in zip(boxes, names, strict=True) if other == name]
            for side, order in zip(
                ("left", "right") if is_row else ("top", "bottom"), (boxes, boxes[::-1]), strict=True
            ):
                for rank in pick(self.rng, range(min(5, len(order))), 2):
                    word, digits = wordings.ORDINAL_WORDS[rank]
                    text = self._one(wordings.ORDINALS).format(thing=name, nth=word, digits=digits, side=side)
                    yield Case("ordinals", picture, text, finds(order[rank]))
                text = self._one(wordings.SIDES[is_row]).format(thing=name, side=side)
                yield Case("places", picture, text, finds(order[0]))
            if len(boxes) % 2:
                yield Case("places", picture, self._one(wordings.MIDDLE).format(name), finds(boxes[len(boxes) // 2]))
            yield from self._every(picture, name, boxes)

    def grids(self, count: int) -> Iterator[Case]:
        for _ in range(count):
            (name,), rows, columns = self._strangers(1), int(self.rng.integers(2, 4)), int(self.rng.integers(2, 6))
            picture, boxes = self._paste([name] * (rows * columns), columns)
            for upright, start in (("top", 0), ("bottom", (rows - 1) * columns)):
                for side, step in (("left", 0), ("right", columns - 1)):
                    level = self._one(wordings.LEVELS[upright])
                    text = self._one(wordings.CORNERS).format(thing=name, level=level, side=side)
                    yield Case("hyphenated places", picture, text, finds(boxes[start + step]))
            yield from self._every(picture, name, boxes)

    def families_of_things(self, count: int) -> Iterator[Case]:
        """Two or three different animals, or vehicles."""
        for number in range(count):
            general = "vehicle" if number % 3 == 2 else "animal"
            names = pick(self.rng, [name for name in self.crops if self.families[name] == general], 2 + number % 2)
            picture, boxes = self._paste(names, len(names))
            for index in pick(self.rng, range(len(names)), 2):
                rest = boxes[:index] + boxes[index + 1 :]
                words = {
                    "kind": general,
                    "kinds": plural(general),
                    "out": names[index],
                    "an_out": article(names[index]),
                }
                choices = wordings.ALL_BUT + wordings.THE_ONE_THAT_IS_NOT * (len(rest) == 1)
                for text in pick(self.rng, choices, 2):
                    text = text.format(**words, kept=names[index - 1])
                    yield Case("exclusion", picture, text, finds_only(*rest))
                yield Case("exclusion", picture, self._one(wordings.CLASS_BUT).format(**words), finds(*rest), True)

    def assortments(self, count: int) -> Iterator[Case]:
        """Three unlike things, or a thing between two of a kind."""
        for number in range(count):
            names = self._strangers(3)
            if number % 2:
                name, landmark, _ = names
                is_row = number % 4 == 1
                picture, boxes = self._paste([name, landmark, name], 3 if is_row else 1)
                for links, box in zip(wordings.BESIDE[is_row], boxes[::2], strict=True):
                    for link in pick(self.rng, links, 2):
                        yield Case("relations", picture, f"the {name} {link} the {landmark}", finds(box))
                continue
            picture, boxes = self._paste(names, 3)
            for name, box in zip(names, boxes, strict=True):
                for text in pick(self.rng, wordings.REQUESTS, 3):
                    text = text.format(thing=name, a_thing=article(name), things=plural(name))
                    yield Case("questions and commands", picture, text, finds_only(box))

    def _every(self, picture: Picture, name: str, boxes: Sequence[Box]) -> Iterator[Case]:
        for text in pick(self.rng, wordings.EVERY, 2):
            yield Case("every and each", picture, text.format(thing=name, things=plural(name)), finds(*boxes))
        number = self._one([str(len(boxes)), wordings.NUMBER_WORDS[len(boxes)]])
        yield Case("stated counts", picture, f"{number} {plural(name)}", finds(*boxes))

    def _one(self, choices: Sequence[str]) -> str:
        return pick(self.rng, choices, 1)[0]

    def _strangers(self, count: int) -> list[str]:
        """Classes of different families."""
        by_family = {self.families[name]: name for name in pick(self.rng, list(self.crops), len(self.crops))}
        return pick(self.rng, list(by_family.values()), count)

    def _paste(self, names: Sequence[str], columns: int) -> tuple[Picture, list[Box]]:
        """A collage with a crop of each class. A crop is used twice only where its class has too few."""
        unused = {name: pick(self.rng, self.crops[name], len(names)) * len(names) for name in sorted(set(names))}
        collage, boxes = pasted([unused[name].pop() for name in names], columns, self.rng)
        self.made += 1
        return Picture(f"collage {self.made}", collage), boxes
