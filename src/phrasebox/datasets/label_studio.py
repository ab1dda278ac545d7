"""Label Studio: tasks with predictions and their labelling configuration go in, and its JSON export comes back."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.example import Dataset, Example, Target, Thing, detection_example, phrase_target
from phrasebox.datasets.frames import UNKNOWN_FRAME, frame_of, header_of, is_turned, leave_out_changed
from phrasebox.datasets.labels import PHOTO_FIELDS, Labels, Record, beside, json_array
from phrasebox.datasets.photos import FOLDER_FIELDS, PhotoFolder, is_photo_name
from phrasebox.datasets.results import scored_boxes, with_photo_fields
from phrasebox.datasets.studio_regions import Tool, labelled_regions, regions_of, things_of, unread_region
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_text, reading, write_lines
from phrasebox.progress import LeftOut, log
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, ScoredBox, checked_spans

_LOCAL_FILES = "/data/local-files/?d="
# A project shows only the predictions of the version that it first saw, so every model goes under one.
_MODEL_VERSION = "phrasebox"
# A mask goes as a brush, since a polygon can have no holes or parts.
_TOOLS = (Tool("rectangle", "label", "image"), Tool("brush", "mask", "image"))
_DATA_FIELDS = {
    *"image file_name width height model classes caption phrases spans excluded".split(),
    *"id annotator annotation_id created_at updated_at lead_time".split(),  # JSON-MIN's bookkeeping
    *PHOTO_FIELDS,
    *FOLDER_FIELDS,
}


def tasks_of_json_min(entries: list[Any]) -> list[dict[str, Any]]:
    """The tasks of a JSON-MIN export, which has a flat object for each annotation. Empty for any other array."""
    tasks: dict[str, dict[str, Any]] = {}
    has_rectangle = False
    for number, entry in enumerate(entries):
        if not isinstance(entry, dict):
            return []
        values = [region for value in entry.values() for region in _regions_in(value)]
        has_rectangle |= bool(values)
        task = tasks.setdefault(
            repr(entry.get("id", number)), {"id": entry.get("id"), "data": entry, "annotations": []}
        )
        if values or entry.get("annotation_id") or entry.get("annotator"):
            task["annotations"].append({"result": [value | {"value": value} for value in values]})
    return list(tasks.values()) if has_rectangle else []


def _regions_in(value: Any) -> list[dict[str, Any]]:
    entries = value if isinstance(value, list) else []
    return [one for one in entries if isinstance(one, dict) and "original_width" in one]


def read(path: Path, tasks: list[Any], split: str, photos: Path | None) -> Dataset:
    left_out = LeftOut()
    with reading(path):
        # A project may hold the tasks of several imports, each with the folder of its own run.
        recorded = {_folder_key(task): task["data"] for task in tasks}
        folders = {key: PhotoFolder.of_file(path, photos, fields=data) for key, data in recorded.items()}
        source = "annotations" if any(task.get("annotations") for task in tasks) else "predictions"
        reviews = [[review for review in task.get(source) or () if not review.get("was_cancelled")] for task in tasks]
        is_detection = not any("phrases" in task["data"] for task in tasks)
        classes = _classes(path, tasks) if is_detection else None
    if source == "predictions":
        log.warning(f"{path}: no task has been annotated, so the predictions stand in for the truth")
    for number, of_task in enumerate(reviews, start=1):
        left_out.add("tasks that are not reviewed", f"task {number}", not of_task)
        left_out.add(f"{source} before a task's last", f"task {number}", len(of_task[:-1]))
    examples: dict[object, Example | None] = {}
    first_folder = folders[_folder_key(tasks[0])]
    for number, task, review in _in_order_of_import(tasks, reviews):
        with reading(f"{path}, task {number}"):
            data, folder = task["data"], folders[_folder_key(task)]
            photo = folder.find_upload(name := _photo_name(data))
            if folder.path != first_folder.path:
                name = first_folder.name_of(photo or folder.path / name)
            _count_data_fields(data, left_out)
            review = _without_scores(review, left_out) if source == "annotations" else review
            # A second round may bring a photo back, as a new task of the project.
            key = (name, is_detection or checked_text(data["caption"], "caption")) if "id" in task else number
            left_out.add("tasks that were reviewed again in a later one", name, key in examples)
            examples[key] = _example(name, photo, data, review, classes, left_out)
    kept = tuple(filter(None, examples.values()))
    return Dataset(path.name, split, kept, first_folder.path, tuple((classes or {}).values()), left_out)


def _example(
    name: str,
    photo: Path | None,
    data: dict[str, Any],
    review: dict[str, Any],
    classes: dict[str, ObjectClass] | None,
    left_out: LeftOut,
) -> Example | None:
    """None for a task that is left out. Boxes are in percent of the upright photo, so its own size serves best."""
    if unread := unread_region(review):
        left_out.add(f"tasks with {unread}", name)
        return None
    header, is_ours, stated = header_of(photo), "file_name" in data, _stated_frame(data, review)
    # A task of another tool's may state the stored size of a sideways photo.
    if header and is_turned(stated, header.upright_size) and (is_ours or header.orientation < 5):
        leave_out_changed([name], left_out)
        return None
    frame = header.upright_size if header else stated
    marks = things_of(review, frame, name, left_out, has_our_masks=is_ours)
    if classes is None:
        example = Example(name, photo, frame, checked_text(data["caption"], "caption"), _targets(data, marks))
    else:
        things = (Thing(classes[class_name(label)], one) for label, one in marks)
        example = detection_example(name, photo, frame, things)
    return with_photo_fields(example, data)


def _folder_key(task: dict[str, Any]) -> tuple[object, ...]:
    return tuple(map(task["data"].get, FOLDER_FIELDS))


def _count_data_fields(data: dict[str, Any], left_out: LeftOut) -> None:
    """In JSON-MIN the lists of regions lie among them."""
    others = {
        name: value
        for name, value in data.items()
        if not _regions_in(value) and not (isinstance(value, str) and is_photo_name(value.partition("?")[0]))
    }
    left_out.add_fields("tasks' data", others, _DATA_FIELDS)


def _without_scores(review: dict[str, Any], left_out: LeftOut) -> dict[str, Any]:
    """A prediction keeps its score when it is submitted, but is then a person's box."""
    scored = sum(region.get("score") not in (None, 1) and not region.get("parentID") for region in review["result"])
    left_out.add("scores of predictions that a person has reviewed", count=scored)
    return review | {"result": [region | {"score": None} for region in review["result"]]}


def _in_order_of_import(tasks: list[Any], reviews: list[list[Any]]) -> list[tuple[int, Any, Any]]:
    """For each reviewed task: its number in the file, the task, and its last review."""
    pairs = enumerate(zip(tasks, reviews, strict=True), start=1)
    entries = [(number, task, of_task[-1]) for number, (task, of_task) in pairs if of_task]
    return sorted(entries, key=lambda entry: entry[1]["id"] if isinstance(entry[1].get("id"), int) else entry[0])


def _classes(path: Path, tasks: list[Any]) -> dict[str, ObjectClass]:
    """By label. A class whose every box was deleted in review is still a class."""
    ids = {
        class_name(_label_text(category["name"])): int(category["id"])
        for task in tasks
        for category in task["data"].get("classes") or ()
    }
    results = [result for task in tasks for key in ("annotations", "predictions") for result in task.get(key) or ()]
    if not ids and not all(isinstance(result, dict) for result in results):
        log.warning(f"{path}: it holds no list of classes, so one whose boxes were all deleted in review is unknown")
    labels = {
        class_name(label) for result in results if isinstance(result, dict) for label, _ in labelled_regions(result)
    }
    if not ids and not labels:
        raise PhraseboxError("no task has a labelled rectangle, polygon or brush")
    if len(set(ids.values())) < len(ids):  # Imports with different class lists.
        ids = {label: number for number, label in enumerate(ids)}
    ids |= {
        label: number for number, label in enumerate(sorted(labels - ids.keys()), max(ids.values(), default=-1) + 1)
    }
    return {label: ObjectClass(label, number) for label, number in ids.items()}


def _photo_name(data: dict[str, Any]) -> str:
    if "file_name" in data:
        return checked_text(data["file_name"], "file_name")
    for value in (data.get("image"), *data.values()):
        name = unquote(value.replace(_LOCAL_FILES, "/").partition("?")[0]) if isinstance(value, str) else ""
        if is_photo_name(name):
            return name
    raise PhraseboxError("its data names no photo")


def _stated_frame(data: dict[str, Any], review: dict[str, Any]) -> tuple[int, int]:
    sized: dict[str, Any] = next((region for region in review["result"] if "original_width" in region), {})
    width, height = (data.get(side) or sized.get(f"original_{side}") for side in ("width", "height"))
    return frame_of(width, height, None) if width and height else UNKNOWN_FRAME


def _targets(data: dict[str, Any], marks: Iterable[tuple[str, ScoredBox]]) -> tuple[Target, ...]:
    by_label = defaultdict(list)
    for label, one in marks:
        by_label[label].append(one)
    labels = [phrase["value"] for phrase in data["phrases"]]
    if unknown := by_label.keys() - set(labels):
        raise PhraseboxError(f"the label {unknown.pop()!r} is not a phrase of its caption")
    spans, excluded = checked_spans(data["caption"], data["spans"]), data.get("excluded") or ()
    return tuple(
        phrase_target(span, by_label[label], absent=not by_label[label] and label not in excluded)
        for label, span in zip(labels, spans, strict=True)
    )


def write(labels: Labels, out: Path) -> None:
    write_lines(beside(out, "xml"), [_configuration(labels), "\n"])
    write_lines(out, json_array(_task(record, labels) for record in labels.complete_records()))
    if labels.url_prefix is None:
        root = labels.root
        log.info(f"For Label Studio, LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT is {root.parent}, and the storage {root}")


def _configuration(labels: Labels) -> str:
    view = ElementTree.Element("View")
    names = dict.fromkeys(_label_text(category.name) for category in labels.classes)
    predicates: set[str] = set()
    for record in labels.records():
        names.update(dict.fromkeys(_label_names(record.result) if labels.is_detection else ()))
        predicates.update(link.predicate for link in record.result.relations)
    if not labels.is_detection:
        ElementTree.SubElement(view, "Text", name="caption", value="$caption")
    # A caption's phrases are its task's own labels.
    source = {} if labels.is_detection else {"value": "$phrases"}
    tools = [ElementTree.SubElement(view, "RectangleLabels", source, name="label", toName="image", canRotate="false")]
    if labels.has_masks:
        tools.append(ElementTree.SubElement(view, "BrushLabels", source, name="mask", toName="image"))
    for tool, name in itertools.product(tools, names):
        ElementTree.SubElement(tool, "Label", value=name)
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoomControl="true")
    if predicates:
        relations = ElementTree.SubElement(view, "Relations")
        for predicate in sorted(predicates):
            ElementTree.SubElement(relations, "Relation", value=predicate)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def _label_names(result: Grounding) -> list[str]:
    """A phrase is numbered, since a caption may hold the same words twice."""
    return [
        _label_text(phrase.text if phrase.class_id is not None else f"{number}. {phrase.text}")
        for number, phrase in enumerate(result.phrases, start=1)
    ]


def _label_text(text: str) -> str:
    return " ".join("".join(filter(str.isprintable, word)) for word in text.split())


def _task(record: Record, labels: Labels) -> dict[str, Any]:
    result, root, names = record.result, labels.root, _label_names(record.result)
    size = result.width, result.height
    regions = [
        region
        for index, phrase in enumerate(result.phrases)
        for number, one in enumerate(scored_boxes(phrase))
        for region in regions_of(one, f"p{index}i{number}", dict.fromkeys(_TOOLS, names[index]), size)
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
    found = labels.photos.find(record.image) or labels.photos.path / record.image
    path = labels.photos.path.resolve() / labels.photos.name_of(found)
    inside = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    prefix = f"{_LOCAL_FILES}{quote(root.name, errors='replace')}/" if labels.url_prefix is None else labels.url_prefix
    data: dict[str, Any] = {
        "image": prefix + quote(inside, errors="replace"),
        "file_name": labels.name_of(record.image),
        **labels.folder_fields,
        **labels.photo_fields(record.image, record.image_digest),
        "width": result.width,
        "height": result.height,
        "model": result.model,
    }
    if labels.is_detection:
        # An export gives only the ids of predictions, so a class that loses all its boxes is known from here alone.
        data["classes"] = [{"id": phrase.class_id, "name": phrase.text} for phrase in result.phrases]
    else:
        data |= {
            "caption": result.caption,
            "phrases": [{"value": name} for name in names],
            "spans": [phrase.span for phrase in result.phrases],
        }
        if excluded := [name for name, phrase in zip(names, result.phrases, strict=True) if phrase.excluded]:
            data["excluded"] = excluded
    return {"data": data, "predictions": [{"model_version": _MODEL_VERSION, "result": regions + links}]}
