"""Other views of a photo: overlapping tiles, which show small things, and its mirror image."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Generic

import numpy as np
from PIL import ImageOps

from phrasebox.encoders.dinov2 import Dinov2
from phrasebox.encoders.regions import FeatureMap, Regions, regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.values.photo import Photo
from phrasebox.values.scene import AnyLayer, LayerEncoder, Scene, layers_of

_MIN_SIDE = 512
_TILES_ALONG = 4  # Without their overlap, so a photo has at most 5 × 5.
_OVERLAP = 0.25
_EDGE = 0.01


def tiled(scene: Scene, source: RegionSource) -> Scene:
    """The scene whose regions are those of the whole photo, and then those of its tiles. The two share their layers."""
    layers_of(scene).get(tiles := Tiles(source, regions_of(scene)))
    return replace(scene, encoder=tiles.name)


class Tiles:
    """The encoder of a scene's layer of tiles. The layer has no grid: its feature map is one row."""

    restore = staticmethod(Regions.from_arrays)

    def __init__(self, source: RegionSource, whole: Regions) -> None:
        self.name = f"{source.name}-tiles"
        self._source, self._whole = source, whole

    def encode(self, photo: Photo) -> Regions:
        parts, size = [self._whole], np.array([photo.width, photo.height] * 2, dtype=np.float32)
        for (left, top, right, bottom), tile in _tiles(photo):
            part = self._source.encode(tile)
            # A box at an inner edge is likely a piece of a thing, which another tile or the whole photo holds.
            is_inner = np.array([left > 0, top > 0, right < photo.width, bottom < photo.height])
            is_cut = ((np.abs(part.boxes_xyxy - [0, 0, 1, 1]) < _EDGE) & is_inner).any(axis=1)
            in_photo_xyxy = np.float32(part.boxes_xyxy * ((tile.width, tile.height) * 2) + [left, top] * 2) / size
            parts.append(replace(part, boxes_xyxy=in_photo_xyxy)[~is_cut])
        return _joined(parts)


class TiledDetail:
    """The fine patches of the same tiles, stitched into one map. It is for photos that have tiles."""

    def __init__(self, detail: Dinov2) -> None:
        self.name, self.restore = f"{detail.name}-tiles", detail.restore
        self._detail = detail

    def encode(self, photo: Photo) -> FeatureMap:
        boxes, maps = zip(*((box, self._detail.encode(tile).feature_map) for box, tile in _tiles(photo)), strict=True)
        lefts, tops, rights, bottoms = np.transpose(boxes)
        across, columns = _nearest_patches(lefts, rights, maps[0].shape[1])
        down, rows = _nearest_patches(tops, bottoms, maps[0].shape[0])
        by_place = np.reshape(maps, (len(set(lefts)), len(set(tops)), *maps[0].shape))
        return FeatureMap(by_place[across, down[:, None], rows[:, None], columns])


class Mirrored(Generic[AnyLayer]):
    """The encoder of the same layer of the mirror image, which is one more photo to learn from."""

    def __init__(self, encoder: LayerEncoder[AnyLayer]) -> None:
        self.name, self.restore = f"{encoder.name}-mirrored", encoder.restore
        self._encoder = encoder

    def encode(self, photo: Photo) -> AnyLayer:
        image = ImageOps.mirror(photo.decode(min_size=(768, 768)))
        return self._encoder.encode(Photo(photo.name, image.width, image.height, image))


def _nearest_patches(starts: np.ndarray, stops: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each patch along one side of the stitched map: the run whose middle is nearest, and its patch there."""
    starts, side, length = np.unique(starts), stops[0] - starts[0], stops.max()
    total = round(count * length / side)
    centres = (np.arange(total) + 0.5) * length / total
    runs = np.abs(centres[:, None] - starts - side / 2).argmin(axis=1)
    return runs, ((centres - starts[runs]) * count // side).astype(int)


def _tiles(photo: Photo) -> Iterator[tuple[tuple[int, int, int, int], Photo]]:
    """Each tile after its box in pixels, column by column. A small photo has none."""
    side = max(_MIN_SIDE, math.ceil(max(photo.width, photo.height) / _TILES_ALONG))
    runs = [_runs(length, side) for length in (photo.width, photo.height)]
    if max(map(len, runs)) > 1:
        image = photo.decode()
        for (left, right), (top, bottom) in itertools.product(*runs):
            tile = image.crop((left, top, right, bottom))
            yield (left, top, right, bottom), Photo(photo.name, tile.width, tile.height, tile)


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
