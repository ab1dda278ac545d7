"""The places in the paper's forward pass where a part can be plugged in."""

from collections.abc import Sequence

from torch import Tensor, nn

from phrasebox.networks.context_graph.graphs import VisualGraph
from phrasebox.networks.context_graph.proposals import Inputs, Proposals
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.layers import Match

Tensors = dict[str, Tensor]


class Addition(nn.Module):
    """`ContextGraph.forward` calls these in this order. Each changes nothing, until a part overrides it."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    def on_inputs(self, inputs: Inputs) -> Inputs:
        return inputs

    def on_proposals(self, proposals: Proposals, maps: Sequence[Tensor], inputs: Inputs) -> Proposals:
        return proposals

    def on_text(self, phrases: Tensor, relations: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return phrases, relations

    def after_pruning(self, pruning: Match, log_probs: Tensor, proposals: Proposals, inputs: Inputs) -> Tensors:
        """Further outputs."""
        return {}

    def before_messages(self, graph: VisualGraph, phrases: Tensor, relations: Tensor) -> VisualGraph:
        return graph

    def after_messages(self, graph: VisualGraph, phrases: Tensor) -> VisualGraph:
        return graph

    def after_matching(self, nodes: Match, node_logits: Tensor) -> Tensors:
        """Further outputs."""
        return {}
