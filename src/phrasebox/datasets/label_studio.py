"""Label Studio: tasks with predictions and their labelling configuration go in, and its JSON export comes back."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import numpy as np

from phrasebox.datasets.example import Dataset, Example, Target, Thing, checked_box, checked_frame, detection_example
from phrasebox.datasets.labels import Labels, Record, beside, json_array
from phrasebox.datasets.photos import PhotoFolder, is_photo_name
from phrasebox.datasets.results import scored_boxes
from phrasebox.errors import PhraseboxError
from phrasebox.files import reading, write_lines
from phrasebox.language.checks import checked_spans, checked_text
from phrasebox.progress import log
from phrasebox.values.boxes import Box
from phrasebox.values.classes import checked_classes
from phrasebox.values.grounding import Grounding

_LOCAL_FILES = "/data/local-files/?d="
_RECTANGLE = "rectanglelabels"


def read(path: Path, tasks: list[Any], split: str, photos: Path | None) -> Dataset:
    with reading(path):
        folder = PhotoFolder.of_file(
            path, photos, *(Path(task["data"]["photos"]) for task in tasks[:1] if "photos" in task["data"])
        )
        source = "annotations" if any(task.get("annotations") for task in tasks) else "predictions"
        reviews = [[own for own in task.get(source) or () if not own.get("was_cancelled")] for task in tasks]
        is_detection = not any("phrases" in task["data"] for task in tasks)
        # A class whose every prediction was deleted is still a class.
        every = [own for task in tasks for key in ("annotations", "predictions") for own in task.get(key) or ()]
        names = sorted({name for own in every if isinstance(own, dict) for name, _ in _rectangles(own)})
        if is_detection and not names:
            raise PhraseboxError("no task has a labelled rectangle")
        classes = {kind.name: kind for kind in checked_classes(names)} if is_detection else {}
    if source == "predictions":
        log.warning(f"{path}: no task has been annotated, so the predictions stand in for the truth")
    elif not all(reviews):
        log.info(f"{path}: {reviews.count([]):,} tasks are not reviewed, and are left out")
    examples = []
    for number, (task, own) in enumerate(zip(tasks, reviews, strict=True), start=1):
        with reading(f"{path}, task {number}"):
            if own:
                name, frame = _photo_name(task["data"]), _frame(task["data"], own[-1])
                photo = folder.find(name) or folder.find(re.sub(r"^.*/[0-9a-f]{8}-", "", name))  # An upload's prefix.
                boxes = [(label, _box(rectangle, frame)) for label, rectangle in _rectangles(own[-1])]
                if is_detection:
                    examples.append(
                        detection_example(name, photo, frame, (Thing(classes[label], box) for label, box in boxes))
                    )
                else:
                    caption = checked_text(task["data"]["caption"], "caption")
                    examples.append(Example(name, photo, frame, caption, _targets(task["data"], boxes)))
    return Dataset(path.name, split, tuple(examples), folder.path, tuple(classes.values()))


def _rectangles(review: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for region in review["result"]:
        value = region.get("value", {})
        if other := value.keys() & {"polygonlabels", "brushlabels", "ellipselabels"}:
            raise PhraseboxError(f"it has {other.pop()}, and only rectangles are read")
        if "width" in value:
            yield from ((label, value) for label in value.get(_RECTANGLE) or value.get("labels", ()))


def _photo_name(data: dict[str, Any]) -> str:
    if "file_name" in data:
        return checked_text(data["file_name"], "file_name")
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str) and is_photo_name(
            name := unquote(value.replace(_LOCAL_FILES, "/").partition("?")[0])
        ):
            return name
    raise PhraseboxError("its data names no photo")


def _frame(data: dict[str, Any], review: dict[str, Any]) -> tuple[int, int]:
    """Boxes are in percent, so where no size is given any will do."""
    sized: dict[str, Any] = next((region for region in review["result"] if "original_width" in region), {})
    return checked_frame(*(data.get(side) or sized.get(f"original_{side}", 100) for side in ("width", "height")))


def _box(value: dict[str, Any], frame: tuple[int, int]) -> Box:
    """A rectangle turns about its top left corner. The box is the upright one around it."""
    percents = np.array([float(value[key]) for key in ("x", "y", "width", "height")])
    if not (np.abs(percents) < 1000).all():
        raise PhraseboxError(f"{percents.tolist()} is not a rectangle in percent")
    corner, sides = percents.reshape(2, 2) * frame / 100
    angle = math.radians(float(value.get("rotation") or 0))
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    corners = corner + (sides * [[0, 0], [1, 0], [0, 1], [1, 1]]) @ turn
    return checked_box([*corners.min(axis=0), *corners.max(axis=0)])


def _targets(data: dict[str, Any], boxes: Iterable[tuple[str, Box]]) -> tuple[Target, ...]:
    by_label = defaultdict(list)
    for label, box in boxes:
        by_label[label].append(box)
    labels = [phrase["value"] for phrase in data["phrases"]]
    if unknown := by_label.keys() - set(labels):
        raise PhraseboxError(f"the label {unknown.pop()!r} is not a phrase of its caption")
    spans = checked_spans(data["caption"], data["spans"])
    return tuple(
        Target(span, (), tuple(by_label[label]), absent=not by_label[label])
        for label, span in zip(labels, spans, strict=True)
    )


def write(labels: Labels, out: Path) -> None:
    write_lines(beside(out, "xml"), [_configuration(labels), "\n"])
    write_lines(out, json_array(_task(record, labels) for record in labels.records()))


def _configuration(labels: Labels) -> str:
    view = ElementTree.Element("View")
    names: dict[str, None] = {}
    predicates: set[str] = set()
    for record in labels.records():
        names.update(dict.fromkeys(_label_names(record.result) if labels.is_detection else ()))
        predicates.update(link.predicate for link in record.result.relations)
    if not labels.is_detection:
        ElementTree.SubElement(view, "Text", name="caption", value="$caption")
    # A caption's phrases are its task's own labels.
    source = {} if labels.is_detection else {"value": "$phrases"}
    rectangles = ElementTree.SubElement(
        view, "RectangleLabels", source, name="label", toName="image", canRotate="false"
    )
    for name in names:
        ElementTree.SubElement(rectangles, "Label", value=name)
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoomControl="true")
    if predicates:
        relations = ElementTree.SubElement(view, "Relations")
        for predicate in sorted(predicates):
            ElementTree.SubElement(relations, "Relation", value=predicate)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def _label_names(result: Grounding) -> list[str]:
    """A phrase is numbered, since a caption may hold the same words twice."""
    texts = [
        " ".join("".join(filter(str.isprintable, word)) for word in phrase.text.split()) for phrase in result.phrases
    ]
    return [
        text if result.phrases[index].class_id is not None else f"{index + 1}. {text}"
        for index, text in enumerate(texts)
    ]


def _task(record: Record, labels: Labels) -> dict[str, Any]:
    result, root, names = record.result, labels.photos.path.resolve(), _label_names(record.result)
    regions = [
        {
            "id": f"p{index}i{number}",
            "type": _RECTANGLE,
            "from_name": "label",
            "to_name": "image",
            "original_width": result.width,
            "original_height": result.height,
            "image_rotation": 0,
            "score": one.score,
            "value": _percentages(one.box, result) | {"rotation": 0, _RECTANGLE: [names[index]]},
        }
        for index, phrase in enumerate(result.phrases)
        for number, one in enumerate(scored_boxes(phrase))
    ]
    links = [
        {
            "type": "relation",
            "from_id": f"p{link.subject}i0",
            "to_id": f"p{link.object}i0",
            "direction": "right",
            "labels": [link.predicate],
        }
        for link in result.relations
        if result.phrases[link.subject].box and result.phrases[link.object].box
    ]
    path = (labels.photos.find(record.image) or labels.photos.path / record.image).absolute()
    base = labels.photos.path.absolute()
    inside = path.relative_to(base).as_posix() if path.is_relative_to(base) else path.name
    prefix = f"{_LOCAL_FILES}{quote(root.name, errors='replace')}/" if labels.url_prefix is None else labels.url_prefix
    data = {
        "image": prefix + quote(inside, errors="replace"),
        "file_name": record.image,
        "photos": str(root),
        "width": result.width,
        "height": result.height,
    }
    if not labels.is_detection:
        data |= {
            "caption": result.caption,
            "phrases": [{"value": name} for name in names],
            "spans": [phrase.span for phrase in result.phrases],
        }
    return {"data": data, "predictions": [{"model_version": result.model, "result": regions + links}]}


def _percentages(box_xyxy: Box, result: Grounding) -> dict[str, float]:
    low, high = np.reshape(box_xyxy, (2, 2)) * 100 / (result.width, result.height)
    # Rounded down, so that a box at the photo's edge does not pass 100.
    return dict(
        zip(("x", "y", "width", "height"), (np.floor(np.append(low, high - low) * 1e5) / 1e5).tolist(), strict=True)
    )
