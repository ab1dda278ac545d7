"""Beyond the paper: whether a phrase's thing is in the photo at all.

It reads the phrase without its sentence. Otherwise a caption that is mostly true would make an absent thing seem
present.
"""

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.backbone import mlp
from phrasebox.networks.context_graph.geometry import area
from phrasebox.networks.context_graph.proposals import PhotoTensors, detector_scores

_TOP = 4
_EVIDENCE_WIDTH = 2 * (2 * _TOP + 4)
_MATCH_WIDTH = 32


def evidence(photo: PhotoTensors, queries: Tensor) -> Tensor:
    """For (Q, 2, E) queries: statistics of the detector's scores, and embeddings of the best region, the whole photo
    and the query, in one row each."""
    cosines, logits = detector_scores(photo, queries)
    best, indices = logits.topk(_TOP)
    mean = cosines.mean(2)
    spread = (cosines - mean[..., None]).square().mean(2).sqrt()
    overall = [10 * cosines.amax(2), 10 * mean, 30 * spread, area(photo.boxes_xyxy[indices[..., 0]]).sqrt()]
    statistics = torch.cat([(best + 4) / 2, 10 * cosines.gather(2, indices), torch.stack(overall, dim=2)], dim=2)
    region = photo.embeddings[indices[:, 0, 0]]
    return torch.cat(
        [statistics.flatten(1), region, photo.embeddings.mean(0).expand_as(region), queries.mean(1)], dim=1
    )


class Presence(nn.Module):
    def __init__(self, query_width: int) -> None:
        super().__init__()
        self.query_width = query_width
        self.seen, self.asked = nn.Linear(2 * query_width, _MATCH_WIDTH), nn.Linear(query_width, _MATCH_WIDTH)
        self.judge = mlp(_EVIDENCE_WIDTH + _MATCH_WIDTH, 64, 1)

    def forward(self, gathered: Tensor) -> Tensor:
        """Rows of `evidence` to logits."""
        statistics, seen, asked = gathered.split([_EVIDENCE_WIDTH, 2 * self.query_width, self.query_width], dim=1)
        match = self.seen(4 * seen) * self.asked(4 * asked)
        if self.training:
            # The match is of no use for words that training never saw, so half the rows learn without it.
            match = match * (torch.rand_like(match[:, :1]) < 0.5)
        return self.judge(torch.cat([statistics, match], dim=1)).squeeze(1)
