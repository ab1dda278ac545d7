"""The whole network, from words and regions to scored boxes."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import repeat

import torch
from torch import Tensor, nn

from phrasebox.grounders.graph_inputs import HINT_WIDTH
from phrasebox.networks.context_graph.backbone import ObjectEncoder, SpanEncoder, per_photo
from phrasebox.networks.context_graph.geometry import apply_offsets, pair_cues, take
from phrasebox.networks.context_graph.messages import ends, incidence
from phrasebox.networks.context_graph.object_graph import ObjectGraphNetwork
from phrasebox.networks.context_graph.phrase_graph import PhraseGraphNetwork
from phrasebox.networks.context_graph.presence import Presence, evidence
from phrasebox.networks.context_graph.proposals import (
    CUE_WIDTH,
    PhotoTensors,
    Proposals,
    Shortlist,
    appraisal_cues,
    propose,
    shortlist,
)
from phrasebox.networks.context_graph.rivals import RivalAttention
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.context_graph.similarity import Matcher

Tensors = dict[str, Tensor]


class ContextGraph(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width, edge_width, hidden_width = architecture.width, architecture.edge_width, architecture.hidden_width
        self.objects = ObjectEncoder(architecture)
        self.phrases, self.relations = SpanEncoder(width), SpanEncoder(edge_width)
        self.phrase_norm = nn.LayerNorm(width)
        self.phrase_graph = PhraseGraphNetwork(architecture) if architecture.phrase_graph else None
        # Each matcher gives a score, four offsets and a logit: pruning's that the box is a single instance, the
        # second stage's that it is right.
        self.prune = Matcher(width, hidden_width, 6)
        if architecture.pruning:
            self.node_similarity, self.object_norm = Matcher(width, hidden_width, 6), nn.LayerNorm(width)
            self.rivals = nn.ModuleList(RivalAttention(width) for _ in range(architecture.rival_layers))
        if architecture.object_graph:
            self.object_graph = ObjectGraphNetwork(architecture)
            self.edge_similarity = Matcher(edge_width, min(edge_width, hidden_width), 1)
        if architecture.cues:
            self.hints, self.predicate_hints = nn.Linear(HINT_WIDTH, width), nn.Linear(HINT_WIDTH, edge_width)
            self.cues, self.carry = nn.Linear(CUE_WIDTH, width), nn.Linear(hidden_width + 1, width)
            self.cue_weights = nn.Linear(HINT_WIDTH, CUE_WIDTH, bias=False)
            nn.init.normal_(self.hints.weight, std=0.5)
            nn.init.zeros_(self.cue_weights.weight)
        if architecture.query_width:
            self.queries, self.own_token = nn.Linear(2 * architecture.query_width, width), nn.Linear(width, width)
            self.presence = Presence(architecture.query_width)
        if architecture.appraised:
            self.appraisals = nn.Linear(2, width, bias=False)
            nn.init.zeros_(self.appraisals.weight)

    def forward(
        self,
        photos: Sequence[PhotoTensors],
        text: Mapping[str, Tensor],
        phrase_counts: Sequence[int],
        edge_counts: Sequence[int],
        first_stage_only: bool = False,
        appraisals: Sequence[Tensor] = (),
    ) -> Tensors:
        """Ground N phrases, of which each photo has its count in turn.

        `text` holds words (P, T, 384) with lengths (P,); for each phrase its span (phrase_places (N, 3): passage,
        start, stop), queries (N, 2, Q) and hints (N, H); and for each of the edges (E, 2) its predicate_words,
        predicate_lengths and predicate_hints. In training it also holds absent_queries (photos, A, 2, Q).

        An appraised network also takes each photo's (phrases, R) `appraisals`, and in `text` the appraiser's presence
        logits: appraised_presence (N,), and appraised_absent (photos × A,) with absent_queries.

        Returns, for the proposals: proposal_boxes, proposal_logits, proposal_offsets, refined_boxes and
        instance_logits. For the K candidates: candidate_boxes, graph_logits, offsets, and the final boxes, node_logits
        and right_logits. With an object graph, edge_logits (E, K, K); with a text-reading source, presence_logits,
        and detector_logits (N, M) for the single regions, which are the first proposals.
        """
        phrases, relations = self._encode_text(text)
        maps = [self.objects.project(self._drop_channels(photo.feature_map)) for photo in photos]
        queries, passages = (per_photo(part, phrase_counts) for part in (text["queries"], text["phrase_places"][:, 0]))
        each_photo = photos, queries, passages, appraisals or repeat(None)
        shortlists = list(map(partial(shortlist, count=self.architecture.proposals), *each_photo))
        best = Shortlist(*map(torch.cat, zip(*shortlists, strict=True)))
        proposals = propose(best, text["edges"], self.architecture)
        extra = self._extra_features(proposals, shortlists, maps)
        if self.architecture.appraised:
            extra = extra + self.appraisals(appraisal_cues(proposals, best))

        predicted, hidden = self.prune(phrases, self.objects(maps, proposals.boxes_xyxy, phrase_counts, extra))
        logits = predicted[..., 0]
        if self.architecture.query_width:
            logits = logits + proposals.prior
        if proposals.cues is not None:
            logits = logits + (proposals.cues * self.cue_weights(text["hints"])[:, None]).sum(2)
        outputs = {
            "proposal_boxes": proposals.boxes_xyxy,
            "proposal_logits": logits,
            "proposal_offsets": predicted[..., 1:5],
            "refined_boxes": apply_offsets(proposals.boxes_xyxy, predicted[..., 1:5]),
            "instance_logits": predicted[..., 5] + proposals.prior,
        }
        if self.architecture.query_width:
            outputs["detector_logits"] = best.logits[..., 0]
            outputs |= self._presence(photos, queries, text)

        kept_logits, kept = logits.topk(self.architecture.candidates)
        boxes_xyxy = take(outputs["refined_boxes"], kept).detach()
        log_probs = kept_logits.log_softmax(1)
        if first_stage_only or not self.architecture.pruning:
            return outputs | {"boxes": boxes_xyxy, "node_logits": log_probs, "right_logits": log_probs}

        objects = self.objects(maps, boxes_xyxy, phrase_counts, take(extra, kept))
        if self.architecture.cues:
            objects = objects + self.carry(torch.cat([take(hidden, kept), log_probs.detach()[..., None] / 3], dim=2))
        return outputs | self._match(
            maps, phrases, relations, objects, boxes_xyxy, log_probs, text["edges"], edge_counts
        )

    def _drop_channels(self, features: Tensor) -> Tensor:
        """A frozen encoder gives the same features in every epoch, so without dropout they would be memorised."""
        if not self.training:
            return features
        return features * nn.functional.dropout(torch.ones_like(features[0, 0]), self.architecture.channel_dropout)

    def _encode_text(self, text: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        words, queries, spans = text["words"], text["queries"].flatten(1), text["phrase_places"]
        if self.training and self.architecture.word_dropout:
            # Blank whole passages, so that the network learns to rely on the detector for words that it never saw.
            known = (torch.rand_like(words[:, :1, :1]) >= self.architecture.word_dropout).to(words)
            words, queries = words * known, queries * known[spans[:, 0], 0]
        phrases = self.phrases(self._drop_channels(words), text["lengths"], spans)
        lengths = text["predicate_lengths"]
        whole = torch.stack([torch.arange(lengths.shape[0]).to(lengths), torch.zeros_like(lengths), lengths], dim=1)
        relations = self.relations(text["predicate_words"], lengths, whole)
        if self.architecture.query_width:
            phrases = phrases + self.queries(8 * queries)
        if self.architecture.cues:
            phrases = phrases + self.hints(text["hints"])
            relations = relations + self.predicate_hints(text["predicate_hints"])
        if self.phrase_graph is not None:
            phrases, relations = self.phrase_graph(phrases, relations, text["edges"])
        return self.phrase_norm(phrases), relations

    def _extra_features(self, proposals: Proposals, shortlists: Sequence[Shortlist], maps: Sequence[Tensor]) -> Tensor:
        """Beyond the paper: each proposal's cues and its regions' cells of the map, embedded as (N, M', D)."""
        extra = torch.zeros_like(proposals.prior)[..., None] if proposals.cues is None else self.cues(proposals.cues)
        if self.architecture.query_width:
            # OWL-ViT predicts one region from each cell of its map, so a region's index is also its cell's.
            cell_tables = [self.own_token(feature_map.flatten(0, 1)) for feature_map in maps]
            tokens = [
                nn.functional.embedding(best.indices, table)
                for best, table in zip(shortlists, cell_tables, strict=True)
            ]
            extra = extra + proposals.members @ torch.cat(tokens)
        return extra

    def _presence(
        self, photos: Sequence[PhotoTensors], queries: Sequence[Tensor], text: Mapping[str, Tensor]
    ) -> Tensors:
        asked = {"presence": queries} | (
            {"absent": text["absent_queries"].unbind()} if "absent_queries" in text else {}
        )
        return {
            f"{name}_logits": self.presence(torch.cat(list(map(evidence, photos, per_photo_queries))))
            + text.get(f"appraised_{name}", 0)
            for name, per_photo_queries in asked.items()
        }

    def _match(
        self,
        maps: Sequence[Tensor],
        phrases: Tensor,
        relations: Tensor,
        objects: Tensor,
        boxes_xyxy: Tensor,
        log_probs: Tensor,
        edges: Tensor,
        edge_counts: Sequence[int],
    ) -> Tensors:
        """The second stage: the object graph and the graph similarity network."""
        outputs = {"candidate_boxes": boxes_xyxy}
        # As inputs of this stage, pruning's log-probabilities pass no gradient back.
        fixed_log_probs, support = log_probs.detach(), torch.zeros_like(log_probs)
        cues, half = pair_cues(boxes_xyxy, boxes_xyxy), len(self.rivals) // 2
        for layer in self.rivals[:half]:
            objects = layer(objects, phrases, cues, fixed_log_probs)
        if self.architecture.object_graph:
            objects, pairs = self.object_graph(
                maps, objects, boxes_xyxy, fixed_log_probs, relations, edges, edge_counts
            )
            edge_logits = self.edge_similarity(relations, pairs.flatten(1, 2))[0].reshape(pairs.shape[:3])
            if self.architecture.cues and self.architecture.object_relations:
                support = _edge_support(edge_logits, fixed_log_probs, edges)
            if self.architecture.cues:
                subjects, targets = ends(fixed_log_probs, edges)
                edge_logits = edge_logits + subjects[:, :, None] + targets[:, None]
            outputs["edge_logits"] = edge_logits
        for layer in self.rivals[half:]:
            objects = layer(objects, phrases, cues, fixed_log_probs + support.detach())
        predicted, _ = self.node_similarity(phrases, self.object_norm(objects))
        graph_logits = predicted[..., 0] + support
        node_logits = (log_probs + graph_logits).log_softmax(1)  # The product of the two scores, normalised.
        return outputs | {
            "graph_logits": graph_logits,
            "node_logits": node_logits,
            "offsets": predicted[..., 1:5],
            "boxes": apply_offsets(boxes_xyxy, predicted[..., 1:5]),
            "right_logits": predicted[..., 5] + node_logits.detach() / 2,
        }


def _edge_support(edge_logits: Tensor, log_probs: Tensor, edges: Tensor) -> Tensor:
    """Beyond the paper: one round of belief propagation, so that edge scores shape node scores in training too."""
    subjects, objects = ends(log_probs, edges)
    for_subjects = (edge_logits + objects[:, None]).logsumexp(2)
    for_objects = (edge_logits + subjects[:, :, None]).logsumexp(1)
    messages = [part - part.logsumexp(1, keepdim=True) for part in (for_subjects, for_objects)]
    total = incidence(log_probs, edges[:, 0]) @ messages[0] + incidence(log_probs, edges[:, 1]) @ messages[1]
    return total - total.amax(1, keepdim=True)
