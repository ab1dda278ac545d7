"""`phrasebox probe`: where in an encoder its grounding sits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.networks.context_graph.losses import soft_labels
from phrasebox.training.aligned.extraction import Case, batch_of, batches, overlaps_of, photo_ids, right_by_layer
from phrasebox.training.aligned.model import Aligned

_EPOCHS = 20
_MAX_CAPTIONS = 1500


def probe_layers(model: Aligned, cases: Sequence[Case], train: Sequence[Case] | None) -> dict[str, Any]:
    ids = photo_ids(cases)
    detected, annotated = (
        [mean_with_interval(row, ids) for row in right_by_layer(model, cases, kind)] for kind in (False, True)
    )
    linear = mean_with_interval(linear_probe(model, train, cases), ids) if train else None
    return {"model": model.name, "detected_regions": detected, "annotated_boxes": annotated, "linear_probe": linear}


def linear_probe(model: Aligned, train: Sequence[Case], cases: Sequence[Case]) -> np.ndarray:
    """Whether each phrase is right by a linear classifier on the frozen last layer.

    It reads a region's state, and that state times the phrase's, since a caption may have several phrases.
    """
    seen = [_frozen(model, some) for some in batches(train[:: 1 + len(train) // _MAX_CAPTIONS])]
    classifier = nn.Linear(2 * model.network.layout.width, 1, bias=False)
    nn.init.zeros_(classifier.weight)
    optimiser = torch.optim.AdamW(classifier.parameters(), lr=3e-3, weight_decay=0.1)
    for index in np.random.default_rng(0).permutation(_EPOCHS * len(seen)) % len(seen):
        inputs, padding, overlaps = seen[index]
        functional.cross_entropy(classifier(inputs.float())[..., 0] + padding, soft_labels(overlaps)).backward()
        optimiser.step()
        optimiser.zero_grad()
    right = []
    for inputs, padding, overlaps in (_frozen(model, some) for some in batches(cases)):
        best = (classifier(inputs.float())[..., 0] + padding).argmax(1, keepdim=True)
        right.append(overlaps.gather(1, best)[:, 0].numpy() >= 0.5)
    return np.concatenate(right)


@torch.no_grad()
def _frozen(model: Aligned, cases: Sequence[Case]) -> tuple[Tensor, Tensor, Tensor]:
    batch = batch_of(model, cases)
    phrases, regions = model.network.phrase_states(batch)[-1]
    padding = (batch["region_mask"][batch["rows"]] - 1) * 1e9
    return (
        torch.cat([regions, regions * phrases[:, None]], dim=2).half().cpu(),
        padding.cpu(),
        torch.tensor(overlaps_of(batch, cases)),
    )


@torch.no_grad()
def word_region_cosines(model: Aligned, case: Case, layer: int) -> np.ndarray:
    """(words, R) for the caption's first sentence."""
    words = case.query.texts(case.query.passages[0])[:40]
    states = model.network.states(model.tensors(model.reader.sequences([words]), [model.supply.regions(case)]), layer)[
        -1
    ]
    pieces, regions = (part[0] for part in states.values())
    means = torch.stack([own.mean(0) for own in pieces[1:-1].split([len(model.reader.pieces(word)) for word in words])])
    return functional.cosine_similarity(means[:, None], regions[None], dim=2).cpu().numpy()
