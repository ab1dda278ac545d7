"""Rescores the detector's regions for a prompt, and says whether the photo has such a thing at all.

The detector scores a yellow bus well for "a red bus", and a fox well for "a dog". This head compares each score with
the region's colour and with the scores of competing classes, from a vocabulary of V common nouns. Each of those nouns
has parameters of its own. A noun that is far from them all gets none, and is rescored from the scores alone.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from phrasebox.encoders.owlvit_spec import TEXT_WIDTH
from phrasebox.networks import stored_names
from phrasebox.networks.export import Shape, export_network
from phrasebox.networks.layers import mlp
from phrasebox.scoring.prompts import COLOURS

_WIDTH = 32
_RANK = 48
_COMPETING_SETS = 3
_FEATURES = 14 + _COMPETING_SETS
# A noun takes sigmoid(100 × (cosine − 0.94)) of a vocabulary noun's parameters: 0.02 at 0.90, and 0.98 at 0.98.
_SAME_NOUN, _SHARPNESS = 0.94, 100


class RescoringHead(nn.Module):
    nouns: Tensor
    """(V, E): the vocabulary in the detector's text space."""
    is_trained: Tensor
    """(V,): 1 for a noun that has parameters of its own, and 0 for one that only competes."""
    presence_platt: Tensor
    """The slope and intercept of presence's Platt scaling, fitted on val after training."""

    def __init__(self, noun_count: int) -> None:
        super().__init__()
        self.register_buffer("nouns", torch.zeros(noun_count, TEXT_WIDTH))
        self.register_buffer("is_trained", torch.ones(noun_count))
        self.register_buffer("presence_platt", torch.tensor([1.0, 0.0]))
        self.region = nn.Linear(TEXT_WIDTH, 2 * _RANK + _WIDTH)
        self.colour = nn.Linear(TEXT_WIDTH, len(COLOURS))
        self.attribute = nn.Linear(TEXT_WIDTH, _RANK, bias=False)
        self.per_noun = nn.Parameter(torch.zeros(noun_count, _RANK + _WIDTH + noun_count))
        self.competition = mlp(1, 8, _COMPETING_SETS)
        self.features, self.prompt = nn.Linear(_FEATURES, _WIDTH), nn.Linear(4, _WIDTH)
        self.deeper, self.out = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 1)
        self.presence = mlp(2 * _WIDTH + 2, _WIDTH, 1)
        nn.init.zeros_(self.out.weight)
        stored_names.accept_stored_names(self, stored_names.RESCORING_HEAD)

    def forward(
        self,
        embeddings: Tensor,
        logit_shift: Tensor,
        logit_scale: Tensor,
        average_embeddings: Tensor,
        average_logit_shift: Tensor,
        average_logit_scale: Tensor,
        boxes_xyxy: Tensor,
        queries: Tensor,
        colours: Tensor,
        kinds: Tensor,
        hidden_nouns: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For R regions and Q prompts: logits (Q, R), presence logits (Q,), (R, COLOURS) log-probabilities, and
        the detector's own best logits (Q,).

        `queries` (Q, 2, E) embed the prompt and its bare noun. `colours` (Q, COLOURS) marks those that it names, and
        `kinds` (Q, V) its hyponyms, such as "dog" for "animal". Training masks `hidden_nouns` (Q, V) out of the
        vocabulary, so that the head also learns to score nouns that it does not know.
        """
        embeddings = embeddings.float()
        # One product for all prompts, where ONNX Runtime would make one for each.
        cosines = (queries.flatten(0, 1) @ embeddings.T).reshape(queries.shape[0], 2, -1)
        average_cosines = queries @ average_embeddings.T
        phrase_logits, noun_logits = ((cosines + logit_shift) * logit_scale).unbind(1)
        vocabulary_odds = ((self.nouns @ embeddings.T + logit_shift) * logit_scale).clamp(-20, 10).exp()
        category_logits = (kinds @ vocabulary_odds + noun_logits.clamp(min=-20).exp()).log()

        similarity = queries[:, 1] @ self.nouns.T
        known = torch.ones_like(similarity) if hidden_nouns is None else 1 - hidden_nouns
        # Without the floor, many shares are subnormal numbers, with which a product takes 70 times as long.
        shares = (_SHARPNESS * (similarity - _SAME_NOUN)).clamp(min=-40).exp() * known * self.is_trained
        shares = shares / (1 + shares.sum(1, keepdim=True))
        sizes = [_RANK, _WIDTH, self.nouns.shape[0]]
        classifier, hidden_bias, competing_bias = (4 * shares @ self.per_noun).split(sizes, dim=1)

        # Each set weighs the vocabulary by its similarity to the asked noun, so that a synonym need not compete.
        competing = _on_channels(self.competition, 10 * similarity[:, None] - 8) + competing_bias[:, None]
        competing_logits = ((competing.sigmoid() * (known * (1 - kinds))[:, None]) @ vocabulary_odds + 1e-9).log()

        regions = nn.functional.dropout(8 * embeddings, 0.1, self.training)
        for_noun, for_attribute, for_hidden = self.region(regions).split([_RANK, _RANK, _WIDTH], dim=1)
        colour_log_probs = self.colour(regions).log_softmax(1)
        colour_count = colours.sum(1, keepdim=True)
        colour_fit = (colours / colour_count.clamp(min=1)) @ colour_log_probs.T
        noun_fit = classifier @ for_noun.T
        log_sides = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).clamp(min=1e-3).log() + 2
        best_logits = torch.maximum(phrase_logits, category_logits)
        features = [
            *((logits + 4) / 2 for logits in (phrase_logits, noun_logits, category_logits)),
            *((logits - logits.amax(1, keepdim=True)) / 2 for logits in (phrase_logits, category_logits)),
            *(10 * (cosines - average_cosines)).unbind(1),
            phrase_logits - noun_logits,
            *(best_logits[:, None] - competing_logits).unbind(1),
            colour_fit,
            noun_fit,
            self.attribute(8 * (queries[:, 0] - queries[:, 1])) @ for_attribute.T,
            *(part.expand_as(noun_fit) for part in (*log_sides.unbind(1), vocabulary_odds.sum(0).log() / 2)),
        ]
        prompt_features = [
            shares.sum(1, keepdim=True),
            colour_count,
            10 * (queries[:, 0] * queries[:, 1]).sum(1, keepdim=True) - 9,
            ((average_cosines[:, 1] + average_logit_shift) * average_logit_scale + 8) / 2,
        ]
        prompts = self.prompt(torch.cat(prompt_features, dim=1)) + hidden_bias
        # Each prompt's term is the weight of a constant feature, which saves a pass over the (Q, _WIDTH, R) states.
        biases = (prompts + self.features.bias)[..., None]
        weights = torch.cat([self.features.weight.expand(biases.shape[0], -1, -1), biases], dim=2)
        stacked = torch.stack([*features, torch.ones_like(noun_fit)], dim=1).clamp(-6, 6)
        hidden = (weights @ stacked + for_hidden.T / 4).relu()
        hidden = hidden + _on_channels([self.deeper], hidden).relu()
        logits = _on_channels([self.out], hidden)[:, 0] + 1.5 * best_logits + 2 + noun_fit + colour_fit / 2

        at_best = (hidden @ logits.softmax(1)[..., None])[..., 0]
        best = torch.stack([logits.amax(1), logits.logsumexp(1)], dim=1)
        presence_logits = self.presence(torch.cat([at_best, prompts, best / 2], dim=1))[:, 0] + best[:, 1] / 2
        calibrated_logits = self.presence_platt[0] * presence_logits + self.presence_platt[1]
        return logits, calibrated_logits, colour_log_probs, phrase_logits.amax(1)

    def export(self) -> bytes:
        inputs: dict[str, Shape] = {"embeddings": ("R", TEXT_WIDTH), "logit_shift": ("R",), "logit_scale": ("R",)}
        inputs |= {f"average_{name}": (1, *shape[1:]) for name, shape in inputs.items()}
        inputs |= {"boxes_xyxy": ("R", 4), "queries": ("Q", 2, TEXT_WIDTH)}
        inputs |= {"colours": ("Q", len(COLOURS)), "kinds": ("Q", len(self.nouns))}
        outputs = {"logits": "QR", "presence_logits": "Q", "colour_log_probs": "R", "detector_logits": "Q"}
        return export_network(self, inputs, outputs, {"embeddings": torch.float16})


def _on_channels(layers: Iterable[nn.Module], states: Tensor) -> Tensor:
    """The layers along the middle axis of (Q, C, R) states. ONNX Runtime is slow where the last axis is short."""
    for layer in layers:
        if isinstance(layer, nn.Linear):
            states = nn.functional.conv1d(states, layer.weight[..., None], layer.bias)
        else:
            states = layer(states)
    return states
