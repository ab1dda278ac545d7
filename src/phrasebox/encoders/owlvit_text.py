"""Texts to unit vectors in OWL-ViT's text space."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from phrasebox.encoders.owlvit_spec import TEXT_WIDTH
from phrasebox.encoders.windows import in_windows, mean_by_owner
from phrasebox.runtime.batches import batched
from phrasebox.runtime.hub import OWLVIT
from phrasebox.runtime.memo import Memo, once
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session

_START, _END = 49406, 49407
_WINDOW = 14  # The tower reads 16 tokens, two of which mark the ends.
_WINDOWS_PER_RUN = 48  # Bounds the memory of one run.
_REMEMBERED = 8192


class TextTower:
    def __init__(self, compute: Compute, int8: bool) -> None:
        folder = Pretrained("owlvit-text", OWLVIT, "int8-rows" if int8 else "fp32").folder()
        self._tower = Session(folder / GRAPH_FILE, compute)
        # Most texts have only words that are tokens themselves, and the tokenizer takes six times as long to load.
        self._ids = msgspec.json.decode((folder / "vocab.json").read_bytes(), type=dict[str, int])
        self._tokenizer = once(lambda: _clip_tokenizer(folder))
        self._memo = Memo(self._encode_new, _REMEMBERED)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(len(texts), 512)."""
        return np.array(self._memo.get(texts), dtype=np.float32).reshape(-1, TEXT_WIDTH)

    def tokens(self, text: str) -> list[int]:
        words = text.split(" ")
        if all(word.isascii() and word.isalpha() and word.islower() and self.is_word(word) for word in words):
            return [self._ids[f"{word}</w>"] for word in words]
        return self._tokenizer().encode(text).ids

    def is_word(self, text: str) -> bool:
        """Whether the tower has it whole, as it has the words that were common in its training."""
        return f"{text}</w>" in self._ids

    def _encode_new(self, texts: list[str]) -> list[np.ndarray]:
        windows, owners = in_windows([self.tokens(text) for text in texts], _WINDOW)
        runs = batched(windows, _WINDOWS_PER_RUN)
        return mean_by_owner(np.concatenate([self._tower.run(**_pack(run))["queries"] for run in runs]), owners)


def _pack(texts: Sequence[list[int]]) -> dict[str, np.ndarray]:
    """Lay windows out as a prefix tree. The tower is causal, so a shared start such as "a" is computed once."""
    windows = [[_START, *tokens, _END] for tokens in texts]
    nodes: dict[tuple[int, ...], int] = {}
    paths = [
        [nodes.setdefault(tuple(window[: depth + 1]), len(nodes)) for depth in range(len(window))] for window in windows
    ]
    # Whole vector registers, so that the padding adds exact zeros to each sum and never changes its order.
    node_paths = np.zeros((len(nodes), 8 * math.ceil(max(map(len, paths)) / 8)), dtype=np.int64)
    for path in paths:
        node_paths[path, : len(path)] = path
    return {
        "tokens": np.array([prefix[-1] for prefix in nodes], dtype=np.int64),
        "positions": np.array([len(prefix) - 1 for prefix in nodes], dtype=np.int64),
        "paths": node_paths,
        "ends": np.array([path[-1] for path in paths], dtype=np.int64),
    }


def _clip_tokenizer(folder: Path) -> Tokenizer:
    """The hub model has only a vocabulary and merges, so the rest of CLIP's tokenizer is spelled out here."""
    merges = models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"), end_of_word_suffix="</w>")
    tokenizer = Tokenizer(merges)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    words = Regex(r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(words, "removed", invert=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    return tokenizer
