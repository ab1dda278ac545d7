"""The model's suggestions for a photo, from the project's classes, its examples and what was taught."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from cachetools import LRUCache

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.labelling.selection import usefulness
from phrasebox.model import Model
from phrasebox.review.classes import as_object_class
from phrasebox.review.project import Project
from phrasebox.review.records import ClassBox, ClassRecord, PhotoRecord, Suggestion, inside, same_things
from phrasebox.values.boxes import iou
from phrasebox.values.classes import MAX_CLASSES, ObjectClass
from phrasebox.values.examples import MAX_EXAMPLES
from phrasebox.values.grounding import Grounding
from phrasebox.values.scene import Scene

_SCENES_IN_MEMORY = 16
_Example = tuple[int, ClassBox]  # With its photo's id.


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
    """By photo. A taught class goes by its lesson, and by an example only on that example's own photo."""
    example_scenes: dict[int, Scene]


class Suggester:
    """Safe to share between threads."""

    def __init__(self, project: Project, model: Model, *, taught: Taught | None = None, tile: bool = False) -> None:
        self.project, self.model, self._taught, self.tile = project, model, taught, tile
        self._scenes: LRUCache[int, Scene] = LRUCache(_SCENES_IN_MEMORY)
        self._search: _Search | None = None
        self.unreadable = lru_cache(2 * MAX_CLASSES)(self._unreadable)
        self._is_usable = lru_cache(None)(self._check_usable)
        self.unusable_counts: dict[int, int] = {}
        """By class, its examples in which the model sees no thing."""
        self._lock = threading.RLock()  # One photo at a time: it takes all the cores.

    def use_taught(self, taught: Taught) -> None:
        with self._lock:
            self._taught = taught
            self.project.database.outdate_suggestions()

    def scene(self, photo_id: int, *, cache: bool = True) -> Scene:
        """With `cache`, it also goes to the scene store on the disk."""
        with self._lock:
            scene = self._scenes.get(photo_id) or (self._search and self._search.example_scenes.get(photo_id))
            if not scene:
                scene = self._scenes[photo_id] = self.model.encode(self.project.photos.open(photo_id), cache=cache)
            return scene

    def refresh(self, photo_id: int, *, cache: bool = True) -> PhotoRecord:
        """The photo with suggestions that are up to date, or with the fault that keeps it from having any."""
        photos = self.project.photos
        while not (record := photos.record(photo_id)).is_fresh:
            with self._lock:
                if not photos.record(photo_id).is_fresh:  # Another thread may have been at it.
                    self._suggest(photo_id, cache)
        return record

    def _unreadable(self, kind: ObjectClass) -> str | None:
        """Why the model cannot look for a class by its words, if it cannot. Examples and teaching still work."""
        try:
            self.model.explain([kind])
        except PhraseboxError as error:
            return str(error)
        return None

    def _suggest(self, photo_id: int, cache: bool) -> None:
        search = self._current_search()
        scene = None
        with self.project.photos.noting_fault(photo_id):
            scene = self.scene(photo_id, cache=cache)
        if not scene:
            return
        found, worth = [], None
        if search.classes:
            result = search.model.detect(scene, search.classes, tile=self.tile)
            found, worth = _suggestions(result), usefulness(result)
        if look_alikes := search.look_alikes.get(photo_id):
            more = _suggestions(self.model.detect(scene, look_alikes, tile=self.tile))
            found += [one for one, is_same in zip(more, same_things(more, found), strict=True) if not is_same.any()]
        self.project.photos.suggest(photo_id, search.generation, found, worth)

    def _current_search(self) -> _Search:
        with self.project.database.transaction():
            generation = self.project.database.generation
            if self._search and self._search.generation == generation:
                return self._search
            records, examples = self.project.classes.all(), self.project.photos.examples()
        scenes: dict[int, Scene] = {}
        shown: dict[int, list[_Example]] = defaultdict(list)
        for photo_id, example in reversed(examples):  # Of too many, the newest count.
            if len(shown[example.class_id]) < MAX_EXAMPLES:
                with suppress(PhraseboxError):  # Its photo is gone.
                    scenes[photo_id] = self.scene(photo_id)
                    shown[example.class_id].append((photo_id, example))
        usable = {class_id: list(filter(self._is_usable, theirs)) for class_id, theirs in shown.items()}
        self.unusable_counts = {class_id: len(shown[class_id]) - len(usable[class_id]) for class_id in shown}
        model, classes, look_alikes = self._taught.model if self._taught else self.model, [], defaultdict(list)
        lessons, taught_names = self._lessons(records, model), {kind.name.lower() for kind in model.classes}
        for record in records:
            kind, by_photo = as_object_class(record), defaultdict(list)
            for photo_id, example in usable.get(record.id, ()):
                by_photo[photo_id].append((scenes[photo_id], example.box))
            if taught := lessons.get(record.id):
                classes.append(replace(taught, id=kind.id, threshold=kind.threshold))
                for photo_id, pairs in by_photo.items():
                    look_alikes[photo_id].append(replace(kind, examples=pairs))
            elif by_photo or not self.unreadable(kind):
                if kind.name.lower() in taught_names:  # The name was another class's when that was taught.
                    kind = replace(kind, name=f"{kind.name[:150]} ({kind.id})", synonyms=(kind.name, *kind.synonyms))
                classes.append(replace(kind, examples=[pair for pairs in by_photo.values() for pair in pairs]))
        self._search = _Search(generation, model, classes, look_alikes, scenes)
        return self._search

    def _check_usable(self, shown: _Example) -> bool:
        """The model refuses an example in which it sees no thing. One such must not hold up all other suggestions."""
        scene, box_xyxy = self.scene(shown[0]), shown[1].box
        try:
            if iou(np.array(box_xyxy), scene.region_boxes).max() < 0.5:  # Otherwise it plainly sees one.
                self.model.detect(scene, [ObjectClass("thing", examples=[(scene, box_xyxy)])], tile=self.tile)
        except SetupError:
            raise
        except PhraseboxError:
            return False
        return True

    def _lessons(self, records: Sequence[ClassRecord], model: Model) -> dict[int, ObjectClass]:
        """The model's taught classes by the project's ids: those taught here, and by name those that it came with."""
        here = {class_id: name.lower() for class_id, name in self._taught.names.items()} if self._taught else {}
        names = {record.id: record.name.lower() for record in records if record.name.lower() not in here.values()}
        by_name = {kind.name.lower(): kind for kind in model.classes}
        return {class_id: by_name[name] for class_id, name in (names | here).items() if name in by_name}


def _suggestions(result: Grounding) -> list[Suggestion]:
    return [
        Suggestion(phrase.class_id or 0, box_xyxy, one.score)
        for phrase in result.phrases
        for one in phrase.instances
        if (box_xyxy := inside(one.box, result.width, result.height))
    ]
