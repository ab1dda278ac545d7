"""Each phrase's proposals, and the cues: hand-made features of each proposal. Nothing here is learned.

The paper scores all of a photo's M proposals for every phrase. A detector that reads text offers far more regions, so
each phrase gets the M that it ranks best. Beyond the paper, boxes around the best two, three and more distinct regions
are added, since no single region fits "three dogs".
"""

from typing import NamedTuple

import torch
from torch import Tensor

from phrasebox.networks.context_graph.channels import Channels, join_channels, stacked
from phrasebox.networks.context_graph.geometry import area, centres_and_sides, intersection, iou
from phrasebox.networks.context_graph.messages import ends, incidence
from phrasebox.networks.context_graph.settings import Architecture

_GROUP_SIZES = (2, 3, 4, 5, 7, 10)
_NEIGHBOURS = 4

# In the order in which stored weights read them. Each is scaled to a range of a few units around 0.
CUE_NAMES = (
    # The detector's logits for the phrase and for its noun alone, then each less the best of the shortlist.
    *("phrase_logit", "noun_logit", "phrase_logit_gap", "noun_logit_gap"),
    # The largest IoU with a region that ranks higher, and the position in the shortlist.
    *("iou_with_better", "log_rank"),
    # What tells a whole group: the score of its worst member, and that of the best distinct region outside it.
    *("weakest_member", "best_outsider", "log_member_count", "is_group"),
    # The box.
    *("centre_x", "centre_y", "off_centre_x", "off_centre_y", "width", "height", "log_width", "log_height"),
    # Soft counts of the phrase's other likely instances, by how they lie to the box: for "leftmost" or "biggest".
    *("count_right", "count_left", "count_below", "count_above"),
    *("count_nearer", "count_farther", "count_larger", "count_smaller"),
    # The box's mean overlap with the likely instances.
    *("iou_with_instances", "covers_instances", "inside_instances"),
    # The highest logit of another phrase for the region: less that phrase's best, and less this phrase's logit.
    *("other_phrase_gap", "other_phrase_lead"),
    # The overlap with the likely regions of related phrases, and whether the phrase is any relation's object.
    *("inside_objects", "covers_objects", "inside_subjects", "covers_subjects", "is_object"),
)
CUE_WIDTH = len(CUE_NAMES)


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
    scores: Tensor
    """(N, M): the log score that they are sorted by, less the best one's."""
    other_phrases: Tensor
    """(N, M, 2): the cues other_phrase_gap and other_phrase_lead, over the other phrases of the same passage."""
    appraisals: Tensor
    """(N, M): the appraiser's logits, or without one the detector's for the phrase."""


class Proposals(NamedTuple):
    boxes_xyxy: Tensor
    members: Tensor
    """(N, M', M): the weight of each of the shortlist's regions in each proposal. A row sums to 1."""
    prior: Tensor
    """(N, M'): a logit from the detector's scores alone, which the network corrects."""
    cues: Tensor | None
    """(N, M', CUE_WIDTH)."""


def detector_scores(photo: PhotoTensors, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, 2, R) cosines and logits of (N, 2, E) queries."""
    cosines = queries @ photo.embeddings.T
    return cosines, (cosines + photo.logit_shift) * photo.logit_scale


def shortlist(
    photo: PhotoTensors, queries: Tensor, passages: Tensor, appraisals: Tensor | None, count: int
) -> Shortlist:
    """`passages` (N,) says which phrases are read together. `appraisals` are (N, R) logits."""
    _, logits = detector_scores(photo, queries)
    relative = (logits - logits.amax(2, keepdim=True)).exp()
    odds = relative[:, 0] + 0.6 * relative[:, 1] + 1e-20
    if appraisals is not None:
        odds = odds + 1.5 * (0.7 * (appraisals - appraisals.amax(1, keepdim=True))).exp()
    scores, indices = odds.log().topk(count)
    chosen = logits.gather(2, indices[:, None].expand(-1, 2, -1)).transpose(1, 2)
    numbers = torch.arange(passages.shape[0]).to(passages)
    # The penalty takes the phrase itself, and the phrases of other passages, out of the maxima below.
    penalty = 100 * ((passages[:, None] != passages) | (numbers[:, None] == numbers)).to(logits)
    others = logits[:, 0].T[indices] - penalty[:, None]
    gap, lead = (others - logits[:, 0].amax(1)).amax(2), others.amax(2) - chosen[..., 0]
    other_phrases = torch.stack([gap, lead], dim=2).clamp(-3, 3)
    appraised = chosen[..., 0] if appraisals is None else appraisals.gather(1, indices)
    return Shortlist(indices, photo.boxes_xyxy[indices], chosen, scores - scores[:, :1], other_phrases, appraised)


def appraisal_cues(proposals: Proposals, best: Shortlist) -> Tensor:
    """(N, M', 2): the appraiser's logit, and that less the shortlist's best. A group has its members' mean."""
    cues = torch.stack([best.appraisals + 2, best.appraisals - best.appraisals.amax(1, keepdim=True)], dim=2)
    return proposals.members @ (cues / 2).clamp(-4, 4)


def propose(best: Shortlist, edges: Tensor, architecture: Architecture) -> Proposals:
    """The M regions; with cues, also a box around each group of the best distinct ones, and the whole photo."""
    boxes_xyxy = best.boxes_xyxy
    order = torch.arange(architecture.proposals).to(boxes_xyxy)
    members = (order[:, None] == order).to(boxes_xyxy).expand(boxes_xyxy.shape[0], -1, -1)
    if not architecture.cues:
        return Proposals(boxes_xyxy, members, best.scores, None)

    iou_with_better = (iou(boxes_xyxy[:, :, None], boxes_xyxy[:, None]) * (order[:, None] > order)).amax(2)
    distinct = (iou_with_better < 0.5).to(boxes_xyxy)
    groups = (distinct.cumsum(1)[:, None] <= order.new_tensor(_GROUP_SIZES)[:, None]) * distinct[:, None]
    outside = 2 * (1 - groups[..., None])  # Moves the corners of non-members out of the minimum and maximum.
    corners = [(boxes_xyxy[:, None, :, :2] + outside).amin(2), (boxes_xyxy[:, None, :, 2:] - outside).amax(2)]
    whole_photo = boxes_xyxy[:, :1] * 0 + order.new_tensor([0, 0, 1, 1])
    boxes_xyxy = torch.cat([boxes_xyxy, torch.cat(corners, dim=2), whole_photo], dim=1)
    members = torch.cat([members, groups, torch.ones_like(groups[:, :1])], dim=1)

    sizes = members.sum(2)
    shares, is_group = members / sizes[..., None], (sizes > 1).to(sizes)
    weakest = (members * best.scores[:, None]).amin(2)
    best_outsider = (best.scores[:, None] - 20 * (members + 1 - distinct[:, None])).amax(2).clamp(min=-8)
    logits = shares @ best.logits
    log_rank = (order + 1).log().expand_as(iou_with_better)
    group = {
        "weakest_member": weakest / 2,
        "best_outsider": best_outsider / 2,
        "log_member_count": sizes.log(),
        "is_group": is_group,
    }
    cues = {
        ("phrase_logit", "noun_logit"): (logits + 4) / 2,
        ("phrase_logit_gap", "noun_logit_gap"): (logits - best.logits.amax(1, keepdim=True)) / 2,
        ("iou_with_better", "log_rank"): shares @ torch.stack([iou_with_better, log_rank / 2], dim=2),
        **stacked(group),
        **_box_cues(boxes_xyxy),
        **_instance_cues(boxes_xyxy, best, distinct),
        ("other_phrase_gap", "other_phrase_lead"): shares @ best.other_phrases / 1.5,
        **_relation_cues(boxes_xyxy, best, edges),
    }
    return Proposals(boxes_xyxy, shares, weakest - is_group, join_channels(cues, CUE_NAMES).clamp(-5, 5))


def _box_cues(boxes_xyxy: Tensor) -> Channels:
    centres, sides = centres_and_sides(boxes_xyxy)
    centred = 4 * centres - 2
    return {
        ("centre_x", "centre_y"): centred,
        ("off_centre_x", "off_centre_y"): centred.abs(),
        ("width", "height"): 2 * sides,
        ("log_width", "log_height"): sides.log() + 1.5,
    }


def _instance_cues(boxes_xyxy: Tensor, best: Shortlist, distinct: Tensor) -> Channels:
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
    differences = {
        ("count_right", "count_left"): across,
        ("count_below", "count_above"): down,
        ("count_nearer", "count_farther"): instance[..., 3] - proposal[..., 3],  # A lower bottom edge is nearer.
        ("count_larger", "count_smaller"): instance_area - proposal_area,
    }
    cues = {}
    for (positive, negative), difference in differences.items():
        count = (elsewhere * (difference > 0)).sum(2)
        cues[positive], cues[negative] = count.log1p(), (elsewhere.sum(2) - count).clamp(min=0).log1p()
    overlaps = {
        "iou_with_instances": overlap,
        "covers_instances": shared / instance_area,
        "inside_instances": shared / proposal_area,
    }
    cues |= {name: (weights * share).sum(2) / weights.sum(2) for name, share in overlaps.items()}
    return {names: 2 * values for names, values in stacked(cues).items()}


def _relation_cues(boxes_xyxy: Tensor, best: Shortlist, edges: Tensor) -> Channels:
    """How much each proposal lies in, or covers, the likeliest regions of the phrase's objects and of its subjects."""
    proposals, regions = ends(boxes_xyxy, edges), ends(best.boxes_xyxy[:, :_NEIGHBOURS], edges)
    weights = ends(best.scores[:, :_NEIGHBOURS].softmax(1), edges)
    incident = [incidence(best.scores, edges[:, end]) for end in (0, 1)]
    cues = {}
    for near, far, related in ((0, 1, "objects"), (1, 0, "subjects")):
        proposal, region = proposals[near][:, :, None], regions[far][:, None]
        shared = intersection(proposal, region) * weights[far][:, None]
        mean_over_edges = incident[near] / incident[near].sum(1, keepdim=True).clamp(min=1)
        cues[f"inside_{related}"] = 2 * mean_over_edges @ (shared / area(proposal)).sum(2)
        cues[f"covers_{related}"] = 2 * mean_over_edges @ (shared / area(region)).sum(2)
    cues["is_object"] = incident[1].amax(1, keepdim=True).expand_as(cues["inside_objects"])
    return stacked(cues)
