"""Train the rescoring head on true and false prompts."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from phrasebox.encoders.regions import Regions
from phrasebox.evaluation import absent
from phrasebox.evaluation.statistics import fit_logistic
from phrasebox.language import lexicon
from phrasebox.language.parser import FindPhrases
from phrasebox.networks.rescoring_head import RescoringHead
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.hub import REGIONS
from phrasebox.scoring.prompts import COLOURS, Embed, rescoring_texts
from phrasebox.scoring.rescoring import Rescorer, noun_bank, photo_inputs
from phrasebox.training.checkpoint import load_weights
from phrasebox.training.default_model.collages import empty_crop
from phrasebox.training.default_model.heads import matched_ious, write_head
from phrasebox.training.default_model.prompts import (
    RESERVED,
    CaptionPrompts,
    ClassPrompts,
    LabelledPrompt,
    absent_thing,
    colour_prompts,
)
from phrasebox.training.default_model.samples import LEFT_OUT, Annotated, Samples, coco_id
from phrasebox.training.loop import Schedule, as_tensors, fit
from phrasebox.values.boxes import area, iou, share_inside
from phrasebox.values.photo import open_photo

_CAPTION_NOUNS = 150
_UNKNOWN_SHARE = 0.35  # Of the prompts in training, those whose noun is hidden from the vocabulary.
_SYNONYM = 0.92  # The cosine above which a vocabulary noun is hidden with it.
_PHOTOS_PER_STEP = 8
_EPOCHS = 2
_ALWAYS_BOXED = ("animal", "pet", "vehicle", "human", "person")  # COCO has boxes for all, or nearly all, of these.


class PromptedPhoto(NamedTuple):
    regions: Callable[[], Regions]
    prompts: Sequence[LabelledPrompt] | Callable[[np.random.Generator], Sequence[LabelledPrompt]]
    """Or a function that draws them anew at each step."""
    unrelated: Sequence[str] = ()

    def draw(self, rng: np.random.Generator) -> Sequence[LabelledPrompt]:
        return self.prompts(rng) if callable(self.prompts) else self.prompts


@dataclass
class RescoringTask:
    train: Sequence[PromptedPhoto]
    val: Sequence[PromptedPhoto]
    nouns: tuple[str, ...]
    embed: Embed

    def __post_init__(self) -> None:
        self._reader = Rescorer(self.nouns, dict)
        self._noun_vectors = self.embed(self.nouns)

    def new_network(self, trained_nouns: set[str]) -> RescoringHead:
        """Only `trained_nouns` get parameters of their own."""
        network = RescoringHead(len(self.nouns))
        with torch.no_grad():
            network.nouns.copy_(torch.tensor(self._noun_vectors))
            network.is_trained.copy_(torch.tensor([noun in trained_nouns for noun in self.nouns]))
            network.colour.weight.copy_(torch.tensor(_colour_directions(self.embed)))
        return network

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        return self._mean_losses(network, [self.train[index] for index in items], rng)

    def validate(self, network: nn.Module) -> dict[str, float]:
        losses = self._mean_losses(network, self.val, np.random.default_rng(0))
        return {"fit": -float(sum(losses.values())), **{name: float(loss) for name, loss in losses.items()}}

    @torch.no_grad()
    def presence_platt(self, network: nn.Module) -> tuple[float, float]:
        """Platt scaling on val. True prompts weigh a half; hard negatives and unrelated things a quarter each.

        Training has mostly hard negatives, but a user asks for both sorts.
        """
        true: list[float] = []
        hard: list[float] = []
        easy: list[float] = []
        for photo in self.val:
            prompts = photo.draw(np.random.default_rng(0))
            inputs = self.inputs(photo.regions(), [*(prompt.text for prompt in prompts), *photo.unrelated])
            logits = network(**as_tensors(inputs, network))[1].tolist()
            for prompt, logit in zip(prompts, logits, strict=False):
                (true if len(prompt.boxes_xyxy) else hard).append(logit)
            easy += logits[len(prompts) :]
        sizes = [len(true), len(hard), len(easy)]
        weights = np.repeat(np.divide([2, 1, 1], sizes), sizes)
        return fit_logistic(np.array(true + hard + easy), np.repeat([True, False, False], sizes), weights)

    def inputs(self, regions: Regions, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return photo_inputs(regions) | self._reader.prompt_inputs(texts, self.embed)

    def _mean_losses(
        self, network: nn.Module, photos: Sequence[PromptedPhoto], rng: np.random.Generator
    ) -> dict[str, Tensor]:
        terms = defaultdict(list)
        for photo in photos:
            for name, loss in self._losses(network, photo.regions(), photo.draw(rng), rng).items():
                terms[name].append(loss)
        return {name: torch.stack(losses).mean() for name, losses in terms.items()}

    def _losses(
        self, network: nn.Module, regions: Regions, prompts: Sequence[LabelledPrompt], rng: np.random.Generator
    ) -> dict[str, Tensor]:
        arrays = self.inputs(regions, [prompt.text for prompt in prompts])
        if network.training:
            is_unknown = rng.random((len(prompts), 1)) < _UNKNOWN_SHARE
            is_synonym = np.einsum("qe,ve->qv", arrays["queries"][:, 1], self._noun_vectors) > _SYNONYM
            arrays["hidden_nouns"] = (is_unknown & is_synonym).astype(np.float32)
        inputs = as_tensors(arrays, network)
        logits, presence_logits, colour_log_probs, _ = network(**inputs)
        rows = zip(prompts, logits.numpy(force=True), strict=True)
        labels, weights = logits.new_tensor(np.stack([_labels(*row, regions.boxes_xyxy) for row in rows], axis=1))
        is_present = logits.new_tensor([len(prompt.boxes_xyxy) > 0 for prompt in prompts])
        presence_weights = logits.new_tensor([_presence_weight(prompt) for prompt in prompts])
        colours = inputs["colours"] / inputs["colours"].sum(1, keepdim=True).clamp(min=1)
        summed_loss = partial(binary_cross_entropy_with_logits, reduction="sum")
        return {
            "regions": summed_loss(logits, labels, weights) / 10,
            "presence": summed_loss(presence_logits, is_present, presence_weights) / 5,
            "colours": -((labels > 0) * weights * (colours @ colour_log_probs.T)).sum() / 10,
        }


def _labels(prompt: LabelledPrompt, logits: np.ndarray, regions_xyxy: np.ndarray) -> np.ndarray:
    """(2, R): each region's label and weight. A match's label is its IoU + 0.15, so tighter boxes rank first."""
    # Where the boxes are not all such things, an unmatched region may be one too, so it weighs less.
    weights = np.full(len(logits), prompt.weight * (1 if prompt.cover == "all" else 0.3))
    ious = iou(prompt.boxes_xyxy[:, None], regions_xyxy)
    if prompt.cover == "area":  # Any one region inside the area may be the match, and the others there do not count.
        inside = (share_inside(regions_xyxy, prompt.boxes_xyxy[:, None]) > 0.7).any(axis=0)
        weights[inside] = 0
        ious = np.maximum(ious[:1], 0.5 * inside)
    matched = matched_ious(logits, ious, iou_weight=8)
    return np.stack([(matched > 0) * np.minimum(1, matched + 0.15), np.where(matched > 0, 1, weights)])


def _presence_weight(prompt: LabelledPrompt) -> float:
    """A thing under 1% of the photo weighs less, by its area: few people would say that a speck is there."""
    if not len(prompt.boxes_xyxy) or prompt.cover != "all":
        return prompt.weight
    return float(min(1, area(prompt.boxes_xyxy).max() / 0.01))


def _colour_directions(embed: Embed) -> np.ndarray:
    """(COLOURS, E): where each colour moves a noun in the detector's text space, for the colour layer to start from."""
    nouns = ("shirt", "car", "dog", "bag", "ball", "wall", "bus", "cup")
    vectors = embed([f"a {colour} {noun}" for colour in COLOURS for noun in nouns])
    directions = vectors.reshape(len(COLOURS), len(nouns), -1).mean(axis=1)
    return 8 * (directions - directions.mean(axis=0))


def _empty_photos(photos: Sequence[Annotated], classes: ClassPrompts) -> Iterator[PromptedPhoto]:
    """Every annotated photo is of something, so without these the head would see an animal in any patch of grass."""

    def prompts(rng: np.random.Generator) -> list[LabelledPrompt]:
        return classes.draw({}, rng) + [absent_thing(word) for word in _ALWAYS_BOXED]

    for photo in photos:
        (example,) = photo.examples
        boxes_xyxy = [box for target in example.targets for box in (*target.boxes_xyxy, *target.crowds_xyxy)]
        rng = np.random.default_rng(int(coco_id(photo.path)))  # The same crop in each run, so that it is encoded once.
        if crop := empty_crop(photo.path, example.fractions(np.reshape(boxes_xyxy, (-1, 4))), rng):
            yield PromptedPhoto(partial(photo.source.encode, open_photo(crop)), prompts)


def train_rescoring_head(samples: Samples, find: FindPhrases, out: Path, start: ModelFolder | None = None) -> None:
    """From an earlier head, `start`, the run is short and gentle, since thresholds were chosen on that one."""
    rng = np.random.default_rng(0)
    classes, captions = ClassPrompts(samples), CaptionPrompts(samples)
    asked = {*classes.names, *lexicon.HYPONYMS, *(noun for noun, _ in captions.noun_counts.most_common(_CAPTION_NOUNS))}
    others = {*lexicon.EVERYDAY, *(noun for hyponyms in lexicon.HYPONYMS.values() for noun in hyponyms)}
    nouns = tuple(sorted((asked | others).difference(LEFT_OUT, lexicon.ANYTHING)))
    nouns = noun_bank(start) if start else nouns

    def from_captions(photos: Sequence[Annotated]) -> list[tuple[Annotated, list[LabelledPrompt]]]:
        return [(photo, prompts) for photo in photos if (prompts := captions.draw(photo, rng))]

    # Only words teach colours, so where captions are few, each photo comes several times with other false prompts.
    passes = max(1, round(len(samples.boxed) / len(samples.captioned)))
    captioned, val = from_captions(passes * samples.captioned), from_captions(samples.captioned_val)
    for photo in passes * samples.referring("refcoco-more", "train"):
        if prompts := colour_prompts(photo, find, samples.embed, rng):
            captioned.append((photo, prompts))
    val += [(photo, classes.draw(photo.class_boxes(), rng)) for photo in samples.photos("coco", "train")]
    samples.embed(
        [text for _, prompts in captioned + val for prompt in prompts for text in rescoring_texts(prompt.text)]
    )
    task = RescoringTask(
        [PromptedPhoto(photo.regions, prompts) for photo, prompts in captioned]
        + [PromptedPhoto(photo.regions, partial(classes.draw, photo.class_boxes())) for photo in samples.boxed]
        + 2 * list(_empty_photos(samples.boxed, classes)),
        [PromptedPhoto(photo.regions, prompts, absent.absent_phrases(photo.examples)[0]) for photo, prompts in val],
        nouns,
        samples.embed,
    )
    torch.manual_seed(0)
    # A reserved noun is never a false prompt, so with parameters of its own it would learn that it is always there.
    network = task.new_network(asked - RESERVED)
    schedule = Schedule(round(_EPOCHS * len(task.train) / _PHOTOS_PER_STEP), _PHOTOS_PER_STEP, 3e-3, weight_decay=0.05)
    if start:
        load_weights(network, start)
        network.presence_platt.copy_(torch.tensor([1, 0]))
        schedule = replace(schedule, steps=math.ceil(schedule.steps / 5), learning_rate=3e-4, validations=1)
    fit(network, task, schedule, out, seed=0, run={"method": out.name})
    network.presence_platt.copy_(torch.tensor(task.presence_platt(network)))
    job = "Rescores each of OWL-ViT's regions for a prompt, and says whether the photo has such a thing."
    write_head(out, network, "Rescoring head", job, {"nouns": nouns}, [REGIONS])
