"""SigLIP 2: a vector for a photo or for any box in it, and one for a whole sentence in any of many languages."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from phrasebox.files import map_array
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
_TOKENS = 64  # It reads a text from its last position, so a shorter padding ruins it.
_PAD, _END = 0, 1
_TABLE = "text_model.embeddings.token_embedding.weight"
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
        weights = replace(SIGLIP, sha256={"model.safetensors": SIGLIP.sha256["model.safetensors"]})
        self._pretrained = _pretrained("siglip-image", weights, compute.on_gpu or in_fp32)
        self._tower = once(lambda: self._pretrained.session(compute))
        self._pooling = once(lambda: Pretrained("siglip-pooling", weights).session(compute))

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
    """Its weights are downloaded and opened when the first text needs them."""

    def __init__(self, compute: Compute, in_fp32: bool = False) -> None:
        self._parts = once(lambda: _open_sentence_tower(compute, in_fp32))
        self._memo: Memo[str, np.ndarray] = Memo(lambda texts: map(self._encode_new, texts), _REMEMBERED)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), 768) unit vectors. A text longer than the tower reads is the mean of its parts."""
        # Its tokenizer does not join a letter and a separate accent, as a Mac's file names and PDFs have them.
        plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
        return np.stack(self._memo.get(plain))

    def _encode_new(self, text: str) -> np.ndarray:
        tower, words, tokenizer = self._parts()
        tokens = tokenizer.encode(text, add_special_tokens=False).ids
        total = np.zeros(WIDTH, np.float32)
        for part in np.array_split(tokens, max(1, math.ceil(len(tokens) / (_TOKENS - 1)))):
            padded = [*part.tolist(), _END, *[_PAD] * (_TOKENS - 1 - len(part))]
            total += tower.run(words=words[padded].astype(np.float32))["embedding"][0]
        return total / np.sqrt(np.square(total).sum())


def _open_sentence_tower(compute: Compute, in_fp32: bool) -> tuple[Session, np.ndarray, Tokenizer]:
    folder = _pretrained("siglip-text", SIGLIP, compute.on_gpu or in_fp32, _TABLE).folder()
    tower, tokenizer = Session(folder / GRAPH_FILE, compute), Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # "<eos>" in a query is five characters.
    return tower, map_array(folder / TABLE_FILE), tokenizer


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
