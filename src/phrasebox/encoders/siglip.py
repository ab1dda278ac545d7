"""SigLIP 2: a vector for a photo or for any box in it, and one for a whole sentence in any of many languages."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from phrasebox.encoders.windows import in_windows, mean_by_owner
from phrasebox.files import map_array
from phrasebox.runtime.batches import batched
from phrasebox.runtime.hub import SIGLIP, HubModel
from phrasebox.runtime.memo import Memo, once
from phrasebox.runtime.prepared import GRAPH_FILE, TABLE_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session
from phrasebox.values.photo import Photo
from phrasebox.values.probability import Platt

WIDTH = 768
SIDE = 224
CAPTION_FITS = Platt(112.67, -16.77)
"""The checkpoint's own scale and bias, from a cosine to the probability that a text is a photo's caption."""
_PATCH, _GRID = 16, 14
_TOKENS = 64
WHOLE_PADDING = range(_TOKENS)
_SHORT_PADDING = sorted(set(WHOLE_PADDING) - {1, 2, 6, 8, 10, 11, 18, 31, 32, 35, 38, 39, 41, 43, 44, 51, 52, 56, 59})
"""The tower reads a text off its last position, and does a part of its work in the padding.

Those left out are the positions whose keys matter least to the result. With only 20 left, rare words go astray.
"""
_TEXTS_PER_RUN = 8  # Bounds the memory of one run.
_PAD, _END = 0, 1
_TABLE = "text_model.embeddings.token_embedding.weight"
_WEIGHTS = replace(SIGLIP, sha256={"model.safetensors": SIGLIP.sha256["model.safetensors"]})
_REMEMBERED = 1024


@dataclass(frozen=True, eq=False)
class Patches:
    """A scene's layer: what the pooling head reads of each of 14 × 14 patches, row by row."""

    logits: np.ndarray
    """(196, 12) float32: of each head's attention."""
    values: np.ndarray
    """(196, 768) float16."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {"logits": self.logits, "values": self.values}


class ImageTower:
    """Its weights are downloaded and opened when the first photo needs them."""

    def __init__(self, compute: Compute, in_fp32: bool = False) -> None:
        self._pretrained = _pretrained("siglip-image", _WEIGHTS, compute.on_gpu or in_fp32)
        self._tower = once(lambda: self._pretrained.session(compute))
        self._pooling = once(lambda: Pretrained("siglip-pooling", _WEIGHTS).session(compute))

    @cached_property
    def name(self) -> str:
        return self._pretrained.name

    def encode(self, photo: Photo) -> Patches:
        return self._patches(photo.pixels((SIDE, SIDE)))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Patches:
        return Patches(arrays["logits"], arrays["values"])

    def embed_boxes(self, patches: Patches, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(B, 768) unit vectors for (B, 4) boxes as fractions. Each is pooled over the patches that its box covers."""
        values = patches.values.astype(np.float32)
        return self._pooling().run(logits=patches.logits, values=values, coverage=_coverage(boxes_xyxy))["embeddings"]

    def embed_image(self, image: Image.Image) -> np.ndarray:
        """The (768,) unit vector of an RGB image of any size."""
        pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        return self.embed_boxes(self._patches(pixels), np.array([[0, 0, 1, 1]]))[0]

    def _patches(self, pixels: np.ndarray) -> Patches:
        outputs = self._tower().run(patches=patches_of(pixels))
        return Patches(outputs["logits"], outputs["values"].astype(np.float16))


class SentenceTower:
    """Its weights are downloaded and opened when the first text needs them.

    With `short_padding` it is quicker, in int8. That was checked on English alone, so a search does without.
    """

    def __init__(self, compute: Compute, in_fp32: bool = False, short_padding: bool = False) -> None:
        in_fp32 = in_fp32 or compute.on_gpu
        self._padding = _SHORT_PADDING if short_padding and not in_fp32 else WHOLE_PADDING
        self._parts = once(lambda: _open_sentence_tower(compute, in_fp32))
        self._memo: Memo[str, np.ndarray] = Memo(self._encode_new, _REMEMBERED)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), 768) unit vectors. A text longer than the tower reads is the mean of its parts."""
        # Its tokenizer does not join a letter and a separate accent, as a Mac's file names and PDFs have them.
        plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
        return np.stack(self._memo.get(plain))

    def _encode_new(self, texts: list[str]) -> list[np.ndarray]:
        tower, words, tokenizer = self._parts()
        parts, owners = in_windows(
            [tokenizer.encode(text, add_special_tokens=False).ids for text in texts], _TOKENS - 1
        )
        runs = batched(parts, _TEXTS_PER_RUN)
        vectors = np.concatenate([tower.run(**pack_texts(run, words, self._padding))["embeddings"] for run in runs])
        return mean_by_owner(vectors, owners)


def _open_sentence_tower(compute: Compute, in_fp32: bool) -> tuple[Session, np.ndarray, Tokenizer]:
    folder = _pretrained("siglip-text", SIGLIP, in_fp32, _TABLE).folder()
    tower, tokenizer = Session(folder / GRAPH_FILE, compute), Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # "<eos>" in a query is five characters.
    return tower, map_array(folder / TABLE_FILE), tokenizer


def pack_texts(texts: Sequence[list[int]], words: np.ndarray, padding: Sequence[int]) -> dict[str, np.ndarray]:
    """The text tower's inputs for some texts' tokens. Each is padded at those positions of `padding` that it leaves."""
    pads = [[position for position in padding if position > len(text)] for text in texts]
    tokens = [token for text, some in zip(texts, pads, strict=True) for token in (*text, _END, *[_PAD] * len(some))]
    positions = [[*range(len(text) + 1), *some] for text, some in zip(texts, pads, strict=True)]
    lengths = np.array(list(map(len, positions)), np.int64)
    # Whole vector registers, so that a longer text beside it adds exact zeros to each sum and never changes its order.
    columns = np.arange(16 * math.ceil(lengths.max() / 16))
    return {
        "words": words[tokens].astype(np.float32),
        "positions": np.concatenate(positions, dtype=np.int64),
        "rows": (lengths.cumsum() - lengths)[:, None] + np.minimum(columns, lengths[:, None] - 1),
        "lengths": lengths,
        "places": np.flatnonzero(columns < lengths[:, None]).astype(np.int64),
    }


def patches_of(pixels: np.ndarray) -> np.ndarray:
    """From (224, 224, 3) to (196, 3, 16, 16)."""
    return pixels.reshape(_GRID, _PATCH, _GRID, _PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(-1, 3, _PATCH, _PATCH)


def _coverage(boxes_xyxy: np.ndarray) -> np.ndarray:
    """(B, 196): the share of each patch that lies in each box. A box of no size counts as a speck."""
    starts = boxes_xyxy[:, :2, None].clip(0, 0.999) * _GRID - np.arange(_GRID)
    stops = np.maximum(boxes_xyxy[:, 2:, None] * _GRID - np.arange(_GRID), starts + 0.01)
    across, down = (stops.clip(0, 1) - starts.clip(0, 1)).transpose(1, 0, 2)
    return (down[:, :, None] * across[:, None]).reshape(-1, _GRID**2).astype(np.float32)


def _pretrained(graph: str, source: HubModel, in_fp32: bool, table: str | None = None) -> Pretrained:
    # A few tokens are a thousand times larger than the rest, so one scale for all would leave noise.
    return Pretrained(graph, source, "fp32" if in_fp32 else "int8-rows", table)
