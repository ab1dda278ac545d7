"""The peer of search: SigLIP 2 in transformers. Its vectors are kept on disk, so each is computed once."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from phrasebox.runtime.batches import batched

NAME = "google/siglip2-base-patch16-224"
_BATCH = 16


class SiglipPeer:
    def __init__(self, cache: Path, bf16: bool = False) -> None:
        """`bf16` runs its products in bfloat16, which is several times faster where the processor has it."""
        self._cache, self._bf16 = cache / ("bf16" if bf16 else "fp32"), bf16
        self._cache.mkdir(parents=True, exist_ok=True)

    def photos(self, paths: Sequence[Path]) -> np.ndarray:
        """(len(paths), 768) unit vectors."""

        def encode(names: list[str]) -> Any:
            images = [ImageOps.exif_transpose(Image.open(name)).convert("RGB") for name in names]
            return self._network.get_image_features(**self._processor(images=images, return_tensors="pt"))

        return self._remembered(list(map(str, paths)), encode)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        def encode(some: list[str]) -> Any:
            padding = {"padding": "max_length", "max_length": 64, "truncation": True}
            return self._network.get_text_features(self._processor(text=some, **padding, return_tensors="pt").input_ids)

        return self._remembered([text.lower() for text in texts], encode)

    def _remembered(self, keys: list[str], encode: Callable[[list[str]], Any]) -> np.ndarray:
        files = {key: self._cache / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npy" for key in keys}
        missing = [key for key, file in files.items() if not file.exists()]
        for some in batched(missing, _BATCH):
            with torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
                vectors = encode(some).pooler_output.float().numpy()
            for key, vector in zip(some, vectors, strict=True):
                np.save(files[key], vector / np.linalg.norm(vector))
        return np.stack([np.load(files[key]) for key in keys])

    @cached_property
    def _network(self) -> Any:
        from transformers import AutoModel

        return AutoModel.from_pretrained(NAME).eval().requires_grad_(False)

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoProcessor

        return AutoProcessor.from_pretrained(NAME)
