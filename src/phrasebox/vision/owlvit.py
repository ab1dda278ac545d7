"""OWL-ViT as a region source: one box, feature and text-space embedding for each patch of the photo."""

import math
from collections.abc import Sequence

import numpy as np

from phrasebox.errors import check_choice
from phrasebox.runtime.hub import OWLVIT
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session
from phrasebox.values.boxes import cxcywh_to_xyxy
from phrasebox.values.photo import Photo
from phrasebox.values.scene import Regions
from phrasebox.vision.queries import QueryEncoder
from phrasebox.vision.source import square_pixels

# The side of the input in pixels, and whether the tower runs in int8.
SPEEDS = {"accurate": (768, False), "balanced": (768, True), "fast": (512, True)}


class OwlVit:
    def __init__(self, speed: str, compute: Compute) -> None:
        check_choice("speed", speed, SPEEDS)
        self.side, int8 = SPEEDS[speed]
        # GPU providers have no kernel for the integer layers, and are fast without them.
        tower = Pretrained(f"owlvit-image-{self.side}", OWLVIT, int8=int8 and not compute.on_gpu)
        self.name = tower.name
        self._tower = Session(tower.folder() / GRAPH_FILE, compute)
        self._queries = QueryEncoder(compute)

    def encode(self, photo: Photo) -> Regions:
        outputs = self._tower.run(pixels=square_pixels(photo, self.side))
        grid = math.isqrt(len(outputs["features"]))
        return Regions(
            boxes_xyxy=cxcywh_to_xyxy(outputs["boxes_cxcywh"]).clip(0, 1),
            feature_map=outputs["features"].astype(np.float16).reshape(grid, grid, -1),
            embeddings=outputs["embeddings"].astype(np.float16),
            logit_shift=outputs["logit_shift"],
            logit_scale=outputs["logit_scale"],
        )

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        return self._queries.encode(texts)
