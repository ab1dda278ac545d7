"""The model's suggestions for a photo, from the project's classes, its examples and what was taught."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from phrasebox.errors import PhraseboxError, on_item_fault
from phrasebox.labelling.selection import usefulness
from phrasebox.model import Model
from phrasebox.review.classes import as_object_class
from phrasebox.review.project import Project
from phrasebox.review.records import ClassRecord, PhotoRecord, Suggestion, inside, same_things
from phrasebox.values.boxes import Box, iou
from phrasebox.values.classes import MAX_CLASSES, MAX_EXAMPLES, ObjectClass
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo
from phrasebox.values.scene import Scene

_SCENES_IN_MEMORY = 16


class _Example(NamedTuple):
    scene: Scene
    box_xyxy: Box
    photo_id: int | None = None
    """None for one that came with its class, whose photo may lie anywhere."""
    is_counter: bool = False


@dataclass(frozen=True)
class Taught:
    model: Model
    names: Mapping[int, str]
    """What the model calls each class that it was taught in this project, by the project's ids."""


@dataclass(frozen=True)
class _Search:
    """What is looked for in one generation."""

    generation: int
    model: Model
    classes: Sequence[ObjectClass]
    look_alikes: dict[int, list[ObjectClass]]
    """By photo, the taught classes that have examples on it. Elsewhere, a taught class ignores its examples."""
    thresholds: dict[int, float]
    as_imported: set[int]
    """The ids of the classes that have not been changed, given an example or taught since their import."""
    as_labelled: set[int]
    """The same, whether or not their words and thresholds were changed."""
    taught: set[int]


class Suggester:
    """Safe to share between threads."""

    def __init__(self, project: Project, model: Model, *, taught: Taught | None = None, tile: bool = False) -> None:
        self.project, self.model, self._taught, self.tile = project, model, taught, tile
        self._scenes: LRUCache[str, Scene] = LRUCache(_SCENES_IN_MEMORY)  # Both by `image_digest`.
        self._example_scenes: dict[str, Scene] = {}
        self._search: _Search | None = None
        self.unreadable = lru_cache(2 * MAX_CLASSES)(self._unreadable)
        self._is_usable: dict[tuple[str, Box], bool] = {}
        self.unusable_counts: dict[int, int] = {}
        """By class, its examples in which the model sees no thing."""
        self._lock = threading.RLock()  # One photo at a time: it takes all the cores.

    def use_taught(self, taught: Taught) -> None:
        with self._lock:
            self._taught = taught
            self.project.database.outdate_suggestions()

    def scene(self, photo_id: int, *, cache: bool = True) -> Scene:
        """With `cache`, it also goes to the scene store on the disk."""
        return self._encoded(self.project.photos.files.open(photo_id), cache)

    def refresh(self, photo_id: int, *, cache: bool = True) -> PhotoRecord:
        """The photo with suggestions that are up to date, or with the fault that keeps it from having any."""
        photos = self.project.photos
        while not (record := photos.checked_record(photo_id)).is_fresh:
            with self._lock:
                if not (record := photos.record(photo_id)).is_fresh:  # Another thread may have been at it.
                    self._suggest(record, cache)
        return record

    def _unreadable(self, category: ObjectClass) -> str | None:
        """Why the model cannot look for a class by its words, if it cannot. Examples and teaching still work."""
        try:
            self.model.explain([category])
        except PhraseboxError as error:
            return str(error)
        return None

    def _encoded(self, photo: Photo, cache: bool = True) -> Scene:
        with self._lock:
            scene = self._scenes.get(photo.image_digest) or self._example_scenes.get(photo.image_digest)
            if not scene:
                scene = self._scenes[photo.image_digest] = self.model.encode(photo, cache=cache)
            return scene

    def _suggest(self, photo: PhotoRecord, cache: bool) -> None:
        """Imported suggestions stay until their class is taught. The model adds its own once the class is edited."""
        search, photos = self._current_search(), self.project.photos
        (came_with,) = self.project.database.photo(photo.id, "came_with")
        settled = {"labels": search.as_labelled, "suggestions": search.as_imported}.get(came_with, set())
        found: list[Suggestion] = []
        usefulness_score = None
        if not came_with or {category.id for category in search.classes} - settled:
            scene = None
            with photos.files.noting_fault(photo.id):
                scene = self.scene(photo.id, cache=cache)
            if not scene:
                return
            if search.classes:
                result = search.model.detect(scene, search.classes, tile=self.tile)
                found = [one for one in _suggestions(result) if one.class_id not in settled]
                usefulness_score = usefulness(result)
            if look_alikes := search.look_alikes.get(photo.id):
                found = _joined(found, _suggestions(self.model.detect(scene, look_alikes, tile=self.tile)))
        imported = [
            one
            for one in photos.marks.imported(photo.id)
            if one.class_id in search.as_imported
            or (one.class_id not in search.taught and one.score >= search.thresholds.get(one.class_id, 0))
        ]
        photos.suggest(photo, search.generation, _joined(imported, found), usefulness_score)

    def _current_search(self) -> _Search:
        database = self.project.database
        with database.transaction():
            generation = database.generation
            if self._search and self._search.generation == generation:
                return self._search
            records = self.project.classes.all()
            unchanged = database.column("SELECT id FROM classes WHERE is_as_imported")
            newest_imported = database.setting("newest_imported_class") or 0
        examples, taught_here = self._examples(), set(self._taught.names) if self._taught else set()
        model, classes, look_alikes = self._taught.model if self._taught else self.model, [], defaultdict(list)
        lessons, taught_names = self._lessons(records, model), {category.name.lower() for category in model.classes}
        for record in records:
            category, shown, by_photo = as_object_class(record), examples.get(record.id, []), defaultdict(list)
            for one in shown:
                by_photo[one.photo_id].append(one[:2])
            pairs, negatives = ([one[:2] for one in shown if one.is_counter == wanted] for wanted in (False, True))
            if taught := lessons.get(record.id):
                classes.append(replace(taught, id=record.id, threshold=record.threshold, counter_examples=negatives))
                for photo_id, own_pairs in by_photo.items():
                    if photo_id is not None:
                        look_alikes[photo_id].append(replace(category, examples=own_pairs))
            elif pairs or not self.unreadable(category):
                if category.name.lower() in taught_names:  # The name was another class's when that was taught.
                    synonyms = (record.name, *category.synonyms)
                    category = replace(category, name=f"{record.name[:150]} ({record.id})", synonyms=synonyms)
                classes.append(replace(category, examples=pairs[:MAX_EXAMPLES], counter_examples=negatives))
        with_own_examples = {class_id for class_id, shown in examples.items() if any(one.photo_id for one in shown)}
        learned = taught_here | with_own_examples
        self._search = _Search(
            generation,
            model,
            classes,
            look_alikes,
            thresholds={record.id: record.threshold or 0 for record in records},
            as_imported=set(unchanged) - learned,
            as_labelled={record.id for record in records if record.number <= newest_imported} - learned,
            taught=taught_here,
        )
        return self._search

    def _examples(self) -> dict[int, list[_Example]]:
        """The usable ones by class: first those of the page, of which the newest count, and then the given ones."""
        scenes: dict[str, Scene] = {}
        open_own, open_given = lru_cache(1)(self.project.photos.files.open), lru_cache(1)(self.project.given.photo)
        shown: dict[int, list[_Example]] = defaultdict(list)
        counts = Counter[int]()

        def take(class_id: int, photo: Photo, box_xyxy: Box, photo_id: int | None, is_counter: bool = False) -> None:
            scene = scenes[photo.image_digest] = scenes.get(photo.image_digest) or self._encoded(photo)
            if (key := (photo.image_digest, box_xyxy)) not in self._is_usable:
                self._is_usable[key] = self._check_usable(scene, box_xyxy)
            counts[class_id] += 1
            shown[class_id] += [_Example(scene, box_xyxy, photo_id, is_counter)] * self._is_usable[key]

        for photo_id, example in reversed(self.project.photos.examples()):
            if counts[example.class_id] < MAX_EXAMPLES:
                with on_item_fault():  # Its photo may be gone, damaged or replaced.
                    take(example.class_id, open_own(photo_id), example.box, photo_id)
        for given in self.project.given.examples():
            with on_item_fault():
                take(given.class_id, open_given(given.digest), given.box_xyxy, None, given.is_counter)
        self._example_scenes = scenes
        self.unusable_counts = {class_id: count - len(shown[class_id]) for class_id, count in counts.items()}
        return shown

    def _check_usable(self, scene: Scene, box_xyxy: Box) -> bool:
        """The model refuses an example in which it sees no thing. One such must not hold up all other suggestions."""
        with on_item_fault():
            if iou(np.array(box_xyxy), scene.region_boxes).max() < 0.5:  # Otherwise a region fits it.
                self.model.detect(scene, [ObjectClass("thing", examples=[(scene, box_xyxy)])], tile=self.tile)
            return True
        return False

    def _lessons(self, records: Sequence[ClassRecord], model: Model) -> dict[int, ObjectClass]:
        """The model's taught classes by the project's ids: those taught here, and by name those that it came with."""
        here = {class_id: name.lower() for class_id, name in self._taught.names.items()} if self._taught else {}
        names = {record.id: record.name.lower() for record in records if record.name.lower() not in here.values()}
        by_name = {category.name.lower(): category for category in model.classes}
        return {class_id: by_name[name] for class_id, name in (names | here).items() if name in by_name}


def _joined(first: list[Suggestion], more: list[Suggestion]) -> list[Suggestion]:
    return first + [one for one, is_same in zip(more, same_things(more, first), strict=True) if not is_same.any()]


def _suggestions(result: Grounding) -> list[Suggestion]:
    return [
        Suggestion(phrase.class_id or 0, box_xyxy, one.score)
        for phrase in result.phrases
        for one in phrase.instances
        if (box_xyxy := inside(one.box, result.width, result.height))
    ]
