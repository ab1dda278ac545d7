"""The job that checks a project's labels against out-of-fold predictions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from phrasebox.progress import Skipped
from phrasebox.review.classes import as_object_class
from phrasebox.review.disagreements import disagreements
from phrasebox.review.jobs import Steps
from phrasebox.review.project import Project
from phrasebox.review.records import ClassBox, ClassRecord, Decisions, Disagreement, PhotoRecord, Suggestion, inside
from phrasebox.review.suggester import Suggester
from phrasebox.teaching.held_out import HeldOut
from phrasebox.teaching.labelled import Labelled, LabelledPhoto
from phrasebox.values.grounding import as_scored_boxes
from phrasebox.values.instances import Instances
from phrasebox.values.photo import Photo
from phrasebox.values.scene import layers_of

LEAST_PHOTOS = 5


def is_checked(project: Project) -> bool:
    return bool(project.database.setting("is_checked"))


def check_labels(suggester: Suggester, steps: Steps) -> None:
    """It takes all splits, and changes no label and no model."""
    project = suggester.project
    classes, newest_classes = project.classes.all(), project.photos.labelled()
    records, photos, skipped = {}, {}, Skipped("photos that cannot be checked")
    for photo_id in steps.through(list(newest_classes), "Reading photos", "Learning"):
        with skipped.on_fault():
            scene = suggester.scene(photo_id)  # Into the scene store, while progress can be shown.
            photo = layers_of(scene).pixels()
            records[photo_id] = record = project.photos.record(photo_id)
            looked_for = [one for one in classes if one.number <= newest_classes[photo_id]]
            photos[photo_id] = _labelled(project.photos.files.path(photo_id), photo, record.decisions, looked_for)
    skipped.report(is_any_left=bool(photos), otherwise="none of the labelled photos can be read")
    labelled = Labelled(list(map(as_object_class, classes)), list(photos.values()))
    held_out = HeldOut(labelled, suggester.model, suggester.tile, steps.check)
    class_ids, found = {one.name.lower(): one.id for one in classes}, {}
    for photo_id in steps.through(list(photos), "Comparing with the labels", "Finishing"):
        with skipped.on_fault():
            predicted = _in_pixels(held_out.predict(photos[photo_id]), class_ids, records[photo_id])
            found[photo_id] = disagreements(records[photo_id].decisions, predicted)
    steps.commit()
    _keep(project, records, found)


def _labelled(path: Path, photo: Photo, labels: Decisions, classes: Sequence[ClassRecord]) -> LabelledPhoto:
    def by_name(boxes: Sequence[ClassBox]) -> dict[str, np.ndarray]:
        size = [photo.width, photo.height] * 2
        each = {one.name.lower(): [box.box for box in boxes if box.class_id == one.id] for one in classes}
        return {name: np.divide(boxes_xyxy, size, dtype=np.float32) for name, boxes_xyxy in each.items() if boxes_xyxy}

    names = frozenset(one.name.lower() for one in classes)
    return LabelledPhoto(path, photo.digest, by_name(labels.boxes), names, by_name(labels.crowds))


def _in_pixels(
    by_name: Iterable[tuple[str, Instances]], class_ids: Mapping[str, int], photo: PhotoRecord
) -> list[Suggestion]:
    assert photo.width and photo.height
    return [
        Suggestion(class_ids[name], box_xyxy, one.score)
        for name, found in by_name
        for one in as_scored_boxes(found.scaled(photo.width, photo.height))
        if (box_xyxy := inside(one.box, photo.width, photo.height))
    ]


def _keep(project: Project, records: Mapping[int, PhotoRecord], found: Mapping[int, list[Disagreement]]) -> None:
    """The page has gone on meanwhile, so a class may be gone, or a photo replaced."""
    with project.database.transaction():
        project.database.run("DELETE FROM disagreements")
        known = {None, *(one.id for one in project.classes.all())}
        for photo_id, its in found.items():
            if project.database.photo(photo_id, "file_stamp") == (records[photo_id].file_stamp,):
                kept = [one for one in its if {one.class_id, one.model_class_id} <= known]
                project.photos.marks.keep_disagreements(photo_id, kept)
        project.database.keep_setting("is_checked", True)
