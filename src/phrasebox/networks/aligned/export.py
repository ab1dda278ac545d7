"""The scores of one layer, as the graph that a model folder holds."""

import torch

from phrasebox.networks.aligned.network import AlignedEncoder
from phrasebox.networks.export import export_function


def export_aligned(network: AlignedEncoder, layer: int) -> bytes:
    example = {
        "tokens": torch.zeros(2, 5, dtype=torch.int64),
        "token_mask": torch.ones(2, 5),
        "rows": torch.zeros(3, dtype=torch.int64),
        "phrase_mask": torch.ones(3, 5),
        "features": torch.ones(2, 7, network.layout.feature_width, dtype=torch.float16),
        "boxes_xyxy": torch.ones(2, 7, 4),
        "region_mask": torch.ones(2, 7),
        "label_ids": torch.zeros(2, 7, 6, dtype=torch.int64),
        "label_weights": torch.ones(2, 7, 6),
    }
    axes = {name: {0: "B", 1: "T" if name.startswith("token") else "R"} for name in example}
    axes |= {"rows": {0: "N"}, "phrase_mask": {0: "N", 1: "T"}, "scores": {0: "N", 1: "R"}}
    axes |= {name: {0: "B", 1: "R", 2: "K"} for name in ("label_ids", "label_weights")}
    return export_function(network, lambda batch: {"scores": network.scores(batch, layer)[-1]}, example, axes)
