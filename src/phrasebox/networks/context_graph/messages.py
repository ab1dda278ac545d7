"""One round of message passing. The phrase graph (eq. 4–6) and the object graph (eq. 8–9) have the same form."""

import torch
from torch import Tensor, nn


def ends(nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `nodes` at the subject and at the object of each of (E, 2) edges."""
    subjects, objects = edges.clamp(min=0).unbind(1)
    return nodes.index_select(0, subjects), nodes.index_select(0, objects)


def incidence(nodes: Tensor, end: Tensor) -> Tensor:
    """(N, E): 1 where an edge has this end at the node. A padding edge, whose ends are NO_PHRASE, touches no node."""
    return (torch.arange(nodes.shape[0]).to(end)[:, None] == end).to(nodes)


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

    def forward(self, nodes: Tensor, features: Tensor, edges: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Update (N, K, D) nodes and (E, K, K, W) edge features. `bias` (N, K) is added to attention to each node."""
        subjects, objects = ends(self.subject(nodes), edges)[0], ends(self.object(nodes), edges)[1]
        features = features + self.edge_out((subjects[:, :, None] + objects[:, None] + self.edge(features)).relu())

        subjects, objects = ends(self.node_message(nodes), edges)
        carried = torch.zeros_like(features) if self.edge_message is None else self.edge_message(features)
        from_subjects, from_objects = subjects[:, :, None] + carried, objects[:, None] + carried
        logits = (from_subjects * from_objects).sum(3) / features.shape[3] ** 0.5
        subject_bias, object_bias = ends(bias, edges)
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
