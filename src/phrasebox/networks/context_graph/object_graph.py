"""The visual object graph network (section 4.3, eq. 8–9)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.backbone import PairEncoder
from phrasebox.networks.context_graph.messages import MessagePassing, ends
from phrasebox.networks.context_graph.settings import Architecture


class ObjectGraphNetwork(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.pairs = PairEncoder(architecture)
        self.messages = MessagePassing(architecture.width, architecture.edge_width, architecture.object_relations)
        self.guide = nn.Linear(architecture.edge_width, architecture.edge_width) if architecture.cues else None

    def forward(
        self,
        maps: Sequence[Tensor],
        objects: Tensor,
        boxes_xyxy: Tensor,
        log_probs: Tensor,
        relations: Tensor,
        edges: Tensor,
        edge_counts: Sequence[int],
    ) -> tuple[Tensor, Tensor]:
        """Context-aware (N, K, D) objects and (E, K, K, W) pairs.

        Beyond the paper, the predicate's features are added to each pair's, and pruning's (N, K) `log_probs` to the
        attention logits, so that unlikely candidates send weaker messages.
        """
        pairs = self.pairs(maps, *ends(boxes_xyxy, edges), edge_counts)
        if self.guide is None:
            return self.messages(objects, pairs, edges, torch.zeros_like(log_probs))
        return self.messages(objects, pairs + self.guide(relations)[:, None, None], edges, log_probs)
