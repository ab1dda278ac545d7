"""What the loop trains the aligned encoder on: captions with the paper's objectives, or boxes with a linear head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from phrasebox.networks.aligned.network import AlignedEncoder
from phrasebox.networks.context_graph.losses import soft_labels
from phrasebox.training.aligned.captions import Captioned
from phrasebox.training.aligned.extraction import Case, batch_of, has_boxes, outcomes_by_layer, overlaps_of
from phrasebox.training.aligned.model import MICRO_BATCH, Aligned
from phrasebox.training.loop import Losses, MicroBatches, by_length

_MASKED_SHARE = 0.15
_REGION_OBJECTIVES = {"mrm", "mrr", "mrc"}


def layer_figures(model: Aligned, val: Sequence[Case]) -> np.ndarray:
    """Each layer's accuracy in percent; without val boxes, how often it tells a phrase's photo from another."""
    return 100 * outcomes_by_layer(model, val).mean(axis=1)


@dataclass
class Aligning:
    model: Aligned
    train: Sequence[Captioned]
    val: Sequence[Case]
    weights: Mapping[str, float]
    vocabulary: np.ndarray

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> MicroBatches:
        captions = [self.train[index] for index in items]
        swapped = rng.random(len(items)) < 0.5 * ("itm" in self.weights)
        photos = [
            self.train[int(rng.integers(len(self.train)))] if swap else caption
            for caption, swap in zip(captions, swapped, strict=True)
        ]
        text = self.model.reader.sequences([caption.words for caption in captions])
        text["matched"] = np.array(
            [caption.photo_id == other.photo_id for caption, other in zip(captions, photos, strict=True)], np.float32
        )
        batch = self.model.tensors(text | self._masked(text, rng), list(map(self.model.supply.regions, photos)))
        share = _MASKED_SHARE * bool(_REGION_OBJECTIVES & self.weights.keys())
        batch["masked_regions"] = torch.rand_like(batch["region_mask"]) < share * batch["region_mask"]
        losses_of = partial(
            network, AlignedEncoder.losses, batch, self.weights, batch["tokens"].new_tensor(self.vocabulary)
        )
        lengths = text["token_mask"].sum(axis=1)
        parts = by_length(range(len(items)), lambda row: lengths[row], MICRO_BATCH)
        return [partial(losses_of, sorted(rows)) for rows in parts]

    def validate(self, network: nn.Module) -> dict[str, float]:
        figures = layer_figures(self.model, self.val)
        return {
            "accuracy" if has_boxes(self.val) else "recognised": float(figures.max()),
            "layer": int(figures.argmax()),
        }

    def _masked(self, text: Mapping[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """BERT's way: of the chosen words, 80% become [MASK], 10% another word, and 10% stay."""
        tokens, positions = text["tokens"], np.arange(text["tokens"].shape[1])
        is_word = (positions > 0) & (positions < text["token_mask"].sum(axis=1, keepdims=True) - 1)
        chosen = is_word & (rng.random(tokens.shape) < _MASKED_SHARE * ("mlm" in self.weights))
        draws, others = rng.random(tokens.shape), rng.choice(self.vocabulary, tokens.shape)
        changed = np.where(draws < 0.8, self.model.reader.mask_id, np.where(draws < 0.9, others, tokens))
        return {
            "tokens": np.where(chosen, changed, tokens),
            "word_targets": np.where(chosen, tokens, -1),
            "word_mask": is_word.astype(np.float32),
        }


@dataclass
class Supervising:
    model: Aligned
    train: Sequence[Case]
    val: Sequence[Case]

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> Losses:
        cases = [self.train[index] for index in items]
        batch = batch_of(self.model, cases)
        # One phrase of each caption, since each takes a separate pass.
        counts = np.array([len(case.truth_xyxy) for case in cases])
        asked = (counts.cumsum() - 1 - rng.integers(counts)).tolist()
        labels = soft_labels(batch["phrase_mask"].new_tensor(overlaps_of(batch, cases)[asked]))
        scores = network(AlignedEncoder.scores, batch | {name: batch[name][asked] for name in ("rows", "phrase_mask")})
        return {"regions": functional.cross_entropy(scores[0], labels)}

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {"accuracy": float(layer_figures(self.model, self.val)[0])}
