"""The paper's network, from words and regions to scored boxes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from torch import Tensor, nn

from phrasebox.networks import stored_names
from phrasebox.networks.context_graph.additions import additions_for
from phrasebox.networks.context_graph.additions.addition import Addition, Tensors
from phrasebox.networks.context_graph.backbone import ObjectEncoder, SpanEncoder, per_photo
from phrasebox.networks.context_graph.geometry import apply_offsets, take
from phrasebox.networks.context_graph.graphs import ObjectGraph, PhraseGraph, VisualGraph
from phrasebox.networks.context_graph.proposals import Inputs, PhotoTensors, propose
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.layers import Matcher


class ContextGraph(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width, edge_width, hidden_width = architecture.width, architecture.edge_width, architecture.hidden_width
        self.objects = ObjectEncoder(architecture)
        self.phrases, self.relations = SpanEncoder(width), SpanEncoder(edge_width)
        self.phrase_norm = nn.LayerNorm(width)
        if architecture.phrase_graph:
            self.phrase_graph = PhraseGraph(architecture)
        self.prune = Matcher(width, hidden_width, regresses=True)
        if architecture.pruning:
            self.node_similarity, self.object_norm = Matcher(width, hidden_width, regresses=True), nn.LayerNorm(width)
        if architecture.object_graph:
            self.object_graph = ObjectGraph(architecture)
            self.edge_similarity = Matcher(edge_width, min(edge_width, hidden_width), regresses=False)
        self.additions = nn.ModuleDict(additions_for(architecture))
        stored_names.accept_stored_names(self, stored_names.CONTEXT_GRAPH)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """In the released order, since a checkpoint's optimiser state goes by position."""
        return stored_names.in_stored_order(self.named_parameters(recurse=recurse), stored_names.CONTEXT_GRAPH)

    def forward(
        self,
        photos: Sequence[PhotoTensors],
        text: Mapping[str, Tensor],
        phrase_counts: Sequence[int],
        edge_counts: Sequence[int],
        first_stage_only: bool = False,
        rescored_logits: Sequence[Tensor] = (),
    ) -> Tensors:
        """Eq. 1 to 11. Skip the loops over `additions`, and what is left is the paper; each `if` is an ablation of it.

        There are N phrases and E edges, of which each photo has its count in turn. `text` holds words (P, T, 384) with
        lengths (P,); for each phrase its span (phrase_places (N, 3): passage, start, stop), queries (N, 2, Q) and
        hints (N, H); and for each of the edges (E, 2) its predicate_words, predicate_lengths and predicate_hints.
        `rescored_logits` are the rescoring head's, (phrases, R) for each photo.

        Returns, for the proposals: proposal_boxes, proposal_logits, proposal_offsets and refined_boxes. For the K
        candidates: candidate_boxes, graph_logits, offsets, and the final boxes and node_logits. With an object graph,
        edge_logits (E, K, K). Some additions have outputs of their own.
        """
        additions = cast(list[Addition], list(self.additions.values()))
        inputs = Inputs(photos, text, phrase_counts, per_photo(text["queries"], phrase_counts))
        for addition in additions:
            inputs = addition.on_inputs(inputs)
        text, edges = inputs.text, text["edges"]

        # 4.1, the backbone network: the feature map Γ, the proposals O, and the features of objects and words.
        maps = [self.objects.project(photo.feature_map) for photo in inputs.photos]
        proposals = propose(inputs, rescored_logits, self.architecture.proposals)
        for addition in additions:
            proposals = addition.on_proposals(proposals, maps, inputs)
        objects = self.objects(maps, proposals.boxes_xyxy, phrase_counts, proposals.extra)  # Eq. 1
        phrases = self.phrases(text["words"], text["lengths"], text["phrase_places"])  # Eq. 2 and 3
        relations = self.relations(text["predicate_words"], text["predicate_lengths"])  # The same, with BiGRU_r.
        for addition in additions:
            phrases, relations = addition.on_text(phrases, relations, inputs)

        # 4.2, the phrase graph network.
        if self.architecture.phrase_graph:
            phrases, relations = self.phrase_graph(phrases, relations, edges)  # Eq. 4 to 6
        phrases = self.phrase_norm(phrases)

        # 4.3, proposal pruning: each phrase keeps its K best proposals, moved by their offsets.
        pruning = self.prune(phrases, objects)  # Eq. 7
        logits, refined_xyxy = pruning.logits + proposals.bias, apply_offsets(proposals.boxes_xyxy, pruning.offsets)
        kept_logits, kept = logits.topk(self.architecture.candidates)
        boxes_xyxy, log_probs = take(refined_xyxy, kept).detach(), kept_logits.log_softmax(1)
        outputs = {"proposal_boxes": proposals.boxes_xyxy, "refined_boxes": refined_xyxy, "boxes": boxes_xyxy}
        outputs |= {"proposal_logits": logits, "proposal_offsets": pruning.offsets, "node_logits": log_probs}
        for addition in additions:
            outputs |= addition.after_pruning(pruning, log_probs, proposals, inputs)
        if first_stage_only or not self.architecture.pruning:
            return outputs

        # 4.3, the visual object graph network, on those candidates.
        objects = self.objects(maps, boxes_xyxy, phrase_counts, take(proposals.extra, kept))  # Eq. 1 again
        graph = VisualGraph(boxes_xyxy, objects, edges, log_probs.detach(), take(pruning.hidden, kept))
        for addition in additions:
            graph = addition.before_messages(graph, phrases, relations)
        if self.architecture.object_graph:
            objects, pairs = self.object_graph(maps, graph, edge_counts)  # Eq. 8 and 9

            # 4.4, the graph similarity network: edges first, since an addition lets them inform the nodes.
            edge_logits = self.edge_similarity(relations, pairs.flatten(1, 2)).logits  # Eq. 11
            graph = graph._replace(objects=objects, edge_logits=edge_logits.reshape(pairs.shape[:3]))
        for addition in additions:
            graph = addition.after_messages(graph, phrases)
        nodes = self.node_similarity(phrases, self.object_norm(graph.objects))  # Eq. 10
        graph_logits = nodes.logits + graph.node_bias
        node_logits = (log_probs + graph_logits).log_softmax(1)  # φ = φ^p · φ^g, normalised over the K candidates.
        outputs |= {"candidate_boxes": boxes_xyxy, "offsets": nodes.offsets, "graph_logits": graph_logits}
        outputs |= {"boxes": apply_offsets(boxes_xyxy, nodes.offsets), "node_logits": node_logits}
        for addition in additions:
            outputs |= addition.after_matching(nodes, node_logits)

        # Eq. 12 picks one candidate for each phrase from node_logits and edge_logits, in grounding/assignment.py.
        return outputs if graph.edge_logits is None else outputs | {"edge_logits": graph.edge_logits}
