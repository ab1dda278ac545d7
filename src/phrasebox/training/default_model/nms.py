"""Train the learned NMS on the rescoring head's logits, for photos with every object boxed and for collages."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from phrasebox.encoders.regions import Regions
from phrasebox.networks.learned_nms import LearnedNms
from phrasebox.progress import progress
from phrasebox.runtime.hub import REGIONS
from phrasebox.scoring import learned_nms
from phrasebox.scoring.rescoring import Rescorer
from phrasebox.training.default_model.collages import training_collages
from phrasebox.training.default_model.heads import matched_ious, write_head
from phrasebox.training.default_model.prompts import ClassPrompts
from phrasebox.training.default_model.samples import Annotated, Samples
from phrasebox.training.loop import Schedule, as_tensors, by_length, fit, padded_batch
from phrasebox.values.boxes import area, iou
from phrasebox.values.photo import open_photo

_MOST_BOXES = 60
_COLLAGE_REPEATS = 6
_CASES_PER_ITEM = 24
_LEAST_LOGIT = -5  # A prompt with no region above it has nothing to suppress.
_VISIBLE_AREA = 0.005  # A caption would hardly mention a smaller thing.
Truth = tuple[Regions, dict[str, np.ndarray]]
"""A photo's regions, and each class's (I, 4) boxes."""


class NmsCase(NamedTuple):
    """One prompt on one photo."""

    inputs: dict[str, np.ndarray]
    ious: np.ndarray
    """(I, N): of each true box with each of the N boxes to choose from."""


def nms_case(
    regions: Regions, logits: np.ndarray, presence_logit: float, is_said_present: bool, truth_xyxy: np.ndarray
) -> NmsCase:
    boxes = learned_nms.shortlist(regions, logits, _MOST_BOXES)
    inputs = learned_nms.features(regions, boxes, presence_logit, is_said_present)
    return NmsCase(inputs, iou(truth_xyxy[:, None], boxes.boxes_xyxy))


class NmsTask:
    """Each item is a batch of cases."""

    def __init__(self, train: Iterable[NmsCase], val: Iterable[NmsCase]) -> None:
        self.train, self.val = (
            by_length(cases, lambda case: case.ious.shape[1], _CASES_PER_ITEM) for cases in (train, val)
        )

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        return {"things": torch.stack([_run(network, self.train[item])[0] for item in items]).mean() / _CASES_PER_ITEM}

    def validate(self, network: nn.Module) -> dict[str, float]:
        losses, exact = zip(*(_run(network, batch) for batch in self.val), strict=True)
        is_exact = torch.cat(exact).float()
        return {"fit": -float(sum(losses)) / len(is_exact), "exact": 100 * float(is_exact.mean())}


def _run(network: nn.Module, batch: Sequence[NmsCase]) -> tuple[Tensor, Tensor]:
    """The summed loss, and whether each case keeps just its true things. The last case has the most boxes."""
    rows = [{name: part for name, (part,) in case.inputs.items()} for case in batch]
    inputs = as_tensors(padded_batch(rows), network)
    logits, mask = network(inputs["box_cues"], inputs["pair_cues"], inputs["mask"]), inputs["mask"]
    is_kept = np.zeros(logits.shape, bool)
    for kept, row, case in zip(is_kept, logits.numpy(force=True), batch, strict=True):
        count = case.ious.shape[1]
        kept[:count] = matched_ious(row[:count], case.ious, iou_weight=10) > 0
    labels = logits.new_tensor(is_kept)
    loss = binary_cross_entropy_with_logits(logits, labels, mask, reduction="sum")
    return loss, ((logits > 0) * mask == labels).all(1)


def train_learned_nms(samples: Samples, rescoring: Rescorer, out: Path) -> None:
    classes = ClassPrompts(samples)

    def truths(photos: Iterable[Annotated]) -> Iterator[Truth]:
        return ((photo.regions(), photo.class_boxes()) for photo in photos)

    def cases(photos: Iterable[Truth], said_share: float) -> Iterator[NmsCase]:
        """`said_share` of the visible things are marked as if a caption had said that they are there."""
        rng = np.random.default_rng(0)
        for regions, by_class in progress(photos, "Rescoring", unit="photo"):
            prompts = [prompt for prompt in classes.draw(by_class, rng) if prompt.cover == "all"]
            rescored = rescoring(regions, [prompt.text for prompt in prompts], samples.embed)
            for prompt, scores in zip(prompts, rescored, strict=True):
                if scores.logits.max() > _LEAST_LOGIT:
                    is_said = bool(area(prompt.boxes_xyxy).max(initial=0) > _VISIBLE_AREA and rng.random() < said_share)
                    yield nms_case(regions, scores.logits, scores.network_logit, is_said, prompt.boxes_xyxy)

    # Half of the photos: the third that is encoded at `balanced`, and a sixth at `fast`.
    photos = [photo for number, photo in enumerate(samples.boxed) if number % 3 == 0 or number % 6 == 1]
    collages = [(samples.balanced.encode(open_photo(collage)), boxes) for collage, boxes in training_collages(samples)]
    train = [*cases(truths(photos), 0.3), *cases(collages * _COLLAGE_REPEATS, 0.75)]
    order = np.random.default_rng(0).permutation(len(train))
    task = NmsTask((train[index] for index in order), cases(truths(samples.photos("coco", "train")), 0.3))
    torch.manual_seed(0)
    network = LearnedNms()
    schedule = Schedule(samples.scaled(1500), batch_size=3, learning_rate=6e-3, weight_decay=0.05)
    fit(network, task, schedule, out, seed=0, run={"method": out.name})
    job = "Tells which of the rescoring head's boxes are distinct things, from their scores and geometry alone."
    write_head(out, network, "Learned NMS", job, {}, [REGIONS])
