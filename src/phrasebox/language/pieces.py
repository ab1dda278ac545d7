"""Words to a BERT's word pieces, for the aligned encoder."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from tokenizers import Tokenizer

from phrasebox.values.query import Query

# Together they keep a sequence inside a BERT's 512 positions.
MAX_WORDS = 100
_PIECES_PER_WORD = 5
_CONTEXT = 30


class PieceReader:
    def __init__(self, tokenizer_json: str) -> None:
        self.tokenizer_json = tokenizer_json
        self._tokenizer = Tokenizer.from_str(tokenizer_json)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        ids: dict[str, int] = self._tokenizer.get_vocab()
        self._start, self._end, self.mask_id, self._unknown = ids["[CLS]"], ids["[SEP]"], ids["[MASK]"], ids["[UNK]"]
        self.pieces = lru_cache(maxsize=100_000)(self._pieces)

    def _pieces(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids[:_PIECES_PER_WORD] or [self._unknown]

    def sequences(self, sentences: Sequence[Sequence[str]]) -> dict[str, np.ndarray]:
        """tokens and token_mask (B, T) of sentences of at most MAX_WORDS."""
        rows = [
            [self._start, *(piece for word in words for piece in self.pieces(word)), self._end] for words in sentences
        ]
        lengths = np.array(list(map(len, rows)))
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.zeros(mask.shape, dtype=np.int64)
        tokens[mask] = np.concatenate(rows)
        return {"tokens": tokens, "token_mask": mask.astype(np.float32)}

    def phrases(self, queries: Sequence[Query]) -> tuple[dict[str, np.ndarray], list[int]]:
        """The sequences, with each phrase's rows (N,) and phrase_mask (N, T); and the query that each sequence is of.

        A phrase is read in its passage, or in a window of a very long one.
        """
        windows: dict[tuple[int, range], int] = {}
        places = []
        for number, query in enumerate(queries):
            for entity in query.entities:
                window = next(run for run in query.passages if entity.words.start in run)
                if len(window) > MAX_WORDS:
                    window = window[max(0, entity.words.start - window.start - _CONTEXT) :][:MAX_WORDS]
                ends = np.cumsum([1, *(len(self.pieces(word)) for word in query.texts(window))])
                start, stop = (
                    ends[min(edge, window.stop) - window.start] for edge in (entity.words.start, entity.words.stop)
                )
                places.append((windows.setdefault((number, window), len(windows)), start, stop))
        inputs = self.sequences([queries[number].texts(window) for number, window in windows])
        rows, starts, stops = np.array(places, dtype=np.int64).T
        positions = np.arange(inputs["tokens"].shape[1])
        phrase_mask = (positions >= starts[:, None]) & (positions < stops[:, None])
        return inputs | {"rows": rows, "phrase_mask": phrase_mask.astype(np.float32)}, [number for number, _ in windows]
