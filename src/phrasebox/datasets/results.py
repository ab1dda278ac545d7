"""Our own JSONL: on each line a result, and the `image` that it is of."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from phrasebox.datasets.edits import reconciled, without_stale_mask
from phrasebox.datasets.example import Dataset, Example, Target, Thing, detection_example, phrase_target
from phrasebox.datasets.frames import without_turned_photos
from phrasebox.datasets.labels import PHOTO_FIELDS, Labels, Record
from phrasebox.datasets.photos import FOLDER_FIELDS, PhotoFolder
from phrasebox.datasets.splits import split_in
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_text, read_json_lines, reading, write_lines
from phrasebox.progress import LeftOut, log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Phrase, ScoredBox, read_result, with_instances
from phrasebox.values.query import PHRASE_TYPES

_LINE_FIELDS = {
    *"image format_version model width height caption main phrases relations match".split(),
    *PHOTO_FIELDS,
    *FOLDER_FIELDS,
}
_PHRASE_FIELDS = set("text span type presence score box instances candidates class_id".split())
_INSTANCE_FIELDS = {"box", "score", "mask"}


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
        return record.to_dict() | {"image": image} | labels.photo_fields(record.image, record.image_digest)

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
            result, conflicts = reconciled(record.result, fields["phrases"])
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


def _target(phrase: Phrase) -> Target:
    types = (phrase.type,) if phrase.type in PHRASE_TYPES else ()
    return phrase_target(phrase.span, scored_boxes(phrase), types, absent=phrase.box is None)
