"""The network's inputs, and each phrase's M proposals. Nothing here is learned.

The paper scores all of a photo's M proposals for every phrase. A detector that reads text offers far more regions, so
each phrase gets the M that the detector ranks best. Without text, they are the M with the highest objectness.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor

from phrasebox.networks.context_graph.backbone import per_photo


class PhotoTensors(NamedTuple):
    """`graph_inputs.region_inputs` as float32 tensors."""

    boxes_xyxy: Tensor
    feature_map: Tensor
    embeddings: Tensor
    logit_shift: Tensor
    logit_scale: Tensor


class Inputs(NamedTuple):
    """`ContextGraph.forward` has the shapes."""

    photos: Sequence[PhotoTensors]
    text: Mapping[str, Tensor]
    phrase_counts: Sequence[int]
    queries: Sequence[Tensor]
    """Each photo's rows of `text["queries"]`, which dropout leaves as they are."""


class Shortlist(NamedTuple):
    """The M best regions of each phrase, best first."""

    indices: Tensor
    boxes_xyxy: Tensor
    logits: Tensor
    """(N, M, 2): the detector's, for the phrase and for its noun."""
    scores: Tensor
    """(N, M): the log score that they are sorted by, less the best one's."""
    other_phrases: Tensor
    """(N, M, 2): the highest logit of another phrase of the passage, less that phrase's best, and less this one's."""
    rescored_logits: Tensor
    """(N, M): the rescoring head's, or without that head the detector's for the phrase."""


class Proposals(NamedTuple):
    """O of section 4.1. They are the shortlist's regions, after which an addition may put more: M' in all."""

    regions: Shortlist
    boxes_xyxy: Tensor
    members: Tensor
    """(N, M', M): the weight of each of the shortlist's regions in each proposal. A row sums to 1."""
    prior: Tensor
    """(N, M'): a logit from the detector's scores alone."""
    # Terms that only additions set: in the hidden layer of eq. 1, and in the logit of eq. 7.
    extra: Tensor
    bias: Tensor | float = 0.0


def detector_scores(photo: PhotoTensors, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, 2, R) cosines and logits of (N, 2, E) queries."""
    cosines = queries @ photo.embeddings.T
    return cosines, (cosines + photo.logit_shift) * photo.logit_scale


def propose(inputs: Inputs, rescored_logits: Sequence[Tensor], count: int) -> Proposals:
    passages = per_photo(inputs.text["phrase_places"][:, 0], inputs.phrase_counts)
    each_photo = inputs.photos, inputs.queries, passages, rescored_logits or repeat(None)
    best = Shortlist(*map(torch.cat, zip(*map(partial(_shortlist, count=count), *each_photo), strict=True)))
    order = torch.arange(count).to(best.scores)
    members = (order[:, None] == order).to(order).expand(best.scores.shape[0], -1, -1)
    return Proposals(best, best.boxes_xyxy, members, best.scores, torch.zeros_like(best.scores)[..., None])


def _shortlist(
    photo: PhotoTensors, queries: Tensor, passages: Tensor, rescored: Tensor | None, count: int
) -> Shortlist:
    """`passages` (N,) says which phrases are read together. `rescored` are (N, R) logits."""
    _, logits = detector_scores(photo, queries)
    relative = (logits - logits.amax(2, keepdim=True)).exp()
    odds = relative[:, 0] + 0.6 * relative[:, 1] + 1e-20
    if rescored is not None:
        odds = odds + 1.5 * (0.7 * (rescored - rescored.amax(1, keepdim=True))).exp()
    scores, indices = odds.log().topk(count)
    chosen = logits.gather(2, indices[:, None].expand(-1, 2, -1)).transpose(1, 2)
    numbers = torch.arange(passages.shape[0]).to(passages)
    # The penalty takes the phrase itself, and the phrases of other passages, out of the maxima below.
    penalty = 100 * ((passages[:, None] != passages) | (numbers[:, None] == numbers)).to(logits)
    others = logits[:, 0].T[indices] - penalty[:, None]
    gap, lead = (others - logits[:, 0].amax(1)).amax(2), others.amax(2) - chosen[..., 0]
    other_phrases = torch.stack([gap, lead], dim=2).clamp(-3, 3)
    rescored = chosen[..., 0] if rescored is None else rescored.gather(1, indices)
    return Shortlist(indices, photo.boxes_xyxy[indices], chosen, scores - scores[:, :1], other_phrases, rescored)
