"""What an index keeps of one photo: its size, SigLIP 2's image embedding, and a few dozen of its regions."""

import numpy as np

from phrasebox.encoders import siglip
from phrasebox.scoring import stored
from phrasebox.values.scene import Scene, scene_without_pixels

ENTRY = np.dtype([("size", "<u4", 2), ("image_embedding", "<f2", siglip.WIDTH), *stored.FIELDS])
"""The stored layout, so any change to it is a new format version. The size is the upright photo's width and height."""


def scene_of_entry(entry: np.ndarray, encoder: str) -> Scene:
    width, height = entry["size"].tolist()
    return scene_without_pixels(width, height, encoder, stored.StoredRegions.of(entry))
