"""Our own JSONL: on each line a result, and the `image` that it is of."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from phrasebox.datasets.example import Dataset, Example, Target, Thing, checked_box, checked_frame, detection_example
from phrasebox.datasets.labels import Labels, Record
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json_lines, reading, write_lines
from phrasebox.language.checks import checked_spans, checked_text
from phrasebox.values.classes import ObjectClass, checked_classes
from phrasebox.values.grounding import FORMAT_VERSION, Grounding, Phrase, ScoredBox
from phrasebox.values.phrase_graph import PHRASE_TYPES, Relation


def read(path: Path, split: str, photos: Path | None) -> Dataset:
    folder = PhotoFolder.of_file(path, photos)
    examples, classes = [], {}
    for record in read_records(path):
        result, photo = record.result, folder.find(record.image)
        frame = result.width, result.height
        kinds = {own: ObjectClass(own.text, own.class_id) for own in result.phrases if own.class_id is not None}
        if kinds:
            classes.update(dict.fromkeys(kinds.values()))
            things = [Thing(kind, one.box) for phrase, kind in kinds.items() for one in phrase.instances]
            examples.append(detection_example(record.image, photo, frame, things))
        else:
            examples.append(Example(record.image, photo, frame, result.caption, tuple(map(_target, result.phrases))))
    with reading(path):
        return Dataset(path.name, split, tuple(examples), folder.path, checked_classes(classes) if classes else ())


def write(labels: Labels, out: Path) -> None:
    write_lines(out, (json.dumps(record.to_dict()) + "\n" for record in labels.records()))


def read_records(path: Path) -> Iterator[Record]:
    kinds = set()
    for place, fields in read_json_lines(path):
        with reading(place):
            record = parse_record(fields)
            kinds |= {phrase.class_id is None for phrase in record.result.phrases}
            if len(kinds) > 1:
                raise PhraseboxError("results for captions and for a class list are mixed")
        yield record


def parse_record(fields: dict[str, Any]) -> Record:
    """What a person who writes or corrects a line may leave out is filled in."""
    if fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise PhraseboxError(f"format version {fields['format_version']!r} needs a newer phrasebox")
    caption = checked_text(fields["caption"], "caption")
    phrases = tuple(_phrase(own, caption) for own in fields["phrases"])
    relations = tuple(
        Relation(int(link["subject"]), str(link["predicate"]), int(link["object"]))
        for link in fields.get("relations") or ()
    )
    main = fields.get("main", 0 if phrases else None)
    ends = [end for link in relations for end in (link.subject, link.object)] + [main] * (main is not None)
    if any(end not in range(len(phrases)) for end in ends):
        raise PhraseboxError("main or a relation's end is not the index of a phrase")
    width, height = checked_frame(fields["width"], fields["height"])
    result = Grounding(str(fields.get("model", "")), width, height, caption, main, phrases, relations)
    return Record(checked_text(fields["image"], "image"), result)


def scored_boxes(phrase: Phrase) -> tuple[ScoredBox, ...]:
    """What stands for the phrase in a data set. One instance alone may be just a part of a group."""
    if phrase.box and len(phrase.instances) < 2 and phrase.class_id is None:
        return (ScoredBox(phrase.box, phrase.score),)
    return phrase.instances


def _phrase(fields: dict[str, Any], caption: str) -> Phrase:
    (span,) = checked_spans(caption, [fields["span"]])
    if fields.get("text", caption[slice(*span)]) != caption[slice(*span)]:
        raise PhraseboxError(f"span {list(span)} holds {caption[slice(*span)]!r}, not {fields['text']!r}")
    box = None if fields["box"] is None else checked_box(fields["box"])
    presence, score = _score(fields.get("presence", box is not None)), _score(fields.get("score", 1))
    instances = tuple(map(_scored, fields.get("instances", [{"box": box, "score": score}]))) if box else ()
    return Phrase(
        text=caption[slice(*span)],
        span=span,
        type=str(fields.get("type", "")),
        presence=presence,
        score=score,
        box=box,
        instances=instances,
        candidates=tuple(map(_scored, fields["candidates"])) if "candidates" in fields else None,
        class_id=int(fields["class_id"]) if "class_id" in fields else None,
    )


def _scored(fields: dict[str, Any]) -> ScoredBox:
    return ScoredBox(checked_box(fields["box"]), _score(fields.get("score", 1)))


def _score(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise PhraseboxError(f"{value!r} is not a score")
    return number


def _target(phrase: Phrase) -> Target:
    types = (phrase.type,) if phrase.type in PHRASE_TYPES else ()
    return Target(phrase.span, types, tuple(one.box for one in scored_boxes(phrase)), absent=phrase.box is None)
