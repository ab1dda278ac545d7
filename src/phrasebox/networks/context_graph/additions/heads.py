"""Further outputs: which proposals are single instances, whether a box is right, and whether the thing is there."""

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.additions.addition import Addition, Tensors
from phrasebox.networks.context_graph.geometry import area
from phrasebox.networks.context_graph.proposals import Inputs, PhotoTensors, Proposals, detector_scores
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.layers import Match, mlp

CONFIDENCE = "right_logits"
"""The output's name in stored graphs."""
_TOP = 4
_STATISTICS = 2 * (2 * _TOP + 4)
_MATCH_WIDTH = 32


class InstanceHead(Addition):
    """instance_logits (N, M'): that a proposal is one instance of the phrase. It shares eq. 7's layers."""

    def after_pruning(self, pruning: Match, log_probs: Tensor, proposals: Proposals, inputs: Inputs) -> Tensors:
        return {"instance_logits": pruning.head_logits + proposals.prior}


class ConfidenceHead(Addition):
    """(N, K) logits that a final box has IoU ≥ 0.5. It shares eq. 10's layers; without them, pruning's scores serve."""

    def after_pruning(self, pruning: Match, log_probs: Tensor, proposals: Proposals, inputs: Inputs) -> Tensors:
        return {CONFIDENCE: log_probs}

    def after_matching(self, nodes: Match, node_logits: Tensor) -> Tensors:
        return {CONFIDENCE: nodes.head_logits + node_logits.detach() / 2}


class PresenceHead(Addition):
    """presence_logits (N,): that the thing is in the photo at all. In training, also absent_logits (photos × A,), for
    the text's absent_queries (photos, A, 2, Q).

    It reads the phrase without its sentence, or a caption that is mostly true would make an absent thing seem present.
    Where the text has the rescoring head's logits for both, appraised_presence and appraised_absent, it corrects them.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        query_width = architecture.query_width
        self.seen, self.asked = nn.Linear(2 * query_width, _MATCH_WIDTH), nn.Linear(query_width, _MATCH_WIDTH)
        self.out = mlp(_STATISTICS + _MATCH_WIDTH, 64, 1)

    def after_pruning(self, pruning: Match, log_probs: Tensor, proposals: Proposals, inputs: Inputs) -> Tensors:
        text, asked = inputs.text, {"presence": inputs.queries}
        if "absent_queries" in text:
            asked["absent"] = text["absent_queries"].unbind()
        outputs = {}
        for name, queries in asked.items():
            statistics, seen, query = map(torch.cat, zip(*map(_evidence, inputs.photos, queries), strict=True))
            match = self.seen(4 * seen) * self.asked(4 * query)
            if self.training:  # The match is of no use for words that training never saw, so half the rows lack it.
                match = match * (torch.rand_like(match[:, :1]) < 0.5)
            logits = self.out(torch.cat([statistics, match], dim=1)).squeeze(1)
            outputs[f"{name}_logits"] = logits + text.get(f"appraised_{name}", 0)
        return outputs


def _evidence(photo: PhotoTensors, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A row for each of (Q, 2, E) queries: statistics of the detector's scores, the embeddings of the best region and
    of the whole photo, and the query's."""
    cosines, logits = detector_scores(photo, queries)
    best, indices = logits.topk(_TOP)
    mean = cosines.mean(2)
    spread = (cosines - mean[..., None]).square().mean(2).sqrt()
    overall = [10 * cosines.amax(2), 10 * mean, 30 * spread, area(photo.boxes_xyxy[indices[..., 0]]).sqrt()]
    statistics = torch.cat([(best + 4) / 2, 10 * cosines.gather(2, indices), torch.stack(overall, dim=2)], dim=2)
    region = photo.embeddings[indices[:, 0, 0]]
    seen = torch.cat([region, photo.embeddings.mean(0).expand_as(region)], dim=1)
    return statistics.flatten(1), seen, queries.mean(1)
