"""Each student's recipe, and the steps that they share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.numpy import save
from tokenizers import Tokenizer
from transformers import AutoModel, OwlViTForObjectDetection

from phrasebox.encoders import owlvit_text, siglip
from phrasebox.files import write_bytes
from phrasebox.networks.pretrained import HubLayers, OwlImageTower, SiglipTextTower
from phrasebox.progress import log
from phrasebox.runtime.hub import OWLVIT, SIGLIP, HubModel
from phrasebox.runtime.session import Compute
from phrasebox.training.default_model.coco_captions import CocoCaptions
from phrasebox.training.default_model.samples import COCO, coco_id, statement_photos
from phrasebox.training.distillation.imitation import Imitation, Subject
from phrasebox.training.distillation.photos import Photos
from phrasebox.training.distillation.pruning import most_salient, output_layers, prune, weight_changes
from phrasebox.training.distillation.statistics import measure
from phrasebox.training.distillation.texts import NOUNS, Texts
from phrasebox.training.loop import Schedule, chunks, fit

Item = TypeVar("Item")
_VAL_EVERY = 150
_WORDS = 40_000
_LEARNING_RATE = 1e-5  # In so few steps, a higher rate adds more noise than it takes error away.


@dataclass(frozen=True)
class Recipe:
    encoder: str
    """Its name in the hub model."""
    heads: tuple[int, ...]
    neurons: tuple[int, ...]
    """How many each block keeps. The kernels are fastest on multiples of 64 neurons.

    Saliency ranks well within a block, but underrates the last blocks, whose many small parts add up.
    """
    rank: int
    measured: int
    """How many batches the statistics are taken from."""
    batch_size: int
    steps: int
    """Of training, after the corrections have been fitted by regression."""


RECIPES = {
    "owlvit-image": Recipe(
        "owlvit.vision_model.encoder",
        heads=(8, 8, 10, *[12] * 9),
        neurons=(1856, *[3072] * 7, 2304, 1792, 1536, 1536),
        rank=64,
        measured=180,
        batch_size=2,
        steps=250,
    ),
    "siglip-text": Recipe(
        "text_model.encoder",
        heads=(12,) * 12,
        neurons=(2304, 2048, 2112, 1984, 2048, 1984, 2048, 1920, 1920, 1792, 1280, 768),
        rank=64,
        measured=130,
        batch_size=16,
        steps=0,  # Some hundreds of steps only add noise to its regression.
    ),
}


def distil(name: str, samples: Path, out: Path, share: float = 1) -> None:
    """Write NAME.student.safetensors into `out`, from COCO's photos or captions alone, which `graph-open` may use."""
    recipe, rng = RECIPES[name], np.random.default_rng(0)
    student, train, val = _PARTS[name](samples, Compute.choose("cpu"))
    batch_size = recipe.batch_size
    task = Imitation(train, [one for items in chunks(range(len(val)), batch_size) for one in val.samples(items, rng)])
    batches = chunks(rng.permutation(len(train)).tolist(), batch_size)[: round(share * recipe.measured)]
    torch.manual_seed(0)
    probes = [task.probe(student, sample) for items in batches for sample in train.samples(items, rng)]
    statistics = measure(output_layers(student.hub, recipe.encoder), probes)
    prune(student.hub, statistics, most_salient(statistics, recipe.heads, recipe.neurons), recipe.rank)
    del statistics, probes
    with torch.no_grad():
        log.info(f"After regression, the loss is {-task.validate(student)['minus_loss']:.3f}")
    if steps := round(share * recipe.steps):
        schedule = Schedule(steps, batch_size, _LEARNING_RATE, weight_decay=0, validations=2)
        fit(student, task, schedule, out / name, seed=0, run=asdict(recipe))
    write_bytes(out / f"{name}.student.safetensors", save(weight_changes(student.hub)))


def _owlvit_image(samples: Path, compute: Compute) -> tuple[HubLayers, Subject, Subject]:
    student, teacher = (OwlImageTower(_frozen(OwlViTForObjectDetection, OWLVIT)) for _ in range(2))
    nouns = torch.tensor(owlvit_text.TextTower(compute, int8=False).encode([f"a {noun}" for noun in NOUNS]))
    left_out = statement_photos(samples)
    paths = [path for path in sorted((samples / COCO).glob("train*/*.jpg")) if coco_id(path) not in left_out]
    train, val = (Photos(teacher, some, nouns) for some in _train_and_val(paths))
    return student, train, val


def _siglip_text(samples: Path, compute: Compute) -> tuple[HubLayers, Subject, Subject]:
    """Its teacher runs in int8, which takes half of the time."""
    table, tokenizer = siglip.open_words()

    def inputs(texts: Sequence[str]) -> Mapping[str, np.ndarray]:
        tokens = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        return siglip.pack_texts(tokens, table, siglip.STUDENT_PADDING)

    hub = _frozen(AutoModel, SIGLIP)
    del hub.vision_model, hub.text_model.embeddings.token_embedding
    teacher, words, captions = siglip.SentenceTower(compute).encode, _common_words(tokenizer), _captions(samples)
    train, val = (Texts(some, words, teacher, inputs) for some in _train_and_val(captions))
    return SiglipTextTower(hub), train, val


_PARTS: dict[str, Callable[[Path, Compute], tuple[HubLayers, Subject, Subject]]] = {
    "owlvit-image": _owlvit_image,
    "siglip-text": _siglip_text,
}


def _frozen(kind: Any, source: HubModel) -> Any:
    return kind.from_pretrained(source.name, revision=source.revision).requires_grad_(False)


def _train_and_val(items: Sequence[Item]) -> tuple[Sequence[Item], Sequence[Item]]:
    return [item for number, item in enumerate(items) if number % _VAL_EVERY], items[::_VAL_EVERY]


def _captions(samples: Path) -> list[str]:
    coco, left_out = CocoCaptions(samples / COCO), statement_photos(samples)
    captions = [one for photo, some in coco.by_photo.items() if coco_id(Path(photo)) not in left_out for one in some]
    return [one for one in captions + coco.without_photos if one.strip()]


def _common_words(tokenizer: Tokenizer) -> list[str]:
    """SigLIP 2's vocabulary has them whole, and nearly in order of frequency."""
    numbers = tokenizer.get_vocab()
    pieces = sorted(numbers, key=numbers.__getitem__)
    return [piece[1:] for piece in pieces if re.fullmatch("▁[a-z]{3,}", piece)][:_WORDS]
