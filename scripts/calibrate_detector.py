"""Fit the constants of grounders/detector.py on COCO training photos, and print them.

Usage: python scripts/calibrate_detector.py COCO_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.average_precision import match_class
from phrasebox.evaluation.detection import detect_dataset
from phrasebox.evaluation.statistics import fit_logistic
from phrasebox.grounders import detector


def main(coco: Path) -> None:
    dataset = read_dataset(coco, "train")
    found = detect_dataset(phrasebox.load("similarity"), dataset).photos
    examples = [example for example in dataset.examples if example.photo_id in found]
    matches = [match_class(kind, examples, [found[one.photo_id] for one in examples]) for kind in dataset.classes]
    scores, right, wrong = (
        np.hstack([getattr(match, name) for match in matches]) for name in ("scores", "right", "wrong")
    )
    counted = (right[0] | wrong[0]) & (scores > 0.02) & (scores < 1)
    slope, intercept = fit_logistic(np.log(scores[counted] / (1 - scores[counted])), right[0, counted])
    print(f"SCORE_LINE = ({slope * detector.SCORE_LINE[0]:.3f}, {slope * detector.SCORE_LINE[1] + intercept:.3f})")
    things = sum(match.things.sum() for match in matches)
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5):
        hits, misses = ((part[0] & (scores >= threshold)).sum() for part in (right, wrong))
        print(f"At {threshold}: precision {hits / (hits + misses):.2f}, recall {hits / things:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
