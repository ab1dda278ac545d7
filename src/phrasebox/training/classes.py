"""Learn a class list from detection data, and keep what was learned only if it does better on val."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from phrasebox.datasets.example import Dataset, Example
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.average_precision import match_class, mean_precisions
from phrasebox.grounders.detector import KIND, Detector, LearnedClasses, head_inputs, priors
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.loading import class_names
from phrasebox.language.class_names import read_learned_class
from phrasebox.networks.class_head import ClassHead, class_losses
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import (
    CHECKPOINT_FILE,
    data_digest,
    finish,
    load_weights,
    on_first_process,
    round_to_stored,
)
from phrasebox.training.loop import Schedule, as_tensors, fit
from phrasebox.training.splits import has_box
from phrasebox.values.classes import ObjectClass
from phrasebox.values.photo import open_photo
from phrasebox.vision.source import RegionSource

_BATCH_SIZE = 4
_EPOCHS = 12
_STEPS = (150, 10_000)
_CARD = "# Learned classes\n\nCorrections to OWL-ViT's scores and boxes, for the classes that model.json names.\n"

Item = tuple[Example, tuple[ObjectClass, ...]]


def train_classes(
    train: Sequence[Item], val: Dataset, out: Path, *, source: RegionSource, start: ModelFolder | None, seed: int
) -> tuple[float, float]:
    """Val's average precision before and after. If the new classes do worse, `out` gets `start`, if any."""
    known = class_names(start) if start else ()
    names = tuple(dict.fromkeys([*known, *(kind.name.lower() for _, classes in train for kind in classes)]))
    readable = [first for first, *_ in val.by_photo() if _is_readable(first, source)]
    items = [item for item in train if _is_readable(item[0], source)]
    task = _Detecting(items, readable, val.classes, names, Detector(source))
    before = task.precision(LearnedClasses(known, start.runner(Compute())) if start else None)

    torch.manual_seed(seed)
    network = ClassHead(len(known))
    if start:
        load_weights(network, start)
    network.add_classes(len(names) - len(known))
    steps = int(np.clip(math.ceil(_EPOCHS * task.size / _BATCH_SIZE), *_STEPS))
    schedule = Schedule(steps, _BATCH_SIZE, learning_rate=2e-3, weight_decay=0.5)
    run = {"method": KIND, "classes": names, "data": data_digest(example.targets for example, _ in task.train)}
    fit(network, task, schedule, out, seed=seed, run=run)
    round_to_stored(network)
    after = task.validate(network)["average_precision"]
    if after >= before:
        finish(out, network, kind=KIND, settings={"names": names}, graph=network.export(), card=_CARD)
        return before, after
    with on_first_process() as is_first:
        if is_first:
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
            if start:
                shutil.copytree(start.path, out, dirs_exist_ok=True)
    return before, before


@dataclass
class _Detecting:
    train: list[Item]
    val: list[Example]
    val_classes: tuple[ObjectClass, ...]
    names: tuple[str, ...]
    detector: Detector

    @property
    def size(self) -> int:
        return len(self.train)

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        each, things = [], 0
        for example, classes in (self.train[index] for index in items):
            regions = self.detector.source.encode(open_photo(example.photo))
            numbers = np.array([self.names.index(kind.name.lower()) for kind in classes])
            evidence = Evidence(self.detector.source, regions, self.detector.rules)
            inputs = head_inputs(regions) | {
                "priors": priors(evidence, list(map(read_learned_class, classes))),
                "class_numbers": numbers,
            }
            rows = {kind.id: row for row, kind in enumerate(classes)}
            truth = [
                (rows[target.class_id], example.fractions([box])[0], is_crowd)
                for target in example.targets
                for boxes, is_crowd in ((target.boxes_xyxy, False), (target.crowds_xyxy, True))
                for box in boxes
            ]
            logits, boxes_xyxy = network(**as_tensors(inputs, network))
            each.append(class_losses(logits, boxes_xyxy, truth))
            things += len(truth)
        return {
            name: torch.stack([losses[name] for losses in each]).sum() / max(things, len(items)) for name in each[0]
        }

    @torch.no_grad()
    def validate(self, network: nn.Module) -> dict[str, float]:
        def run(**inputs: np.ndarray) -> dict[str, np.ndarray]:
            logits, boxes_xyxy = network(**as_tensors(inputs, network))
            return {"logits": logits.cpu().numpy(), "boxes": boxes_xyxy.cpu().numpy()}

        return {"average_precision": self.precision(LearnedClasses(self.names, run))}

    def precision(self, learned: LearnedClasses | None) -> float:
        detector, found = replace(self.detector, learned=learned), []
        queries = detector.read(self.val_classes)
        for example in self.val:
            by_class = detector.find(detector.source.encode(open_photo(example.photo)), queries)
            pairs = zip(self.val_classes, by_class, strict=True)
            found.append({kind.name.lower(): things.scaled(*example.frame) for kind, things in pairs})
        if not has_box(self.val):
            raise PhraseboxError("no val photo with a box could be read")
        matches = [match_class(kind, self.val, found) for kind in self.val_classes]
        return 100 * float(mean_precisions(matches, np.ones(len(self.val))).mean())


def _is_readable(example: Example, source: RegionSource) -> bool:
    try:
        source.encode(open_photo(example.photo))
    except PhraseboxError:
        return False  # The graph's training has reported it.
    return True
