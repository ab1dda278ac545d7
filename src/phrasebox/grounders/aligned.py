"""The aligned embeddings grounder: a phrase's dot product with each region, alone or added to the detector's score."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load_file

from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import read_text, reading
from phrasebox.grounders.grounder import Estimate
from phrasebox.grounders.rules import Rules
from phrasebox.grounders.similarity import Similarity, estimate_from_logits
from phrasebox.language.pieces import PieceReader
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import iou
from phrasebox.values.query import Query
from phrasebox.values.regions import Regions
from phrasebox.vision.labelled import label_regions, stack_regions
from phrasebox.vision.owlvit import OwlVit
from phrasebox.vision.source import RegionSource
from phrasebox.vision.text_tower import TEXT_WIDTH

KIND = "aligned"
TOKENIZER_FILE = "tokenizer.json"
LABELS_FILE = "labels.safetensors"


@dataclass
class AlignedGrounder:
    name: str
    source: RegionSource
    reader: PieceReader
    run: Callable[..., Mapping[str, np.ndarray]]
    label_queries: np.ndarray
    region_count: int
    mix: float | None
    """The weight of the encoder's score beside the detector's. With None it stands alone, as in the paper."""
    threshold: float = Similarity.threshold

    def estimate(self, regions: Regions, query: Query, top_k: int, rules: Rules) -> list[Estimate]:
        chosen = label_regions(regions, self.label_queries, self.region_count)
        text, owners = self.reader.phrases([query])
        scores = self.run(**text, **stack_regions([chosen] * len(owners)))["scores"]
        logits = regions.logits(self.source.embed([mention.wording for mention in query.mentions]))
        return mixed_estimates(regions.boxes_xyxy, logits, chosen.boxes_xyxy, scores, query, self.mix, top_k, rules)


def open_grounder(folder: ModelFolder, speed: str, compute: Compute) -> AlignedGrounder:
    with reading(folder.path / SETTINGS_FILE):
        count, mix = int(folder.settings["regions"]["count"]), folder.settings["mix"]
        if folder.settings["regions"]["source"] == "tsv":
            raise PhraseboxError("the model reads features from a TSV file, not photos: use `probe` or `transfer`")
        check_choice("region source", folder.settings["regions"]["source"], ("owlvit",))
        if count < 1 or not (mix is None or 0 <= mix < math.inf):
            raise PhraseboxError("the count of regions or the mix is out of range")
    source = OwlVit(speed, compute)
    with folder.blamed("opened"):
        reader = PieceReader(read_text(folder.path / TOKENIZER_FILE))
        label_queries = load_file(folder.path / LABELS_FILE)["queries"].reshape(-1, TEXT_WIDTH)
    return AlignedGrounder(folder.name, source, reader, folder.runner(compute), label_queries, count, mix)


def mixed_estimates(
    boxes_xyxy: np.ndarray,
    logits: np.ndarray,
    chosen_xyxy: np.ndarray,
    scores: np.ndarray,
    query: Query,
    mix: float | None,
    top_k: int,
    rules: Rules,
) -> list[Estimate]:
    """From the detector's logits for all regions, and the encoder's scores for the chosen ones.

    The encoder only reorders: presence stays the detector's, since dot products say nothing of absence.
    """
    standard = (scores - scores.max(axis=1, keepdims=True)) / (scores.std(axis=1, keepdims=True) + 1e-6)
    if mix is None:
        # Sharp, so that a plural's box is its best region's, as in the paper.
        boxes_xyxy, mixed = chosen_xyxy, 20 * standard
    else:
        mixed = logits + mix * standard[:, iou(boxes_xyxy[:, None], chosen_xyxy).argmax(axis=1)]
    mixed = mixed + (logits.max(axis=1) - mixed.max(axis=1))[:, None]
    return [
        estimate_from_logits(boxes_xyxy, row, mention, top_k, rules)
        for row, mention in zip(mixed, query.mentions, strict=True)
    ]
