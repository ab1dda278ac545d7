"""ODVG JSONL, of Open-GroundingDino and MMDetection: grounding records or detection records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.example import Dataset, Example, Thing, detection_example, phrase_target
from phrasebox.datasets.frames import frame_of, made_upright
from phrasebox.datasets.labels import PHOTO_FIELDS, Labels, beside, names_in_id_order
from phrasebox.datasets.mdetr import phrase_spans
from phrasebox.datasets.photos import FOLDER_FIELDS, PhotoFolder
from phrasebox.datasets.results import scored_boxes, with_photo_fields
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_score, checked_text, read_json, read_json_lines, reading, write_json, write_lines
from phrasebox.progress import LeftOut, counted, log
from phrasebox.values.boxes import checked_box
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox
from phrasebox.values.query import Span

_LABEL_MAP = "label_map.json"
_RECORD_FIELDS = ("filename", "width", "height", *PHOTO_FIELDS, *FOLDER_FIELDS)


def read(path: Path, split: str, folder: PhotoFolder) -> Dataset:
    examples, tasks, left_out = [], set(), LeftOut()
    classes: dict[int | None, ObjectClass] = {}
    if (label_map := beside(path, _LABEL_MAP)).is_file():
        names = read_json(label_map)
        with reading(label_map):
            classes = {int(label): ObjectClass(class_name(name), int(label)) for label, name in names.items()}
    for place, record in read_json_lines(path):
        with reading(place):
            name = checked_text(record["filename"], "filename")
            photo = folder.find(name)
            frame = frame_of(record.get("width"), record.get("height"), photo)
            tasks.add(task := "detection" if "detection" in record else "grounding")
            if len(tasks) > 1:
                raise PhraseboxError("grounding and detection records are mixed")
            left_out.add_fields("records", record, {*_RECORD_FIELDS, task})
            if task == "detection":
                left_out.add_fields(task, record[task], ("instances",))
                things = [_thing(marked, left_out) for marked in record[task]["instances"]]
                for named in (thing.category for thing in things):
                    if (known := classes.setdefault(named.id, named)) != named:
                        raise PhraseboxError(f"the label {named.id} is {named.name!r} here, and {known.name!r} before")
                examples.append(with_photo_fields(detection_example(name, photo, frame, things), record))
            else:
                left_out.add_fields(task, record[task], ("caption", "regions"))
                blank = Example(name, photo, frame, checked_text(record[task]["caption"], "caption"), ())
                examples += _grounded(with_photo_fields(blank, record), record[task]["regions"], left_out)
    if "detection" in tasks and not classes:
        raise PhraseboxError(f"{path}: no record has an instance, and {label_map.name} is not beside it")
    listed = tuple(classes.values()) if "detection" in tasks else ()
    return made_upright(Dataset(path.name, split, tuple(examples), folder.path, listed, left_out))


def _thing(marked: dict[str, Any], left_out: LeftOut) -> Thing:
    left_out.add_fields("instances", marked, ("bbox", "label", "category", "score"))
    category = ObjectClass(class_name(marked["category"]), int(marked["label"]))
    return Thing(category, ScoredBox(checked_box(marked["bbox"]), checked_score(marked.get("score"))))


def _grounded(blank: Example, regions: list[dict[str, Any]], left_out: LeftOut) -> Iterator[Example]:
    placed: dict[Span, list[ScoredBox]] = defaultdict(list)
    unplaced: dict[str, list[ScoredBox]] = defaultdict(list)
    for region in regions:
        left_out.add_fields("regions", region, ("bbox", "phrase", "tokens_positive", "score"))
        boxes = [
            ScoredBox(checked_box(box), checked_score(region.get("score")))
            for box in (region["bbox"] if isinstance(region["bbox"][0], list) else [region["bbox"]])
        ]
        for span in phrase_spans(blank.caption, region.get("tokens_positive") or ()):
            placed[span] += boxes
        if not region.get("tokens_positive"):
            phrases = region["phrase"] if isinstance(region["phrase"], list) else [region["phrase"]]
            texts = [text for text in phrases if checked_text(text, "phrase").strip()]
            left_out.add("boxes of no phrase", blank.photo_id, 0 if texts else len(boxes))
            for text in texts:
                unplaced[text] += boxes
    # The longest first, so that "truck" is not found inside "fire truck".
    for text in sorted(unplaced, key=len, reverse=True):
        matches = re.finditer(rf"(?<!\w){re.escape(text)}(?!\w)", blank.caption, re.IGNORECASE)
        free = [
            match.span()
            for match in matches
            if not any(start < match.end() and match.start() < end for start, end in placed)
        ]
        if len(free) == 1:
            placed[free[0]] = unplaced[text]
        else:  # Its place in the caption is unknown, so it stands alone.
            yield replace(blank, caption=text, targets=(phrase_target((0, len(text)), unplaced[text]),))
    yield replace(blank, targets=tuple(phrase_target(span, boxes) for span, boxes in sorted(placed.items())))


def write(labels: Labels, out: Path) -> None:
    records = _detection_records(labels, out) if labels.is_detection else _grounding_records(labels)
    write_lines(out, labels.json_lines(records))


def _detection_records(labels: Labels, out: Path) -> Iterator[dict[str, Any]]:
    classes, photos = labels.by_photo()
    # Its trainers need labels that count from 0 without gaps.
    numbers = {name: number for number, name in enumerate(names_in_id_order(classes))}
    write_json(beside(out, _LABEL_MAP), {number: name for name, number in numbers.items()})
    for image, photo in photos.items():
        instances = [_place(one) | {"label": numbers[name], "category": name} for name, one in photo.instances]
        about = {"filename": labels.name_of(image), "height": photo.height, "width": photo.width}
        yield about | {"detection": {"instances": instances}} | labels.photo_fields(image, photo.image_digest)


def _place(one: ScoredBox) -> dict[str, Any]:
    return {"bbox": one.box} | ({} if one.score == 1 else {"score": one.score})


def _grounding_records(labels: Labels) -> Iterator[dict[str, Any]]:
    empty_count = 0
    for record in labels.records():
        result = record.result
        regions = [
            _place(one) | {"phrase": phrase.text, "tokens_positive": [phrase.span]}
            for phrase in result.phrases
            for one in scored_boxes(phrase)
        ]
        grounding = {"caption": result.caption, "regions": regions}
        about = {"filename": labels.name_of(record.image), "height": result.height, "width": result.width}
        yield about | {"grounding": grounding} | labels.photo_fields(record.image, record.image_digest)
        empty_count += not regions
    if empty_count:
        log.warning(
            f"{counted(empty_count, 'record has', 'records have')} no box, and Open-GroundingDino stops at empty "
            "regions: for it, drop the lines that hold '\"regions\": []'"
        )
