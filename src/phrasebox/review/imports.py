"""Start a project from boxes that exist. A model's become suggestions, and all others are kept as a person's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple, cast

from phrasebox.datasets import darknet
from phrasebox.datasets.class_names import with_stand_ins
from phrasebox.datasets.formats import is_dataset
from phrasebox.datasets.frames import leave_out_changed
from phrasebox.datasets.labels import Detected
from phrasebox.datasets.photos import RUN_SETTINGS_FILE, run_folder
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_stored, reading
from phrasebox.labelling.convert import opened_labels
from phrasebox.labelling.journal import FORMAT_VERSION, RunFile
from phrasebox.progress import LeftOut, counted, log, progress
from phrasebox.review.classes import GivenClasses
from phrasebox.review.database import Database
from phrasebox.review.origins import MODEL, Origins
from phrasebox.review.photos import Photos
from phrasebox.review.records import ClassBox, Decisions, KeptBox, Origin, Suggestion, inside
from phrasebox.values.classes import ObjectClass
from phrasebox.values.photo import Photo, open_photo

_ROLES = ("examples", "counter_examples")


class ImportedPhoto(NamedTuple):
    size: tuple[int, int]
    decisions: Decisions
    suggestions: list[Suggestion]
    came_with: Literal["labels", "suggestions"] | None
    """With "labels", people have boxed all that there is on it. With None, nobody has looked at it."""
    split: str | None


@dataclass(frozen=True)
class Imported:
    folder: Path
    by_name: dict[str, ImportedPhoto | None]
    """The photos that are there, by their paths in `folder`. None for one that was replaced after its boxes."""
    classes: Sequence[ObjectClass]


def read_boxes(source: Path, photos: Path | None) -> Imported:
    with opened_labels(source, None, photos, needs_photos=True) as labels:
        classes, detected = labels.by_photo()
        names_model = any(record.result.model for record in labels.records())
        is_by_people, is_run = not (names_model or labels.has_scores), names_model and run_folder(source).is_dir()
        changed = list(labels.changed)
    paths, left_out = {image: labels.photos.find(image) for image in (*detected, *changed)}, LeftOut()
    if missing := [image for image, path in paths.items() if not path]:
        if len(missing) == len(paths):
            count = counted(len(missing), "photo is", "photos are")
            raise PhraseboxError(f"{count} not in {labels.photos.path}, such as {missing[0]}; --photos names a folder")
        left_out.add(f"photos that are not in {labels.photos.path}", missing[0], len(missing))
    origins, class_ids = Origins(source), {category.name: category.id or 0 for category in classes}
    splits = labels.splits if len(set(labels.splits.values())) > 1 else {}

    def imported(image: str, photo: Detected) -> ImportedPhoto:
        known = origins.of_photo(image, ((name, one.box) for name, one in photo.instances))
        size, kept, suggestions = (photo.width, photo.height), [], []
        for name, one in photo.instances:
            left_out.add("masks, as the page edits only boxes", image, bool(one.compact_mask))
            stated = known and known.origin_of(name, one.box)
            origin, score = stated[1:3] if stated else (MODEL if is_run or one.score < 1 else "imported", one.score)
            if not (box_xyxy := inside(one.box, *size)):
                left_out.add("boxes of no area, or outside their photo", image)
            elif origin == MODEL:
                suggestions.append(Suggestion(class_ids[name], box_xyxy, score))
            else:
                kept.append(KeptBox(class_ids[name], box_xyxy, cast(Origin, origin)))
        crowds = [ClassBox(class_ids[name], box) for name, one in photo.crowds if (box := inside(one.box, *size))]
        decisions = Decisions(tuple(kept), crowds=tuple(crowds))
        is_labelled = known.is_reviewed if known else is_by_people
        return ImportedPhoto(
            size, decisions, suggestions, "labels" if is_labelled else "suggestions", splits.get(image)
        )

    by_name = {
        labels.photos.name_of(path): imported(image, detected[image]) if image in detected else None
        for image, path in paths.items()
        if path
    }
    left_out.warn(source)
    classes = _with_run_settings(classes, source, filter(None, paths.values()))
    return Imported(labels.photos.path, by_name, with_stand_ins(classes) if classes else ())


def read_boxes_among_photos(folder: Path) -> Imported | None:
    """From the files that a labelling tool has left in a folder of photos. Other files do not keep it from opening."""
    try:
        imported = read_boxes(folder, None) if is_dataset(folder) else None
    except PhraseboxError as error:
        log.warning(f"The photos are opened without any boxes. {error}")
        return None
    if not imported or not darknet.recognises(folder):
        return imported
    # To YOLO a photo without a label file is empty. In a folder that is being labelled, it is just not done yet.
    awaiting = {
        name: photo._replace(came_with=None)
        for name, photo in imported.by_name.items()
        if photo
        and not (photo.decisions.boxes or photo.suggestions or (imported.folder / name).with_suffix(".txt").exists())
    }
    return replace(imported, by_name=imported.by_name | awaiting)


def store_boxes(imported: Imported, photos: Photos, database: Database) -> None:
    """Into a new project, where the classes keep their ids."""
    GivenClasses(database).add(imported.classes)
    database.run("UPDATE classes SET is_as_imported = TRUE")
    database.keep_setting("newest_imported_class", database.setting("newest_class"))
    left_out, kept_count, suggested_count = LeftOut(), 0, 0
    for name, photo in progress(imported.by_name.items(), "Importing", unit="photo"):
        if not photo:
            continue
        if (photo_id := photos.id_of(imported.folder.resolve() / name)) is None:
            left_out.add("the boxes of photos that are excluded, or lie outside it", name)
            continue
        with photos.files.noting_fault(photo_id):
            photos.files.open(photo_id)  # Its digest ties the boxes to it.
        if (size := database.photo(photo_id, "width, height")) not in (photo.size, (None, None)):
            leave_out_changed([f"{name}, which is now {size[0]}×{size[1]}"], left_out)
            continue
        update = "UPDATE photos SET width = ?, height = ?, came_with = ?, split = ?, generation = ? WHERE id = ?"
        generation = database.generation if photo.came_with else -1
        database.run(update, *photo.size, photo.came_with, photo.split, generation, photo_id)
        if photo.decisions != Decisions():
            photos.marks.keep_decisions(photo_id, photo.decisions)
        photos.marks.keep_imported(photo_id, photo.suggestions)
        kept_count, suggested_count = kept_count + len(photo.decisions.boxes), suggested_count + len(photo.suggestions)
    left_out.warn(photos.folder)
    boxes, suggestions = counted(kept_count, "box", "boxes"), counted(suggested_count, "suggestion")
    log.info(f"Took over {boxes} and {suggestions}. No photo counts as reviewed until you say so in the page")


def _with_run_settings(classes: Sequence[ObjectClass], out: Path, photos: Iterable[Path]) -> list[ObjectClass]:
    """Results hold only names. This adds the synonyms, thresholds and examples of the run that wrote `out`, if any."""
    if not (path := run_folder(out) / RUN_SETTINGS_FILE).is_file():
        return list(classes)
    run = read_stored(path, RunFile, FORMAT_VERSION)
    with reading(path):
        entries = {entry["name"]: entry for entry in run.settings["classes"]}
        digests = {shown[0] for entry in entries.values() for role in _ROLES for shown in entry.get(role, ())}
        found = _photos_of(digests, chain(map(Path, run.example_photos.values()), photos))
        if lost := len(digests - found.keys()):
            count = counted(lost, "photo with examples is", "photos with examples are")
            log.warning(f"{out}: {count} not found; give the run's file of classes as --classes")

        def completed(category: ObjectClass) -> ObjectClass:
            entry = entries.get(category.name, {})
            examples, counter_examples = (
                [(found[digest], box_xyxy) for digest, *box_xyxy in entry.get(role, ()) if digest in found]
                for role in _ROLES
            )
            threshold = run.settings["threshold"] if entry.get("threshold") is None else entry["threshold"]
            synonyms = tuple(entry.get("synonyms", ()))
            return ObjectClass(
                category.name, category.id, synonyms, threshold, examples=examples, counter_examples=counter_examples
            )

        return [completed(category) if entries else category for category in classes]


def _photos_of(digests: set[str], paths: Iterable[Path]) -> dict[str, Photo]:
    found: dict[str, Photo] = {}
    for path in paths:
        if len(found) == len(digests):
            break
        with suppress(PhraseboxError):
            if (photo := open_photo(path)).digest in digests:
                found[photo.digest] = photo
    return found
