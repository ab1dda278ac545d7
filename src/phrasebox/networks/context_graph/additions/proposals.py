"""Boxes around groups as further proposals, and hand-made features of every proposal."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from phrasebox.grounding.graph_inputs import HINT_WIDTH
from phrasebox.networks.context_graph.additions.addition import Addition
from phrasebox.networks.context_graph.geometry import area, centres_and_sides, intersection, iou
from phrasebox.networks.context_graph.graphs import ends, incidence
from phrasebox.networks.context_graph.proposals import Inputs, Proposals, Shortlist
from phrasebox.networks.context_graph.settings import Architecture

_GROUP_SIZES = (2, 3, 4, 5, 7, 10)
_NEIGHBOURS = 4
_FEATURES = 36


class GroupProposals(Addition):
    """No one region fits "three dogs", so boxes around the best 2 to 10 distinct ones, and the photo, are added."""

    def on_proposals(self, proposals: Proposals, maps: Sequence[Tensor], inputs: Inputs) -> Proposals:
        best, boxes_xyxy = proposals.regions, proposals.boxes_xyxy
        _, distinct = _overlap_with_better(best)
        groups = (distinct.cumsum(1)[:, None] <= distinct.new_tensor(_GROUP_SIZES)[:, None]) * distinct[:, None]
        outside = 2 * (1 - groups[..., None])  # Moves the corners of non-members out of the minimum and maximum.
        corners = [(boxes_xyxy[:, None, :, :2] + outside).amin(2), (boxes_xyxy[:, None, :, 2:] - outside).amax(2)]
        whole_photo = boxes_xyxy[:, :1] * 0 + boxes_xyxy.new_tensor([0, 0, 1, 1])
        boxes_xyxy = torch.cat([boxes_xyxy, torch.cat(corners, dim=2), whole_photo], dim=1)
        members = torch.cat([proposals.members, groups, torch.ones_like(groups[:, :1])], dim=1)
        sizes = members.sum(2)
        prior = (members * best.scores[:, None]).amin(2) - (sizes > 1).to(sizes)  # A group's: its worst score less 1.
        return Proposals(best, boxes_xyxy, members / sizes[..., None], prior, torch.zeros_like(prior)[..., None])


class ProposalFeatures(Addition):
    """They enter eq. 1, and also eq. 7's logit with weights from the hints, so that "left" can weigh a box's x."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.embed = nn.Linear(_FEATURES, architecture.width)
        self.weights = nn.Linear(HINT_WIDTH, _FEATURES, bias=False)
        nn.init.zeros_(self.weights.weight)

    def on_proposals(self, proposals: Proposals, maps: Sequence[Tensor], inputs: Inputs) -> Proposals:
        features = _features(proposals, inputs.text["edges"])
        bias = (features * self.weights(inputs.text["hints"])[:, None]).sum(2)
        return proposals._replace(extra=proposals.extra + self.embed(features), bias=proposals.bias + bias)


def _overlap_with_better(best: Shortlist) -> tuple[Tensor, Tensor]:
    """(N, M): each region's largest IoU with one that ranks higher, and 1 where that is under 0.5: it is distinct."""
    order = torch.arange(int(best.scores.shape[1])).to(best.scores)
    overlap = (iou(best.boxes_xyxy[:, :, None], best.boxes_xyxy[:, None]) * (order[:, None] > order)).amax(2)
    return overlap, (overlap < 0.5).to(overlap)


def _features(proposals: Proposals, edges: Tensor) -> Tensor:
    """(N, M', _FEATURES), each within a few units of 0. Stored weights read them in this order."""
    best, boxes_xyxy, shares = proposals.regions, proposals.boxes_xyxy, proposals.members
    iou_with_better, distinct = _overlap_with_better(best)
    members, logits = (shares > 0).to(shares), shares @ best.logits
    sizes, weakest_member = members.sum(2), (members * best.scores[:, None]).amin(2)
    best_outsider = (best.scores[:, None] - 20 * (members + 1 - distinct[:, None])).amax(2).clamp(min=-8)
    log_rank = (torch.arange(int(distinct.shape[1])).to(distinct) + 1).log().expand_as(distinct)
    centres, sides = centres_and_sides(boxes_xyxy)
    features = [
        # The detector's logits for the phrase and for its noun alone, then each less the best of the shortlist.
        (logits + 4) / 2,
        (logits - best.logits.amax(1, keepdim=True)) / 2,
        shares @ torch.stack([iou_with_better, log_rank / 2], dim=2),
        # A group is whole if its weakest member scores well, and the best distinct region outside it does not.
        torch.stack([weakest_member / 2, best_outsider / 2, sizes.log(), (sizes > 1).to(sizes)], dim=2),
        *(4 * centres - 2, (4 * centres - 2).abs(), 2 * sides, sides.log() + 1.5),
        _among_instances(boxes_xyxy, best, distinct),
        shares @ best.other_phrases / 1.5,
        _among_related(boxes_xyxy, best, edges),
    ]
    return torch.cat(features, dim=2).clamp(-5, 5)


def _among_instances(boxes_xyxy: Tensor, best: Shortlist, distinct: Tensor) -> Tensor:
    """Compare each proposal with the shortlist's distinct regions, each weighted by how well it fits the phrase."""
    proposal, instance = boxes_xyxy[:, :, None], best.boxes_xyxy[:, None]
    shared, proposal_area, instance_area = intersection(proposal, instance), area(proposal), area(instance)
    overlap = shared / (proposal_area + instance_area - shared)
    for_noun = best.logits[..., 1] - best.logits[..., 1].amax(1, keepdim=True)
    weights = (distinct * (best.scores.exp() + for_noun.exp()) / 2)[:, None]
    elsewhere = weights * (overlap < 0.5) * (weights > 0.1)
    across, down = (
        instance[..., axis] + instance[..., axis + 2] - proposal[..., axis] - proposal[..., axis + 2] for axis in (0, 1)
    )
    # For "leftmost" or "biggest", soft counts of the others: right and left, below and above, nearer (with a lower
    # bottom edge) and farther, larger and smaller.
    features = []
    for difference in (across, down, instance[..., 3] - proposal[..., 3], instance_area - proposal_area):
        count = (elsewhere * (difference > 0)).sum(2)
        features += [count.log1p(), (elsewhere.sum(2) - count).clamp(min=0).log1p()]
    for share in (overlap, shared / instance_area, shared / proposal_area):
        features.append((weights * share).sum(2) / weights.sum(2))
    return 2 * torch.stack(features, dim=2)


def _among_related(boxes_xyxy: Tensor, best: Shortlist, edges: Tensor) -> Tensor:
    """How much each proposal lies in, or covers, the likeliest regions of the phrase's objects and of its subjects."""
    proposals, regions = ends(boxes_xyxy, edges), ends(best.boxes_xyxy[:, :_NEIGHBOURS], edges)
    weights = ends(best.scores[:, :_NEIGHBOURS].softmax(1), edges)
    incident = [incidence(best.scores, edges[:, end]) for end in (0, 1)]
    features = []
    for near, far in ((0, 1), (1, 0)):
        proposal, region = proposals[near][:, :, None], regions[far][:, None]
        shared = intersection(proposal, region) * weights[far][:, None]
        mean_over_edges = incident[near] / incident[near].sum(1, keepdim=True).clamp(min=1)
        features += [2 * mean_over_edges @ (shared / area(box)).sum(2) for box in (proposal, region)]
    is_object = incident[1].amax(1, keepdim=True).expand_as(features[0])
    return torch.stack([*features, is_object], dim=2)
