"""The losses of section 4.5 (eq. 13–15), and those for instances, confidence and absence."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from phrasebox.networks.context_graph.additions.heads import CONFIDENCE
from phrasebox.networks.context_graph.geometry import area, enclosing, encode_offsets, iou, overlap
from phrasebox.networks.context_graph.graphs import ends

_MATCH = 0.5


@dataclass(frozen=True)
class LossWeights:
    """The defaults are the shipped model's."""

    regression: float = 0.05
    """λ1 and λ4."""
    node: float = 1.0
    """λ2."""
    edge: float = 0.3
    """λ3."""
    giou: float = 2.0
    """Beyond the paper: a GIoU loss on the likely boxes. With it, soft labels follow the IoU after the offsets."""
    joint: bool = True
    """Beyond the paper: the second matching loss is on the product of both scores, as the final choice is."""


def soft_labels(overlaps: Tensor) -> Tensor:
    """Overlaps of at least 0.5, normalised along the last axis. A row without any is all zeros."""
    kept = overlaps * (overlaps >= _MATCH)
    return kept / kept.sum(-1, keepdim=True).clamp(min=1e-6)


def edge_overlaps(boxes_xyxy: Tensor, truth_xyxy: Tensor, edges: Tensor) -> Tensor:
    """(E, K, K): both ends' intersections with their true boxes, over both ends' unions."""
    shared, union = (ends(part, edges) for part in overlap(boxes_xyxy, truth_xyxy[:, None]))
    return (shared[0][:, :, None] + shared[1][:, None]) / (union[0][:, :, None] + union[1][:, None])


def graph_losses(
    outputs: Mapping[str, Tensor], instances_xyxy: Tensor, labelled: Tensor, edges: Tensor, weights: LossWeights
) -> dict[str, Tensor]:
    """The weighted terms, each a mean over the labelled phrases.

    `instances_xyxy` (N, I, 4) holds each phrase's true boxes, padded by repeating one; `labelled` (N,) is 1 or 0.
    """
    truth = torch.cat([instances_xyxy[..., :2].amin(1), instances_xyxy[..., 2:].amax(1)], dim=1)
    share = labelled / labelled.sum().clamp(min=1)
    proposals = outputs["proposal_boxes"]
    first = (proposals, outputs["proposal_logits"], outputs["proposal_offsets"], outputs["refined_boxes"])
    per_phrase = {f"prune_{name}": loss for name, loss in _stage_losses(*first, truth, weights).items()}
    is_instance = iou(proposals[:, :, None], instances_xyxy[:, None]).amax(2) >= _MATCH
    per_phrase["instances"] = 2 * _binary(outputs["instance_logits"], is_instance).mean(1)

    if "offsets" in outputs:
        logits = outputs["node_logits" if weights.joint else "graph_logits"]
        second = _stage_losses(outputs["candidate_boxes"], logits, outputs["offsets"], outputs["boxes"], truth, weights)
        second["match"] = weights.node * second["match"]
        per_phrase |= {f"node_{name}": loss for name, loss in second.items()}
        is_right = iou(outputs["boxes"], truth[:, None]) >= _MATCH
        likely = 0.03 + outputs["node_logits"].detach().exp()
        per_phrase["confidence"] = 0.5 * (likely * _binary(outputs[CONFIDENCE], is_right)).sum(1)
    losses = {name: (share * loss).sum() for name, loss in per_phrase.items()}

    if "edge_logits" in outputs:
        labels = soft_labels(edge_overlaps(outputs["candidate_boxes"], truth, edges).flatten(1))
        subject_share, object_labelled = ends(share, edges)[0], ends(labelled, edges)[1]
        matching = functional.cross_entropy(outputs["edge_logits"].flatten(1), labels, reduction="none")
        losses["edge_match"] = weights.edge * (subject_share * object_labelled * (edges[:, 0] >= 0) * matching).sum()
    if "absent_logits" in outputs:
        present = (share * functional.softplus(-outputs["presence_logits"])).sum()
        losses["presence"] = (present + functional.softplus(outputs["absent_logits"]).mean()) / 2
    return losses


def _stage_losses(
    boxes_xyxy: Tensor, logits: Tensor, offsets: Tensor, moved_xyxy: Tensor, truth_xyxy: Tensor, weights: LossWeights
) -> dict[str, Tensor]:
    """Each phrase's matching and regression loss: eq. 13 for the first stage, eq. 14 for the second."""
    truth = truth_xyxy[:, None]
    before = iou(boxes_xyxy, truth)
    positive = (before >= _MATCH).to(before)
    errors = functional.smooth_l1_loss(offsets, encode_offsets(boxes_xyxy, truth), reduction="none").sum(2)
    losses = {"offsets": weights.regression * (positive * errors).sum(1) / positive.sum(1).clamp(min=1)}
    labels = soft_labels(before)
    if weights.giou:
        shared, union = overlap(moved_xyxy, truth)
        after = shared / union
        labels = soft_labels(torch.maximum(after.detach(), (before + after.detach()) / 2)) ** 2
        labels = labels / labels.sum(1, keepdim=True).clamp(min=1e-6)
        # Only boxes that overlap the truth, or lie inside it, are pulled to it. One on another thing should not move.
        near = (before > 0.25) | (overlap(boxes_xyxy, truth)[0] > 0.8 * area(boxes_xyxy))
        box_weights = near * (logits.detach().softmax(1) + 0.3 * labels + 1e-3)
        generalised = after - 1 + union / area(enclosing(moved_xyxy, truth))
        losses["giou"] = weights.giou * (box_weights * (1 - generalised)).sum(1) / box_weights.sum(1).clamp(min=0.1)
    return losses | {"match": functional.cross_entropy(logits, labels, reduction="none")}


def _binary(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth.to(logits), reduction="none")
