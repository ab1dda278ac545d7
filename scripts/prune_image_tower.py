"""Choose the feed-forward neurons that the int8 image tower does without, and write the list into the package.

Trained as a detector, OWL-ViT left thousands of CLIP's neurons nearly idle, most of them in its last layers. A neuron
is ranked by how far the detections move when it is held at its mean: the diagonal of the Fisher information.
Usage: python scripts/prune_image_tower.py COCO_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import Tensor
from transformers import OwlViTForObjectDetection

from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders.owlvit import tower_inputs
from phrasebox.encoders.owlvit_text import TextTower
from phrasebox.files import ASSETS
from phrasebox.language import lexicon
from phrasebox.networks.pretrained import OwlImageTower
from phrasebox.progress import progress
from phrasebox.runtime.hub import OWLVIT
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import open_photo

SHARE_DROPPED = 0.16
NOUNS_PER_PHOTO = 30
BLOCK = 64  # The kernels are fastest on widths that are multiples of this.


def view(path: Path, number: int) -> np.ndarray:
    """In turn the photo large, large but blurred as an enlarged thumbnail is, and small."""
    photo = open_photo(path)
    long, short = (512, 384) if number % 3 == 2 else (768, 608)
    size = (long, short) if photo.width >= photo.height else (short, long)
    return (open_photo(photo.thumbnail(256)) if number % 3 == 1 else photo).pixels(size)


def noisy_detections(outputs: tuple[Tensor, ...], queries: Tensor) -> Tensor:
    """A random sum of the logits and boxes that decide the answers. Its squared gradient estimates the Fisher's."""
    _, boxes_cxcywh, embeddings, shift, scale = outputs
    logits = (embeddings @ queries.T + shift[:, None]) * scale[:, None]
    best, nouns = logits.detach().amax(0).topk(NOUNS_PER_PHOTO)
    logits, shares = logits[:, nouns], (0.8 * logits.detach()[:, nouns]).softmax(0) * (best + 3).sigmoid()
    boxes = 4 * boxes_cxcywh / boxes_cxcywh.detach()[:, 2:].repeat(1, 2).clamp(min=0.03)
    parts = ((logits, shares), (boxes, shares.sum(1, keepdim=True)))
    return sum((values * torch.randn_like(values) * weights.sqrt()).sum() for values, weights in parts)


def moments(tower: OwlImageTower, pixels: np.ndarray, queries: Tensor) -> Tensor:
    """(4, layers, neurons): the mean activation a, and with its gradient g the sums of g², g²a and g²a² over tokens."""
    activations: list[Tensor] = []
    layers = tower.hub.owlvit.vision_model.encoder.layers
    hooks = [
        layer.mlp.fc2.register_forward_pre_hook(lambda _, inputs: activations.append(inputs[0])) for layer in layers
    ]
    layers[0].layer_norm2.bias.requires_grad_()  # So that gradients reach the first layer.
    outputs = tower(*map(torch.tensor, tower_inputs(pixels).values()))
    squares = torch.stack(torch.autograd.grad(noisy_detections(outputs, queries), activations)).square()
    for hook in hooks:
        hook.remove()
    values = torch.stack(activations).detach()
    return torch.stack([values.mean(1), *((squares * values**power).sum(1) for power in range(3))]).double()


def neurons_to_drop(mean_moments: np.ndarray) -> dict[str, np.ndarray]:
    means, weight, first, second = mean_moments
    losses = second - 2 * means * first + means**2 * weight
    counts = (losses < np.quantile(losses, SHARE_DROPPED)).sum(axis=1)
    listed = {}
    for layer, count in enumerate(BLOCK * np.rint(counts / BLOCK).astype(int)):
        name, dropped = f"owlvit.vision_model.encoder.layers.{layer}.mlp", np.sort(losses[layer].argsort()[:count])
        listed[f"{name}.dropped"] = dropped.astype(np.int16)
        listed[f"{name}.means"] = means[layer, dropped].astype(np.float32)
    return listed


def photo_moments(coco: Path, part: slice = slice(None)) -> list[Tensor]:
    dataset = read_dataset(coco, "train")
    nouns = sorted({kind.name for kind in dataset.classes}.union(*lexicon.NOUNS.values()))
    queries = torch.tensor(TextTower(Compute(), int8=False).encode(nouns))
    hub = OwlViTForObjectDetection.from_pretrained(OWLVIT.name, revision=OWLVIT.revision)
    tower, found = OwlImageTower(hub.requires_grad_(False)), []
    paths = sorted(examples[0].photo for examples in dataset.by_photo())
    for number, path in progress(list(enumerate(paths))[part], "Measuring", unit="photo"):
        torch.manual_seed(number)
        found.append(moments(tower, view(path, number), queries))
    return found


if __name__ == "__main__":
    mean = torch.stack(photo_moments(Path(sys.argv[1]))).mean(0).numpy()
    save_file(neurons_to_drop(mean), ASSETS / "graphs/owlvit-image.neurons.safetensors")
