"""Colours, fonts and text, shared by the parts of the picture."""

import unicodedata
from functools import lru_cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# All are light, so that dark text reads on each and a dark outline sets each off from any photo.
_COLOURS = (
    "#ffd23f",
    "#56c8ff",
    "#5fe3a1",
    "#ff8fc7",
    "#ffa14f",
    "#b9a3ff",
    "#c6ef4b",
    "#ff8a80",
    "#6ff0ee",
    "#e3c39d",
)
DRAWN_MARK = b"Drawn by phrasebox"
"""The comment in the file of each picture, by which it is told from a photo."""
INK, PAPER, MUTED, ALARM = "#16181d", "#ffffff", "#6b7280", "#c62828"


def colour_of(phrase_index: int) -> str:
    return _COLOURS[phrase_index % len(_COLOURS)]


@lru_cache(maxsize=16)
def font_of(size: int) -> Font:
    """A system font where there is one, since Pillow's own has few letters beyond ASCII."""
    for name in ("DejaVuSans.ttf", "Arial.ttf", "arial.ttf", "LiberationSans-Regular.ttf", "NotoSans-Regular.ttf"):
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)


def drawable(text: str) -> str:
    """Control characters become spaces; emoji, which text fonts draw as empty boxes, are left out."""
    kept = (character for character in text if not (ord(character) > 0xFFFF or character in "\u200d\ufe0f"))
    return "".join(" " if unicodedata.category(character) in ("Cc", "Zl", "Zp") else character for character in kept)
