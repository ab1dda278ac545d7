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

from search_cases import Case, caption_cases, condition_cases, indexed, subjects_of

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders.siglip import CAPTION_FITS, SentenceTower
from phrasebox.evaluation.statistics import fit_weights
from phrasebox.runtime.session import Compute
from phrasebox.search import weights
from phrasebox.search.parsing import detail, read_search, text_to_embed
from phrasebox.search.store import open_store
from phrasebox.search.targets import scene_of_entry
from phrasebox.solving.claims import Claim, claims, wanted_groups

_NEAREST = 12  # Of a caption: the photos that SigLIP 2 ranks first. No other comes near the top.
_NAMES = ("intercept", "per thing", "siglip", *(claim.name for claim in Claim))
# The weights that are at least 1, in a plain text and in a rich one. Lower ones rank no better, and they let a photo
# pass that plainly breaks the claim.
_STRICT = ({"ABSENCE", "LAYOUT", "COUNT"}, {"ABSENCE"})
_PULL = 0.3
_WEAK_PRIOR = 10  # Larger inputs need smaller weights, which the penalty then hardly pulls.


@dataclass
class Checked:
    kind: str
    richness: float
    features: np.ndarray
    """(photos, len(_NAMES))."""
    is_answer: np.ndarray


def checked(index: Path, cases: list[Case], nearest: int | None = None) -> list[Checked]:
    model, sentences = phrasebox.load(), SentenceTower(Compute.choose())
    with open_store(index) as store:
        ids = [photo_id for shard in store.shard_numbers() for photo_id in store.ids(shard)]
        entries, names = store.entries(ids), [Path(store.name(photo_id)).name for photo_id in ids]
    scorers = [model.scorer(scene_of_entry(entry, model)) for entry in entries]
    embeddings, results = entries["image_embedding"].astype(np.float32), []
    for case in cases:
        query = read_search(case.text, model)
        if detail(query, model) == math.inf:
            continue
        siglip_logits = CAPTION_FITS.logits(embeddings @ sentences.encode([text_to_embed(query)])[0])
        chosen = np.argsort(-siglip_logits)[:nearest]
        features = np.zeros((len(chosen), len(_NAMES)))
        features[:, 0], features[:, 1], features[:, 2] = 1, len(wanted_groups(query)), siglip_logits[chosen]
        for row, photo in zip(features, chosen, strict=True):
            for claim, probability in claims(query, scorers[photo]):
                row[_NAMES.index(claim.name)] -= weights.surprisal(probability)
        is_answer = np.isin(np.array(names)[chosen], [answer.name for answer in case.answers])
        results.append(Checked(case.kind, weights.richness(detail(query, model)), features, is_answer))
    return results


def fit(queries: list[Checked]) -> np.ndarray:
    """(2, len(_NAMES)). The loss asks both for the right order within a query, and for scores that mean the same."""
    features = np.vstack(
        [np.hstack([(1 - one.richness) * one.features, one.richness * one.features]) for one in queries]
    )
    is_answer = np.concatenate([one.is_answer for one in queries])
    owner = np.repeat(np.arange(len(queries)), [len(one.features) for one in queries])
    shares, signs = 1 / np.maximum(1, np.bincount(owner, is_answer))[owner], np.where(is_answer, 1, -1)

    def loss(flat: np.ndarray) -> float:
        (plain, rich), logits = flat.reshape(2, -1), features @ flat
        margins = logits - np.log(np.bincount(owner, np.exp(logits) * ~is_answer))[owner]
        fits = log_expit(signs * logits) + is_answer * log_expit(margins)
        return _PULL * np.square(plain - rich)[1:].sum() - shares @ fits

    bounds = [(None if name == "intercept" else int(name in some), None) for some in _STRICT for name in _NAMES]
    return minimize(loss, np.full(len(bounds), 0.3), bounds=bounds, tol=1e-7).x.reshape(2, -1)


def fit_same_subject(samples: Path, work: Path) -> tuple[float, ...]:
    """On all pairs of photos that have a subject."""
    subjects = subjects_of(read_dataset(samples / "coco", "train"))
    with open_store(work / "coco-train") as store:
        ids = [
            one for shard in store.shard_numbers() for one in store.ids(shard) if Path(store.name(one)).name in subjects
        ]
        embeddings = store.entries(ids)["image_embedding"].astype(np.float32)
        classes = np.array([subjects[Path(store.name(one)).name] for one in ids])
    first, second = np.triu_indices(len(ids), 1)
    cosines = (embeddings[first] * embeddings[second]).sum(axis=1)
    inputs = _WEAK_PRIOR * np.column_stack([cosines, np.ones(len(cosines))])
    return tuple(_WEAK_PRIOR * np.array(fit_weights(inputs, classes[first] == classes[second], np.zeros(2))))


def all_checked(samples: Path, work: Path) -> list[Checked]:
    photos, conditions = condition_cases(read_dataset(samples / "coco", "train"))
    queries = checked(indexed(photos, work / "coco-train"), conditions)
    photos, captions = caption_cases(samples, ["val"], number=1)
    return queries + checked(indexed(photos, work / "flickr-val"), captions, _NEAREST)


if __name__ == "__main__":
    for name, (plain, rich) in zip(_NAMES, fit(all_checked(*map(Path, sys.argv[1:3]))).T, strict=True):
        print(f"{name}: ({plain:.2f}, {rich:.2f})")
    print("same subject: ({:.1f}, {:.1f})".format(*fit_same_subject(*map(Path, sys.argv[1:3]))))
