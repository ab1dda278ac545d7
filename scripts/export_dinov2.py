"""Write the weightless graph of DINOv2 into the package, with the peaks that smooth its int8 layers."""

import numpy as np
import torch
from safetensors.numpy import save_file
from safetensors.torch import load_file

from phrasebox.encoders.dinov2 import DINOV2
from phrasebox.files import ASSETS
from phrasebox.networks.dinov2 import DinoTower
from phrasebox.networks.export import export_graph
from phrasebox.values.photo import open_photo


def main() -> None:
    tower = DinoTower().requires_grad_(False)
    tower.load_state_dict(load_file(DINOV2.file("model.safetensors")), strict=False)
    axes = {"pixels": {0: "H", 1: "W"}, "features": {0: "P"}}
    graph = export_graph(tower, {"pixels": torch.zeros(28, 42, 3, dtype=torch.uint8)}, ["features"], axes)
    (ASSETS / "graphs/dinov2-image.onnx").write_bytes(graph)

    norms = {module: f"{name}.weight" for name, module in tower.named_modules() if ".norm" in name}
    peaks = dict.fromkeys(norms.values(), np.float16(1e-3))
    for norm, name in norms.items():
        norm.register_forward_hook(
            lambda _norm, _inputs, output, name=name: peaks.update(
                {name: np.maximum(peaks[name], output.abs().amax(0).half().numpy())}
            )
        )
    for path in sorted(ASSETS.glob("examples/*.jpg")):
        tower(torch.tensor(open_photo(path).pixels((448, 336))))
    save_file(peaks, ASSETS / "graphs/dinov2-image.peaks.safetensors")


if __name__ == "__main__":
    main()
