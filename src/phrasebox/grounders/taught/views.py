"""What a head looks at: regions, and a map of fine patches under them."""

from dataclasses import dataclass

import numpy as np

from phrasebox.values.regions import Regions
from phrasebox.values.scene import Scene, layers_of, regions_of
from phrasebox.vision.dinov2 import Dinov2
from phrasebox.vision.mirror import Mirrored
from phrasebox.vision.source import RegionSource
from phrasebox.vision.tiles import TiledDetail, Tiles


@dataclass(frozen=True, eq=False)
class View:
    regions: Regions
    patches: np.ndarray
    """(rows, columns, C) float16, stretched over the whole photo."""


@dataclass(frozen=True)
class Viewer:
    source: RegionSource
    detail: Dinov2

    def regions(self, scene: Scene, tile: bool) -> Regions:
        return layers_of(scene).get(Tiles(self.source, regions_of(scene))) if tile else regions_of(scene)

    def views(self, scene: Scene, tile: bool) -> list[View]:
        """Of the whole photo, and then of its tiles. Together they hold `regions`, in that order."""
        layers, whole = layers_of(scene), regions_of(scene)
        views = [View(whole, layers.get(self.detail).feature_map)]
        of_tiles = self.regions(scene, tile)[len(whole.boxes_xyxy) :]
        if len(of_tiles.boxes_xyxy):
            views.append(View(of_tiles, layers.get(TiledDetail(self.detail)).feature_map))
        return views

    def mirror_view(self, scene: Scene) -> View:
        layers = layers_of(scene)
        return View(layers.get(Mirrored(self.source)), layers.get(Mirrored(self.detail)).feature_map)
