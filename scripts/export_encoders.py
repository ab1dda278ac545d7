"""Write the pre-trained encoders' weightless graphs into the package, with the peaks that smooth their int8 layers.

Usage: python scripts/export_encoders.py [owlvit] [minilm] [dinov2] [sam] [siglip]

Run it after changing one of them in `networks/`. With no name it writes all.
"""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from safetensors.numpy import save_file
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, OwlViTForObjectDetection, Sam2Model

from phrasebox.encoders.dinov2 import DINOV2
from phrasebox.encoders.owlvit import tower_inputs
from phrasebox.encoders.sam import SAM
from phrasebox.encoders.siglip import WHOLE_PADDING, pack_texts, patches_of
from phrasebox.errors import check_choice
from phrasebox.files import ASSETS
from phrasebox.networks.export import export_graph
from phrasebox.networks.pretrained import (
    DinoTower,
    OwlImageTower,
    OwlTextTower,
    SiglipImageTower,
    SiglipPooling,
    SiglipTextTower,
    WordTower,
)
from phrasebox.networks.sam import SamImageTower, SamMaskDecoder
from phrasebox.runtime.hub import SIGLIP
from phrasebox.values.photo import open_photo

GRAPHS = ASSETS / "graphs"
PHOTOS = [open_photo(path) for path in sorted(ASSETS.glob("examples/*.jpg"))]
TEXTS = [
    "a cat",
    "a woman in an orange suit holds a helmet in front of a flag.",
    "eine tasse kaffee mit einem löffel",
    "une tasse de café sur la table",
    "一只猫坐在窗边",
]
WORD_LAYERS = 3


def write_graph(
    name: str, network: nn.Module, example: Mapping[str, Tensor], outputs: Sequence[str], **axes: str
) -> None:
    (GRAPHS / f"{name}.onnx").write_bytes(export_graph(network, example, outputs, axes, strip_prefix="hub."))


@torch.no_grad()
def write_peaks(name: str, tower: nn.Module, norms: str, calls: Iterable[Iterable[np.ndarray]]) -> None:
    """The largest magnitude in each channel, over these calls, after each layer norm whose name matches `norms`."""
    peaks: dict[str, np.ndarray] = {}
    keys = {module: f"{key.removeprefix('hub.')}.weight" for key, module in tower.named_modules()}

    def record(module: nn.Module, _inputs: object, output: Tensor) -> None:
        if isinstance(module, nn.LayerNorm) and re.search(norms, key := keys[module]):
            peaks[key] = np.maximum(peaks.get(key, 1e-3), output.abs().amax(0).numpy()).astype(np.float16)

    with nn.modules.module.register_module_forward_hook(record):
        for inputs in calls:
            tower(*map(torch.tensor, inputs))
    save_file(peaks, GRAPHS / f"{name}.peaks.safetensors")


def owlvit() -> None:
    hub = OwlViTForObjectDetection.from_pretrained("google/owlvit-base-patch32")
    image = {"patches": torch.zeros(5, 3, 32, 32, dtype=torch.uint8), "cells": torch.arange(5)}
    outputs = ["features", "boxes_cxcywh", "embeddings", "logit_shift", "logit_scale"]
    write_graph("owlvit-image", OwlImageTower(hub), image, outputs, **dict.fromkeys([*image, *outputs], "R"))
    calls = (tower_inputs(photo.pixels(size)).values() for photo in PHOTOS for size in ((768, 576), (448, 448)))
    write_peaks("owlvit-image", OwlImageTower(hub), "vision_model.encoder", calls)
    text = {"tokens": torch.arange(3), "positions": torch.arange(3), "paths": torch.zeros(3, 16).long()}
    text["ends"] = torch.tensor([1, 2])
    axes = {"tokens": "T", "positions": "T", "paths": "TL", "ends": "Q", "queries": "Q"}
    write_graph("owlvit-text", OwlTextTower(hub), text, ["queries"], **axes)


def minilm() -> None:
    tower = WordTower(AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"), WORD_LAYERS)
    write_graph("minilm-words", tower, {"tokens": torch.arange(3)}, ["states"], tokens="T", states="T")


def dinov2() -> None:
    tower, example = DinoTower(), {"pixels": torch.zeros(28, 42, 3, dtype=torch.uint8)}
    tower.load_state_dict(load_file(DINOV2.file("model.safetensors")), strict=False)
    write_graph("dinov2-image", tower, example, ["features"], pixels="HW", features="P")
    write_peaks("dinov2-image", tower, "encoder.layer", ([photo.pixels((448, 336))] for photo in PHOTOS))


def sam() -> None:
    hub = Sam2Model.from_pretrained(SAM.name, revision=SAM.revision)
    widths = {"coarse": 256, "medium": 256, "fine": 512}
    image, by_cell = {"pixels": torch.zeros(64, 96, 3, dtype=torch.uint8)}, dict.fromkeys(widths, "hw")
    write_graph("sam-image", SamImageTower(hub), image, list(widths), pixels="HW", **by_cell)
    write_peaks("sam-image", SamImageTower(hub), "backbone.blocks", ([photo.pixels((672, 448))] for photo in PHOTOS))
    cells = {name: torch.zeros(2, 3, width, dtype=torch.float16) for name, width in widths.items()}
    cells |= {"centres": torch.zeros(2, 3, 2), "corners": torch.zeros(2, 2)}
    write_graph("sam-mask", SamMaskDecoder(hub), cells, ["logits"], centres="hw", logits="HW", **by_cell)


def siglip() -> None:
    hub = AutoModel.from_pretrained(SIGLIP.name).requires_grad_(False)
    tokens = AutoTokenizer.from_pretrained(SIGLIP.name)(TEXTS, add_special_tokens=False).input_ids
    words = hub.text_model.embeddings.token_embedding.weight.numpy()
    patches = [patches_of(photo.pixels((224, 224))) for photo in PHOTOS]
    write_graph("siglip-image", SiglipImageTower(hub), {"patches": torch.tensor(patches[0])}, ["logits", "values"])
    write_peaks("siglip-image", SiglipImageTower(hub), "encoder.layers", ([one] for one in patches))
    layer = {"logits": torch.zeros(196, 12), "values": torch.zeros(196, 768), "coverage": torch.ones(3, 196)}
    write_graph("siglip-pooling", SiglipPooling(hub), layer, ["embeddings"], coverage="B", embeddings="B")
    axes = {"words": "T", "positions": "T", "rows": "BL", "lengths": "B", "places": "T", "embeddings": "B"}
    texts = pack_texts(tokens, words, WHOLE_PADDING)
    example = {key: torch.tensor(part) for key, part in texts.items()}
    write_graph("siglip-text", SiglipTextTower(hub), example, ["embeddings"], **axes)
    write_peaks("siglip-text", SiglipTextTower(hub), "encoder.layers", [texts.values()])


if __name__ == "__main__":
    exports = {export.__name__: export for export in (owlvit, minilm, dinov2, sam, siglip)}
    for chosen in sys.argv[1:] or exports:
        check_choice("encoder", chosen, exports)
        exports[chosen]()
