"""Each phrase's proposals, and what plain arithmetic can say of them. Nothing here is learned.

The paper scores all of a photo's M proposals for every phrase. A detector that reads text offers far more regions, so
each phrase gets the M that it ranks best. Beyond the paper, boxes around the best two, three and more distinct regions
are added, since no single region fits "three dogs".
"""

from typing import NamedTuple

import torch
from torch import Tensor

from phrasebox.networks.context_graph.geometry import area, centres_and_sides, intersection, iou
from phrasebox.networks.context_graph.messages import ends, incidence
from phrasebox.networks.context_graph.settings import Architecture

_GROUP_SIZES = (2, 3, 4, 5, 7, 10)
CUE_WIDTH = 36
_NEIGHBOURS = 4


class PhotoTensors(NamedTuple):
    """`graph_inputs.region_inputs` as float32 tensors."""

    boxes_xyxy: Tensor
    feature_map: Tensor
    embeddings: Tensor
    logit_shift: Tensor
    logit_scale: Tensor


class Shortlist(NamedTuple):
    """The M best regions of each phrase, best first."""

    indices: Tensor
    boxes_xyxy: Tensor
    logits: Tensor
    """(N, M, 2): the detector's, for the phrase and for its noun."""
    rank: Tensor
    """(N, M): the score that they are sorted by, less the best one's."""
    claimed: Tensor
    """(N, M, 2): how far the passage's other phrases want the region: against their own best, and against this one."""


class Proposals(NamedTuple):
    boxes_xyxy: Tensor
    members: Tensor
    """(N, M', M): each proposal's share in the shortlist's regions."""
    prior: Tensor
    """(N, M'): the detector's opinion, as a logit."""
    cues: Tensor | None
    """(N, M', CUE_WIDTH)."""


def detector_scores(photo: PhotoTensors, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, 2, R) cosines and logits of (N, 2, E) queries."""
    cosines = queries @ photo.embeddings.T
    return cosines, (cosines + photo.logit_shift) * photo.logit_scale


def shortlist(photo: PhotoTensors, queries: Tensor, passages: Tensor, count: int) -> Shortlist:
    """`passages` (N,) says which phrases are read together."""
    _, logits = detector_scores(photo, queries)
    relative = (logits - logits.amax(2, keepdim=True)).exp()
    rank, indices = (relative[:, 0] + 0.6 * relative[:, 1] + 1e-20).log().topk(count)
    chosen = logits.gather(2, indices[:, None].expand(-1, 2, -1)).transpose(1, 2)
    numbers = torch.arange(passages.shape[0]).to(passages)
    apart = 100 * ((passages[:, None] != passages) | (numbers[:, None] == numbers)).to(logits)
    theirs = logits[:, 0].T[indices] - apart[:, None]
    claimed = torch.stack([(theirs - logits[:, 0].amax(1)).amax(2), theirs.amax(2) - chosen[..., 0]], dim=2).clamp(
        -3, 3
    )
    boxes_xyxy = photo.boxes_xyxy[indices]
    return Shortlist(indices, boxes_xyxy, chosen, rank - rank[:, :1], claimed)


def propose(best: Shortlist, edges: Tensor, architecture: Architecture) -> Proposals:
    boxes_xyxy = best.boxes_xyxy
    order = torch.arange(architecture.proposals).to(boxes_xyxy)
    members = (order[:, None] == order).to(boxes_xyxy).expand(boxes_xyxy.shape[0], -1, -1)
    if not architecture.cues:
        return Proposals(boxes_xyxy, members, best.rank, None)

    repeat = (iou(boxes_xyxy[:, :, None], boxes_xyxy[:, None]) * (order[:, None] > order)).amax(2)
    distinct = (repeat < 0.5).to(boxes_xyxy)
    groups = (distinct.cumsum(1)[:, None] <= order.new_tensor(_GROUP_SIZES)[:, None]) * distinct[:, None]
    outside = 2 * (1 - groups[..., None])
    corners = [(boxes_xyxy[:, None, :, :2] + outside).amin(2), (boxes_xyxy[:, None, :, 2:] - outside).amax(2)]
    whole_photo = boxes_xyxy[:, :1] * 0 + order.new_tensor([0, 0, 1, 1])
    boxes_xyxy = torch.cat([boxes_xyxy, torch.cat(corners, dim=2), whole_photo], dim=1)
    members = torch.cat([members, groups, torch.ones_like(groups[:, :1])], dim=1)

    sizes = members.sum(2)
    shares, is_group = members / sizes[..., None], (sizes > 1).to(sizes)
    weakest = (members * best.rank[:, None]).amin(2)
    next_best = (best.rank[:, None] - 20 * (members + 1 - distinct[:, None])).amax(2).clamp(min=-8)
    logits = shares @ best.logits
    cues = [
        (logits + 4) / 2,
        (logits - best.logits.amax(1, keepdim=True)) / 2,
        shares @ torch.stack([repeat, (order + 1).log().expand_as(repeat) / 2], dim=2),
        torch.stack([weakest / 2, next_best / 2, sizes.log(), is_group], dim=2),
        _shape(boxes_xyxy),
        _standing(boxes_xyxy, best, distinct),
        shares @ best.claimed / 1.5,
        _near_related(boxes_xyxy, best, edges),
    ]
    return Proposals(boxes_xyxy, shares, weakest - is_group, torch.cat(cues, dim=2).clamp(-5, 5))


def _shape(boxes_xyxy: Tensor) -> Tensor:
    centres, sides = centres_and_sides(boxes_xyxy)
    return torch.cat([4 * centres - 2, (4 * centres - 2).abs(), 2 * sides, sides.log() + 1.5], dim=2)


def _standing(boxes_xyxy: Tensor, best: Shortlist, distinct: Tensor) -> Tensor:
    """How much of the phrase's likely things lies to each side of each proposal, inside it and around it."""
    own, others = boxes_xyxy[:, :, None], best.boxes_xyxy[:, None]
    shared, own_area, other_area = intersection(own, others), area(own), area(others)
    overlap = shared / (own_area + other_area - shared)
    for_noun = best.logits[..., 1] - best.logits[..., 1].amax(1, keepdim=True)
    weights = (distinct * (best.rank.exp() + for_noun.exp()) / 2)[:, None]
    apart = weights * (overlap < 0.5) * (weights > 0.1)
    across, down = (others[..., axis] + others[..., axis + 2] - own[..., axis] - own[..., axis + 2] for axis in (0, 1))
    sides = []
    for difference in (across, down, others[..., 3] - own[..., 3], other_area - own_area):
        beyond = (apart * (difference > 0)).sum(2)
        sides += [beyond.log1p(), (apart.sum(2) - beyond).clamp(min=0).log1p()]
    covered = [(weights * share).sum(2) / weights.sum(2) for share in (overlap, shared / other_area, shared / own_area)]
    return 2 * torch.stack(sides + covered, dim=2)


def _near_related(boxes_xyxy: Tensor, best: Shortlist, edges: Tensor) -> Tensor:
    """How far each proposal holds, or lies in, the likeliest regions of the phrase's objects and of its subjects."""
    own, others = ends(boxes_xyxy, edges), ends(best.boxes_xyxy[:, :_NEIGHBOURS], edges)
    weights = ends(best.rank[:, :_NEIGHBOURS].softmax(1), edges)
    cues = []
    for near, far in ((0, 1), (1, 0)):
        first, second = own[near][:, :, None], others[far][:, None]
        shared = intersection(first, second) * weights[far][:, None]
        incident = incidence(best.rank, edges[:, near])
        mean = incident / incident.sum(1, keepdim=True).clamp(min=1)
        cues += [2 * mean @ (shared / area(part)).sum(2) for part in (first, second)]
    return torch.stack([*cues, incident.amax(1, keepdim=True).expand_as(cues[0])], dim=2)
