"""A block of photos, which the first stage scores at once: exactly from their entries, or roughly from a FAISS shard.

A shard holds a thousand photos in a fifth of their size. Each learns its own codes, so none goes stale as a collection
grows, and a change rebuilds one shard alone.
"""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load, save

from phrasebox.encoders import siglip
from phrasebox.runtime.batches import batched
from phrasebox.runtime.session import Product
from phrasebox.scoring.stored import CodedRegions, ExactRegions, RegionCoder, faiss_on_one_thread
from phrasebox.search.store import Store

FEWEST_PHOTOS = 128
"""Of a shard. Fewer are too few to train its quantisers, and are quick to score exactly."""
PHOTOS_PER_BLOCK = 64  # Their embeddings then stay in the processor's cache.
_IMAGES = "gists"  # The name of the image embeddings in a stored shard.


class Block(NamedTuple):
    ids: np.ndarray
    image_cosines: Callable[[np.ndarray], np.ndarray]
    """(photos,), for a (768,) text embedding of SigLIP 2."""
    regions: ExactRegions | CodedRegions


def has_faiss() -> bool:
    return find_spec("faiss") is not None


def exact_block(store: Store, ids: Sequence[int], product: Product) -> Block:
    entries = store.entries(ids)

    def image_cosines(text: np.ndarray) -> np.ndarray:
        return product(text[None], entries["image_embedding"])[0]

    return Block(np.array(ids, np.int64), image_cosines, ExactRegions(entries, product))


def build_shard(store: Store, ids: Sequence[int]) -> bytes:
    faiss = faiss_on_one_thread()
    regions = RegionCoder(store.entries(ids[:: len(ids) // FEWEST_PHOTOS][:FEWEST_PHOTOS]))
    images = faiss.index_factory(siglip.WIDTH, "SQfp16", faiss.METRIC_INNER_PRODUCT)
    for entries in map(store.entries, batched(ids, PHOTOS_PER_BLOCK)):
        regions.add(entries)
        images.add(entries["image_embedding"].astype(np.float32))
    return save(regions.arrays() | {_IMAGES: faiss.serialize_index(images), "ids": np.array(ids, np.int64)})


def open_shard(content: bytes) -> Block:
    arrays = load(content)
    ids, images = arrays["ids"], faiss_on_one_thread().deserialize_index(arrays[_IMAGES])

    def image_cosines(text: np.ndarray) -> np.ndarray:
        faiss_on_one_thread()
        (cosines,), (places,) = images.search(text[None], len(ids))
        return cosines[np.argsort(places)]

    return Block(ids, image_cosines, CodedRegions(arrays))
