"""Fit the constants of grounders/similarity.py on training photos, and print them.

Usage: python scripts/calibrate_similarity.py FLICKR_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.absent import absent_phrases
from phrasebox.evaluation.statistics import balanced_weights, fit_logistic
from phrasebox.grounders.rules import Rules
from phrasebox.grounders.similarity import Similarity
from phrasebox.language.parser import parse_spans
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import iou
from phrasebox.values.photo import open_photo
from phrasebox.vision.owlvit import OwlVit
from phrasebox.vision.store import SceneStore, StoredSource

PHOTOS = 400


def main(flickr: Path) -> None:
    source = StoredSource(OwlVit("balanced", Compute()), SceneStore())
    present, absent, right = [], [], []
    photos = sorted(read_dataset(flickr, "train").by_photo(), key=lambda examples: str(examples[0].photo))
    for examples in photos[::3][:PHOTOS]:
        regions = source.encode(open_photo(examples[0].photo))
        absent += list(regions.logits(source.embed(absent_phrases(examples)[0])).max(axis=1))
        for example in examples:
            if targets := [target for target in example.targets if target.boxes_xyxy]:
                query = parse_spans(example.caption, [target.span for target in targets])
                present += list(regions.logits(source.embed([part.wording for part in query.mentions])).max(axis=1))
                for target, estimate in zip(
                    targets, Similarity(source).estimate(regions, query, 1, Rules()), strict=True
                ):
                    right.append(iou(estimate.candidates.boxes_xyxy[0], example.fractions(target.merged_xyxy)) >= 0.5)
    is_present = np.arange(len(present) + len(absent)) < len(present)
    print("_PRESENCE =", fit_logistic(np.array(present + absent), is_present, balanced_weights(is_present)))
    print("_SCORE =", fit_logistic(np.array(present), np.array(right)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
