"""The inputs on which OWL-ViT's image tower is imitated, and what counts in its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from phrasebox.encoders.owlvit import tower_inputs
from phrasebox.encoders.owlvit_spec import BY_SPEED, PATCH
from phrasebox.training.distillation.imitation import Sample
from phrasebox.values.photo import open_photo

_SHARE_OF_MOSAICS, _SHARE_OF_CROPS, _SHARE_BLURRED = 0.25, 0.3, 0.2
_FAINT_LOGIT = -3.5  # A region whose best noun scores this counts a quarter as much as a sure one.
_LEAST_WEIGHT = 0.03  # Teaching finds things that no noun does.
_LEAST_SIDE = 0.03  # Of the canvas. The error of a smaller box is measured against this.


@dataclass(frozen=True)
class Photos:
    """A `Subject`."""

    teacher: nn.Module
    paths: Sequence[Path]
    nouns: Tensor
    """(V, 512): the text vectors on whose logits the towers are compared."""

    def __len__(self) -> int:
        return len(self.paths)

    @torch.no_grad()
    def samples(self, items: Sequence[int], rng: np.random.Generator) -> list[Sample]:
        """The first photo is seen at `balanced`, and the others at `fast`."""
        samples = []
        for number, item in enumerate(items):
            grids = BY_SPEED["fast" if number else "balanced"].grids
            pixels = self._view(item, grids[rng.integers(len(grids))], rng)
            inputs = tuple(map(torch.tensor, tower_inputs(pixels).values()))
            samples.append(Sample(inputs, self.teacher(*inputs)))
        return samples

    def errors(self, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> dict[str, Tensor]:
        (features, boxes_cxcywh, embeddings, *_), (true_features, true_boxes, true_embeddings, *_) = outputs, targets
        true_logits = self._logits(targets)
        best = true_logits.topk(4).indices
        return {
            "features": (features - true_features) / true_features.square().mean(1, keepdim=True).sqrt() / 8,
            "embeddings": 2 * (embeddings - true_embeddings),
            "logits": (self._logits(outputs) - true_logits).gather(1, best) * 0.7,
            "boxes": 4 * (boxes_cxcywh - true_boxes) / true_boxes[:, 2:].repeat(1, 2).clamp(min=_LEAST_SIDE),
        }

    def weights(self, targets: Sequence[Tensor]) -> Tensor:
        """A region that shows a thing counts most."""
        weights = _LEAST_WEIGHT + (self._logits(targets).amax(1) - _FAINT_LOGIT).sigmoid().square()
        return weights / weights.sum()

    def _logits(self, outputs: Sequence[Tensor]) -> Tensor:
        _, _, embeddings, shift, scale = outputs
        return (embeddings @ self.nouns.T + shift[:, None]) * scale[:, None]

    def _view(self, item: int, grid: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """A mosaic shows four times the kinds of thing in one run, and small ones. Blur is that of a small file."""
        image = _augmented(self.paths[item], rng)
        width, height = (PATCH * side for side in (grid if image.width > image.height else grid[::-1]))
        view = image.resize((width, height), Image.Resampling.BICUBIC)
        if max(grid) > 12 and rng.random() < _SHARE_OF_MOSAICS:
            others = [_augmented(self.paths[other], rng) for other in rng.integers(len(self), size=3)]
            for number, part in enumerate([image, *others]):
                corner = number % 2 * width // 2, number // 2 * height // 2
                view.paste(ImageOps.fit(part, (width // 2, height // 2)), corner)
        elif rng.random() < _SHARE_BLURRED:
            view = view.resize((int(rng.integers(200, 400)),) * 2).resize(view.size)
        return np.asarray(view)


def _augmented(path: Path, rng: np.random.Generator) -> Image.Image:
    image = open_photo(path).decode()
    if rng.random() < _SHARE_OF_CROPS:
        share = rng.uniform(0.5, 1)
        left, top = rng.uniform(0, 1 - share, 2) * image.size
        image = image.crop((left, top, left + share * image.width, top + share * image.height))
    return ImageOps.mirror(image) if rng.random() < 0.5 else image
