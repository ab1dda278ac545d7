"""Train the example head on COCO's boxes and on drawn trays."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from phrasebox.datasets.formats import read_dataset
from phrasebox.loading import load
from phrasebox.model import Model
from phrasebox.networks.example_head import ExampleHead
from phrasebox.progress import progress
from phrasebox.runtime.hub import DETAIL, REGIONS
from phrasebox.scoring.few_shot.matching import KIND
from phrasebox.training.checkpoint import claimed, finish
from phrasebox.training.examples.episodes import Boxed, Episode, Episodes
from phrasebox.training.examples.trays import draw_tray
from phrasebox.training.loop import Schedule, as_tensors, by_length, fit, padded_batch
from phrasebox.training.splits import spread

_PHOTOS, _TRAYS, _STEPS = 1320, 240, 14000
_FIRST_TRAY = 1000  # Lower seeds are for measuring.
_PHOTOS_AT_ONCE = 440  # Each takes 6 MB.
_EPISODES_PER_PHOTO, _EPISODES_PER_TRAY, _EPISODES_PER_ITEM = 14, 10, 4
_CARD = """# Example head

Says of each region whether it is a thing like some example boxes. It sees only similarities of OWL-ViT's and DINOv2's
features, sizes, colours, and what the class's name scores. Every model uses it.

It was trained by `python -m phrasebox.training.examples` on the boxes of {photos:,} COCO photos (Lin et al., 2014;
the labels are its annotators' work, under CC BY 4.0) and on {trays:,} drawn kinds of tray. Some of those photos
are from COCO's val2017. It saw no Flickr30k, and no output of a model that did.
"""


class ExampleTask:
    """Each item is a batch of episodes."""

    def __init__(self, train: Sequence[Episode], val: Sequence[Episode]) -> None:
        self.train, self.val = (
            by_length(some, lambda one: len(one.labels), _EPISODES_PER_ITEM) for some in (train, val)
        )

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        return {"things": torch.stack([_loss(network, self.train[item]) for item in items]).mean()}

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {"fit": -float(torch.stack([_loss(network, batch) for batch in self.val]).mean())}


def _loss(network: nn.Module, batch: Sequence[Episode]) -> Tensor:
    """The last episode has the most candidates."""
    rows = [one.inputs | {"labels": one.labels, "weights": one.inputs["mask"] * one.weight} for one in batch]
    inputs = as_tensors(padded_batch(rows), network)
    labels, weights = inputs.pop("labels"), inputs.pop("weights")
    return binary_cross_entropy_with_logits(network(**inputs), labels, weights, reduction="sum") / len(batch)


def _groups(coco: Path, model: Model, photo_count: int, tray_count: int) -> Iterator[tuple[list[Boxed], int]]:
    """Photos that share their classes, and the number of episodes to draw on each."""
    examples = sorted((group[0] for group in read_dataset(coco, "train").by_photo()), key=lambda one: str(one.photo))
    examples = spread([one for one in examples if any(target.boxes_xyxy for target in one.targets)], photo_count)
    for first in range(parts := -(-len(examples) // _PHOTOS_AT_ONCE)):
        photos = []
        for example in progress(examples[first::parts], "Encoding", unit="photo"):
            assert example.photo is not None
            targets = (target for target in example.targets if target.boxes_xyxy)
            boxes_xyxy = {example.caption[slice(*one.span)]: example.fractions(one.boxes_xyxy) for one in targets}
            photos.append(Boxed.of(example.photo, boxes_xyxy, model))
        yield photos, _EPISODES_PER_PHOTO
    for seed in progress(range(_FIRST_TRAY, _FIRST_TRAY + tray_count), "Drawing", unit="tray"):
        layouts = range(2 if seed % 3 == 0 else 1)
        yield [Boxed.of_tray(draw_tray(seed, layout, fewest=2), model) for layout in layouts], _EPISODES_PER_TRAY


def draw_episodes(coco: Path, photo_count: int, tray_count: int) -> list[Episode]:
    model, rng = load("similarity", device="cpu"), np.random.default_rng(0)
    groups = _groups(coco, model, photo_count, tray_count)
    return [episode for photos, each in groups for episode in Episodes(photos, model, rng).draw(each)]


def train_example_head(coco: Path, out: Path, share: float = 1) -> None:
    """`share` is of the photos, the trays and the steps."""
    photo_count, tray_count, steps = (int(np.ceil(share * count)) for count in (_PHOTOS, _TRAYS, _STEPS))
    with claimed(out):
        episodes = draw_episodes(coco, photo_count, tray_count)
        is_val = np.arange(len(episodes)) % 400 < 20  # In runs, so that they are of few photos.
        train, val = ([one for one, flag in zip(episodes, is_val, strict=True) if flag == side] for side in (0, 1))
        torch.manual_seed(0)
        network = ExampleHead()
        schedule = Schedule(steps, batch_size=4, learning_rate=4e-3, weight_decay=0.05)
        fit(network, ExampleTask(train, val), schedule, out, seed=0, run={"method": KIND})
        card = _CARD.format(photos=photo_count, trays=tray_count)
        finish(out, network, kind=KIND, settings={}, encoders=[REGIONS, DETAIL], graph=network.export(), card=card)
