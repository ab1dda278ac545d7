"""The result of grounding a caption in a photo."""

import io
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.files import check_version, checked_score, reading
from phrasebox.values.boxes import Box, as_box, checked_box, checked_frame, enclosing
from phrasebox.values.instances import Instances
from phrasebox.values.masks import Mask, stacked, united
from phrasebox.values.photo import Photo
from phrasebox.values.query import Relation, Span

FORMAT_VERSION = 1
DECIMALS = 4
"""Of every probability in a result."""


@dataclass(frozen=True)
class ScoredBox:
    box: Box
    """[left, top, right, bottom] in pixels of the upright photo."""
    score: float
    compact_mask: Mask | None = field(default=None, repr=False, kw_only=True)
    """The form in which `mask` is held."""
    track_id: int | None = field(default=None, kw_only=True)
    """From `track`: the same for one thing in every frame."""

    @property
    def mask(self) -> np.ndarray | None:
        """(height, width) bool on the upright photo, unpacked anew each time. None unless masks were asked for."""
        return self.compact_mask.array() if self.compact_mask else None

    def to_dict(self) -> dict[str, Any]:
        mask = {"mask": self.compact_mask.to_dict()} if self.compact_mask else {}
        track = {} if self.track_id is None else {"track_id": self.track_id}
        return {"box": list(self.box), "score": self.score} | mask | track


def as_scored_boxes(instances: Instances) -> tuple[ScoredBox, ...]:
    """Instances in pixels as a result holds them: to a tenth of a pixel, with rounded scores."""
    pairs = zip(instances.boxes_xyxy.round(1).tolist(), instances.scores.tolist(), strict=True)
    return tuple(ScoredBox(tuple(box), round(float(score), DECIMALS)) for box, score in pairs)


def as_instances(boxes: Sequence[ScoredBox]) -> Instances:
    return Instances.of([one.box for one in boxes], [one.score for one in boxes], [one.compact_mask for one in boxes])


def box_around(instances: Sequence[ScoredBox]) -> Box | None:
    return as_box(enclosing(np.array([one.box for one in instances]))) if instances else None


@dataclass(frozen=True)
class Phrase:
    text: str
    span: Span
    """Code points of the caption, end excluded."""
    type: str
    presence: float
    """The probability that the thing is in the photo."""
    score: float
    """The probability that the box is right, if the thing is there."""
    box: Box | None
    """Around all that the phrase refers to. None when `presence` is below the threshold."""
    instances: tuple[ScoredBox, ...]
    """The single things inside `box`, best first."""
    candidates: tuple[ScoredBox, ...] | None = None
    """Choices for `box`, best first, whatever the threshold. None unless `top_k` was given."""
    class_id: int | None = None
    """In a result of `detect`, the id of the class that this phrase names."""
    excluded: bool = False
    """The text rules it out, as it does the cat in "all but the cat". It has no box, though it may be in the photo."""
    unchecked: tuple[str, ...] = ()
    """The words about it that were not checked against the photo."""
    _is_older: bool = field(default=False, repr=False, compare=False)
    """It was stored without those two, and is written without: an empty `unchecked` would say that all was checked."""

    @property
    def mask(self) -> np.ndarray | None:
        """(height, width) bool: all of its instances' masks together. None if it is absent, or they have none."""
        masks = [one.compact_mask for one in self.instances if one.compact_mask]
        return united(masks).array() if masks else None

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "text": self.text,
            "span": list(self.span),
            "type": self.type,
            "presence": self.presence,
            "score": self.score,
            "box": list(self.box) if self.box else None,
            "instances": [instance.to_dict() for instance in self.instances],
        }
        if not self._is_older:
            fields |= {"excluded": self.excluded, "unchecked": list(self.unchecked)}
        if self.candidates is not None:
            fields["candidates"] = [candidate.to_dict() for candidate in self.candidates]
        if self.class_id is not None:
            fields["class_id"] = self.class_id
        return fields


@dataclass(frozen=True)
class Grounding:
    model: str
    width: int
    height: int
    caption: str
    main: int | None
    """The index of the phrase that the caption is about. None when there are no phrases."""
    phrases: tuple[Phrase, ...]
    relations: tuple[Relation, ...]
    _photo: Photo | None = field(default=None, repr=False, compare=False)
    match: float | None = field(default=None, kw_only=True)
    """The probability that the whole text is true of the photo. None from `detect`, and without phrases."""
    detector: str | None = field(default=None, kw_only=True)
    """The name of the detector that the model was loaded with, if any."""

    def to_dict(self) -> dict[str, Any]:
        """`match` and the relations' scores are left out if all are None, as in a result that was stored without."""
        relations = [asdict(relation) for relation in self.relations]
        is_checked = self.match is not None or any(link.score is not None for link in self.relations)
        for fields in () if is_checked else relations:
            del fields["score"]
        return {
            "format_version": FORMAT_VERSION,
            "model": self.model,
            **({"detector": self.detector} if self.detector else {}),
            "width": self.width,
            "height": self.height,
            "caption": self.caption,
            "main": self.main,
            "phrases": [phrase.to_dict() for phrase in self.phrases],
            "relations": relations,
        } | ({"match": self.match} if is_checked else {})

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Grounding":
        """The inverse of `to_dict`. What a person who writes or corrects a result may leave out is filled in."""
        with reading("the result"):
            return read_result(msgspec.to_builtins(dict(fields), enc_hook=lambda array: array.tolist()))

    def draw(self) -> Image.Image:
        """The photo with its boxes, masks and relations, above the caption in matching colours."""
        from phrasebox.drawing.picture import draw_grounding

        return draw_grounding(self, photo_of(self))

    def cutouts(self) -> list[Image.Image]:
        """An RGBA image of each instance in turn, cut along its mask from the photo at full size."""
        from phrasebox.drawing.edited import cut_outs

        return list(cut_outs(photo_of(self).decode(), instances_in(self)))

    def blur(self) -> Image.Image:
        """The upright photo at full size, with each box and a margin covered. Find them with `high_recall=True`."""
        from phrasebox.drawing.edited import blur_results

        return blur_results(photo_of(self), [self])

    def to_supervision(self) -> Any:
        """The instances as `supervision.Detections`. `class_id` is the class's, or else the phrase's index."""
        try:
            from supervision import Detections
        except ImportError:
            raise SetupError("to_supervision needs supervision: run pip install supervision") from None
        rows = [(index, phrase, one) for index, phrase in enumerate(self.phrases) for one in phrase.instances]
        masks = [one.compact_mask for _, _, one in rows]
        track_ids = [one.track_id for _, _, one in rows]
        return Detections(
            xyxy=np.array([one.box for _, _, one in rows]).reshape(-1, 4),
            mask=stacked(masks, (self.width, self.height)) if any(masks) else None,
            confidence=np.array([one.score for _, _, one in rows]),
            class_id=np.array(
                [index if phrase.class_id is None else phrase.class_id for index, phrase, _ in rows], dtype=int
            ),
            tracker_id=None if None in track_ids else np.array(track_ids, dtype=int),
            data={"class_name": np.array([phrase.text for _, phrase, _ in rows], dtype=str)},
        )

    def _repr_png_(self) -> bytes:
        """A notebook shows the picture."""
        buffer = io.BytesIO()
        self.draw().save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()


def photo_of(result: Grounding) -> Photo:
    if (photo := result._photo) is None:  # noqa: SLF001 (every method of Grounding is public)
        raise PhraseboxError("this result has no photo to draw on")
    return photo


def instances_in(result: Grounding) -> list[ScoredBox]:
    return [one for phrase in result.phrases for one in phrase.instances]


def with_instances(result: Grounding, change: Callable[[ScoredBox], ScoredBox]) -> Grounding:
    phrases = (replace(phrase, instances=tuple(map(change, phrase.instances))) for phrase in result.phrases)
    return replace(result, phrases=tuple(phrases))


class _StoredBox(msgspec.Struct):
    box: Box
    score: float | None = None
    mask: dict[str, Any] | None = None
    track_id: int | None = None

    def checked(self) -> ScoredBox:
        mask = None if self.mask is None else Mask.from_dict(self.mask)
        return ScoredBox(checked_box(self.box), checked_score(self.score), compact_mask=mask, track_id=self.track_id)


class _StoredPhrase(msgspec.Struct):
    span: Any
    box: Box | None
    text: str | None = None
    type: str | None = None
    presence: float | None = None
    score: float | None = None
    instances: list[_StoredBox] | None = None
    candidates: list[_StoredBox] | None = None
    class_id: int | None = None
    excluded: bool = False
    unchecked: tuple[str, ...] | None = None

    def checked(self, caption: str) -> Phrase:
        (span,) = checked_spans(caption, [self.span])
        if self.text not in (None, text := caption[slice(*span)]):
            raise PhraseboxError(f"span {list(span)} holds {text!r}, not {self.text!r}")
        box, score = self.box and checked_box(self.box), checked_score(self.score)
        stored = [] if not box else [_StoredBox(box, score)] if self.instances is None else self.instances
        instances = tuple(one.checked() for one in stored)
        candidates = None if self.candidates is None else tuple(one.checked() for one in self.candidates)
        presence = checked_score(self.presence, default=bool(box))
        rest = (
            self.class_id,
            self.excluded and not box,
            self.unchecked or (),
            self.unchecked is None and not self.excluded,
        )
        return Phrase(text, span, self.type or "", presence, score, box, instances, candidates, *rest)


class _StoredResult(msgspec.Struct):
    caption: str
    phrases: list[_StoredPhrase]
    relations: tuple[Relation, ...] | None = None
    match: float | None = None
    detector: str | None = None


def read_result(fields: Mapping[str, Any]) -> Grounding:
    """`Grounding.from_dict` for a file's reader, which names the place of a fault itself, with `files.reading`."""
    check_version(fields.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    stored = msgspec.convert(fields, _StoredResult, strict=False)  # A script may have written "0.5", or 1.0 for 1.
    phrases, relations = tuple(phrase.checked(stored.caption) for phrase in stored.phrases), stored.relations or ()
    for score in (stored.match, *(link.score for link in relations)):
        checked_score(score)
    main = fields.get("main", 0 if phrases else None)
    indices = [("a relation's end", end) for link in relations for end in (link.subject, link.object)]
    for what, index in indices if main is None else [("main", main), *indices]:
        if index not in range(len(phrases)):
            raise PhraseboxError(f"{what} is {index!r}, which is not the index of a phrase")
    size = checked_frame(fields["width"], fields["height"])
    for mask in (one.compact_mask for phrase in phrases for one in phrase.instances):
        if mask and mask.size != size:
            raise PhraseboxError(f"a mask is {mask.width}×{mask.height}, and the photo {size[0]}×{size[1]}")
    model, main = str(fields.get("model", "")), main and int(main)
    return Grounding(
        model, *size, stored.caption, main, phrases, relations, match=stored.match, detector=stored.detector
    )


def checked_spans(caption: str, spans: Iterable[Sequence[int]]) -> list[Span]:
    try:
        pairs = [(operator.index(start), operator.index(end)) for start, end in spans]
    except (TypeError, ValueError):
        raise PhraseboxError("spans are pairs of whole numbers, such as [(0, 6), (30, 35)]") from None
    for start, end in pairs:
        if not 0 <= start < end <= len(caption):
            raise PhraseboxError(f"span ({start}, {end}) is not a part of the caption's {len(caption)} characters")
    return pairs
