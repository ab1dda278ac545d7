"""The losses of section 3.1 and appendix B. A mask is 1 where an item counts, and padding is never counted."""

import torch
from torch import Tensor
from torch.nn import functional

_IPOT_BETA, _IPOT_STEPS = 0.5, 50
_FAR = -1e9


def mean_over(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """MLM (eq. 1) over the masked words, and MRC over the masked regions. It is 0 where there are none."""
    return functional.cross_entropy(logits, targets, reduction="sum") / max(len(targets), 1)


def masked_region_modelling(
    predicted: Tensor, features: Tensor, region_mask: Tensor, masked: Tensor, negatives: Tensor | None = None
) -> Tensor:
    """MRM (eq. 2): each masked region picks its own features from all of the batch's, by cosine.

    For a micro-batch, `negatives` (M, F) are the features of the rest of its batch.
    """
    real = region_mask.bool()
    candidates = features[real] if negatives is None else torch.cat([features[real], negatives])
    cosines = functional.normalize(predicted[masked], dim=1) @ functional.normalize(candidates, dim=1).T
    return cross_entropy(cosines, masked[real].nonzero()[:, 0])


def object_label_prediction(logits: Tensor, pieces: Tensor) -> Tensor:
    """OLP (eq. 3): the joint probability of each region's label's (M, P) word pieces, of which 0 is padding."""
    return -(logits.log_softmax(1).gather(1, pieces) * (pieces > 0)).sum() / max(len(pieces), 1)


def bidirectional_attention(words: Tensor, regions: Tensor, word_mask: Tensor, region_mask: Tensor) -> Tensor:
    """BAO (eq. 4), for each of the B pairs."""
    pairs = region_mask[:, :, None] * word_mask[:, None]
    scores = (regions @ words.transpose(1, 2) / words.shape[2] ** 0.5).masked_fill(pairs == 0, _FAR)
    trace = (scores.softmax(2) * scores.softmax(1) * pairs).sum((1, 2))
    return -(trace / torch.minimum(word_mask.sum(1), region_mask.sum(1)).clamp(min=1)).log1p()


def masked_region_regression(predicted: Tensor, features: Tensor, masked: Tensor) -> Tensor:
    """MRR: the squared distance, as a mean over the channels."""
    return mean_over((predicted - features).square().mean(2), masked)


def image_text_matching(logits: Tensor, matched: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, matched)


def optimal_transport(words: Tensor, regions: Tensor, word_mask: Tensor, region_mask: Tensor) -> Tensor:
    """OT, for each of the B pairs: the cost of moving the words onto the regions, by cosine distance."""
    costs = 1 - functional.normalize(words, dim=2) @ functional.normalize(regions, dim=2).transpose(1, 2)
    return (_ipot(costs.detach(), word_mask, region_mask) * costs).sum((1, 2))


def _ipot(costs: Tensor, row_mask: Tensor, column_mask: Tensor) -> Tensor:
    """The transport plan between even weights, by Xie et al.'s inexact proximal point method."""
    rows, columns = (mask / mask.sum(1, keepdim=True).clamp(min=1) for mask in (row_mask, column_mask))
    kernel, plan, column_scale = (-costs / _IPOT_BETA).exp(), row_mask[:, :, None] * column_mask[:, None], columns
    for _ in range(_IPOT_STEPS):
        plan = kernel * plan
        row_scale = rows / (plan * column_scale[:, None]).sum(2).clamp(min=1e-30)
        column_scale = columns / (plan * row_scale[:, :, None]).sum(1).clamp(min=1e-30)
        plan = row_scale[:, :, None] * plan * column_scale[:, None]
    return plan
