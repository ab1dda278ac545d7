"""What fine-tuning learns of a user's classes: corrections to the detector's logits and boxes, which start at zero."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.networks.context_graph.geometry import apply_offsets, centres_and_sides, iou
from phrasebox.networks.export import export_graph

_HIDDEN_WIDTH = 64
_MATCH = 0.5


class ClassHead(nn.Module):
    def __init__(self, class_count: int, map_width: int = 768, query_width: int = 512) -> None:
        super().__init__()
        self.look = nn.Parameter(torch.zeros(class_count, query_width))
        self.bias = nn.Parameter(torch.zeros(class_count))
        self.features, self.shape = nn.Linear(map_width, _HIDDEN_WIDTH), nn.Linear(6, _HIDDEN_WIDTH)
        self.any_class = nn.Linear(_HIDDEN_WIDTH, 5)  # Whether the region is a whole thing, and its box's offsets.
        for parameter in self.any_class.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, features: Tensor, embeddings: Tensor, boxes_xyxy: Tensor, priors: Tensor, class_numbers: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For R regions and the (Q, R) `priors` of Q classes: (Q, R) logits and (R, 4) boxes."""
        features = functional.dropout(functional.normalize(features.float(), dim=1), 0.2, self.training)
        shape = torch.cat([2 * boxes_xyxy - 1, centres_and_sides(boxes_xyxy)[1].log() / 2 + 1], dim=1)
        shared = self.any_class((self.features(8 * features) + self.shape(shape)).relu())
        embeddings = embeddings.float()
        per_class = self.look[class_numbers] @ (8 * embeddings).T + self.bias[class_numbers, None]
        return priors + per_class + shared[:, 0], apply_offsets(boxes_xyxy, shared[:, 1:])

    def add_classes(self, count: int) -> None:
        self.look = nn.Parameter(functional.pad(self.look.detach(), (0, 0, 0, count)))
        self.bias = nn.Parameter(functional.pad(self.bias.detach(), (0, count)))

    def export(self) -> bytes:
        example = {
            "features": torch.ones(3, self.features.in_features, dtype=torch.float16),
            "embeddings": torch.ones(3, self.look.shape[1], dtype=torch.float16),
            "boxes_xyxy": torch.ones(3, 4),
            "priors": torch.ones(2, 3),
            "class_numbers": torch.zeros(2, dtype=torch.int64),
        }
        axes = {name: {0: "R"} for name in ("features", "embeddings", "boxes_xyxy", "boxes")}
        axes |= {"priors": {0: "Q", 1: "R"}, "logits": {0: "Q", 1: "R"}, "class_numbers": {0: "Q"}}
        return export_graph(self, example, ["logits", "boxes"], axes)


def class_losses(logits: Tensor, boxes_xyxy: Tensor, truth: list[tuple[int, np.ndarray, bool]]) -> dict[str, Tensor]:
    """Sums over one photo. `truth` holds each thing's row of `logits`, its box, and whether it is a crowd.

    Each thing's best region is a positive. Its other regions add no loss, since detection drops them as duplicates.
    """
    labels, counted = torch.zeros_like(logits), torch.ones_like(logits)
    box_loss = 0 * boxes_xyxy.sum()
    for row, box, is_crowd in truth:
        target = boxes_xyxy.new_tensor(box)
        if is_crowd:
            centres = centres_and_sides(boxes_xyxy)[0]
            counted[row, ((centres > target[:2]) & (centres < target[2:])).all(1)] = 0
            continue
        overlaps = iou(boxes_xyxy, target)
        fits = overlaps.detach() >= min(_MATCH, max(0.3, float(overlaps.detach().max())))
        if fits.any():
            best = (logits[row].detach() + 4 * overlaps.detach()).masked_fill(~fits, -torch.inf).argmax()
            counted[row, fits] = 0
            labels[row, best] = 1
            box_loss = box_loss + 1 - overlaps[best]
    weights = torch.maximum(counted, labels)
    scores = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
    return {"classes": scores, "boxes": 5 * box_loss}
