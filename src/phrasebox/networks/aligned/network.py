"""The encoder with its heads: extraction (section 2.1), the supervised head, and the training objectives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from phrasebox.networks.aligned import objectives
from phrasebox.networks.aligned.embeddings import Embeddings
from phrasebox.networks.aligned.encoder import Streams, build_layers
from phrasebox.networks.aligned.settings import REGIONS, TEXT, Layout
from phrasebox.networks.export import Shape, export_network

OBJECTIVES = ("mlm", "mrm", "olp", "bao", "mrr", "mrc", "itm", "ot")
LABEL_PIECES = 4
Batch = Mapping[str, Tensor]


class AlignedEncoder(nn.Module):
    """A batch holds tokens and token_mask (B, T), and for each sequence its photo's features (B, R, F), boxes_xyxy,
    region_mask, label_ids and label_weights (B, R, K). Phrases are rows (N,) of it, with a phrase_mask (N, T)."""

    label_pieces: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, width = layout, layout.width
        self.embeddings, self.layers = Embeddings(layout), build_layers(layout)
        self.register_buffer("label_pieces", torch.zeros(layout.label_count, LABEL_PIECES, dtype=torch.int64))
        self.word_head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width, layout.norm_epsilon))
        self.word_bias = nn.Parameter(torch.zeros(layout.vocabulary_size))
        self.mrm_head = nn.Linear(width, layout.feature_width)
        self.mrr_head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, layout.feature_width))
        self.mrc_head = nn.Linear(width, max(layout.label_count, 1))
        self.pooler = nn.Sequential(nn.Linear(width, width), nn.Tanh())
        self.itm_head, self.region_head = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """Run `job(self, ...)`. Gradients are shared between processes only for calls that go through `forward`."""
        return job(self, *arguments)

    def states(self, batch: Batch, depth: int | None = None, segments: Tensor | None = None) -> list[Streams]:
        """Both streams after the embeddings, and after each of the first `depth` layers."""
        tokens, features = batch["tokens"], batch["features"].float()
        labels = features.new_zeros(1)
        if self.layout.label_words:
            pieces = self.label_pieces[batch["label_ids"]]
            shares = batch["label_weights"][..., None] * (pieces > 0) / (pieces > 0).sum(3, keepdim=True).clamp(min=1)
            labels = (shares.flatten(2)[:, :, None] @ self.embeddings.words(pieces.flatten(2))).squeeze(2)
        segments = torch.zeros_like(tokens) if segments is None else segments
        text, regions = self.embeddings(tokens, segments, features, batch["boxes_xyxy"], batch["region_mask"], labels)
        masks = {TEXT: batch["token_mask"], REGIONS: batch["region_mask"]}
        layers = [{TEXT: text, REGIONS: regions}]
        for layer in self.layers[:depth].children():
            states = layers[-1]
            for sublayer in layer.children():
                states = sublayer(states, masks)
            layers.append(states)
        return layers

    def phrase_states(self, batch: Batch, depth: int | None = None) -> list[tuple[Tensor, Tensor]]:
        """At each layer, the (N, D) means of the phrases' word pieces and the (N, R, D) regions of their photos."""
        rows, mask = batch["rows"], batch["phrase_mask"]
        shares = (mask / mask.sum(1, keepdim=True))[:, None]
        return [((shares @ layer[TEXT][rows]).squeeze(1), layer[REGIONS][rows]) for layer in self.states(batch, depth)]

    def scores(self, batch: Batch, depth: int | None = None) -> Tensor:
        """(layers, N, R). A supervised encoder reads the caption once for each phrase, marked as a second segment."""
        rows = batch["rows"]
        if self.layout.supervised:
            each = {name: part[rows] for name, part in batch.items() if name not in ("rows", "phrase_mask")}
            scores = self.region_head(self.states(each, None, batch["phrase_mask"].long())[-1][REGIONS])[None, ..., 0]
        else:
            scores = torch.stack(
                [(regions * phrases[:, None]).sum(2) for phrases, regions in self.phrase_states(batch, depth)]
            )
        return scores + (batch["region_mask"][rows] - 1) * 1e9

    def export(self, layer: int) -> bytes:
        """The scores of one layer, as the graph that a model folder holds."""
        inputs: dict[str, Shape] = {"tokens": ("B", "T"), "token_mask": ("B", "T"), "rows": ("N",)}
        inputs |= {"phrase_mask": ("N", "T"), "features": ("B", "R", self.layout.feature_width)}
        inputs |= {"boxes_xyxy": ("B", "R", 4), "region_mask": ("B", "R")}
        inputs |= {"label_ids": ("B", "R", "K"), "label_weights": ("B", "R", "K")}
        dtypes = dict.fromkeys(("tokens", "rows", "label_ids"), torch.int64) | {"features": torch.float16}
        return export_network(self, inputs, {"scores": "NR"}, dtypes, lambda batch: [self.scores(batch, layer)[-1]])

    def pooled(self, batch: Batch) -> Tensor:
        """(B, D): the pair as a whole, from its first token."""
        return self.pooler(self.states(batch)[-1][TEXT][:, 0])

    def losses(
        self, whole: Batch, weights: Mapping[str, float], vocabulary: Tensor, rows: Sequence[int] | None = None
    ) -> dict[str, Tensor]:
        """The weighted objectives (eq. 5), from one pass over words and regions that are masked together.

        The batch also holds word_mask, the tokens that are words; word_targets, -1 where a token is not masked;
        masked_regions; labels; and matched (B,), 0 where the caption is another photo's, which only ITM counts.
        Word logits range over `vocabulary`, the sorted pieces that can occur, of which the first is padding, 0.
        With `rows`, only that micro-batch is run, and the result is its share of the whole batch's losses.
        """
        chosen = list(range(len(whole["tokens"])) if rows is None else rows)
        batch, counted = _micro_batch(whole, chosen), _counted(whole)
        features, hidden, matched = batch["features"].float(), batch["masked_regions"], batch["matched"]
        visible = {
            "features": features * ~hidden[..., None],
            "label_weights": batch["label_weights"] * ~hidden[..., None],
        }
        last = self.states({**batch, **visible})[-1]
        words, regions, masks = last[TEXT], last[REGIONS], (batch["word_mask"], batch["region_mask"])
        real, masked = counted["olp"][chosen], counted["mrm"][chosen]
        asked = counted["mlm"][chosen, : words.shape[1]]
        in_other_rows = counted["olp"].clone()
        in_other_rows[chosen] = False

        def word_logits(states: Tensor) -> Tensor:
            return self.word_head(states) @ self.embeddings.words.weight[vocabulary].T + self.word_bias[vocabulary]

        def in_vocabulary(pieces: Tensor) -> Tensor:
            return torch.searchsorted(vocabulary, pieces)

        terms: dict[str, Callable[[], Tensor]] = {
            "mlm": lambda: objectives.cross_entropy(
                word_logits(words[asked]), in_vocabulary(batch["word_targets"][asked])
            ),
            "mrm": lambda: objectives.masked_region_modelling(
                self.mrm_head(regions), features, real, masked, whole["features"][in_other_rows].float()
            ),
            "olp": lambda: objectives.object_label_prediction(
                word_logits(regions[real]), in_vocabulary(self.label_pieces[batch["labels"][real]])
            ),
            "bao": lambda: objectives.mean_over(objectives.bidirectional_attention(words, regions, *masks), matched),
            "mrr": lambda: objectives.masked_region_regression(self.mrr_head(regions), features, masked),
            "mrc": lambda: objectives.cross_entropy(self.mrc_head(regions[masked]), batch["labels"][masked]),
            "itm": lambda: objectives.image_text_matching(self.itm_head(self.pooler(words[:, 0]))[:, 0], matched),
            "ot": lambda: objectives.mean_over(objectives.optimal_transport(words, regions, *masks), matched),
        }
        shares = {name: mask[chosen].sum() / mask.sum().clamp(min=1) for name, mask in counted.items()}
        return {name: weight * shares[name] * terms[name]() for name, weight in weights.items()}


def _micro_batch(whole: Batch, rows: list[int]) -> Batch:
    """Those rows, without the padding that only longer captions need."""
    batch = {name: part[rows] for name, part in whole.items()}
    length = int(batch["token_mask"].sum(1).max())
    return batch | {name: batch[name][:, :length] for name in ("tokens", "token_mask", "word_mask", "word_targets")}


def _counted(batch: Batch) -> dict[str, Tensor]:
    """For each objective, a mask of the words, regions or pairs that its loss is a mean over."""
    matched = batch["matched"].bool()
    regions = batch["region_mask"].bool() & matched[:, None]
    return {
        "mlm": (batch["word_targets"] >= 0) & matched[:, None],
        "olp": regions,
        "itm": torch.ones_like(matched),
        **dict.fromkeys(("mrm", "mrr", "mrc"), regions & batch["masked_regions"]),
        **dict.fromkeys(("bao", "ot"), matched),
    }
