"""Whether a relation holds between two boxes: the context graph paper's edge similarity (eq. 11), as a probability.

It has weights of its own, since it learns from false relations too and must serve any two boxes, and not only a
phrase's candidates. It sees the predicate and the two regions but not their nouns, so a likely sentence alone cannot
convince it.
"""

import torch
from torch import Tensor, nn

from phrasebox.encoders.owlvit_spec import TEXT_WIDTH
from phrasebox.networks.context_graph.geometry import PAIR_FEATURES, pair_features
from phrasebox.networks.export import Shape, export_network
from phrasebox.networks.layers import Matcher, mlp
from phrasebox.scoring.relation_head import PREDICATE_WIDTH

_WIDTH = 96


class RelationHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.predicate = mlp(PREDICATE_WIDTH, _WIDTH, _WIDTH)
        self.subject, self.object = nn.Linear(TEXT_WIDTH, _WIDTH), nn.Linear(TEXT_WIDTH, _WIDTH)
        self.geometry = mlp(2 * PAIR_FEATURES, _WIDTH, _WIDTH)
        self.fuse = mlp(2 * _WIDTH, _WIDTH, _WIDTH)
        self.similarity = Matcher(_WIDTH, _WIDTH, regresses=False)

    def forward(
        self,
        predicates: Tensor,
        subjects_xyxy: Tensor,
        subject_embeddings: Tensor,
        objects_xyxy: Tensor,
        object_embeddings: Tensor,
    ) -> Tensor:
        """(E, K, L) logits for E predicates, each with K subjects and L objects."""
        subjects = self.subject(nn.functional.dropout(8 * subject_embeddings, 0.3, self.training))[:, :, None]
        objects = self.object(nn.functional.dropout(8 * object_embeddings, 0.3, self.training))[:, None]
        features = [
            pair_features(subjects_xyxy, objects_xyxy),
            pair_features(objects_xyxy, subjects_xyxy).transpose(1, 2),
        ]
        geometry = self.geometry(torch.cat(features, dim=3))
        pairs = geometry + self.fuse(torch.cat([subjects + objects + geometry, subjects * objects], dim=3))
        return self.similarity(self.predicate(predicates), pairs.flatten(1, 2)).logits.reshape(pairs.shape[:3])

    def export(self) -> bytes:
        inputs: dict[str, Shape] = {"predicates": ("E", PREDICATE_WIDTH)}
        inputs |= {"subjects_xyxy": ("E", "K", 4), "subject_looks": ("E", "K", TEXT_WIDTH)}
        inputs |= {"objects_xyxy": ("E", "L", 4), "object_looks": ("E", "L", TEXT_WIDTH)}
        return export_network(self, inputs, {"logits": "EKL"}, {})
