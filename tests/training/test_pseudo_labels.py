"""How COCO's captions become grounding data."""

import re

import numpy as np
import pytest

from phrasebox.encoders.regions import Regions, TextMatch
from phrasebox.language.parser import parse_spans
from phrasebox.training.default_model.pseudo_labels import BoxedPhoto
from phrasebox.training.phrase_finder.chunker import Chunker

CAPTIONS = [
    "[a black and white dog] jumps over [a fence]",
    "[a cat] jumps off [a bed]",
    "[the dog] jumps near [a building]",
    "[a man] is building [a fence] in [a dining room]",
    "[a building] with [a plate of food] on top of [a table] in [dining room]",
    "[two men] ride in [a sports car] with [the lid] open",
    "[a woman] in [red] holding [a picture] of [a snow covered slope]",
    "[a man 's hat] is seen in the air at [the edge of the table]",
    "[a man] in [orange] grabs [a can] as it rolls near [a small outside bar]",
    "[a building] near [a woman] holding [flowers]",
]


def unmarked(text):
    return re.sub(r"[\[\]]", "", text)


@pytest.mark.parametrize("caption", CAPTIONS)
def test_the_chunker_tells_nouns_from_verbs_by_the_other_captions(caption):
    chunker, texts = Chunker(unmarked(one).split() for one in CAPTIONS), unmarked(caption).split()
    found = [" ".join(texts[words.start : words.stop]) for words in chunker.phrases(texts)]
    assert found == re.findall(r"\[(.*?)\]", caption)


LEFT, RIGHT, SPECK = (0.0, 0.1, 0.4, 0.9), (0.5, 0.1, 0.88, 0.9), (0.95, 0.0, 0.98, 0.05)
LEFT_HAT, RIGHT_HAT, RACKET, CAT = (0.1, 0.1, 0.3, 0.2), (0.6, 0.1, 0.8, 0.2), (0.7, 0.5, 0.85, 0.7), (0.4, 0.9, 0.6, 1)
# What the detector sees: a word, a box and a logit. Its cat is a little off.
SEEN = [
    *(("m", LEFT, -1), ("m", RIGHT, -1), ("hat", LEFT_HAT, -1), ("hat", RIGHT_HAT, -2)),
    *(("racket", RACKET, -1), ("kitten", (0.41, 0.9, 0.6, 1), -1), ("kite", SPECK, -6)),
]


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("[a man]", [[LEFT]]),  # The largest.
        ("[a man] beside [a woman]", [[LEFT], [RIGHT]]),
        ("[men]", [[LEFT, RIGHT]]),
        ("[a man] holding [a racket]", [[RIGHT], [RACKET]]),
        ("[a hat]", [[LEFT_HAT]]),
        ("[a man] and [a woman] in [a hat]", [[LEFT], [RIGHT], [RIGHT_HAT]]),
        ("[a kitten] and [a kite]", [[CAT], []]),
    ],
)
def test_pseudo_labels_worked_examples(caption, expected):
    words, boxes_xyxy, logits = zip(*SEEN, strict=True)
    match = TextMatch(np.eye(len(SEEN), dtype=np.float16), np.zeros(len(SEEN)), np.ones(len(SEEN)))
    regions = Regions(np.array(boxes_xyxy, np.float32), np.zeros((1, 1, 1)), text_match=match)

    def embed(texts):
        return np.array([np.where([word in text for word in words], logits, -9) for text in texts], np.float32)

    annotated = {"person": [LEFT, RIGHT, SPECK], "tennis racket": [RACKET], "cat": [CAT]}
    photo = BoxedPhoto(regions, {name: np.array(boxes) for name, boxes in annotated.items()}, embed)
    marks = enumerate(re.finditer(r"\[.*?\]", caption))
    query = parse_spans(unmarked(caption), [(one.start() - 2 * at, one.end() - 2 * at - 2) for at, one in marks])
    assert [boxes.astype(float).round(2).tolist() for boxes in photo.boxes_of(query)] == [
        list(map(list, boxes)) for boxes in expected
    ]
