"""Write the weightless graphs of SigLIP 2 into the package, with the peaks that smooth its int8 layers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers import AutoModel, AutoTokenizer

from phrasebox.encoders.siglip import SIGLIP, patches_of
from phrasebox.networks.export import export_graph
from phrasebox.networks.siglip import SiglipImageTower, SiglipTextTower
from phrasebox.values.photo import open_photo

ASSETS = Path(__file__).parents[1] / "src/phrasebox/assets"
TEXTS = [
    "a cat",
    "a woman in an orange suit holds a helmet in front of a flag.",
    "eine tasse kaffee mit einem löffel",
    "une tasse de café sur la table",
    "一只猫坐在窗边",
]


def channel_peaks(tower: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> dict[str, np.ndarray]:
    """The largest magnitude in each channel after each of the layer norms in the tower's blocks."""
    peaks: dict[str, np.ndarray] = {}
    names = {module: f"{name}.weight" for name, module in tower.hub.named_modules() if ".layer_norm" in name}

    def record(module: torch.nn.Module, _inputs: object, output: torch.Tensor) -> None:
        if name := names.get(module):
            peaks[name] = np.maximum(peaks.get(name, 1e-3), output.abs().amax(0).numpy()).astype(np.float16)

    with torch.nn.modules.module.register_module_forward_hook(record):
        for one in inputs:
            tower(one)
    return peaks


def main() -> None:
    siglip = AutoModel.from_pretrained(SIGLIP.name).requires_grad_(False)
    tokens = AutoTokenizer.from_pretrained(SIGLIP.name)(TEXTS, padding="max_length", max_length=64).input_ids
    words = list(siglip.text_model.embeddings.token_embedding(torch.tensor(tokens)))
    photos = [torch.tensor(patches_of(open_photo(path).decode())) for path in sorted(ASSETS.glob("examples/*.jpg"))]
    for name, tower, given, inputs in (
        ("siglip-image", SiglipImageTower(siglip), "patches", photos),
        ("siglip-text", SiglipTextTower(siglip), "words", words),
    ):
        graph = export_graph(tower, {given: inputs[0]}, ["embedding"], {}, strip_prefix="hub.")
        (ASSETS / f"graphs/{name}.onnx").write_bytes(graph)
        save_file(channel_peaks(tower, inputs), ASSETS / f"graphs/{name}.peaks.safetensors")


if __name__ == "__main__":
    main()
