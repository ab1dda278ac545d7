"""Further inputs: what the detector and the rescoring head make of a phrase, and hints from its words."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.grounding.graph_inputs import HINT_WIDTH
from phrasebox.networks.context_graph.additions.addition import Addition
from phrasebox.networks.context_graph.backbone import per_photo
from phrasebox.networks.context_graph.proposals import Inputs, Proposals
from phrasebox.networks.context_graph.settings import Architecture


class Dropout(Addition):
    """In training only.

    Whole passages are blanked, so that the network learns to rely on the detector for words that it never saw. Channels
    are dropped, since a frozen encoder gives the same features in every epoch and they would be memorised.
    """

    def on_inputs(self, inputs: Inputs) -> Inputs:
        if not self.training:
            return inputs
        words, queries = inputs.text["words"], inputs.text["queries"]
        if self.architecture.word_dropout:
            known = (torch.rand_like(words[:, :1, :1]) >= self.architecture.word_dropout).to(words)
            words, queries = words * known, queries * known[inputs.text["phrase_places"][:, 0]]
        text = {**inputs.text, "words": self._drop_channels(words), "queries": queries}
        photos = [photo._replace(feature_map=self._drop_channels(photo.feature_map)) for photo in inputs.photos]
        return inputs._replace(photos=photos, text=text)

    def _drop_channels(self, features: Tensor) -> Tensor:
        return features * functional.dropout(torch.ones_like(features[0, 0]), self.architecture.channel_dropout)


class Detector(Addition):
    """Eq. 7 corrects the detector's logit. A phrase also gets its text embedding, and a proposal its region's token."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = architecture.width
        self.queries, self.cells = nn.Linear(2 * architecture.query_width, width), nn.Linear(width, width)

    def on_proposals(self, proposals: Proposals, maps: Sequence[Tensor], inputs: Inputs) -> Proposals:
        # The detector predicts one region from each cell of its map, so a region's index is also its cell's.
        photos = zip(per_photo(proposals.regions.indices, inputs.phrase_counts), maps, strict=True)
        tokens = torch.cat([functional.embedding(indices, self.cells(part.flatten(0, 1))) for indices, part in photos])
        extra, bias = proposals.extra + proposals.members @ tokens, proposals.bias + proposals.prior
        return proposals._replace(extra=extra, bias=bias)

    def on_text(self, phrases: Tensor, relations: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return phrases + self.queries(8 * inputs.text["queries"].flatten(1)), relations


class Hints(Addition):
    """Flags for words of place and number, since opposites such as left and right have nearly the same vector."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.phrases = nn.Linear(HINT_WIDTH, architecture.width)
        self.relations = nn.Linear(HINT_WIDTH, architecture.edge_width)
        nn.init.normal_(self.phrases.weight, std=0.5)

    def on_text(self, phrases: Tensor, relations: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return phrases + self.phrases(inputs.text["hints"]), relations + self.relations(inputs.text["predicate_hints"])


class RescoredLogits(Addition):
    """Each proposal gets the rescoring head's logit, and that less the shortlist's best; a group, its members' mean."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.embed = nn.Linear(2, architecture.width, bias=False)
        nn.init.zeros_(self.embed.weight)

    def on_proposals(self, proposals: Proposals, maps: Sequence[Tensor], inputs: Inputs) -> Proposals:
        logits = proposals.regions.rescored_logits
        features = (torch.stack([logits + 2, logits - logits.amax(1, keepdim=True)], dim=2) / 2).clamp(-4, 4)
        return proposals._replace(extra=proposals.extra + self.embed(proposals.members @ features))
