"""The region proposal network of Faster R-CNN (Ren et al., 2015), on a frozen feature map."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.networks.context_graph.geometry import apply_offsets, encode_offsets, iou
from phrasebox.networks.export import export_network

# Anchors: the square root of the area as a fraction of the photo's side, and height over width.
_SCALES = (0.08, 0.16, 0.3, 0.5, 0.8)
_RATIOS = (0.4, 1.0, 2.5)
_ANCHORS = len(_SCALES) * len(_RATIOS)


class RegionProposals(nn.Module):
    def __init__(self, map_width: int, width: int = 128) -> None:
        super().__init__()
        self.reduce = nn.Linear(map_width, width)
        self.near = nn.Conv2d(width, width, 3, padding=1)
        self.far = nn.Conv2d(width, width, 3, padding=3, dilation=3)
        self.predict = nn.Linear(width, 5 * _ANCHORS)

    def forward(self, feature_maps: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(B, H, W, C) to objectness logits (B, A), boxes (B, A, 4), offsets (B, A, 4) and anchors (A, 4)."""
        hidden = self.reduce(feature_maps.float()).relu().permute(0, 3, 1, 2)
        hidden = hidden + self.near(hidden).relu()
        hidden = hidden + self.far(hidden).relu()
        predicted = self.predict(hidden.permute(0, 2, 3, 1)).reshape(hidden.shape[0], -1, 5)
        anchors = _anchors(int(hidden.shape[2]), int(hidden.shape[3])).to(hidden)
        return predicted[..., 0], apply_offsets(anchors, predicted[..., 1:]), predicted[..., 1:], anchors

    def export(self, rows: int, columns: int) -> bytes:
        inputs = {"feature_maps": (1, rows, columns, self.reduce.in_features)}
        outputs = dict.fromkeys(("logits", "boxes_xyxy", "offsets", "anchors"), "")
        return export_network(self, inputs, outputs, {"feature_maps": torch.float16})


def proposal_losses(logits: Tensor, offsets: Tensor, anchors_xyxy: Tensor, truth_xyxy: Tensor) -> dict[str, Tensor]:
    """For one photo. Objects and background weigh the same, as in the original's sampled batches."""
    overlaps = iou(anchors_xyxy[:, None], truth_xyxy)
    best, nearest = overlaps.max(1)
    positive = (best >= 0.6).index_fill(0, overlaps.argmax(0), True)
    negative = (best < 0.3) & ~positive
    objectness = functional.softplus(-logits[positive]).mean() + functional.softplus(logits[negative]).mean()
    wanted = encode_offsets(anchors_xyxy[positive], truth_xyxy[nearest[positive]])
    return {"objectness": objectness / 2, "offsets": 0.3 * functional.smooth_l1_loss(offsets[positive], wanted)}


def _anchors(rows: int, columns: int) -> Tensor:
    down, across = torch.meshgrid(*((torch.arange(count) + 0.5) / count for count in (rows, columns)), indexing="ij")
    centres = torch.stack([across, down], dim=-1).reshape(-1, 1, 2)
    halves = torch.tensor([[scale / ratio**0.5, scale * ratio**0.5] for scale in _SCALES for ratio in _RATIOS]) / 2
    return torch.cat([centres - halves, centres + halves], dim=-1).reshape(-1, 4).clamp(0, 1)
