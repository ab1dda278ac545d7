"""The inputs of the relation head, which scores a predicate between two boxes."""

from collections.abc import Sequence

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.language import lexicon
from phrasebox.language.word_states import WORD_WIDTH, EncodeWords, predicate_words
from phrasebox.values.boxes import iou

KIND = "relations"
# Opposites lie close together among word vectors, so the network gets them as flags.
_FLAGS = ({"left"}, {"right"}, lexicon.ABOVE, lexicon.BELOW, {"front"}, {"behind"}, {"by"})
PREDICATE_WIDTH = 2 * WORD_WIDTH + len(_FLAGS)


def predicate_vectors(predicates: Sequence[str], words: EncodeWords) -> np.ndarray:
    """(E, PREDICATE_WIDTH): the mean of each one's words, its last word, and its flags."""
    texts = list(map(predicate_words, predicates))
    return np.array(
        [
            np.concatenate([states.mean(axis=0), states[-1], [4 * (not flag.isdisjoint(said)) for flag in _FLAGS]])
            for said, states in zip(texts, words(texts), strict=True)
        ],
        dtype=np.float32,
    )


def ends(regions: Regions, subjects_xyxy: np.ndarray, objects_xyxy: np.ndarray) -> dict[str, np.ndarray]:
    """For (E, K, 4) and (E, L, 4) boxes: the boxes, each with the embedding of the region that fits it best."""
    embeddings = regions.matcher().embeddings
    return {
        "subjects_xyxy": subjects_xyxy.astype(np.float32),
        "subject_looks": embeddings[nearest_regions(regions, subjects_xyxy)].astype(np.float32),
        "objects_xyxy": objects_xyxy.astype(np.float32),
        "object_looks": embeddings[nearest_regions(regions, objects_xyxy)].astype(np.float32),
    }


def nearest_regions(regions: Regions, boxes_xyxy: np.ndarray) -> np.ndarray:
    """For (..., 4) boxes, the (...) indices of the regions that fit them best."""
    return iou(boxes_xyxy[..., None, :], regions.boxes_xyxy).argmax(axis=-1)
