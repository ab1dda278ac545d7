"""Words to vectors in context, from the lower layers of MiniLM."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from tokenizers import Tokenizer

from phrasebox.runtime.hub import MINILM
from phrasebox.runtime.memo import Memo, once
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session

WORD_WIDTH = 384
_START, _END, _UNKNOWN = 101, 102, 100
_WINDOW = 126  # MiniLM was trained on 128 word pieces.
_PREDICATE_WORDS = 16
_TOKENIZER_FILE = "tokenizer.json"
EncodeWords = Callable[[Sequence[tuple[str, ...]]], list[np.ndarray]]
"""`WordEncoder.encode`."""


class WordEncoder:
    def __init__(self, compute: Compute) -> None:
        folder = Pretrained("minilm-words", MINILM).folder()
        self._tower = Session(folder / GRAPH_FILE, compute.on_cpu())
        # Most captions have only words that are pieces themselves, and the tokenizer takes four times as long to load.
        self._ids: dict[str, int] = msgspec.json.decode((folder / _TOKENIZER_FILE).read_bytes())["model"]["vocab"]
        self._tokenizer = once(lambda: _open_tokenizer(folder))
        # The phrase finder and the grounder read the same sentences, and predicates recur.
        self._memo: Memo[tuple[str, ...], np.ndarray] = Memo(lambda passages: map(self._encode_one, passages), 512)

    def encode(self, passages: Sequence[tuple[str, ...]]) -> list[np.ndarray]:
        """For each run of words, a (words, 384) float16 array: the mean of each word's pieces."""
        return self._memo.get(passages)

    def is_known(self, word: str) -> bool:
        """Whether it is one of the 20,000 or so English words that MiniLM has whole."""
        return word in self._ids

    def _pieces(self, word: str) -> list[int]:
        if word in self._ids and word.isascii() and (word.isalnum() or len(word) == 1):
            return [self._ids[word]]
        return self._tokenizer().encode(word, add_special_tokens=False).ids or [_UNKNOWN]

    def _encode_one(self, texts: tuple[str, ...]) -> np.ndarray:
        pieces = list(map(self._pieces, texts))
        tokens = np.concatenate(pieces)
        states = np.concatenate(
            [
                self._tower.run(tokens=np.array([_START, *window, _END], dtype=np.int64))["states"][1:-1]
                for window in np.array_split(tokens, -(-len(tokens) // _WINDOW))
            ]
        )
        counts = np.array([len(word) for word in pieces])
        return (np.add.reduceat(states, counts.cumsum() - counts) / counts[:, None]).astype(np.float16)


def _open_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER_FILE))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def pad_states(passages: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """(passages, longest, 384) float32 with zeros after each one's end, and their lengths."""
    lengths = np.array([len(states) for states in passages], dtype=np.int64)
    padded = np.zeros((len(passages), lengths.max(), WORD_WIDTH), dtype=np.float32)
    for row, states in zip(padded, passages, strict=True):
        row[: len(states)] = states
    return padded, lengths


def predicate_words(predicate: str) -> tuple[str, ...]:
    """The last few: they lead to the object, and every predicate is padded to the longest."""
    return tuple(predicate.split()[-_PREDICATE_WORDS:]) or ("with",)
