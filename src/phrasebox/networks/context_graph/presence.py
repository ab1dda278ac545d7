"""Beyond the paper: whether a phrase's thing is in the photo at all.

It sees the phrase without its sentence, so a thing is not believed in because the rest of the caption is true.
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
    """For (Q, 2, E) queries: the detector's figures, then the best region's embedding, the photo's and the query."""
    cosines, logits = detector_scores(photo, queries)
    best, indices = logits.topk(_TOP)
    mean = cosines.mean(2)
    spread = (cosines - mean[..., None]).square().mean(2).sqrt()
    overall = [10 * cosines.amax(2), 10 * mean, 30 * spread, area(photo.boxes_xyxy[indices[..., 0]]).sqrt()]
    figures = torch.cat([(best + 4) / 2, 10 * cosines.gather(2, indices), torch.stack(overall, dim=2)], dim=2)
    region = photo.embeddings[indices[:, 0, 0]]
    return torch.cat([figures.flatten(1), region, photo.embeddings.mean(0).expand_as(region), queries.mean(1)], dim=1)


class Presence(nn.Module):
    def __init__(self, query_width: int) -> None:
        super().__init__()
        self.query_width = query_width
        self.seen, self.asked = nn.Linear(2 * query_width, _MATCH_WIDTH), nn.Linear(query_width, _MATCH_WIDTH)
        self.judge = mlp(_EVIDENCE_WIDTH + _MATCH_WIDTH, 64, 1)

    def forward(self, gathered: Tensor) -> Tensor:
        """Rows of `evidence` to logits."""
        figures, seen, asked = gathered.split([_EVIDENCE_WIDTH, 2 * self.query_width, self.query_width], dim=1)
        match = self.seen(4 * seen) * self.asked(4 * asked)
        if self.training:  # For words that training never sees, the figures alone must do.
            match = match * (torch.rand_like(match[:, :1]) < 0.5)
        return self.judge(torch.cat([figures, match], dim=1)).squeeze(1)
