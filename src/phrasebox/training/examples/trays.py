"""Drawn trays of like parts among parts of another kind, whose boxes are known exactly."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SHAPES = ("disc", "washer", "nut", "square", "triangle", "star", "cross", "capsule", "bolt", "button")
HELD_OUT_SHAPES = ("gear", "bracket", "pentagon", "arrow", "frame", "egg")
"""For measuring: no training tray has one."""
_SIZES = ((640, 480), (800, 600), (1024, 768), (1280, 960), (900, 900), (1280, 720))
_SPRITE = 128
_POLYGONS: dict[str, tuple[list[float], int]] = {
    "triangle": ([1], 3),
    "square": ([1], 4),
    "pentagon": ([1], 5),
    "nut": ([1], 6),
    "star": ([1, 0.45], 5),
}
_POLYGONS |= {"gear": ([1, 1, 0.75, 0.75], 9), "frame": ([1], 4)}
_OUTLINES = {
    "cross": "48 6 80 6 80 48 122 48 122 80 80 80 80 122 48 122 48 80 6 80 6 48 48 48",
    "bolt": "10 34 36 34 36 50 122 50 122 78 36 78 36 94 10 94",
    "bracket": "22 22 54 22 54 74 106 74 106 106 22 106",
    "arrow": "6 50 70 50 70 24 124 64 70 104 70 78 6 78",
}
Colour = tuple[int, ...]


class Tray(NamedTuple):
    photo: Image.Image
    boxes_xyxy: np.ndarray
    """Of the parts to count, in pixels."""
    others_xyxy: np.ndarray
    shapes: tuple[str, str]
    """Of those, and of the others."""
    differs_in: str
    """How the others differ: in "shape", "colour" or "both"."""


def draw_tray(kind_seed: int, layout_seed: int = 0, shapes: Sequence[str] = SHAPES, fewest: int = 10) -> Tray:
    """Up to 100 parts and 40 others. Trays of one `kind_seed` have the same parts on the same ground."""
    rng = np.random.default_rng(kind_seed)
    differs_in, (shape, other_shape) = ("both", "both", "shape", "colour")[kind_seed % 4], rng.permutation(shapes)[:2]
    other_shape = shape if differs_in == "colour" else other_shape
    ground = _random_colour(rng, saturations=(0, 0.25) if rng.random() < 0.7 else (0.3, 0.6))
    colour = _colour_unlike(rng, ground)
    other_colour = colour if differs_in == "shape" else _colour_unlike(rng, ground, colour)
    sprites = _sprite(shape, colour, is_edged := rng.random() < 0.7), _sprite(other_shape, other_colour, is_edged)
    size, count = _SIZES[rng.integers(len(_SIZES))], int(rng.integers(fewest, 101))
    others = int(rng.integers(3, 41))
    cell = min(int(np.sqrt(size[0] * size[1] / ((count + others) * rng.uniform(1.35, 2)))), size[1] // 4)
    columns, rows = size[0] // cell, size[1] // cell
    side, is_turned, is_aligned = int(cell * rng.uniform(0.55, 0.92)), rng.random() < 0.6, rng.random() < 0.25
    mottling, shadow = rng.uniform(0, 10), int(rng.integers(0, 3))

    rng = np.random.default_rng([kind_seed, layout_seed])
    mottled = (ground + rng.normal(0, mottling, (9, 12, 1))).clip(0, 255).astype(np.uint8)
    photo, boxes = Image.fromarray(mottled).resize(size, Image.Resampling.BICUBIC), []
    for number, place in enumerate(rng.permutation(columns * rows)[: count + others]):
        part = sprites[number >= count].rotate(rng.uniform(0, 360) * is_turned, Image.Resampling.BICUBIC)
        part = part.resize((round(side * rng.uniform(0.93, 1.07)),) * 2, Image.Resampling.LANCZOS)
        slack = cell - part.width + 1
        corner = cell * np.array([place % columns, place // columns]) + (
            slack // 2 if is_aligned else rng.integers(0, slack, 2)
        )
        photo.paste(tuple(value // 2 for value in ground), tuple((corner + shadow).tolist()), part)
        photo.paste(part, tuple(corner.tolist()), part)
        boxes.append(np.tile(corner, 2) + part.getchannel("A").point(lambda alpha: alpha > 127).getbbox())
    light = np.linspace(1, rng.uniform(0.75, 1), size[0])[:, None]
    pixels = np.asarray(photo.filter(ImageFilter.GaussianBlur(0.6))) * light + rng.normal(0, 2, (*size[::-1], 1))
    photo, boxes_xyxy = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), np.array(boxes, dtype=float)
    return Tray(photo, boxes_xyxy[:count], boxes_xyxy[count:], (str(shape), str(other_shape)), differs_in)


def _random_colour(rng: np.random.Generator, saturations: tuple[float, float]) -> Colour:
    shares = colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturations), rng.uniform(0.15, 1))
    return tuple(round(255 * share) for share in shares)


def _colour_unlike(rng: np.random.Generator, *others: Colour) -> Colour:
    """Far from each of them. One in three is nearly grey, as metal is."""
    while True:
        colour = _random_colour(rng, (0, 0.15) if rng.random() < 1 / 3 else (0.4, 0.95))
        if np.linalg.norm(np.subtract(colour, others), axis=1).min() > 110:
            return colour


def _sprite(shape: str, colour: Colour, is_edged: bool) -> Image.Image:
    sprite = Image.new("RGBA", (_SPRITE, _SPRITE), (*colour, 0))
    pen, dark = ImageDraw.Draw(sprite), tuple(value // 2 for value in colour)
    style, hole = (colour, dark if is_edged else colour, 4), (*colour, 0)
    if shape in _POLYGONS:
        radii, repeats = _POLYGONS[shape]
        angles = np.linspace(0, 2 * np.pi, len(radii) * repeats, endpoint=False) + np.pi / repeats
        corners = 64 + 62 * np.tile(radii, repeats)[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])
        pen.polygon(corners.ravel().tolist(), *style)
    elif shape in _OUTLINES:
        pen.polygon(list(map(int, _OUTLINES[shape].split())), *style)
    elif shape == "capsule":
        pen.rounded_rectangle((4, 40, 124, 88), 24, *style)
    else:
        pen.ellipse((4, 24, 124, 104) if shape == "egg" else (4, 4, 124, 124), *style)
    if shape in ("washer", "nut", "gear"):
        pen.ellipse((40, 40, 88, 88), hole, *style[1:])
    elif shape == "frame":
        pen.rectangle((42, 42, 86, 86), hole, *style[1:])
    elif shape == "button":
        for left in (40, 70):
            pen.ellipse((left, 55, left + 18, 73), dark)
    return sprite
