"""The texts on which SigLIP 2's text tower is imitated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phrasebox.language import lexicon
from phrasebox.training.distillation.imitation import Sample

NOUNS = sorted(set().union(*lexicon.NOUNS.values()))
_ATTRIBUTES = sorted(lexicon.ATTRIBUTES)
_SHARE_FROM_CAPTIONS = 0.55
_MOST_WORDS = 18  # Of a piece of a caption.


@dataclass(frozen=True)
class Texts:
    """A `Subject`: pieces of captions, and names made of any words, so that rare words are not forgotten."""

    captions: Sequence[str]
    words: Sequence[str]
    """The commonest first."""
    teacher: Callable[[Sequence[str]], np.ndarray]
    inputs: Callable[[Sequence[str]], Mapping[str, np.ndarray]]
    """The student's, for one run."""

    def __len__(self) -> int:
        return len(self.captions)

    def samples(self, items: Sequence[int], rng: np.random.Generator) -> list[Sample]:
        texts = [self._piece(item, rng) if rng.random() < _SHARE_FROM_CAPTIONS else self._name(rng) for item in items]
        return [Sample(tuple(map(torch.tensor, self.inputs(texts).values())), [torch.tensor(self.teacher(texts))])]

    def errors(self, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"embeddings": outputs[0] - targets[0]}

    def weights(self, targets: Sequence[Tensor]) -> Tensor:
        return torch.full((len(targets[0]),), 1 / len(targets[0]))

    def _piece(self, item: int, rng: np.random.Generator) -> str:
        """Half of them start where the caption does, after its article."""
        words = self.captions[item].lower().split()
        first = rng.integers(len(words)) if rng.random() < 0.5 else int(len(words) > 1 and words[0] in lexicon.ARTICLES)
        return " ".join(words[first : first + rng.integers(_MOST_WORDS) + 1])

    def _name(self, rng: np.random.Generator) -> str:
        def word(listed: Sequence[str]) -> str:
            if rng.random() < 0.4:
                return listed[int(rng.integers(len(listed)))]
            return self.words[int(len(self.words) * rng.random() ** 2)]

        return f"{word(_ATTRIBUTES)} {word(NOUNS)}" if rng.random() < 0.5 else word(NOUNS)
