"""Fit the Platt scalings of encoders/owlvit_spec.py on training photos, and print them.

Usage: python scripts/calibrate_zero_shot.py FLICKR_FOLDER COCO_FOLDER LARGER_COCO_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders import owlvit_spec
from phrasebox.evaluation.absent import absent_phrases
from phrasebox.evaluation.average_precision import match_class
from phrasebox.evaluation.detection import detect_dataset
from phrasebox.evaluation.statistics import balanced_weights, fit_logistic, fit_weights
from phrasebox.training.default_model.heads import matched_ious
from phrasebox.values.boxes import iou
from phrasebox.values.nms import soft_nms
from phrasebox.values.probability import log_odds, sigmoid

PHOTOS = 400


def refit(name: str, probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> None:
    """From the probabilities that today's scaling gives."""
    (slope, intercept), today = fit_logistic(log_odds(probabilities), truth, weights), getattr(owlvit_spec, name)
    print(f"{name} = Platt({slope * today.slope:.3f}, {slope * today.intercept + intercept:.3f})")


def phrases(model: phrasebox.Model, flickr: Path) -> None:
    present, absent, scores, right = [], [], [], []
    photos = sorted(read_dataset(flickr, "train").by_photo(), key=lambda examples: str(examples[0].photo))
    for examples in photos[::3][:PHOTOS]:
        scorer = model.scorer(model.encode(examples[0].photo, cache=True))
        absent += [presence for presence, _ in scorer.phrase_scores(absent_phrases(examples)[0])]
        for example in examples:
            if targets := [target for target in example.targets if target.boxes_xyxy]:
                query = model.read_caption(example.caption, [target.span for target in targets])
                for target, estimate in zip(targets, model.grounder.estimate(scorer, query, 1), strict=True):
                    present.append(estimate.presence)
                    scores.append(estimate.candidates.scores[0])
                    right.append(iou(estimate.candidates.boxes_xyxy[0], example.fractions(target.merged_xyxy)) >= 0.5)
    is_present = np.arange(len(present) + len(absent)) < len(present)
    refit("PHRASE_PRESENT", np.array(present + absent), is_present, balanced_weights(is_present))
    refit("PHRASE_BOX_RIGHT", np.array(scores), np.array(right))


def classes(model: phrasebox.Model, coco: Path) -> None:
    dataset = read_dataset(coco, "train")
    found = detect_dataset(model, dataset).photos
    examples = [example for example in dataset.examples if example.photo_id in found]
    matches = [match_class(each, examples, [found[one.photo_id] for one in examples]) for each in dataset.classes]
    scores, right, wrong = (
        np.hstack([getattr(match, name) for match in matches]) for name in ("scores", "right", "wrong")
    )
    counted = (right[0] | wrong[0]) & (scores > 0.02) & (scores < 1)
    refit("INSTANCE_RIGHT", scores[counted], right[0, counted])
    things = sum(match.things.sum() for match in matches)
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5):
        hits, misses = ((part[0] & (scores >= threshold)).sum() for part in (right, wrong))
        print(f"At {threshold}: precision {hits / (hits + misses):.2f}, recall {hits / things:.2f}")


def people(model: phrasebox.Model, coco: Path) -> None:
    dataset, features, right = read_dataset(coco, "train"), [], []
    person = next(category.id for category in dataset.classes if category.name == "person")
    for (example,) in sorted(dataset.by_photo(), key=lambda examples: str(examples[0].photo))[: 2 * PHOTOS]:
        scorer = model.scorer(model.encode(example.photo, cache=True))
        rows = scorer.person_features()
        found = soft_nms(scorer.regions.scored(scores := sigmoid(rows @ owlvit_spec.PERSON_RIGHT)), 0.02)
        truth_xyxy = [box for target in example.targets if target.class_id == person for box in target.boxes_xyxy]
        ious = iou(example.fractions(np.reshape(truth_xyxy, (-1, 4)))[:, None], found.boxes_xyxy)
        is_whole = found.scores == scores[found.region_indices]  # Soft-NMS has already lowered the others.
        features.append(rows[found.region_indices[is_whole]])
        right.append(matched_ious(found.scores, ious, iou_weight=0)[is_whole] > 0)
    print(f"PERSON_RIGHT = {np.round(fit_weights(np.vstack(features), np.hstack(right), np.zeros(3)), 2)}")


if __name__ == "__main__":
    similarity = phrasebox.load("similarity")
    phrases(similarity, Path(sys.argv[1]))
    classes(similarity, Path(sys.argv[2]))
    people(similarity, Path(sys.argv[3]))
