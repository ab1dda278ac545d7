"""OWL-ViT as a region source: one box, feature and text-space embedding for each patch of the photo.

The faster settings lay a smaller photo in the corner of OWL-ViT's 24 × 24 canvas, and leave the rest of it out.
That detects better than stretching the position embeddings over a smaller input does.
"""

import math

import numpy as np

from phrasebox.encoders.owlvit_spec import BY_SPEED, CANVAS, PATCH
from phrasebox.encoders.owlvit_text import TextTower
from phrasebox.encoders.regions import Regions, TextMatch
from phrasebox.errors import check_choice
from phrasebox.runtime.hub import OWLVIT
from phrasebox.runtime.memo import once
from phrasebox.runtime.prepared import Pretrained
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import cxcywh_to_xyxy
from phrasebox.values.photo import Photo


class RegionTower:
    """OWL-ViT's image half, which opens when the first photo needs it."""

    restore = staticmethod(Regions.from_arrays)

    def __init__(self, speed: str, compute: Compute) -> None:
        check_choice("speed", speed, BY_SPEED)
        self._grids, int8 = BY_SPEED[speed]
        # GPU providers have no kernel for the integer layers, and are fast without them.
        self._is_int8 = int8 and not compute.on_gpu
        tower = Pretrained("owlvit-image", OWLVIT, "int8" if self._is_int8 else "fp32")
        self.name = "-".join([tower.name, *(f"{long}x{short}" for long, short in self._grids)])
        self._tower = once(lambda: tower.session(compute))

    def input_size(self, photo: Photo) -> tuple[int, int]:
        shape = abs(math.log(photo.width / photo.height))
        long, short = (
            PATCH * side for side in min(self._grids, key=lambda grid: abs(math.log(grid[0] / grid[1]) - shape))
        )
        # A square goes upright, which measures better than on its side.
        return (long, short) if photo.width > photo.height else (short, long)

    def encode(self, photo: Photo) -> Regions:
        pixels = photo.pixels(self.input_size(photo))
        rows, columns = (side // PATCH for side in pixels.shape[:2])
        outputs = self._tower().run(**tower_inputs(pixels))
        boxes_xyxy = (
            cxcywh_to_xyxy(outputs["boxes_cxcywh"]) * np.float32(CANVAS) / np.array([columns, rows] * 2, np.float32)
        )
        return Regions(
            boxes_xyxy=boxes_xyxy.clip(0, 1),
            feature_map=outputs["features"].astype(np.float16).reshape(rows, columns, -1),
            cells=np.arange(rows * columns),
            text_match=TextMatch(
                outputs["embeddings"].astype(np.float16), outputs["logit_shift"], outputs["logit_scale"]
            ),
        )


class OwlVit(RegionTower):
    reads_text = True

    def __init__(self, speed: str, compute: Compute) -> None:
        super().__init__(speed, compute)
        self._tower()  # Now, so that it opens beside the model's other networks.
        text_tower = TextTower(compute, self._is_int8)
        self.embed, self.is_word = text_tower.encode, text_tower.is_word


def tower_inputs(pixels: np.ndarray) -> dict[str, np.ndarray]:
    """(height, width, 3) pixels as the patches of the canvas's top left corner."""
    rows, columns = (side // PATCH for side in pixels.shape[:2])
    patches = pixels.reshape(rows, PATCH, columns, PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(-1, 3, PATCH, PATCH)
    cells = CANVAS * np.arange(rows, dtype=np.int64)[:, None] + np.arange(columns)
    return {"patches": patches, "cells": cells.ravel()}
