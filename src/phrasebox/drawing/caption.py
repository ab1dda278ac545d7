"""The caption under the photo, each phrase in its box's colour."""

import re
from collections.abc import Iterator
from itertools import groupby

from PIL import Image, ImageDraw

from phrasebox.drawing.style import INK, MUTED, PAPER, colour_of, drawable, font_of
from phrasebox.values.grounding import Grounding, Phrase

_PLAIN, _NOTE = -1, -2  # In place of a phrase's index: other words of the caption, and our own.


def draw_caption(result: Grounding, width: int, text_size: int) -> Image.Image:
    """Absent and excluded phrases are struck through and marked in words, so that colour is not the only sign."""
    font, margin, line_height = font_of(text_size), text_size, round(1.6 * text_size)
    placed, left, line = [], float(margin), 0
    for word in _words(result):
        lengths = [font.getlength(text) for text, _ in word]
        if left + sum(lengths) > width - margin and left > margin:
            left, line = margin, line + 1
        if left == margin and word[0][0] == " ":
            continue
        for (text, owner), length in zip(word, lengths, strict=True):
            placed.append((text, owner, left, left + length, margin + (line + 0.4) * line_height))
            left += length

    panel = Image.new("RGB", (width, round(2 * margin + (line + 0.8) * line_height)), PAPER)
    pen = ImageDraw.Draw(panel)
    present = {index for index, phrase in enumerate(result.phrases) if phrase.box}
    for _, owner, left, right, middle in placed:
        if owner in present:
            half = 0.68 * text_size
            pen.rounded_rectangle((left - 3, middle - half, right + 3, middle + half), 3, colour_of(owner))
    for text, owner, left, right, middle in placed:
        pen.text((left, middle), text, INK if owner == _PLAIN or owner in present else MUTED, font, anchor="lm")
        if owner >= 0 and owner not in present:
            pen.line((left, middle + 1, right, middle + 1), MUTED, max(1, text_size // 12))
    return panel


def _words(result: Grounding) -> Iterator[list[tuple[str, int]]]:
    """Words and single spaces, each as runs of text with the index of the phrase that they lie in."""
    owners = [_PLAIN] * len(result.caption)
    # Where spans overlap, the shorter shows.
    for index, phrase in sorted(enumerate(result.phrases), key=lambda pair: -len(pair[1].text)):
        owners[slice(*phrase.span)] = [index] * len(phrase.text)
    notes = {phrase.span[1]: note for phrase in result.phrases if (note := _note(phrase))}
    for match in re.finditer(r"\s+|\S{1,24}", result.caption):
        if match.group().isspace():
            yield [(" ", owners[match.start()])]
            continue
        word: list[tuple[str, int]] = []
        for owner, run in groupby(range(*match.span()), key=owners.__getitem__):
            positions = list(run)
            word.append((drawable(result.caption[positions[0] : positions[-1] + 1]), owner))
            if positions[-1] + 1 in notes:
                word.append((f" ({notes[positions[-1] + 1]})", _NOTE))
        yield word


def _note(phrase: Phrase) -> str:
    if not phrase.box:
        return "excluded" if phrase.excluded else "absent"
    return "partly unchecked" if phrase.unchecked else ""
