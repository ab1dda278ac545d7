"""SigLIP 2: one vector for a whole photo, and one for a whole sentence in any of many languages."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from phrasebox.files import map_array
from phrasebox.runtime.hub import HubModel
from phrasebox.runtime.memo import Memo
from phrasebox.runtime.prepared import GRAPH_FILE, TABLE_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session
from phrasebox.values.probability import Platt

SIGLIP = HubModel(
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    {
        "model.safetensors": "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        "tokenizer.json": "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
    },
)
WIDTH = 768
SIDE = 224
CAPTION_FITS = Platt(112.67, -16.77)
"""The checkpoint's own scale and bias, from a cosine to the probability that a text is a photo's caption."""
_PATCH = 16
_TOKENS = 64  # It reads a text from its last position, so a shorter padding ruins it.
_PAD, _END = 0, 1
_REMEMBERED = 1024


class ImageTower:
    def __init__(self, compute: Compute) -> None:
        weights = replace(SIGLIP, sha256={"model.safetensors": SIGLIP.sha256["model.safetensors"]})
        tower = _pretrained("siglip-image", weights, compute)
        self.name = tower.name
        self._tower = tower.session(compute)

    def encode(self, image: Image.Image) -> np.ndarray:
        """The (768,) unit vector of an RGB image of any size."""
        return self._tower.run(patches=patches_of(image))["embedding"][0]


class SentenceTower:
    def __init__(self, compute: Compute) -> None:
        folder = _pretrained("siglip-text", SIGLIP, compute, "text_model.embeddings.token_embedding.weight").folder()
        self._tower = Session(folder / GRAPH_FILE, compute)
        self._words = map_array(folder / TABLE_FILE)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "<eos>" in a query is five characters.
        self._memo: Memo[str, np.ndarray] = Memo(lambda texts: map(self._encode_new, texts), _REMEMBERED)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), 768) unit vectors. A text longer than the tower reads is the mean of its parts."""
        # Its tokenizer does not join a letter and a separate accent, as a Mac's file names and PDFs have them.
        plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
        return np.stack(self._memo.get(plain))

    def _encode_new(self, text: str) -> np.ndarray:
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        total = np.zeros(WIDTH, np.float32)
        for part in np.array_split(tokens, max(1, math.ceil(len(tokens) / (_TOKENS - 1)))):
            padded = [*part.tolist(), _END, *[_PAD] * (_TOKENS - 1 - len(part))]
            total += self._tower.run(words=self._words[padded].astype(np.float32))["embedding"][0]
        return total / np.sqrt(np.square(total).sum())


def patches_of(image: Image.Image) -> np.ndarray:
    """(196, 3, 16, 16) uint8, of the image stretched to a square."""
    pixels, count = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)), SIDE // _PATCH
    return pixels.reshape(count, _PATCH, count, _PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(-1, 3, _PATCH, _PATCH)


def _pretrained(graph: str, source: HubModel, compute: Compute, table: str | None = None) -> Pretrained:
    # A few tokens are a thousand times larger than the rest, so one scale for all would leave noise.
    return Pretrained(graph, source, "fp32" if compute.on_gpu else "int8-rows", table)
