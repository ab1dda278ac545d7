"""The phrase graph network (eq. 4–6) and the visual object graph network (eq. 8–9), which have the same form."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from phrasebox.networks.context_graph.backbone import PairEncoder
from phrasebox.networks.context_graph.settings import Architecture


class VisualGraph(NamedTuple):
    """G_V of section 4.3: each phrase's K candidates are nodes, joined along the (E, 2) edges between phrases."""

    boxes_xyxy: Tensor
    objects: Tensor
    """(N, K, D)."""
    edges: Tensor
    log_probs: Tensor
    """(N, K): pruning's. Through this copy no gradient passes back."""
    pruning_hidden: Tensor
    """(N, K, hidden_width): the hidden layer of eq. 7."""
    edge_logits: Tensor | None = None
    """(E, K, K), once eq. 11 has run."""
    # Terms that only additions set.
    extra_geometry: Tensor | float = 0.0
    extra_pairs: Tensor | float = 0.0
    attention_bias: Tensor | None = None
    node_bias: Tensor | float = 0.0


def ends(nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `nodes` at the subject and at the object of each of (E, 2) edges."""
    subjects, objects = edges.clamp(min=0).unbind(1)
    return nodes.index_select(0, subjects), nodes.index_select(0, objects)


def incidence(nodes: Tensor, end: Tensor) -> Tensor:
    """(N, E): 1 where an edge has this end at the node. A padding edge, whose ends are NO_PHRASE, touches no node."""
    return (torch.arange(nodes.shape[0]).to(end)[:, None] == end).to(nodes)


class PhraseGraph(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.messages = MessagePassing(architecture.width, architecture.edge_width, architecture.phrase_relations)

    def forward(self, phrases: Tensor, relations: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """Context-aware (N, D) phrases and (E, W) relations. Each phrase is one node."""
        phrases, relations = self.messages(phrases[:, None], relations[:, None, None], edges)
        return phrases[:, 0], relations[:, 0, 0]


class ObjectGraph(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.pairs = PairEncoder(architecture)
        self.messages = MessagePassing(architecture.width, architecture.edge_width, architecture.object_relations)

    def forward(self, maps: Sequence[Tensor], graph: VisualGraph, edge_counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Context-aware (N, K, D) objects and (E, K, K, W) pairs."""
        pairs = self.pairs(maps, *ends(graph.boxes_xyxy, graph.edges), edge_counts, graph.extra_geometry)
        return self.messages(graph.objects, pairs + graph.extra_pairs, graph.edges, graph.attention_bias)


class MessagePassing(nn.Module):
    """Each phrase has K nodes, and each edge K×K features. Without `relations`, messages carry only the nodes."""

    def __init__(self, width: int, edge_width: int, relations: bool) -> None:
        super().__init__()
        self.subject, self.object = nn.Linear(width, edge_width), nn.Linear(width, edge_width, bias=False)
        self.edge = nn.Linear(edge_width, edge_width, bias=False)
        self.edge_out = nn.Linear(edge_width, edge_width)
        self.node_message = nn.Linear(width, edge_width)
        self.edge_message = nn.Linear(edge_width, edge_width, bias=False) if relations else None
        self.outgoing, self.incoming = (nn.Linear(edge_width, width, bias=False) for _ in range(2))

    def forward(
        self, nodes: Tensor, features: Tensor, edges: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Update (N, K, D) nodes and (E, K, K, W) edge features. `bias` (N, K) is added to attention to each node."""
        # Eq. 4 and 8: each edge takes in its two ends.
        subjects, objects = ends(self.subject(nodes), edges)[0], ends(self.object(nodes), edges)[1]
        features = features + self.edge_out((subjects[:, :, None] + objects[:, None] + self.edge(features)).relu())

        # Eq. 6, and α of eq. 9: the attention logit is the product of the messages from an edge's two ends.
        subjects, objects = ends(self.node_message(nodes), edges)
        carried = torch.zeros_like(features) if self.edge_message is None else self.edge_message(features)
        from_subjects, from_objects = subjects[:, :, None] + carried, objects[:, None] + carried
        logits = (from_subjects * from_objects).sum(3) / features.shape[3] ** 0.5
        subject_bias, object_bias = ends(torch.zeros_like(nodes[..., 0]) if bias is None else bias, edges)

        # Eq. 5 and 9: each node adds up its neighbours' messages.
        outgoing = _attend(logits + object_bias[:, None], from_objects, incidence(nodes, edges[:, 0]))
        incoming = _attend(
            logits.transpose(1, 2) + subject_bias[:, None], from_subjects.transpose(1, 2), incidence(nodes, edges[:, 1])
        )
        return nodes + self.outgoing(outgoing) + self.incoming(incoming), features


def _attend(logits: Tensor, messages: Tensor, incident: Tensor) -> Tensor:
    """Sum (E, K, L, W) messages into (N, K, W), by a softmax over all of a node's edges and their L far ends."""
    within_edge = (logits.softmax(2)[..., None] * messages).sum(2)
    across_edges = (logits.logsumexp(2).T[:, None] + 1e4 * (incident - 1)).softmax(2) * incident
    return (across_edges @ within_edge.transpose(0, 1)).transpose(0, 1)
