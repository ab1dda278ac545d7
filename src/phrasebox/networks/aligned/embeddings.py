"""The input of each stream. VisualBERT, UNITER and VL-BERT differ only here."""

import torch
from torch import Tensor, nn

from phrasebox.networks.aligned.settings import Layout

_FREQUENCIES = 32


class Embeddings(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.architecture, width = layout.architecture, layout.width
        self.words, self.positions = nn.Embedding(layout.vocabulary_size, width), nn.Embedding(layout.positions, width)
        self.segments = nn.Embedding(2, width)
        self.features = nn.Linear(layout.feature_width, width)
        nn.init.normal_(self.features.weight, std=0.02 / layout.feature_width**0.5)
        # Small, but not 0: a masked region is this bias alone, and a layer norm's slope at 0 is 1/√ε, a million.
        self.features.bias.data *= 0.1
        box_width = {"uniter": 5, "vilbert": 5, "lxmert": 4, "vl-bert": 8 * _FREQUENCIES}.get(self.architecture)
        if box_width:
            self.boxes = nn.Linear(box_width, width)
            nn.init.normal_(self.boxes.weight, std=0.02 / box_width**0.5)
            nn.init.zeros_(self.boxes.bias)
        if self.architecture not in ("vilbert", "lxmert"):
            self.region_segment = nn.Parameter(torch.zeros(width))
        norms = {
            "uniter": ["feature", "box", "region"],
            "vl-bert": ["feature", "photo"],
            "vilbert": ["region"],
            "lxmert": ["feature", "box"],
        }.get(self.architecture, [])
        self.norms = nn.ModuleDict({name: nn.LayerNorm(width, layout.norm_epsilon) for name in ["text", *norms]})
        if "photo" in self.norms:  # At zero, the words start as BERT's embeddings, without the photo's term.
            nn.init.zeros_(self.norms["photo"].get_parameter("weight"))

    def forward(
        self,
        tokens: Tensor,
        segments: Tensor,
        features: Tensor,
        boxes_xyxy: Tensor,
        region_mask: Tensor,
        labels: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """`boxes_xyxy` are fractions of the photo. `labels` (B, R, D) are label words, or zeros."""
        text = self.words(tokens) + self.segments(segments) + self.positions(torch.arange(tokens.shape[1]).to(tokens))
        appearance, norms = self.features(features) + labels, self.norms
        sides = boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]
        with_area = torch.cat([boxes_xyxy, sides[..., :1] * sides[..., 1:]], dim=2)
        if self.architecture == "visualbert":
            regions = norms["text"](appearance + self.region_segment)
        elif self.architecture == "uniter":
            regions = norms["region"](
                norms["feature"](appearance) + norms["box"](self.boxes(with_area)) + self.region_segment
            )
        elif self.architecture == "vilbert":
            regions = norms["region"](appearance + self.boxes(with_area))
        elif self.architecture == "lxmert":
            regions = (norms["feature"](appearance) + norms["box"](self.boxes(boxes_xyxy))) / 2
        else:
            # One layer over the feature joined with the box's code is the sum of one over each.
            regions = norms["feature"]((appearance + self.boxes(_sinusoids(boxes_xyxy))).relu())
            regions = norms["text"](regions + self.region_segment)
            whole = (region_mask[:, None] @ appearance) / region_mask.sum(1)[:, None, None]
            text = text + norms["photo"]((whole + self.boxes(_sinusoids(appearance.new_tensor([0, 0, 1, 1])))).relu())
        return norms["text"](text), regions


def _sinusoids(boxes_xyxy: Tensor) -> Tensor:
    angles = 100 * boxes_xyxy[..., None] / 1000 ** (torch.arange(_FREQUENCIES).to(boxes_xyxy) / _FREQUENCIES)
    return torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(-2)
