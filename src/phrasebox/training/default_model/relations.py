"""Train the relation head on the captions' relations, and on false ones made from them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.evaluation.statistics import fit_logistic
from phrasebox.language.word_states import EncodeWords
from phrasebox.networks.relation_head import RelationHead
from phrasebox.progress import progress
from phrasebox.runtime.hub import REGIONS, WORDS
from phrasebox.scoring.few_shot.features import unit
from phrasebox.scoring.relation_head import nearest_regions, predicate_vectors
from phrasebox.training.checkpoint import round_to_stored
from phrasebox.training.default_model.collages import pick
from phrasebox.training.default_model.heads import write_head
from phrasebox.training.default_model.samples import Annotated, Samples
from phrasebox.training.loop import Schedule, as_tensors, fit
from phrasebox.values.boxes import area, enclosing, intersection, mirrored, share_inside

# With any of these words, a relation may well hold both ways.
_MUTUAL = set(
    """with and next near beside by alongside together between among amongst along close against to from each talk talks
    talking hug hugs hugging kiss kisses kissing face faces facing around""".split()
)
# By the axis, and the sign of the object's position less the subject's.
_SIDES = {
    (0, 1): ("to the left of", "left of", "on the left of", "on the left side of", "stands to the left of"),
    (0, -1): ("to the right of", "right of", "on the right of", "on the right side of", "stands to the right of"),
    (1, 1): ("above", "above", "over", "higher than"),
    (1, -1): ("below", "below", "under", "beneath", "underneath", "lower than"),
}
_NEAR = ("next to", "beside", "near", "close to")
_ON, _SUPPORTS = ("on", "on", "on top of", "sitting on"), ("dining table", "bed", "couch", "bench")
_OTHER_MEANING = 0.45  # The cosine under which two predicates do not say the same.
_TOUCHING = 0.85  # A predicate needs contact if this share of its true pairs touch.
_EPOCHS, _TRIPLES_PER_STEP = 8, 96
_FALSE_WEIGHT = 0.7  # Some of the false relations are true after all, and only left unsaid.


@dataclass(frozen=True)
class End:
    """The subject or the object of a relation."""

    box_xyxy: np.ndarray
    embedding: np.ndarray
    """Of the region that fits the box best."""
    type: str


@dataclass(frozen=True)
class Triple:
    subject: End
    predicate: str
    object: End
    substitutes: tuple[tuple[End, End], ...] = ()
    """The pair with one end swapped for a like thing of the photo, which no caption relates to the other end."""


def _ends(photo: Annotated, boxes_xyxy: Sequence[np.ndarray], types: Sequence[str]) -> list[End]:
    regions = photo.regions()
    embeddings = regions.matcher().embeddings[nearest_regions(regions, np.reshape(boxes_xyxy, (-1, 4)))]
    return list(map(End, boxes_xyxy, embeddings, types))


def _captioned_triples(photo: Annotated) -> list[Triple]:
    boxes_xyxy: list[np.ndarray] = []
    types, links = [], []
    for query, all_boxes in photo.captions:
        numbers = {}
        for index, (entity, boxes) in enumerate(zip(query.entities, all_boxes, strict=True)):
            if len(boxes):
                numbers[index] = len(boxes_xyxy)
                boxes_xyxy.append(enclosing(boxes))
                types.append(entity.type)
        links += [
            (numbers[link.subject], link.predicate, numbers[link.object])
            for link in query.affirmed().relations
            if link.subject in numbers and link.object in numbers
        ]
    if not links:
        return []
    ends, all_xyxy = _ends(photo, boxes_xyxy, types), np.array(boxes_xyxy)
    inside = share_inside(all_xyxy[:, None], all_xyxy)
    is_same = (np.maximum(inside, inside.T) > 0.8) & np.equal.outer(types, types)  # The same thing, or its group.
    is_related = np.zeros_like(is_same)
    for subject, _, target in links:
        is_related |= is_same[subject][:, None] & is_same[target]
    is_related |= is_related.T | is_same

    def substitutes(subject: int, target: int) -> Iterator[tuple[End, End]]:
        for other, end in enumerate(ends):
            if end.type == types[subject] and not is_related[other, target] and types[target] != "scene":
                yield end, ends[target]
            if end.type == types[target] != "scene" and not is_related[subject, other]:
                yield ends[subject], end

    return [Triple(ends[first], said, ends[second], tuple(substitutes(first, second))) for first, said, second in links]


def _spatial_triples(photo: Annotated, rng: np.random.Generator) -> Iterator[tuple[Triple, bool]]:
    """Sides and nearness between two boxed objects, true or false by their geometry."""
    boxes_xyxy = [box for boxes in photo.class_boxes().values() for box in boxes if area(box) > 0.004]
    ends = _ends(photo, boxes_xyxy, ["other"] * len(boxes_xyxy)) if len(boxes_xyxy) > 1 else []
    for _ in range(min(6, len(ends))):
        subject, target = (ends[index] for index in rng.choice(len(ends), 2, replace=False))
        first, second = subject.box_xyxy, target.box_xyxy
        sides = (first[2:] - first[:2] + second[2:] - second[:2]) / 2
        shifts = (second[:2] + second[2:] - first[:2] - first[2:]) / 2 / sides  # Between centres, in mean sides.
        for (axis, way), predicates in _SIDES.items():
            is_clear = way * shifts[axis] > 0.3 and (axis == 0 or abs(shifts[0]) < 1.5)
            if is_clear or (way * shifts[axis] < 0.05 and rng.random() < 0.6):
                yield Triple(subject, str(rng.choice(predicates)), target), bool(is_clear)
        if (distance := np.abs(shifts).max()) > 3 or (0.5 < distance < 1.3 and rng.random() < 0.3):
            yield Triple(subject, str(rng.choice(_NEAR)), target), bool(distance < 3)


def _supported_triples(photo: Annotated, rng: np.random.Generator) -> Iterator[tuple[Triple, bool]]:
    """One thing on another, and the false reverse. The captions are nearly all about people, and have few of these."""
    named = [(name, box) for name, boxes in photo.class_boxes().items() for box in boxes if area(box) > 0.004]
    things, supports = (
        [box for name, box in named if name != "person" and (name in _SUPPORTS) == is_one] for is_one in (False, True)
    )
    pairs = [(thing, support) for thing in things for support in supports if _stands_on(thing, support)]
    for pair in pick(rng, pairs, 3):
        (thing, support), predicate = _ends(photo, pair, ["other"] * 2), str(rng.choice(_ON))
        yield Triple(thing, predicate, support), True
        yield Triple(support, predicate, thing), False


def _stands_on(thing_xyxy: np.ndarray, support_xyxy: np.ndarray) -> bool:
    """Its foot lies well within the support's box, though the rest may rise above that."""
    foot_xyxy = np.array([thing_xyxy[0], thing_xyxy[1] / 3 + 2 * thing_xyxy[3] / 3, *thing_xyxy[2:]])
    return bool(share_inside(foot_xyxy, support_xyxy) > 0.9 and area(thing_xyxy) < 0.8 * area(support_xyxy))


def _touches(triple: Triple) -> bool:
    return bool(intersection(triple.subject.box_xyxy, triple.object.box_xyxy) > 0)


class RelationTask:
    """`train` and `val` are true, and get their false cases here. `spatial` holds true and false ones."""

    def __init__(
        self, train: list[Triple], spatial: list[tuple[Triple, bool]], val: list[Triple], words: EncodeWords
    ) -> None:
        self.train, self.spatial = train, spatial
        said = sorted({triple.predicate for triple in [*train, *val, *(triple for triple, _ in spatial)]})
        self._vectors = {
            text: predicate_vectors([text], words)[0] for text in progress(said, "Reading", unit="predicate")
        }
        centre = np.mean(list(self._vectors.values()), axis=0)
        self._meanings = {text: unit(vector - centre) for text, vector in self._vectors.items()}
        self._by_types, touching = defaultdict(list), defaultdict(list)
        for triple in train:
            self._by_types[triple.subject.type, triple.object.type].append(triple)
            touching[triple.predicate.split()[-1]].append(_touches(triple))
        self._needs_contact = {word for word, cases in touching.items() if np.mean(cases) > _TOUCHING}
        rng = np.random.default_rng(0)
        self.val = [case for triple in val for case in self._true_and_false(triple, rng)]

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        cases = [case for index in items for case in self._true_and_false(self.train[index], rng)]
        cases += [self.spatial[index] for index in rng.integers(len(self.spatial), size=len(items) // 4)]
        return {"holds": self._loss(network, cases, rng)[0]}

    def validate(self, network: nn.Module) -> dict[str, float]:
        loss, is_right = self._loss(network, self.val, None)
        return {"fit": -float(loss), "right": 100 * float(is_right.float().mean())}

    @torch.no_grad()
    def platt(self, network: nn.Module) -> tuple[float, float]:
        """Platt scaling, fitted on val's relations and on the same with their roles swapped.

        The other false cases are left out, since many of them happen to be true and would lower every probability.
        """
        true = [triple for triple, holds in self.val if holds and _MUTUAL.isdisjoint(triple.predicate.split())]
        swapped = [replace(triple, subject=triple.object, object=triple.subject) for triple in true]
        logits = self.logits(network.eval(), true + swapped).numpy()
        return fit_logistic(logits, np.arange(len(logits)) < len(true))

    def _true_and_false(self, triple: Triple, rng: np.random.Generator) -> list[tuple[Triple, bool]]:
        """The triple, and one false one: of swapped roles, another predicate, another thing, or a thing moved away."""
        subject, target, words = triple.subject, triple.object, triple.predicate.split()
        false = []
        if _MUTUAL.isdisjoint(words):
            false.append(replace(triple, subject=target, object=subject))
        like = self._by_types[subject.type, target.type] or self.train
        other = like[rng.integers(len(like))].predicate
        is_vague = len(other.split()) == 1 and not other.endswith(("ing", "s"))
        if self._meanings[other] @ self._meanings[triple.predicate] < _OTHER_MEANING and not is_vague:
            false += [replace(triple, predicate=other)] * (target.type != "clothing")
        if triple.substitutes and _MUTUAL.isdisjoint(words[-1:]):
            first, second = triple.substitutes[rng.integers(len(triple.substitutes))]
            false += [replace(triple, subject=first, object=second)] * 3
        sides = np.tile(target.box_xyxy[2:] - target.box_xyxy[:2], 2)
        moved_xyxy = np.tile(rng.random(2), 2) * (1 - sides) + sides * [0, 0, 1, 1]
        moved = replace(triple, object=replace(target, box_xyxy=moved_xyxy))
        if words[-1] in self._needs_contact and not _touches(moved):
            false.append(moved)
        return [(triple, True), *([(false[rng.integers(len(false))], False)] if false else [])]

    def _loss(
        self, network: nn.Module, cases: list[tuple[Triple, bool]], rng: np.random.Generator | None
    ) -> tuple[Tensor, Tensor]:
        triples, holds = zip(*cases, strict=True)
        logits, labels = self.logits(network, triples, rng), torch.tensor(holds).float()
        loss = functional.binary_cross_entropy_with_logits(logits, labels, labels + _FALSE_WEIGHT * (1 - labels))
        return loss, (logits > 0) == labels

    def logits(self, network: nn.Module, triples: Sequence[Triple], rng: np.random.Generator | None = None) -> Tensor:
        arrays = {"predicates": np.array([self._vectors[triple.predicate] for triple in triples])}
        has_side = np.array([{"left", "right"} & set(triple.predicate.split()) for triple in triples], bool)
        for name in ("subject", "object"):
            boxes_xyxy = np.array([getattr(triple, name).box_xyxy for triple in triples])
            if rng is not None:  # A model's boxes are a little off, and a photo may as well be mirrored.
                sides = np.tile(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], 2)
                boxes_xyxy = boxes_xyxy + 0.05 * sides * rng.standard_normal(sides.shape)
                is_mirrored = (np.arange(len(triples)) % 4 < 2) & ~has_side
                boxes_xyxy = np.where(is_mirrored[:, None], mirrored(boxes_xyxy), boxes_xyxy)
            arrays[f"{name}s_xyxy"] = boxes_xyxy[:, None]
            arrays[f"{name}_embeddings"] = np.array([getattr(triple, name).embedding for triple in triples])[:, None]
        return network(**{name: part.float() for name, part in as_tensors(arrays, network).items()}).flatten()


def train_relation_head(samples: Samples, out: Path) -> None:
    rng = np.random.default_rng(0)
    train, val = (
        [triple for photo in progress(photos, "Relating", unit="photo") for triple in _captioned_triples(photo)]
        for photos in (samples.captioned, samples.captioned_val)
    )
    spatial = [
        case for photo in samples.boxed for case in (*_spatial_triples(photo, rng), *_supported_triples(photo, rng))
    ]
    torch.manual_seed(0)
    network = RelationHead()
    steps = math.ceil(_EPOCHS * len(train) / _TRIPLES_PER_STEP)
    schedule = Schedule(steps, _TRIPLES_PER_STEP, learning_rate=3e-3, weight_decay=0.1)
    task = RelationTask(train, spatial, val, samples.words.encode)
    fit(network, task, schedule, out, seed=0, run={"method": out.name})
    round_to_stored(network)
    job = "Gives the probability that a relation holds between two boxes."
    write_head(out, network, "Relation head", job, {"line": task.platt(network)}, [REGIONS, WORDS])
