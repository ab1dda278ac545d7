"""Beyond the paper: learn from the matches on which the detector and a photo's several captions agree.

The detector scores each phrase alone. But "a man" is most likely the man whom the photo's other captions describe, and
captions tend to name large things. The detector's matches are reweighted in both ways and used as soft labels, which
teaches the encoder which thing people mean without any annotated box.

The labels leave out colours, relations and SigLIP 2's view of each region, which together gain under half a point and
double the training time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import nn
from torch.nn import functional

from phrasebox.errors import PhraseboxError
from phrasebox.language.parser import FindPhrases
from phrasebox.networks.aligned.network import AlignedEncoder
from phrasebox.progress import progress
from phrasebox.runtime.batches import batched
from phrasebox.training.aligned.captions import Captioned, unboxed_cases
from phrasebox.training.aligned.extraction import Case, batch_of
from phrasebox.training.aligned.model import MICRO_BATCH, Aligned
from phrasebox.training.aligned.tasks import layer_figures
from phrasebox.training.loop import Losses, MicroBatches, mean_over_parts
from phrasebox.values.boxes import area, iou
from phrasebox.values.photo import open_photo
from phrasebox.values.probability import softmax

_INVERSE_TEMPERATURE = 2
_KERNEL_SCALE = 20  # Another caption's phrase supports this one with the weight exp(20 × (cosine − 1)).
_BASE_SUPPORT = 0.1  # Added to each region's support, so that one that no other caption names keeps some weight.
_SIZE_POWER = 0.2

Match = tuple[Case, np.ndarray]


def agreed_labels(votes: np.ndarray, queries: np.ndarray, captions: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
    """(N, R) soft labels for one photo, from the detector's (N, R) votes and each phrase's query and caption number."""
    is_other = captions[:, None] != captions
    kernel = is_other * np.exp(_KERNEL_SCALE * (queries @ queries.T - 1))
    support = kernel @ votes / np.maximum(kernel.sum(axis=1, keepdims=True), 1e-9)
    weights = votes * (_BASE_SUPPORT + support) * area(boxes_xyxy) ** _SIZE_POWER + 1e-9
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def find_matches(model: Aligned, train: Sequence[Captioned], find: FindPhrases) -> list[Match]:
    source, photos, matches = model.supply.source, dict[str, list[Captioned]](), list[Match]()
    assert source is not None
    for caption in train:
        photos.setdefault(caption.photo_id, []).append(caption)
    for captions in progress(photos.values(), "Matching", unit="photo"):
        if not (cases := unboxed_cases(captions, find)):
            continue
        regions, chosen_xyxy = source.encode(open_photo(cases[0].photo)), model.supply.regions(cases[0]).boxes_xyxy
        queries = source.embed([mention.text for case in cases for mention in case.query.entities])
        numbers = np.repeat(np.arange(len(cases)), [len(case.query.entities) for case in cases])
        # Each of the detector's regions votes for those of the encoder that it overlaps.
        overlaps = iou(regions.boxes_xyxy[:, None], chosen_xyxy)
        votes = softmax(_INVERSE_TEMPERATURE * regions.logits(queries)) @ (overlaps * (overlaps > 0.5)) ** 3
        labels = agreed_labels(votes, queries, numbers, chosen_xyxy)
        matches += [(case, labels[numbers == number]) for number, case in enumerate(cases)]
    if not matches:
        raise PhraseboxError("no training caption names a visible thing")
    return matches


@dataclass
class Agreeing:
    model: Aligned
    train: Sequence[Match]
    val: Sequence[Case]

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> MicroBatches:
        parts = batched([self.train[index] for index in items], MICRO_BATCH)
        phrase_counts = [sum(len(labels) for _, labels in part) for part in parts]
        return mean_over_parts(partial(self._losses, network), parts, phrase_counts)

    def _losses(self, network: nn.Module, matches: Sequence[Match]) -> Losses:
        cases, labels = zip(*matches, strict=True)
        scores = network(AlignedEncoder.scores, batch_of(self.model, cases))[-1]
        padded = np.vstack([np.pad(rows, ((0, 0), (0, scores.shape[1] - rows.shape[1]))) for rows in labels])
        logits = scores / self.model.network.layout.width**0.5
        return {"agreement": functional.cross_entropy(logits, scores.new_tensor(padded))}

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {"last_layer": float(layer_figures(self.model, self.val)[-1])}
