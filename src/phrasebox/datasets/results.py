"""Our own JSONL: on each line a result, which a person may have corrected, and the `image` that it is of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.datasets.example import Dataset, Example, Target, Thing, detection_example, phrase_target
from phrasebox.datasets.frames import without_turned_photos
from phrasebox.datasets.labels import PHOTO_FIELDS, Labels, Record
from phrasebox.datasets.photos import FOLDER_FIELDS, PhotoFolder
from phrasebox.datasets.splits import split_in
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_text, read_json_lines, reading, write_lines
from phrasebox.progress import LeftOut, log
from phrasebox.values.boxes import enclosing
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import (
    Grounding,
    Phrase,
    ScoredBox,
    as_instances,
    box_around,
    read_result,
    with_instances,
)
from phrasebox.values.query import PHRASE_TYPES

_LINE_FIELDS = {"image", "format_version", *Grounding.__dataclass_fields__, *PHOTO_FIELDS, *FOLDER_FIELDS}
_PHRASE_FIELDS = {*Phrase.__dataclass_fields__}
_INSTANCE_FIELDS = {"mask", *ScoredBox.__dataclass_fields__}
STALE_MASKS = "masks that no longer lie in their boxes"
_ROUNDING_PIXELS = 0.2
# Tools differ by a pixel in where a box ends, and people draw a little over it.
_MASK_SLACK_XYXY, _LEAST_INSIDE = np.array([-1, -1, 1, 1]), 0.9


def read(path: Path, split: str, folder: PhotoFolder) -> Dataset:
    examples, classes, left_out = [], {}, LeftOut()
    for record, own_split in read_labelled(path, left_out):
        result, photo = record.result, folder.find(record.image)
        frame = result.width, result.height
        categories = {one: ObjectClass(one.text, one.class_id) for one in result.phrases if one.class_id is not None}
        if categories:
            classes.update(dict.fromkeys(categories.values()))
            things = (Thing(category, one) for phrase, category in categories.items() for one in phrase.instances)
            example = detection_example(record.image, photo, frame, things)
        else:
            example = Example(record.image, photo, frame, result.caption, tuple(map(_target, result.phrases)))
        examples.append(replace(example, image_digest=record.image_digest, split=own_split))
    return without_turned_photos(Dataset(path.name, split, tuple(examples), folder.path, tuple(classes), left_out))


def write(labels: Labels, out: Path) -> None:
    """A run's photo keeps the name that its row gave it, which joins the two."""

    def line(record: Record) -> dict[str, Any]:
        image = labels.name_of(record.image) if labels.names_folder else record.image
        return replace(record, image=image).to_dict() | labels.photo_fields(record.image, record.image_digest)

    write_lines(out, labels.json_lines(map(line, labels.complete_records())))


def read_records(path: Path) -> Iterator[Record]:
    """The lines as a model's results."""
    return (record for record, _, _ in _read(path, warn=True))


def read_labelled(path: Path, left_out: LeftOut, warn: bool = True) -> Iterator[tuple[Record, str | None]]:
    """The lines as labels that a person may have corrected, each with its split."""
    for record, fields, place in _read(path, warn):
        left_out.add_fields("lines", fields, _LINE_FIELDS)
        for phrase in fields["phrases"]:
            left_out.add_fields("phrases", phrase, _PHRASE_FIELDS)
            for instance in phrase.get("instances") or ():
                left_out.add_fields("instances", instance, _INSTANCE_FIELDS)
        with reading(place):
            split = split_in(fields)
        result = with_instances(record.result, partial(without_stale_mask, image=record.image, left_out=left_out))
        yield replace(record, result=result), split


def _read(path: Path, warn: bool) -> Iterator[tuple[Record, dict[str, Any], str]]:
    """With `warn`, it tells at the end where an edit has left `box` and `instances` at odds."""
    sorts, conflict_count, first_conflict = set(), 0, ""
    for place, fields in read_json_lines(path):
        with reading(place):
            record = parse_record(fields)
            result, conflicts = _reconciled(record.result, fields["phrases"])
            sorts |= {phrase.class_id is None for phrase in result.phrases}
            if len(sorts) > 1:
                raise PhraseboxError("results for captions and for a class list are mixed")
        conflict_count += len(conflicts)
        first_conflict = first_conflict or (f"{place}: {conflicts[0]}" if conflicts else "")
        yield replace(record, result=result), fields, place
    if warn and conflict_count:
        log.warning(first_conflict + (f" ({conflict_count - 1:,} more phrases conflict)" if conflict_count > 1 else ""))


def parse_record(fields: dict[str, Any]) -> Record:
    return Record(checked_text(fields["image"], "image"), read_result(fields), _digest_in(fields))


def with_photo_fields(example: Example, fields: dict[str, Any]) -> Example:
    """The example with what `Labels.photo_fields` has written of its photo."""
    return replace(example, image_digest=_digest_in(fields), split=split_in(fields))


def _digest_in(fields: dict[str, Any]) -> str | None:
    return checked_text(fields.get("image_digest") or "", "image_digest") or None


def scored_boxes(phrase: Phrase) -> tuple[ScoredBox, ...]:
    """The boxes to export. A caption's phrase with one instance gives its `box`, which may be a larger group."""
    if phrase.box and len(phrase.instances) < 2 and phrase.class_id is None:
        mask = phrase.instances[0].compact_mask if phrase.instances else None
        return (ScoredBox(phrase.box, phrase.score, compact_mask=mask),)
    return phrase.instances


def is_absent(phrase: Phrase) -> bool:
    """An excluded phrase has no box either, but its thing may well be in the photo."""
    return not (phrase.box or phrase.excluded)


def _target(phrase: Phrase) -> Target:
    types = (phrase.type,) if phrase.type in PHRASE_TYPES else ()
    return phrase_target(phrase.span, scored_boxes(phrase), types, absent=is_absent(phrase))


def without_stale_mask(one: ScoredBox, image: str, left_out: LeftOut) -> ScoredBox:
    """A mask that sticks out of its box was left behind when the box was corrected. A looser box keeps its mask."""
    if one.compact_mask and one.compact_mask.share_inside((one.box + _MASK_SLACK_XYXY).tolist()) < _LEAST_INSIDE:
        left_out.add(STALE_MASKS, image)
        return replace(one, compact_mask=None)
    return one


def _reconciled(result: Grounding, written: Sequence[Mapping[str, Any]]) -> tuple[Grounding, list[str]]:
    """The result with each `box` and its `instances` in agreement, and the conflicts. `written` is from the file."""
    phrases, conflicts = [], []
    for phrase, fields in zip(result.phrases, written, strict=True):
        if phrase.box is None and fields.get("instances"):
            raise PhraseboxError(
                f"{phrase.text!r} has instances, but its box is null: give the box around them, or empty the list"
            )
        if _is_consistent(phrase):
            phrases.append(phrase)
            continue
        assert phrase.box is not None
        if phrase.class_id is None and len(phrase.instances) < 2:
            phrases.append(replace(phrase, instances=(ScoredBox(phrase.box, phrase.score),)))
            conflicts.append(f"the box of {phrase.text!r} conflicts with its instances, and the box counts")
        elif len(phrase.instances) == 1 and not _holds_instances(phrase):
            raise PhraseboxError(
                f"the box of {phrase.text!r} conflicts with its one instance: give both the same place"
            )
        else:
            phrases.append(replace(phrase, box=box_around(phrase.instances)))
            conflicts.append(f"the box of {phrase.text!r} conflicts with its instances, and the instances count")
    return replace(result, phrases=tuple(phrases)), conflicts


def _is_consistent(phrase: Phrase) -> bool:
    """As a model leaves it: `box` is the one around the instances, or for a caption's plural may be larger."""
    if phrase.box is None or not phrase.instances:
        return phrase.box is None
    around_xyxy = enclosing(as_instances(phrase.instances).boxes_xyxy)
    if np.abs(around_xyxy - phrase.box).max() <= _ROUNDING_PIXELS:
        return True
    # A single thing's instance has the phrase's own score.
    is_plural = len(phrase.instances) > 1 or phrase.instances[0].score != phrase.score
    return phrase.class_id is None and is_plural and _holds_instances(phrase)


def _holds_instances(phrase: Phrase) -> bool:
    margins = (as_instances(phrase.instances).boxes_xyxy - np.array(phrase.box)) * [1, 1, -1, -1]
    return bool((margins >= -_ROUNDING_PIXELS).all())
