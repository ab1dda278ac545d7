"""Write the weightless graphs of the pre-trained encoders into the package. Run it after changing one of them."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers import AutoModel, OwlViTForObjectDetection

from phrasebox.encoders.owlvit import tower_inputs
from phrasebox.networks.export import export_graph
from phrasebox.networks.pretrained import OwlImageTower, OwlTextTower, WordTower
from phrasebox.values.photo import open_photo

ASSETS = Path(__file__).parents[1] / "src/phrasebox/assets"
GRAPHS = ASSETS / "graphs"
WORD_LAYERS = 3


def channel_peaks(owlvit: OwlViTForObjectDetection) -> dict[str, np.ndarray]:
    """The largest magnitude in each channel after each of the image encoder's layer norms, on the example photos."""
    peaks: dict[str, np.ndarray] = {}

    def record(name: str, output: torch.Tensor) -> None:
        peaks[name] = np.maximum(peaks.get(name, 1e-3), output.abs().amax(0).numpy()).astype(np.float16)

    hooks = [
        module.register_forward_hook(lambda _module, _inputs, output, name=name: record(f"{name}.weight", output))
        for name, module in owlvit.named_modules()
        if "vision_model.encoder" in name and isinstance(module, torch.nn.LayerNorm)
    ]
    with torch.no_grad():
        for path in sorted((ASSETS / "examples").glob("*.jpg")):
            for size in ((768, 576), (448, 448)):
                OwlImageTower(owlvit)(*map(torch.tensor, tower_inputs(open_photo(path).pixels(size)).values()))
    for hook in hooks:
        hook.remove()
    return peaks


def main() -> None:
    owlvit = OwlViTForObjectDetection.from_pretrained("google/owlvit-base-patch32")
    minilm = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    three, regions = torch.arange(3), ["features", "boxes_cxcywh", "embeddings", "logit_shift", "logit_scale"]
    networks = {
        "owlvit-image": (
            OwlImageTower(owlvit),
            {"patches": torch.zeros(5, 3, 32, 32, dtype=torch.uint8), "cells": torch.arange(5)},
            regions,
            {name: {0: "R"} for name in ("patches", "cells", *regions)},
        )
    }
    networks["owlvit-text"] = (
        OwlTextTower(owlvit),
        {"tokens": three, "positions": three.clone(), "paths": torch.zeros(3, 16).long(), "ends": torch.tensor([1, 2])},
        ["queries"],
        {"tokens": {0: "T"}, "positions": {0: "T"}, "paths": {0: "T", 1: "L"}, "ends": {0: "Q"}, "queries": {0: "Q"}},
    )
    networks["minilm-words"] = (
        WordTower(minilm, WORD_LAYERS),
        {"tokens": three},
        ["states"],
        {"tokens": {0: "T"}, "states": {0: "T"}},
    )
    for name, arguments in networks.items():
        (GRAPHS / f"{name}.onnx").write_bytes(export_graph(*arguments, strip_prefix="hub."))
    save_file(channel_peaks(owlvit), GRAPHS / "owlvit-image.peaks.safetensors")


if __name__ == "__main__":
    main()
