"""`phrasebox train phrases`: learn the phrase finder from captions whose phrases are marked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.datasets.example import Dataset, Example
from phrasebox.errors import PhraseboxError
from phrasebox.language import finder
from phrasebox.language.word_states import WordEncoder, pad_states
from phrasebox.language.words import sentences, split_words, words_in
from phrasebox.networks.phrase_tagger import PhraseTagger
from phrasebox.progress import progress
from phrasebox.runtime.hub import WORDS
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import finish, round_to_stored
from phrasebox.training.loop import Schedule, as_tensors, by_length, fit
from phrasebox.training.phrase_finder.typed_text import Piece, Sentence, made_up, without_articles
from phrasebox.values.query import PHRASE_TYPES

_IGNORED = -100
_PER_BATCH = 64
_CARD = """# Phrase finder

Marks the phrases of an English sentence and gives each one of eight types: a BiGRU over the frozen lower layers of
`sentence-transformers/all-MiniLM-L6-v2`. Use it with `phrasebox ground --phrases FOLDER`.

Trained for {epochs} epochs on {count:,} sentences of {name} ({split}), and on typed text made from their phrases.
The terms of that data apply to these weights.

On {val_count:,} sentences of {val_split}: exact-span F1 {f1:.1f}, type accuracy {type_accuracy:.1f}.
"""


def train_phrases(
    train: Dataset, val: Dataset, out: Path, *, captions: int, epochs: int, seed: int, compute: Compute
) -> dict[str, float]:
    """Train on at most `captions` captions, write a model folder to `out`, and return its figures on val."""
    if train.examples[0].referring:
        raise PhraseboxError(f"{train.name} marks no phrases inside its captions, so it cannot teach the phrase finder")
    rng = np.random.default_rng(seed)
    real = _sentences([train.examples[index] for index in rng.permutation(len(train.examples))[:captions]])
    typed = [without_articles(sentence) if rng.random() < 0.15 else sentence for sentence in real]
    typed += made_up(real, len(real), rng)
    task = _Tagging([sentence for sentence in typed if sentence], _sentences(val.examples), WordEncoder(compute))

    torch.manual_seed(seed)
    network = PhraseTagger()
    schedule = Schedule(epochs * len(task.train), batch_size=1, learning_rate=4e-3, weight_decay=0.05)
    fit(network, task, schedule, out, seed=seed, run={"method": finder.KIND, "sentences": len(real)})
    round_to_stored(network)
    with torch.no_grad():
        figures = task.validate(network)
    facts = {"name": train.name, "split": train.split, "val_split": val.split, "val_count": sum(map(len, task.val))}
    card = _CARD.format(epochs=epochs, count=len(real), **facts, **figures)
    finish(out, network, kind=finder.KIND, settings={}, encoders=[WORDS], graph=network.export(), card=card)
    return figures


class _Tagging:
    """Each item is a batch of sentences."""

    def __init__(self, train: list[Sentence], val: list[Sentence], words: WordEncoder) -> None:
        self.train, self.val = (by_length(part, lambda one: len(_texts(one)), _PER_BATCH) for part in (train, val))
        distinct = dict.fromkeys(_texts(sentence) for sentence in train + val)
        self._states = {texts: words.encode([texts])[0] for texts in progress(distinct, "Reading", unit="sentence")}

    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        batch = [sentence for item in items for sentence in self.train[item]]
        tag_logits, type_logits = self._run(network, batch)
        tags, types = np.full((2, *tag_logits.shape[:2]), _IGNORED)
        for row, sentence in enumerate(batch):
            tags[row, : len(_texts(sentence))] = finder.OUTSIDE
            for words, phrase_type in _phrases(sentence).items():
                tags[row, words], tags[row, words.start] = finder.INSIDE, finder.FIRST
                types[row, words] = PHRASE_TYPES.index(phrase_type)
        labels = as_tensors({"tags": tags, "types": types}, network)
        count = int((tags != _IGNORED).sum())
        tag_loss, type_loss = (
            functional.cross_entropy(logits.transpose(1, 2), labels[name], reduction="sum") / count
            for name, logits in (("tags", tag_logits), ("types", type_logits))
        )
        return {"tags": tag_loss, "types": type_loss / 3}

    def validate(self, network: nn.Module) -> dict[str, float]:
        matched = right_type = found = annotated = 0
        for batch in self.val:
            tag_logits, type_logits = (logits.cpu().numpy() for logits in self._run(network, batch))
            for sentence, tags, types in zip(batch, tag_logits, type_logits, strict=True):
                texts, truth = _texts(sentence), _phrases(sentence)
                phrases = finder.decode_phrases(texts, tags[: len(texts)])
                found, annotated = found + len(phrases), annotated + len(truth)
                for words in truth.keys() & phrases:
                    matched += 1
                    right_type += PHRASE_TYPES[types[words].sum(axis=0).argmax()] == truth[words]
        return {"f1": 200 * matched / max(found + annotated, 1), "type_accuracy": 100 * right_type / max(matched, 1)}

    def _run(self, network: nn.Module, batch: list[Sentence]) -> tuple[Tensor, Tensor]:
        states, lengths = pad_states([self._states[_texts(sentence)] for sentence in batch])
        return network(**as_tensors({"states": states, "lengths": lengths}, network))


def _sentences(examples: Sequence[Example]) -> list[Sentence]:
    result = []
    for example in examples:
        words = split_words(example.caption)
        owners = {index: target for target in example.targets for index in words_in(words, target.span)}
        for sentence in sentences(words):
            pieces: list[Piece] = []
            for index in sentence:
                owner = owners.get(index)
                if pieces and owner is owners.get(index - 1):
                    pieces[-1] = Piece((*pieces[-1].texts, words[index].text), pieces[-1].type)
                else:
                    known = next((name for name in owner.types if name in PHRASE_TYPES), "other") if owner else None
                    pieces.append(Piece((words[index].text,), known))
            result.append(tuple(pieces))
    return result


def _texts(sentence: Sentence) -> tuple[str, ...]:
    return tuple(text for piece in sentence for text in piece.texts)


def _phrases(sentence: Sentence) -> dict[range, str]:
    phrases, start = {}, 0
    for piece in sentence:
        if piece.type:
            phrases[range(start, start + len(piece.texts))] = piece.type
        start += len(piece.texts)
    return phrases
