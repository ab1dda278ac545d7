"""Small things in large photos: the regions of overlapping tiles, joined to those of the whole photo."""

import itertools
import math
from dataclasses import replace

import numpy as np

from phrasebox.values.photo import Photo
from phrasebox.values.regions import Regions
from phrasebox.vision.source import RegionSource

_MIN_SIDE = 512
_TILES_ALONG = 4  # Without their overlap, so a photo has at most 5 × 5.
_OVERLAP = 0.25
_EDGE = 0.01


class Tiles:
    """The encoder of a scene's layer of tiles. The layer has no grid: its feature map is one row."""

    restore = staticmethod(Regions.from_arrays)

    def __init__(self, source: RegionSource, whole: Regions) -> None:
        self.name = f"{source.name}-tiles"
        self._source, self._whole = source, whole

    def encode(self, photo: Photo) -> Regions:
        side = max(_MIN_SIDE, math.ceil(max(photo.width, photo.height) / _TILES_ALONG))
        runs = [_runs(length, side) for length in (photo.width, photo.height)]
        parts = [self._whole]
        if max(map(len, runs)) > 1:
            image, size = photo.decode(), np.array([photo.width, photo.height] * 2, dtype=np.float32)
            for (left, right), (top, bottom) in itertools.product(*runs):
                tile = image.crop((left, top, right, bottom))
                part = self._source.encode(Photo(photo.name, tile.width, tile.height, tile))
                # A box at an inner edge is likely a piece of a thing, which another tile or the whole photo holds.
                is_inner = np.array([left > 0, top > 0, right < photo.width, bottom < photo.height])
                is_cut = ((np.abs(part.boxes_xyxy - [0, 0, 1, 1]) < _EDGE) & is_inner).any(axis=1)
                in_photo_xyxy = np.float32(part.boxes_xyxy * (tile.size * 2) + [left, top] * 2) / size
                parts.append(replace(part, boxes_xyxy=in_photo_xyxy)[~is_cut])
        return _joined(parts)


def _runs(length: int, side: int) -> list[tuple[int, int]]:
    if length <= side * (1 + _OVERLAP):
        return [(0, length)]
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)) - 0.01)
    return [(start, start + side) for start in np.linspace(0, length - side, count).astype(int).tolist()]


def _joined(parts: list[Regions]) -> Regions:
    each = [part.arrays() | {"feature_map": part.features()} for part in parts]
    arrays = {name: np.concatenate([part[name] for part in each]) for name in each[0]}
    features = arrays["feature_map"]
    return Regions.from_arrays(arrays | {"feature_map": features[None], "cells": np.arange(len(features))})
