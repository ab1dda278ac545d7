"""A contact sheet: many photos in a grid, each with its boxes and a line of text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from phrasebox.drawing.caption import draw_caption
from phrasebox.drawing.style import DRAWN_MARK, INK, MUTED, PAPER, colour_of, drawable, font_of
from phrasebox.values.boxes import as_box
from phrasebox.values.grounding import Grounding
from phrasebox.video.names import clock_time

CELL_SIDE = 360
_PHOTO_HEIGHT = 270
_GAP, _TEXT_SIZE, _TEXT_HEIGHT = 10, 14, 26
_MOST_COLUMNS = 5


class Cell(NamedTuple):
    thumbnail: Image.Image | None
    """None for a photo that cannot be read."""
    result: Grounding
    lead: str
    name: str
    """It follows `lead`, and loses its start where there is no room."""
    seconds: float | None = None
    """A frame's time in the video of that name."""


def draw_sheet(cells: Sequence[Cell]) -> Image.Image:
    """The results are of one text, which heads the sheet in the colours of its boxes."""
    columns = min(_MOST_COLUMNS, len(cells))
    pitch = CELL_SIDE + _GAP, _PHOTO_HEIGHT + _TEXT_HEIGHT + _GAP
    width = columns * pitch[0] + _GAP
    heading = draw_caption(max((cell.result for cell in cells), key=_boxed_phrases), width, round(1.5 * _TEXT_SIZE))
    sheet = Image.new("RGB", (width, heading.height + math.ceil(len(cells) / columns) * pitch[1]), PAPER)
    sheet.paste(heading)
    for number, cell in enumerate(cells):
        row, column = divmod(number, columns)
        sheet.paste(_draw_cell(cell), (_GAP + column * pitch[0], heading.height + row * pitch[1]))
    sheet.info["comment"] = DRAWN_MARK
    return sheet


def _boxed_phrases(result: Grounding) -> int:
    return sum(phrase.box is not None for phrase in result.phrases)


def _draw_cell(cell: Cell) -> Image.Image:
    result, font = cell.result, font_of(_TEXT_SIZE)
    scale = min(CELL_SIDE / result.width, _PHOTO_HEIGHT / result.height)
    size = max(1, round(result.width * scale)), max(1, round(result.height * scale))
    corner = 0, _PHOTO_HEIGHT - size[1]
    image = Image.new("RGB", (CELL_SIDE, _PHOTO_HEIGHT + _TEXT_HEIGHT), PAPER)
    image.paste(cell.thumbnail.resize(size) if cell.thumbnail else Image.new("RGB", size, MUTED), corner)
    pen = ImageDraw.Draw(image)
    for index, phrase in enumerate(result.phrases):
        for instance in phrase.instances:
            box = np.array(instance.box) * scale + np.tile(corner, 2)
            pen.rectangle(as_box(box + np.array([-1, -1, 1, 1])), outline=INK, width=5)
            pen.rectangle(as_box(box), outline=colour_of(index), width=3)
    name = drawable(cell.name if cell.seconds is None else f"{cell.name} at {clock_time(cell.seconds)}")
    while len(name) > 2 and font.getlength(f"{cell.lead}  {name}") > CELL_SIDE:
        name = f"…{name[2:]}"
    pen.text((0, _PHOTO_HEIGHT + _TEXT_HEIGHT / 2), f"{cell.lead}  {name}", INK, font, anchor="lm")
    return image
