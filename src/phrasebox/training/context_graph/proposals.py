"""Train the region proposal network of the ResNet source on a data set's boxes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from phrasebox.datasets.example import Example
from phrasebox.encoders import resnet
from phrasebox.encoders.source import RegionSource
from phrasebox.encoders.store import SceneStore
from phrasebox.errors import PhraseboxError
from phrasebox.networks.region_proposals import RegionProposals, proposal_losses
from phrasebox.progress import progress
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import finish
from phrasebox.training.loop import Losses, Schedule, as_tensors, fit
from phrasebox.values.boxes import iou
from phrasebox.values.photo import open_photo

_EPOCHS = 4
_BATCH_SIZE = 8
_CARD = """# Region proposal network

Proposes {proposals} boxes from the C4 map of `{backbone}` at {side} pixels. Trained on the boxes of {count:,} photos.
Its proposals hold {recall:.1f}% of val's merged boxes at IoU 0.5.
"""

Photos = Sequence[list[Example]]
MapOf = Callable[[Path], np.ndarray]
Boxed = list[tuple[Path, np.ndarray]]


def trained_resnet_source(
    train: Photos, val: Photos, out: Path, *, backbone: str, side: int, seed: int, compute: Compute
) -> RegionSource:
    """The source whose proposal network is in `out`, which is trained first unless it is there already."""
    network_map, store = resnet.ResNetMap(backbone, side, compute), SceneStore()

    def maps(path: Path) -> np.ndarray:
        return store.layer(network_map, open_photo(path)).feature_map

    settings = {"backbone": backbone, "side": side}
    if not (out / SETTINGS_FILE).exists():
        task = _Proposing(maps, _boxed(train, maps), _boxed(val, maps))
        rows, columns, width = maps(task.train[0][0]).shape
        torch.manual_seed(seed)
        network = RegionProposals(width)
        steps = math.ceil(_EPOCHS * len(task.train) / _BATCH_SIZE)
        schedule = Schedule(steps, _BATCH_SIZE, learning_rate=2e-3, weight_decay=0.05, validations=2)
        fit(network, task, schedule, out, seed=seed, run={"method": resnet.KIND, **settings})
        card = _CARD.format(proposals=resnet.PROPOSALS, count=len(task.train), **task.validate(network), **settings)
        graph = network.export(rows, columns)
        finish(out, network, kind=resnet.KIND, settings=settings, encoders=[], graph=graph, card=card)
    folder = ModelFolder.open(out, resnet.KIND)
    if folder.settings != settings:
        raise PhraseboxError(f"{out}: holds proposals for another backbone; choose another --out")
    return resnet.ResNetRegions(network_map, folder, compute, store)


@dataclass
class _Proposing:
    maps: MapOf
    train: Boxed
    val: Boxed

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> Losses:
        paths, truths = zip(*(self.train[index] for index in items), strict=True)
        logits, _, offsets, anchors = self._run(network, paths)
        each = [
            proposal_losses(logits[row], offsets[row], anchors, torch.tensor(truth).to(anchors))
            for row, truth in enumerate(truths)
        ]
        return {name: torch.stack([losses[name] for losses in each]).mean() for name in each[0]}

    @torch.no_grad()
    def validate(self, network: nn.Module) -> dict[str, float]:
        found = []
        for path, truth in self.val:
            logits, boxes_xyxy = (part[0].cpu().numpy() for part in self._run(network, [path])[:2])
            proposals = boxes_xyxy[resnet.best_proposals(boxes_xyxy, logits)]
            found += list(iou(truth[:, None], proposals).max(axis=1) >= 0.5)
        return {"recall": 100 * float(np.mean(found))}

    def _run(self, network: nn.Module, paths: Sequence[Path]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        feature_maps = np.stack([self.maps(path) for path in paths])
        return network(**as_tensors({"feature_maps": feature_maps}, network))


def _boxed(photos: Photos, maps: MapOf) -> Boxed:
    """Encode each readable photo, and give its distinct merged boxes."""
    boxed = []
    for examples in progress(photos, "Encoding", unit="photo"):
        merged = [target.merged_xyxy for example in examples for target in example.targets if target.boxes_xyxy]
        if merged and (path := examples[0].photo):
            try:
                maps(path)
            except PhraseboxError:
                continue  # It is reported when the graph's training meets it.
            boxed.append((path, np.unique(examples[0].fractions(np.array(merged)).clip(0, 1), axis=0)))
    if not boxed:
        raise PhraseboxError("no photo with a boxed phrase could be read")
    return boxed
