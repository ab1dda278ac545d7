"""What `detect` finds of people, numbers and general words, and how the classes that training left out fare."""

import numpy as np
from behaviour_cases.case import article, main_boxes

import phrasebox
from phrasebox.training.default_model.samples import LEFT_OUT
from phrasebox.values.boxes import area, iou
from truth_cases.photos import LARGE, Photos, Rows, share

_FURNITURE = ("chair", "couch", "bed", "dining table")


def _large_ones_found(truth_xyxy: np.ndarray, found_xyxy: np.ndarray) -> np.ndarray:
    return (iou(truth_xyxy[area(truth_xyxy) > LARGE][:, None], found_xyxy) >= 0.5).any(axis=1)


def people_and_counts(photos: Photos) -> Rows:
    people, exact, crowds = [], [], []
    for photo in photos.boxed[0]:
        scene, name = photos.scene(photo), photo.picture.name
        for kind, boxes in photo.boxes.items():
            found_xyxy = main_boxes(photos.model.detect(scene, [kind]))
            exact.append((len(found_xyxy) == len(boxes), name))
            if len(boxes) >= 5:
                crowds.append((min(2, len(found_xyxy) / len(boxes)), name))
            if kind == "person":
                people += [(is_found, name) for is_found in _large_ones_found(np.array(boxes), found_xyxy)]
    yield "`detect`: people over 3% of the photo found", share(people)
    yield "`detect`: exact counts of the classes that a photo has", share(exact)
    yield "`detect`: the number found of five or more, as a share of the true one", share(crowds)


def general_words(photos: Photos) -> Rows:
    boxed, families = photos.boxed
    kinds = {word: [name for name in families if families[name] == word] for word in ("animal", "vehicle")}
    for word, names in (kinds | {"furniture": _FURNITURE, "people": ["person"]}).items():
        found = []
        for photo in boxed:
            if boxes := [box for name in names for box in photo.boxes.get(name, ())]:
                found_xyxy = main_boxes(photos.model.detect(photos.scene(photo), [word]))
                found += [(is_found, photo.picture.name) for is_found in _large_ones_found(np.array(boxes), found_xyxy)]
        yield f"`detect`: things over 3% of the photo found by `{word}`", share(found)


def left_out(photos: Photos) -> Rows:
    baseline, rows = phrasebox.load("similarity"), []
    for photo in photos.boxed[0]:
        for name in sorted(set(LEFT_OUT) & set(photo.boxes)):
            scene, text = photos.scene(photo), article(name)
            results = [
                model.ground(scene, text, spans=[(0, len(text))], threshold=0) for model in (photos.model, baseline)
            ]
            fits = [iou(main_boxes(result), np.array(photo.boxes[name])).max() >= 0.5 for result in results]
            rows.append((*map(int, fits), photo.picture.name))
    yield "Lone names of classes left out of training: the box is right", share([(a, photo) for a, _, photo in rows])
    yield "The same, paired gain over `similarity`", share([(a - b, photo) for a, b, photo in rows])
