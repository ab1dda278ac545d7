"""Boxes and ids on a video's frame. A label keeps its corner and a thing its colour, so that nothing jumps."""

from collections import defaultdict

from PIL import Image, ImageDraw

from phrasebox.drawing.style import INK, colour_of, drawable, font_of
from phrasebox.values.boxes import Box
from phrasebox.values.grounding import Grounding


def draw_tracks(frame: Image.Image, result: Grounding) -> Image.Image:
    """It draws on `frame` itself."""
    names: dict[tuple[int, Box], list[str]] = defaultdict(list)
    for phrase in result.phrases:
        for one in phrase.instances:
            names[one.track_id or 0, one.box].append(" ".join(drawable(phrase.text).split()))
    pen, text_size = ImageDraw.Draw(frame), max(11, round(max(frame.size) / 64))
    font, stroke = font_of(text_size), max(2, text_size // 7)
    for track_id, box in sorted(names):
        pen.rectangle(box, outline=colour_of(track_id - 1), width=stroke)
    for (track_id, box), classes in sorted(names.items()):
        text = f"{', '.join(classes)} #{track_id}"
        width, height = font.getlength(text) + 2 * stroke, 1.35 * text_size
        left, top = max(0, min(box[0], frame.width - width)), max(0, box[1] - height)
        pen.rectangle((left, top, left + width, top + height), colour_of(track_id - 1))
        pen.text((left + stroke, top + height / 2), text, INK, font, anchor="lm")
    return frame
