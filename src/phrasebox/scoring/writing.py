"""The Scorer for things that a text names by what is written on them."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phrasebox.encoders.ocr import TextLines
from phrasebox.language.writing import TEXT
from phrasebox.solving.scorer import ScorerWrapper
from phrasebox.values.boxes import area, enclosing, intersection, share_inside
from phrasebox.values.instances import Instances
from phrasebox.values.nms import SAME_THING, nms
from phrasebox.values.query import Entity

_LOOK_ALIKES = str.maketrans("01l", "oii")  # OCR mixes these up where no word tells them apart, as on a plate.
# That the writing is there, if it was read as whole words; within a word, since OCR drops spaces; or not at all.
_WHOLE, _WITHIN, _UNREAD = 0.98, 0.7, 0.05
_SHORTEST_WITHIN = 4
_EVEN_LENGTH = 8  # Writing of so many letters, read with one of them wrong, is as likely there as not.
_MAX_LINES = 4
_INSIDE = 0.7
# A bearer is chosen by score × (the writing's share of its box) ** _TIGHTNESS, lest a screen pass for a button.
_TIGHTNESS, _LEAST_BEARER = 0.25, 0.05


@dataclass(frozen=True)
class WritingScorer(ScorerWrapper):
    lines: Callable[[], TextLines]

    def takes(self, entity: Entity) -> bool:
        return bool(entity.writing)

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        """For each place where it is written: the thing that bears it, or else the writing itself."""
        found = []
        for entity in entities:
            written = occurrences(entity.writing, self.lines())
            if len(written) and entity.prompt != TEXT:
                things = self.base.candidates(entity)
                written = Instances.of([_bearer(box_xyxy, things) for box_xyxy in written.boxes_xyxy], written.scores)
            found.append(nms(written, SAME_THING).or_whole_photo())
        return found

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        return [
            float(occurrences(entity.writing, self.lines()).scores.max(initial=_UNREAD)) if entity.writing else seen
            for entity, seen in zip(entities, self.base.presence(entities), strict=True)
        ]

    def unchecked(self, entity: Entity) -> tuple[str, ...]:
        return self.base.unchecked(replace(entity, writing=""))


def occurrences(writing: str, lines: TextLines) -> Instances:
    """Where it is written, whatever its case, spaces and punctuation. A box holds just its part of the lines."""
    wanted, boxes_xyxy, scores = "".join(_words(writing)), [], []
    for block in _blocks(lines) if wanted else ():
        words = [word for line in block for word in _words(lines.texts[line])]
        letters_xyxy = np.vstack([_letter_boxes(lines.texts[line], lines.boxes_xyxy[line]) for line in block])
        for letters, score in _matches(wanted, words):
            boxes_xyxy.append(enclosing(letters_xyxy[letters]))
            scores.append(score)
    return nms(Instances.of(boxes_xyxy, scores), SAME_THING)


def _words(text: str) -> list[str]:
    """Without accents, which small writing loses first."""
    plain = "".join(one for one in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(one))
    return re.findall(r"[^\W_]+", plain)


def _matches(wanted: str, words: Sequence[str]) -> Iterator[tuple[slice, float]]:
    """Among the letters of the words, run together. No number is cut or misread: 7 is not in 1974."""
    from rapidfuzz.distance import Levenshtein

    read, breaks = "".join(words), {0, *np.cumsum(list(map(len, words))).tolist()}
    cuts = {at for at in range(len(read) + 1) if at in breaks or not read[at - 1 : at + 1].isdigit()}
    alike = wanted.translate(_LOOK_ALIKES)
    for start in sorted(cuts):
        for stop in cuts.intersection(range(start + max(1, len(wanted) - 1), start + len(wanted) + 2)):
            part, is_whole = read[start:stop], start in breaks and stop in breaks
            slips = Levenshtein.distance(alike, part.translate(_LOOK_ALIKES), score_cutoff=1)
            if slips == 0 and (is_whole or len(wanted) >= _SHORTEST_WITHIN):
                yield slice(start, stop), _WHOLE if is_whole else _WITHIN
            elif slips == 1 and is_whole and re.findall(r"\d", part) == re.findall(r"\d", wanted) and len(wanted) > 3:
                yield slice(start, stop), _WHOLE * len(wanted) / (len(wanted) + _EVEN_LENGTH)


def _blocks(lines: TextLines) -> Iterator[list[int]]:
    """Each line, and those that go on from it: each time the first later one within a line's height."""
    boxes_xyxy = lines.boxes_xyxy
    reach_xyxy = boxes_xyxy + (boxes_xyxy[:, 3:] - boxes_xyxy[:, 1:2]) * [0, 0, 1, 1]
    follows = np.triu(intersection(reach_xyxy[:, None], boxes_xyxy) > 0, k=1)
    for first in range(len(boxes_xyxy)):
        block = [first]
        while len(block) < _MAX_LINES and follows[block[-1]].any():
            block.append(int(follows[block[-1]].argmax()))
        yield block


def _letter_boxes(text: str, line_xyxy: np.ndarray) -> np.ndarray:
    """(letters, 4), for the letters of `_words`, if all the line's characters are equally wide."""
    places = np.array([at for at, one in enumerate(text) for _ in "".join(_words(one))])
    left, top, right, bottom = line_xyxy
    lefts, rights = (left + (right - left) * (places + step) / max(1, len(text)) for step in (0, 1))
    return np.stack(np.broadcast_arrays(lefts, top, rights, bottom), axis=1)


def _bearer(written_xyxy: np.ndarray, things: Instances) -> np.ndarray:
    shares = np.minimum(1, area(written_xyxy) / np.maximum(area(things.boxes_xyxy), 1e-9))
    scores = things.scores * shares**_TIGHTNESS * (share_inside(written_xyxy, things.boxes_xyxy) > _INSIDE)
    return things.boxes_xyxy[scores.argmax()] if scores.max(initial=0) >= _LEAST_BEARER else written_xyxy
