"""Train the network that tells distinct things apart, on the tuning half of the behaviour benchmark's photos.

Usage: python scripts/train_census.py SAMPLES_FOLDER OUT
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from behaviour import boxed_half
from behaviour_cases.boards import Boards, recognisable
from behaviour_cases.coco import Boxed, lone_crops

from phrasebox.grounders.census import KIND, census_inputs, contenders
from phrasebox.grounders.evidence import Evidence
from phrasebox.grounders.rules import Rules
from phrasebox.networks.census import Census
from phrasebox.progress import progress
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import finish, round_to_stored
from phrasebox.training.loop import Schedule, as_tensors, fit
from phrasebox.values.boxes import area, iou
from phrasebox.values.photo import open_photo
from phrasebox.vision.owlvit import OwlVit
from phrasebox.vision.store import SceneStore, StoredSource

BOXES = 36
BOARD_REPEATS = 2
CARD = """# Census

Tells which of OWL-ViT's boxes for some words are distinct things of that kind, from their scores and geometry alone.
It serves "every", stated counts, places and exclusions.

Trained by `scripts/train_census.py` on {photos:,} COCO photos with every object boxed, and on {boards:,} boards of
objects cut from them. The terms of that data apply to these weights.
"""


@dataclass(frozen=True)
class Sample:
    """One wording on one photo."""

    inputs: dict[str, np.ndarray]
    overlaps: np.ndarray
    """(BOXES, things): each contender's IoU with each true box."""
    is_board: bool


def samples_of(photos: Sequence[Boxed], families: dict[str, str], is_board: bool) -> Iterator[Sample]:
    source = StoredSource(OwlVit("balanced", Compute()), SceneStore())
    for photo in progress([photo for photo in photos if not photo.has_crowd], "Encoding", unit="photo"):
        evidence = Evidence(source, source.encode(open_photo(photo.picture.source)), Rules())
        general = {
            family: [box for name, boxes in photo.boxes.items() if families[name] == family for box in boxes]
            for family in ("animal", "vehicle")
        }
        for wording, boxes in (photo.boxes | general).items():
            if boxes and area(np.array(boxes)).max() > 0.005:
                logits = evidence.kind_logits(wording)
                found = contenders(evidence.regions, logits, BOXES)
                inputs = census_inputs(evidence.regions, found, logits, evidence.other_noun_logits(wording))
                padded = {
                    name: np.pad(
                        part[0],
                        [
                            (0, (BOXES - size) * (axis < max(1, part.ndim - 2)))
                            for axis, size in enumerate(part.shape[1:])
                        ],
                    )
                    for name, part in inputs.items()
                }
                overlaps = iou(found.boxes_xyxy[:, None], np.array(boxes))
                yield Sample(padded, np.pad(overlaps, ((0, BOXES - len(found)), (0, 0))), is_board)


def labels_of(logits: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Each true thing goes to one box that fits it: the one that the network likes best, or a much tighter one."""
    labels = np.zeros(len(logits), np.float32)
    for column in overlaps.T:
        fits = (column >= 0.5) & (labels == 0)
        if fits.any():
            labels[np.where(fits, logits + 10 * column, -np.inf).argmax()] = 1
    return labels


@dataclass
class Counting:
    train: list[Sample]
    val: list[Sample]

    @property
    def size(self) -> int:
        return len(self.train)

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        logits, labels, mask = self._run(network, [self.train[index] for index in items])
        return {
            "things": functional.binary_cross_entropy_with_logits(logits, labels, mask, reduction="sum") / len(items)
        }

    def validate(self, network: nn.Module) -> dict[str, float]:
        logits, labels, mask = self._run(network, self.val)
        is_exact = (((logits > 0) * mask) == labels).all(1).numpy()
        on_board = np.array([sample.is_board for sample in self.val])
        loss = functional.binary_cross_entropy_with_logits(logits, labels, mask, reduction="sum") / len(self.val)
        return {
            "fit": -loss.item(),
            "exact_on_boards": 100 * is_exact[on_board].mean(),
            "exact_on_photos": 100 * is_exact[~on_board].mean(),
        }

    @staticmethod
    def _run(network: nn.Module, batch: list[Sample]) -> tuple[Tensor, Tensor, Tensor]:
        inputs = as_tensors({name: np.stack([one.inputs[name] for one in batch]) for name in batch[0].inputs}, network)
        logits = network(**inputs)
        labels = [labels_of(row, one.overlaps) for row, one in zip(logits.detach().cpu().numpy(), batch, strict=True)]
        return logits, logits.new_tensor(np.stack(labels)), inputs["mask"]


def main(samples: Path, out: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    coco, more, families = boxed_half(samples, tuning=True)
    crops, boards = lone_crops(coco + more), []
    for pool in (crops, recognisable(crops, list(families))):
        maker = Boards(pool, families, np.random.default_rng(1))
        for cases in maker.parts():
            list(cases)
        boards += maker.made
    train, val = [], []
    for photos, is_board in ((coco + more, False), (boards, True)):
        val += samples_of(photos[::8], families, is_board)
        rest = [photo for number, photo in enumerate(photos) if number % 8]
        train += list(samples_of(rest, families, is_board)) * (BOARD_REPEATS if is_board else 1)
    torch.manual_seed(0)
    network = Census()
    schedule = Schedule(3000, batch_size=16, learning_rate=6e-3, weight_decay=0.05, validations=6)
    fit(network, Counting(train, val), schedule, out, seed=0, run={"method": KIND})
    round_to_stored(network)
    card = CARD.format(photos=sum(not photo.has_crowd for photo in coco + more), boards=len(boards))
    finish(out, network, kind=KIND, settings={}, graph=network.export(), card=card)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
