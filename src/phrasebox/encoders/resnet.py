"""The context graph paper's own region source: a ResNet's C4 map and a region proposal network.

It reads no text, and its backbone runs in torch, so it needs the `train` extra.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.encoders.regions import FeatureMap, Regions
from phrasebox.encoders.store import SceneStore
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.files import reading
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.values.nms import nms_indices
from phrasebox.values.photo import Photo

KIND = "proposals"
PROPOSALS = 100
# Faster R-CNN's count in training. At 800 pixels the best thousand anchors are only a few dozen distinct boxes.
_BEFORE_NMS = 12_000


class ResNetMap:
    """The feature map alone, without regions. `hub_name` is any ResNet of transformers, by name or folder."""

    restore = staticmethod(FeatureMap.from_arrays)

    def __init__(self, hub_name: str, side: int, compute: Compute) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()  # It would list the classifier, which is not needed, as unexpected.
        try:
            loaded: Any = transformers.ResNetModel.from_pretrained(
                hub_name, use_safetensors=True, output_loading_info=True
            )
            network, found = loaded
            if missing := sorted(found["missing_keys"]):
                raise ValueError(f"it has no weights for {missing[0]}")
        except Exception as error:  # transformers passes on the errors of several libraries.
            raise PhraseboxError(f"{hub_name}: cannot be loaded as a ResNet: {str(error).splitlines()[0]}") from None
        self._device = "cuda" if torch.cuda.is_available() and not compute.only_cpu else "cpu"
        layers = torch.nn.Sequential(network.embedder, *network.encoder.stages[:3])
        self._layers = layers.eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._side = side
        self.name = f"resnet-{side}-{hashlib.sha256(hub_name.encode()).hexdigest()[:8]}"

    def input_size(self, photo: Photo) -> tuple[int, int]:
        return self._side, self._side

    def encode(self, photo: Photo) -> FeatureMap:
        import torch

        pixels = (photo.pixels(self.input_size(photo)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with torch.inference_mode():
            inputs = torch.tensor(pixels, dtype=torch.float32, device=self._device)[None].permute(0, 3, 1, 2)
            feature_map = self._layers(inputs)[0].permute(1, 2, 0).half().contiguous().cpu().numpy()
        return FeatureMap(feature_map)


class ResNetRegions:
    """With a `store`, a map that training has computed already is read from there."""

    reads_text = False
    restore = staticmethod(Regions.from_arrays)

    def __init__(
        self, backbone: ResNetMap, folder: ModelFolder, compute: Compute, store: SceneStore | None = None
    ) -> None:
        self._backbone, self._store = backbone, store
        self._propose = folder.runner(compute.on_cpu())
        self.name = f"{backbone.name}-{folder.digest[:8]}"

    def input_size(self, photo: Photo) -> tuple[int, int]:
        return self._backbone.input_size(photo)

    def encode(self, photo: Photo) -> Regions:
        layer = self._store.layer(self._backbone, photo) if self._store else self._backbone.encode(photo)
        outputs = self._propose(feature_maps=layer.feature_map[None])
        boxes_xyxy, logits = outputs["boxes_xyxy"][0], outputs["logits"][0]
        kept = best_proposals(boxes_xyxy, logits)
        return Regions(boxes_xyxy[kept], layer.feature_map, objectness=logits[kept])

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.zeros((len(texts), 0), np.float32)

    def is_word(self, text: str) -> bool:
        return False


def best_proposals(boxes_xyxy: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The indices of exactly PROPOSALS boxes, repeated if fewer are distinct."""
    likely = np.argsort(-logits)[:_BEFORE_NMS]
    return np.resize(likely[nms_indices(boxes_xyxy[likely], logits[likely], 0.7, PROPOSALS)], PROPOSALS)


def open_resnet_source(path: Path, compute: Compute) -> ResNetRegions:
    require_extra("train", "a model on ResNet regions")
    folder = ModelFolder.open(path, KIND)
    with reading(path / SETTINGS_FILE):
        hub_name, side = str(folder.settings["backbone"]), int(folder.settings["side"])
    return ResNetRegions(ResNetMap(hub_name, side, compute), folder, compute)
