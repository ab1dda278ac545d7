"""More context for the K candidates: pruning's state, the relations' scores, and each other."""

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.additions.addition import Addition
from phrasebox.networks.context_graph.geometry import PAIR_FEATURES, pair_features
from phrasebox.networks.context_graph.graphs import VisualGraph, ends, incidence
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.layers import mlp

_HEADS = 4
_PAIR_WIDTH = 24


class PruningFeatures(Addition):
    """Each candidate keeps the hidden layer and the log-probability that eq. 7 gave it."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.embed = nn.Linear(architecture.hidden_width + 1, architecture.width)

    def before_messages(self, graph: VisualGraph, phrases: Tensor, relations: Tensor) -> VisualGraph:
        features = torch.cat([graph.pruning_hidden, graph.log_probs[..., None] / 3], dim=2)
        return graph._replace(objects=graph.objects + self.embed(features))


class GuidedMessages(Addition):
    """In eq. 8 and 9 a pair also has hand-made geometry and its predicate, and likelier candidates draw attention.

    After eq. 11 comes one round of belief propagation, so that edge scores shape node scores in training too.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.geometry = nn.Linear(PAIR_FEATURES, architecture.spatial_width, bias=False)
        self.relations = nn.Linear(architecture.edge_width, architecture.edge_width)

    def before_messages(self, graph: VisualGraph, phrases: Tensor, relations: Tensor) -> VisualGraph:
        geometry = self.geometry(pair_features(*ends(graph.boxes_xyxy, graph.edges)))
        predicates = self.relations(relations)[:, None, None]
        return graph._replace(extra_geometry=geometry, extra_pairs=predicates, attention_bias=graph.log_probs)

    def after_messages(self, graph: VisualGraph, phrases: Tensor) -> VisualGraph:
        assert graph.edge_logits is not None
        subjects, objects = ends(graph.log_probs, graph.edges)
        with_subjects, with_objects = graph.edge_logits + subjects[:, :, None], graph.edge_logits + objects[:, None]
        if self.architecture.object_relations:
            to_subjects, to_objects = (
                incidence(graph.log_probs, graph.edges[:, end]) @ logits.log_softmax(1)
                for end, logits in enumerate((with_objects.logsumexp(2), with_subjects.logsumexp(1)))
            )
            support = to_subjects + to_objects
            graph = graph._replace(node_bias=support - support.amax(1, keepdim=True))
        return graph._replace(edge_logits=with_subjects + objects[:, None])


class CandidateAttention(Addition):
    """A phrase's candidates attend to each other, with half of the layers before eq. 8 and half after eq. 11.

    "Leftmost" and "biggest" are comparisons, and a box can grow around a group only if it sees the other members.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.layers = nn.ModuleList(_AttentionLayer(architecture.width) for _ in range(architecture.rival_layers))

    def before_messages(self, graph: VisualGraph, phrases: Tensor, relations: Tensor) -> VisualGraph:
        return self._attend(slice(len(self.layers) // 2), graph, phrases)

    def after_messages(self, graph: VisualGraph, phrases: Tensor) -> VisualGraph:
        return self._attend(slice(len(self.layers) // 2, None), graph, phrases)

    def _attend(self, layers: slice, graph: VisualGraph, phrases: Tensor) -> VisualGraph:
        objects, geometry = graph.objects, pair_features(graph.boxes_xyxy, graph.boxes_xyxy)
        for layer in list(self.layers)[layers]:
            objects = layer(objects, phrases, geometry, (graph.log_probs + graph.node_bias).detach())
        return graph._replace(objects=objects)


class _AttentionLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.pair, self.phrase = nn.Linear(PAIR_FEATURES, _PAIR_WIDTH), nn.Linear(width, _PAIR_WIDTH)
        self.bias = nn.Linear(_PAIR_WIDTH, _HEADS)
        self.out = nn.Linear(width + _HEADS * _PAIR_WIDTH, width)
        self.feed = mlp(width, 2 * width, width)

    def forward(self, objects: Tensor, phrases: Tensor, geometry: Tensor, log_probs: Tensor) -> Tensor:
        """Update (N, K, D) candidates from their (N, K, K, F) geometry. Higher `log_probs` draw attention."""
        count, width = int(objects.shape[1]), int(objects.shape[2])
        parts = self.query_key_value(self.norm(objects)).reshape(-1, count, 3, _HEADS, width // _HEADS)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind(0)
        pairs = (self.pair(geometry) + self.phrase(phrases)[:, None, None]).relu()
        logits = query @ key.transpose(2, 3) / (width // _HEADS) ** 0.5 + self.bias(pairs).permute(0, 3, 1, 2)
        weights = (logits + log_probs[:, None, None] / 2).softmax(3)
        attended = [(weights @ value).transpose(1, 2).flatten(2), (weights.transpose(1, 2) @ pairs).flatten(2)]
        objects = objects + self.out(torch.cat(attended, dim=2))
        return objects + self.feed(self.feed_norm(objects))
