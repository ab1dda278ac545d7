"""Write SAM 2.1's weightless graphs into the package. Run it after changing `networks/sam.py`."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers import Sam2Model

from phrasebox.encoders.sam import SAM
from phrasebox.networks.export import export_graph
from phrasebox.networks.sam import SamImageTower, SamMaskDecoder
from phrasebox.values.photo import open_photo

ASSETS = Path(__file__).parents[1] / "src/phrasebox/assets"
GRAPHS = ASSETS / "graphs"
MAPS = {"coarse": 256, "medium": 256, "fine": 512}


def channel_peaks(sam: Sam2Model) -> dict[str, np.ndarray]:
    """The largest magnitude in each channel after each of the image encoder's layer norms, on the example photos."""
    peaks: dict[str, np.ndarray] = {}

    def record(name: str, output: torch.Tensor) -> None:
        peaks[name] = np.maximum(peaks.get(name, 1e-3), output.abs().amax(0).numpy()).astype(np.float16)

    hooks = [
        module.register_forward_hook(lambda _module, _inputs, output, name=name: record(f"{name}.weight", output))
        for name, module in sam.named_modules()
        if "backbone.blocks" in name and isinstance(module, torch.nn.LayerNorm)
    ]
    with torch.no_grad():
        for path in sorted((ASSETS / "examples").glob("*.jpg")):
            SamImageTower(sam)(torch.tensor(open_photo(path).pixels((672, 448))))
    for hook in hooks:
        hook.remove()
    return peaks


def main() -> None:
    sam = Sam2Model.from_pretrained(SAM.name, revision=SAM.revision)
    by_cell = {name: {0: "h", 1: "w"} for name in MAPS}
    cells = {name: torch.zeros(2, 3, width, dtype=torch.float16) for name, width in MAPS.items()}
    networks = {
        "sam-image": (
            SamImageTower(sam),
            {"pixels": torch.zeros(64, 96, 3, dtype=torch.uint8)},
            list(MAPS),
            {"pixels": {0: "H", 1: "W"}} | by_cell,
        ),
        "sam-mask": (
            SamMaskDecoder(sam),
            cells | {"centres": torch.zeros(2, 3, 2), "corners": torch.zeros(2, 2)},
            ["logits"],
            by_cell | {"centres": {0: "h", 1: "w"}, "logits": {0: "H", 1: "W"}},
        ),
    }
    for name, arguments in networks.items():
        (GRAPHS / f"{name}.onnx").write_bytes(export_graph(*arguments, strip_prefix="hub."))
    save_file(channel_peaks(sam), GRAPHS / "sam-image.peaks.safetensors")


if __name__ == "__main__":
    main()
