"""`phrasebox transfer`: fine-tune an encoder for retrieval, visual entailment or question answering (Table 4)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.questions import Question, read_snli_ve, read_vqa
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.statistics import Figure, mean_with_interval
from phrasebox.evaluation.vqa import vqa_accuracy
from phrasebox.language.pieces import MAX_WORDS
from phrasebox.language.words import split_words
from phrasebox.networks.aligned.network import AlignedEncoder, Batch
from phrasebox.runtime.batches import batched
from phrasebox.training.aligned.model import MICRO_BATCH, Aligned
from phrasebox.training.aligned.presets import AlignedRecipe
from phrasebox.training.checkpoint import claimed, data_digest
from phrasebox.training.loop import Losses, MicroBatches, fit, mean_over_parts
from phrasebox.training.splits import hold_out, spread

RETRIEVAL, ENTAILMENT, VQA = TASKS = ("retrieval", "snli-ve", "vqa")
_WRONG_PHOTOS = 3
_ANSWERS = 3129
_MOST_HELD_OUT = 30


@dataclass(frozen=True)
class Scored:
    photo_ids: list[str]
    measures: dict[str, np.ndarray]
    """A value from 0 to 1 for each question. The first measure is the paper's."""
    chance: float
    """Of the first measure: a random ranking's, or that of always giving training's commonest answer."""


def read_questions(
    task: str, path: Path, split: str, photos: Path | None = None, need_photos: bool = True, most: int | None = None
) -> list[Question]:
    """Those of at most `most` photos. For retrieval a question is a caption."""
    if task == RETRIEVAL:
        examples = read_dataset(path, split, photos).examples
        questions = [Question(example.photo_id, example.photo, example.caption, ()) for example in examples]
    else:
        questions = (read_vqa if task == VQA else read_snli_ve)(path, split, photos)
    ids = sorted({question.photo_id for question in questions if question.photo or not need_photos})
    if not ids:
        raise PhraseboxError(f"{path}: none of the photos of {split!r} is here; --photos names their folder")
    kept = set(spread(ids, most))
    return [question for question in questions if question.photo_id in kept]


def compare(model: Scored, baseline: Scored | None = None) -> dict[str, dict[str, Figure]]:
    """Each measure of the model, and of the baseline with the paired gain over it."""
    values = {"model": model.measures}
    if baseline:
        gains = {name: 1.0 * scores - baseline.measures[name] for name, scores in model.measures.items()}
        values |= {"baseline": baseline.measures, "gain": gains}
    return {
        role: {name: mean_with_interval(scores, model.photo_ids) for name, scores in measures.items()}
        for role, measures in values.items()
    }


def transfer(
    model: Aligned,
    task: str,
    train: Sequence[Question],
    test: Sequence[Question],
    out: Path,
    recipe: AlignedRecipe,
    seed: int,
) -> Scored:
    """A tenth of `train`'s photos is val. `out` keeps the checkpoint, so a second call only scores."""
    tested = {question.photo_id for question in test}
    train = model.supply.readable(
        question
        for question in train
        if question.photo_id not in tested and (question.photo or not model.supply.source)
    )
    if len({question.photo_id for question in train}) < 2:
        raise PhraseboxError("transfer needs two training photos or more")
    answers = [
        answer for answer, _ in Counter(one for question in train for one in question.answers).most_common(_ANSWERS)
    ]
    torch.manual_seed(seed)
    model.network.embeddings.words.requires_grad_(recipe.whole_vocabulary)
    schedule = recipe.retrieval if task == RETRIEVAL else recipe.transfer
    network = _WithHead(model.network, len(answers))
    job = _Transferring(model, task, answers, *hold_out(train, most=_MOST_HELD_OUT, every=10))
    run = {
        "method": task,
        "start": data_digest([model.name, *(float(weight.sum()) for weight in network.state_dict().values())]),
        "data": data_digest(question.text for question in train),
    }
    with claimed(out):
        fit(network, job, schedule, out, seed=seed, run=run)
    return job.score(network, model.supply.readable(test))


class _WithHead(nn.Module):
    def __init__(self, encoder: AlignedEncoder, answers: int) -> None:
        super().__init__()
        self.encoder, width = encoder, encoder.layout.width
        self.head = (
            nn.Sequential(
                nn.Linear(width, 2 * width), nn.GELU(), nn.LayerNorm(2 * width), nn.Linear(2 * width, answers)
            )
            if answers
            else None
        )

    def forward(self, batch: Batch) -> Tensor:
        """Retrieval has no list of answers, and reuses the head that ITM trained."""
        return (self.encoder.itm_head if self.head is None else self.head)(self.encoder.pooled(batch))


@dataclass
class _Transferring:
    model: Aligned
    task: str
    answers: list[str]
    train: list[Question]
    val: list[Question]

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> MicroBatches:
        size = MICRO_BATCH // (1 + _WRONG_PHOTOS) if self.task == RETRIEVAL else MICRO_BATCH
        parts = batched([self.train[index] for index in items], size)
        return mean_over_parts(partial(self._losses, network, rng=rng), parts, list(map(len, parts)))

    def _losses(self, network: nn.Module, asked: Sequence[Question], rng: np.random.Generator) -> Losses:
        if self.task == RETRIEVAL:
            wrong = rng.integers(len(self.train), size=(len(asked), _WRONG_PHOTOS))
            pairs = [
                replace(shown, text=question.text)
                for question, row in zip(asked, wrong, strict=True)
                for shown in (question, *(self.train[index] for index in row))
            ]
            return {self.task: -self._logits(network, pairs).reshape(len(asked), -1).log_softmax(1)[:, 0].mean()}
        logits = self._logits(network, asked)
        labels = logits.new_tensor(
            [
                [self._credit(answer, question) if answer in question.answers else 0 for answer in self.answers]
                for question in asked
            ]
        )
        if self.task == ENTAILMENT:
            return {self.task: functional.cross_entropy(logits, labels)}
        return {
            self.task: functional.binary_cross_entropy_with_logits(logits - 6, labels, reduction="sum") / len(asked)
        }

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {name: 100 * float(values.mean()) for name, values in self.score(network, self.val).measures.items()}

    @torch.no_grad()
    def score(self, network: nn.Module, questions: Sequence[Question]) -> Scored:
        def logits(pairs: Sequence[Question]) -> np.ndarray:
            return torch.cat([self._logits(network, part) for part in batched(pairs, MICRO_BATCH)]).cpu().numpy()

        ids = [question.photo_id for question in questions]
        if self.task != RETRIEVAL:
            chosen = (self.answers[index] for index in logits(questions).argmax(axis=1))
            chance = np.mean([self._credit(self.answers[0], question) for question in questions])
            return Scored(ids, {"accuracy": np.array(list(map(self._credit, chosen, questions)))}, float(chance))
        photos = {question.photo_id: question for question in questions}
        scores = np.array(
            [logits([replace(shown, text=question.text) for shown in photos.values()])[:, 0] for question in questions]
        )
        ranks = retrieval_ranks(scores, np.array([list(photos).index(photo_id) for photo_id in ids]))
        return Scored(ids, {f"recall_at_{rank}": ranks <= rank for rank in (1, 5, 10)}, 1 / len(photos))

    def _credit(self, answer: str, question: Question) -> float:
        return vqa_accuracy(answer, question.answers) if self.task == VQA else float(answer in question.answers)

    def _logits(self, network: nn.Module, pairs: Sequence[Question]) -> Tensor:
        text = self.model.reader.sequences(
            [[word.text for word in split_words(question.text)][:MAX_WORDS] for question in pairs]
        )
        return network(self.model.tensors(text, list(map(self.model.supply.regions, pairs))))


def retrieval_ranks(scores: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The rank, from 1, of each caption's true photo among (captions, photos) scores. A tie counts against it."""
    return (scores >= scores[np.arange(len(right)), right][:, None]).sum(axis=1)
