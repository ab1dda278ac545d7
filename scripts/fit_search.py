"""Fit the weights of src/phrasebox/search/weights.py: python scripts/fit_search.py SAMPLES WORK

It learns from COCO's train photos and from the second caption of each Flickr30k val photo. benchmarks/search.py
measures with other photos, and with other captions. WORK keeps the two indexes.
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

sys.path.insert(0, str(Path(__file__).parent.parent / "benchmarks"))

from search_cases import Case, caption_cases, condition_cases, indexed

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.model import pipeline_of
from phrasebox.runtime.session import Compute
from phrasebox.search import weights
from phrasebox.search.checks import Part, check
from phrasebox.search.entries import StoredRegions
from phrasebox.search.request import read_request
from phrasebox.search.store import open_store
from phrasebox.vision.siglip import SentenceTower

_RIVALS = 12  # Of a caption: the photos whose gist fits best. No other comes near the top.
_NAMES = ("intercept", "per thing", "gist", *(part.name for part in Part))
# The weights that are at least 1, in a plain text and in a rich one. Lower ones rank no better, and they let a photo
# pass that plainly breaks the claim.
_STRICT = ({"LACK", "LAYOUT", "COUNT"}, {"LACK"})
_PULL = 0.3


@dataclass
class Judged:
    kind: str
    richness: float
    cues: np.ndarray
    """(photos, len(_NAMES))."""
    is_answer: np.ndarray


def judged(index: Path, cases: list[Case], rivals: int | None = None) -> list[Judged]:
    pipeline, sentences = pipeline_of(phrasebox.load()), SentenceTower(Compute.choose())
    with open_store(index) as store:
        ids = [photo_id for shard in store.shard_numbers() for photo_id in store.ids(shard)]
        entries, names = store.entries(ids), [Path(store.name(photo_id)).name for photo_id in ids]
    evidence = [pipeline.decoder.evidence(StoredRegions.of(entry)) for entry in entries]
    gists, results = entries["gist"].astype(np.float32), []
    for case in cases:
        request = read_request(case.text, pipeline)
        if request.detail == math.inf:
            continue
        gist_logits = weights.gist_logits(gists @ sentences.encode([request.gist])[0])
        chosen = np.argsort(-gist_logits)[:rivals]
        cues = np.zeros((len(chosen), len(_NAMES)))
        cues[:, 0], cues[:, 1], cues[:, 2] = 1, len(request.wanted), gist_logits[chosen]
        for row, photo in zip(cues, chosen, strict=True):
            for part, chance in check(request, evidence[photo]):
                row[_NAMES.index(part.name)] -= weights.doubt(chance)
        is_answer = np.isin(np.array(names)[chosen], [answer.name for answer in case.answers])
        results.append(Judged(case.kind, weights.richness(request.detail), cues, is_answer))
    return results


def fit(queries: list[Judged]) -> np.ndarray:
    """(2, len(_NAMES)). The loss asks both for the right order within a query, and for scores that mean the same."""
    cues = np.vstack([np.hstack([(1 - one.richness) * one.cues, one.richness * one.cues]) for one in queries])
    is_answer = np.concatenate([one.is_answer for one in queries])
    owner = np.repeat(np.arange(len(queries)), [len(one.cues) for one in queries])
    shares, signs = 1 / np.maximum(1, np.bincount(owner, is_answer))[owner], np.where(is_answer, 1, -1)

    def loss(flat: np.ndarray) -> float:
        (plain, rich), logits = flat.reshape(2, -1), cues @ flat
        margins = logits - np.log(np.bincount(owner, np.exp(logits) * ~is_answer))[owner]
        fits = log_expit(signs * logits) + is_answer * log_expit(margins)
        return _PULL * np.square(plain - rich)[1:].sum() - shares @ fits

    bounds = [(None if name == "intercept" else int(name in some), None) for some in _STRICT for name in _NAMES]
    return minimize(loss, np.full(len(bounds), 0.3), bounds=bounds, tol=1e-7).x.reshape(2, -1)


def all_judged(samples: Path, work: Path) -> list[Judged]:
    photos, conditions = condition_cases(read_dataset(samples / "coco", "train"))
    queries = judged(indexed(photos, work / "coco-train"), conditions)
    photos, captions = caption_cases(samples, ["val"], number=1)
    return queries + judged(indexed(photos, work / "flickr-val"), captions, _RIVALS)


if __name__ == "__main__":
    for name, (plain, rich) in zip(_NAMES, fit(all_judged(*map(Path, sys.argv[1:3]))).T, strict=True):
        print(f"{name}: ({plain:.2f}, {rich:.2f})")
