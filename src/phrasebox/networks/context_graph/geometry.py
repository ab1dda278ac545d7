"""Boxes in torch: overlap, offsets, and RoI-Align."""

import torch
from torch import Tensor

_OFFSET_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
_MIN_SIDE = 1e-3
PAIR_FEATURES = 14


def centres_and_sides(boxes_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes_xyxy[..., :2], boxes_xyxy[..., 2:]
    return (low + high) / 2, (high - low).clamp(min=_MIN_SIDE)


def area(boxes_xyxy: Tensor) -> Tensor:
    sides = (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).clamp(min=_MIN_SIDE)
    return sides[..., 0] * sides[..., 1]


def intersection(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    width, height = (
        torch.minimum(first_xyxy[..., axis + 2], second_xyxy[..., axis + 2])
        - torch.maximum(first_xyxy[..., axis], second_xyxy[..., axis])
        for axis in (0, 1)
    )
    return width.clamp(min=0) * height.clamp(min=0)


def overlap(first_xyxy: Tensor, second_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    """The areas of the intersection and of the union of two broadcastable tensors of boxes."""
    shared = intersection(first_xyxy, second_xyxy)
    return shared, area(first_xyxy) + area(second_xyxy) - shared


def iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    shared, union = overlap(first_xyxy, second_xyxy)
    return shared / union


def enclosing(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    low = torch.minimum(first_xyxy[..., :2], second_xyxy[..., :2])
    return torch.cat([low, torch.maximum(first_xyxy[..., 2:], second_xyxy[..., 2:])], dim=-1)


def encode_offsets(boxes_xyxy: Tensor, targets_xyxy: Tensor) -> Tensor:
    """R-CNN's (dx, dy, log w, log h) from boxes to targets."""
    (centres, sides), (target_centres, target_sides) = centres_and_sides(boxes_xyxy), centres_and_sides(targets_xyxy)
    offsets = torch.cat([(target_centres - centres) / sides, (target_sides / sides).log()], dim=-1)
    return offsets * offsets.new_tensor(_OFFSET_WEIGHTS)


def apply_offsets(boxes_xyxy: Tensor, offsets: Tensor) -> Tensor:
    """The inverse of `encode_offsets`, kept inside the photo."""
    centres, sides = centres_and_sides(boxes_xyxy)
    offsets = offsets / offsets.new_tensor(_OFFSET_WEIGHTS)
    centres, halves = centres + offsets[..., :2] * sides, offsets[..., 2:].clamp(max=4).exp() * sides / 2
    return torch.cat([centres - halves, centres + halves], dim=-1).clamp(0, 1)


def pair_features(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """How each of (A, L, 4) second boxes lies to each of (A, K, 4) first ones: (A, K, L, PAIR_FEATURES)."""
    first, second = first_xyxy[:, :, None], second_xyxy[:, None]
    (centres, sides), (other_centres, other_sides) = centres_and_sides(first), centres_and_sides(second)
    shared, union = overlap(first, second)
    shift = other_centres - centres
    features = [
        torch.stack([shared / union, shared / area(first), shared / area(second)], dim=-1),
        ((second - first) / torch.cat([sides, sides], dim=-1)).clamp(-2, 2),  # Each edge's shift, in the first's sides.
        (other_sides.log() - sides.log()) / 2,
        2 * shift,
        # Soft signs: the second is to the right, is below, and is nearer, that is, its bottom edge is lower.
        (20 * shift).clamp(-1, 1),
        (20 * (second[..., 3:] - first[..., 3:])).clamp(-1, 1),
    ]
    return torch.cat(features, dim=-1)


def bin_centres(low: Tensor, high: Tensor, resolution: int) -> Tensor:
    """(...,) edges to the (..., resolution) centres of equal bins between them."""
    steps = (torch.arange(resolution).to(low) + 0.5) / resolution
    return low[..., None] + (high - low)[..., None] * steps


def roi_average(feature_map: Tensor, boxes_xyxy: Tensor, resolution: int) -> Tensor:
    """RoI-Align with one sample for each bin, then average pooling: (H, W, C) and (A, B, 4) to (A, B, C).

    Both steps are linear and separable, so they come to one weight for each row and column, and one product.
    """
    flat = boxes_xyxy.reshape(-1, 4)
    rows = _axis_weights(flat[:, 1], flat[:, 3], feature_map[:, 0, 0], resolution)
    columns = _axis_weights(flat[:, 0], flat[:, 2], feature_map[0, :, 0], resolution)
    pooled = (rows[:, :, None] * columns[:, None]).flatten(1) @ feature_map.flatten(0, 1)
    return pooled.reshape(boxes_xyxy.shape[0], boxes_xyxy.shape[1], feature_map.shape[2])


def _axis_weights(low: Tensor, high: Tensor, along: Tensor, resolution: int) -> Tensor:
    cells = torch.arange(along.shape[0]).to(low)
    samples = torch.minimum((bin_centres(low, high, resolution) * (cells[-1] + 1) - 0.5).clamp(min=0), cells[-1])
    return (1 - (samples[:, :, None] - cells).abs()).clamp(min=0).mean(1)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Of (N, M, C) values, those at (N, K) indices."""
    return values.gather(1, indices[:, :, None].expand(-1, -1, values.shape[2]))
