"""Teach the model from a project's reviewed photos, and keep what it learned in the project."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec

from phrasebox.datasets import project as project_files
from phrasebox.datasets.example import Dataset
from phrasebox.errors import PhraseboxError
from phrasebox.model import Model
from phrasebox.progress import Skipped, log
from phrasebox.review.classes import as_object_class
from phrasebox.review.jobs import Steps
from phrasebox.review.project import Project
from phrasebox.review.suggester import Suggester, Taught
from phrasebox.teaching.job import claimed, teach_labelled
from phrasebox.teaching.labelled import Labelled, from_dataset, has_box, joined

MODEL_FOLDER = "model"
_CANDIDATES = 8  # So many get new suggestions before teaching counts as done. The rest follow in the background.


@dataclass(frozen=True)
class ClassFigures:
    """From cross-validation by photo. Shares are None where they cannot be measured."""

    class_id: int
    name: str
    """As it was taught. The class may have been renamed since."""
    precision: float | None
    recall: float | None
    too_few: bool
    """There are too few photos or boxes for the figures to mean much."""


@dataclass(frozen=True)
class LessonFigures:
    photos: int
    classes: list[ClassFigures]
    reviewed: int
    """The project's count at the time. It includes the photos that are kept for validation."""

    @property
    def names(self) -> dict[int, str]:
        return {one.class_id: one.name for one in self.classes}


def check_teachable(project: Project) -> None:
    if project.photos.counts().reviewed < 2:
        raise PhraseboxError('teaching needs two reviewed photos; until then, try "Find more like this"')


def teach(suggester: Suggester, steps: Steps) -> None:
    project, out = suggester.project, suggester.project.folder / MODEL_FOLDER
    reviewed = project.photos.counts().reviewed
    labelled = _teachable(joined([from_dataset(_training_set(suggester, steps))]))
    with claimed(out, suggester.model, overwrite=True):
        lesson = teach_labelled(labelled, out, suggester.model, suggester.tile, checkpoint=steps.check)
    steps.commit()
    ids = {category.name.lower(): category.id or 0 for category in labelled.classes}
    figures = [
        ClassFigures(ids[one.name.lower()], one.name, one.precision, one.recall, one.too_few) for one in lesson.classes
    ]
    kept = LessonFigures(len(labelled.photos), figures, reviewed)
    with project.database.edit():
        project.database.keep_setting("lesson", json.dumps(asdict(kept)))
    suggester.use_taught(Taught(lesson.model, kept.names))
    candidates = project.photos.ids(is_done=False, order="useful")[:_CANDIDATES]
    for photo_id in steps.through(candidates, "Looking for the most useful photo", "Finishing"):
        suggester.refresh(photo_id)


def _training_set(suggester: Suggester, steps: Steps) -> Dataset:
    """The reviewed photos that are as they were. Where the project has splits, those of train."""
    project, photos = suggester.project, suggester.project.photos
    with project.database.transaction():  # One moment's state, while the page goes on saving.
        classes = tuple(replace(as_object_class(record), threshold=None) for record in project.classes.all())
        dataset = project_files.read(project.folder, "train", photos.folder)
        examples = {photos.id_of(one.photo): one for one in dataset.examples if one.photo}
    readable, skipped = [], Skipped("reviewed photos that cannot be used")
    for photo_id in steps.through([one for one in examples if one is not None], "Reading photos", "Learning"):
        with skipped.on_fault():
            suggester.scene(photo_id)  # Into the scene store, while progress can be shown.
            readable.append(examples[photo_id])
    skipped.report(is_any_left=bool(readable), otherwise="none of the reviewed photos can be used")
    return replace(dataset, examples=tuple(readable), classes=classes)


def _teachable(labelled: Labelled) -> Labelled:
    """With the classes that have a box, and that were looked for on two photos. A new one holds up no other."""
    boxed = [one for one in labelled.classes if has_box(one, labelled.photos)]
    if not boxed:
        raise PhraseboxError("the reviewed photos have no box to learn from")
    ready = [one for one in boxed if sum(one.name.lower() in photo.names for photo in labelled.photos) > 1]
    return replace(labelled, classes=ready or boxed)


def load_taught(project: Project, load: Callable[[Path], Model]) -> Taught | None:
    """What the project was last taught. A lesson whose model is gone or damaged is forgotten."""
    if not (lesson := last_lesson(project)):
        return None
    try:
        return Taught(load(project.folder / MODEL_FOLDER), lesson.names)
    except PhraseboxError as error:
        log.warning(f"{error}. No box is lost, and Teach makes the model anew")
    with project.database.transaction():
        project.database.keep_setting("lesson", None)
        project.database.outdate_suggestions()
    return None


def last_lesson(project: Project) -> LessonFigures | None:
    if stored := project.database.setting("lesson"):
        fields = json.loads(stored)
        return msgspec.convert({"reviewed": fields["photos"]} | fields, LessonFigures)
    return None
