"""The aligned embeddings grounder: a phrase's dot product with each region, alone or added to the detector's score."""

import math
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load_file

from phrasebox.encoders.labelled import label_regions, stack_regions
from phrasebox.encoders.source import RegionSource
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_text, reading
from phrasebox.grounding.similarity import estimate_from
from phrasebox.language.pieces import PieceReader
from phrasebox.runtime.folder import LABELS_FILE, SETTINGS_FILE, TOKENIZER_FILE, ModelFolder, Run
from phrasebox.runtime.session import Compute
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.results import Estimate
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query

KIND = "aligned"
_SHARPNESS = 20  # Without the detector's scores. A plural's box is then its best region's, as in the paper.


@dataclass(frozen=True)
class AlignedGrounder:
    reader: PieceReader
    run: Run
    label_queries: np.ndarray
    region_count: int
    mix: float | None
    """The weight of the encoder's score beside the detector's. With None it stands alone, as in the paper."""
    is_final: bool = False

    @classmethod
    def open(cls, folder: ModelFolder, source: RegionSource, compute: Compute) -> "AlignedGrounder":
        with reading(folder.path / SETTINGS_FILE):
            count, mix = int(folder.settings["regions"]["count"]), folder.settings["mix"]
            if count < 1 or not (mix is None or 0 <= mix < math.inf):
                raise PhraseboxError("the count of regions or the mix is out of range")
        with folder.blamed("opened"):
            reader = PieceReader(read_text(folder.path / TOKENIZER_FILE))
            label_queries = load_file(folder.path / LABELS_FILE)["queries"].reshape(-1, source.embed([]).shape[1])
        return cls(reader, folder.runner(compute), label_queries, count, mix)

    def estimate(self, scorer: ZeroShotScorer, query: Query, top_k: int) -> list[Estimate]:
        chosen = label_regions(scorer.regions, self.label_queries, self.region_count)
        text, owners = self.reader.phrases([query])
        products = self.run(**text, **stack_regions([chosen] * len(owners)))["scores"]
        return mixed_estimates(scorer, query, chosen.boxes_xyxy, products, self.mix, top_k)


def mixed_estimates(
    scorer: ZeroShotScorer, query: Query, chosen_xyxy: np.ndarray, products: np.ndarray, mix: float | None, top_k: int
) -> list[Estimate]:
    """From the encoder's (N, R) dot products of the phrases with the R chosen regions.

    The encoder only reorders. Presence and the best score stay the detector's: dot products say nothing of absence.
    """
    standard = (products - products.max(axis=1, keepdims=True)) / (products.std(axis=1, keepdims=True) + 1e-6)
    detected, estimates = scorer.phrase_scores([entity.text for entity in query.entities]), []
    for entity, row, (presence, regions) in zip(query.entities, standard.astype(np.float64), detected, strict=True):
        if mix is None:
            mixed = Instances(chosen_xyxy, np.exp(_SHARPNESS * row))
        else:
            nearest = iou(regions.boxes_xyxy[:, None], chosen_xyxy).argmax(axis=1)
            mixed = regions.with_scores(regions.scores * np.exp(mix * row[nearest]))
        mixed = mixed.with_scores(mixed.scores / mixed.scores.max() * regions.scores.max())
        estimates.append(estimate_from(entity, presence, mixed, top_k))
    return estimates
