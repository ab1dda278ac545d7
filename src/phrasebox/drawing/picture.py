"""Boxes, masks, labels and arrows on the photo."""

import textwrap
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from phrasebox.drawing.caption import draw_caption
from phrasebox.drawing.style import ALARM, DRAWN_MARK, INK, PAPER, colour_of, drawable, font_of
from phrasebox.values.boxes import as_box, intersection
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo
from phrasebox.values.query import Relation, fails

# The photo is shown with its longer side in this range, so that text has a fixed, legible share of it.
_SIDES = (900, 1600)
_MIN_CANVAS = (640, 120)
_OVERSAMPLING = 2  # Pillow draws no smooth lines, so the marks are drawn large and scaled down.
_LINE_CHARACTERS = 32
_CLEAR = [round(0.55 * value) for value in range(256)]  # How much of the photo shows through a mask.


def draw_grounding(result: Grounding, photo: Photo) -> Image.Image:
    longer = max(photo.width, photo.height)
    scale = float(np.clip(longer, *_SIDES)) / longer
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    width, height = max(size[0], _MIN_CANVAS[0]), max(size[1], _MIN_CANVAS[1])
    corner = (width - size[0]) // 2, (height - size[1]) // 2
    text_size = round(max(size) / 52)

    marks = _Marks(width * _OVERSAMPLING, height * _OVERSAMPLING, text_size * _OVERSAMPLING)
    marks.draw(result, scale * _OVERSAMPLING, np.tile(corner, 2) * _OVERSAMPLING)
    overlay = marks.image.resize((width, height), Image.Resampling.BOX)
    caption = draw_caption(result, width, round(1.15 * text_size))
    picture = Image.new("RGB", (width, height + caption.height), PAPER)
    shown = photo.decode(min_size=size).resize(size, Image.Resampling.LANCZOS)
    _tint_masks(shown, result)
    picture.paste(shown, corner)
    picture.paste(overlay, (0, 0), overlay)
    picture.paste(caption, (0, height))
    picture.info["comment"] = DRAWN_MARK
    return picture


def _tint_masks(shown: Image.Image, result: Grounding) -> None:
    """Each in its phrase's colour, with a solid rim. Smaller ones lie on top."""
    masks = [(one.compact_mask, index) for index, phrase in enumerate(result.phrases) for one in phrase.instances]
    plain, scale = shown.copy(), np.tile(np.divide(shown.size, (result.width, result.height)), 2)
    for mask, index in sorted(((mask, index) for mask, index in masks if mask), key=lambda pair: -pair[0].area):
        extent = mask.extent
        left, top, right, bottom = (round(side) for side in extent * scale)
        if left < right and top < bottom:
            cover = Image.fromarray(mask.window(extent)).convert("L").resize((right - left, bottom - top))
            inner = ImageOps.crop(ImageOps.expand(cover, 1).filter(ImageFilter.MinFilter(3)), 1)
            tinted = Image.new("RGB", cover.size, colour_of(index))
            tinted.paste(plain.crop((left, top, right, bottom)), mask=inner.point(_CLEAR))
            shown.paste(tinted, (left, top), cover)


class _Marks:
    def __init__(self, width: int, height: int, text_size: int) -> None:
        self.image = Image.new("RGBA", (width, height))
        self._pen = ImageDraw.Draw(self.image)
        self._text_size = text_size
        self._stroke = max(2, text_size // 4)
        self._labels: list[tuple[np.ndarray, str, str, str]] = []

    def draw(self, result: Grounding, scale: float, shift: np.ndarray) -> None:
        labels = {}
        for index, phrase in enumerate(result.phrases):
            if phrase.class_id is not None:  # A box around all of a class would mean nothing.
                for instance in phrase.instances:
                    box = np.array(instance.box) * scale + shift
                    self._outline(box, colour_of(index), self._stroke)
                    name = phrase.text if instance.track_id is None else f"{phrase.text} #{instance.track_id}"
                    self._label_box(box, f"{name} {instance.score:.2f}", colour_of(index))
            elif phrase.box:
                box = np.array(phrase.box) * scale + shift
                for instance in phrase.instances if len(phrase.instances) > 1 else ():
                    self._outline(np.array(instance.box) * scale + shift, colour_of(index), self._stroke // 2)
                self._outline(box, colour_of(index), self._stroke)
                labels[index] = self._label_box(box, phrase.text, colour_of(index))
        for relation in result.relations:
            if relation.subject in labels and relation.object in labels:
                self._arrow(labels[relation.subject], labels[relation.object], relation)
        for place, text, fill, ink in self._labels:
            self._pen.rounded_rectangle(as_box(place), self._stroke, fill)
            self._pen.text(tuple(_centre(place)), text, ink, font_of(self._text_size), anchor="mm", align="center")

    def _outline(self, box: np.ndarray, colour: str, stroke: int) -> None:
        self._pen.rectangle(as_box(box + np.array([-2, -2, 2, 2])), outline=INK, width=stroke + 4)
        self._pen.rectangle(as_box(box), outline=colour, width=stroke)

    def _label_box(self, box: np.ndarray, text: str, colour: str) -> np.ndarray:
        text, half = self._measured(text)
        centres = [
            np.array([across, down])
            for down in (box[1] - half[1], box[1] + half[1], box[3] - half[1], box[3] + half[1], box[1] + 3 * half[1])
            for across in (box[0] + half[0], box[2] - half[0])
        ]
        # Room is kept around the label for the arrows that meet it.
        return self._place(text, half, centres, colour, INK, room=2 * self._text_size)

    def _arrow(self, start: np.ndarray, end: np.ndarray, relation: Relation) -> None:
        """A curve from one label to another. Boxes often share a centre, so they would make poor ends."""
        first, last = _centre(start), _centre(end)
        distance = max(float(np.hypot(*(last - first))), 1)
        normal = (last - first)[::-1] * [1, -1] / distance
        middle = (first + last) / 2
        normal *= 1 if normal @ (np.array(self.image.size) / 2 - middle) > 0 else -1
        bend = middle + normal * max(0.15 * distance, 10 * self._text_size - 0.6 * distance)
        steps = np.linspace(0, 1, 200)[:, None]
        curve = (1 - steps) ** 2 * first + 2 * steps * (1 - steps) * bend + steps**2 * last
        curve = curve[~_inside(curve, start) & ~_inside(curve, end)]
        head_size = 0.7 * self._text_size
        shaft = curve[np.hypot(*(curve - curve[-1:]).T) > head_size]
        if len(shaft) < 2:
            return
        across = (curve[-1] - shaft[-1])[::-1] * [0.45, -0.45]
        head = [tuple(point) for point in (curve[-1], shaft[-1] + across, shaft[-1] - across)]
        text, dark = (f"{relation.predicate}? no", ALARM) if fails(relation) else (relation.predicate, INK)
        for colour, stroke in ((dark, self._stroke + 2), (PAPER, self._stroke - 2)):
            self._pen.line([tuple(point) for point in shaft[::-4]], colour, stroke, joint="curve")
        self._pen.polygon(head, PAPER, dark, width=2)
        text, half = self._measured(text)
        self._place(text, half, (shaft[int(share * len(shaft))] for share in (0.5, 0.35, 0.65, 0.2, 0.8)), dark, PAPER)

    def _measured(self, text: str) -> tuple[str, np.ndarray]:
        """The text as it is shown, wrapped to fit the picture, and half of its label's width and height."""
        text, font = " ".join(drawable(text).split()), font_of(self._text_size)
        # A very long text takes longer lines and not only more of them, so that its label stays near a square.
        line_characters = max(_LINE_CHARACTERS, round((3 * len(text)) ** 0.5))
        while True:
            lines = textwrap.wrap(text, line_characters) or [""]
            width = max(map(font.getlength, lines)) + 0.7 * self._text_size
            if width <= self.image.width or line_characters == 1:
                break
            line_characters -= 1
        line_pitch = self._pen.textbbox((0, 0), "A\nA", font)[3] - self._pen.textbbox((0, 0), "A", font)[3]
        return "\n".join(lines), np.array([width, 1.45 * self._text_size + (len(lines) - 1) * line_pitch]) / 2

    def _place(
        self, text: str, half: np.ndarray, centres: Iterable[np.ndarray], fill: str, ink: str, room: int = 0
    ) -> np.ndarray:
        """Put a label at the first of `centres` where it covers least of the others."""
        inside = (np.clip(centre, half, np.array(self.image.size) - half) for centre in centres)
        places = [np.concatenate([centre - half, centre + half]) for centre in inside]
        taken = np.array([label[0] for label in self._labels]).reshape(-1, 4)
        padded = taken + room * np.array([-1, -1, 1, 1])
        best = min(places, key=lambda place: (intersection(place, taken).sum(), intersection(place, padded).sum()))
        self._labels.append((best, text, fill, ink))
        return best


def _centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def _inside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce((points >= box[:2]) & (points <= box[2:]), axis=1)
