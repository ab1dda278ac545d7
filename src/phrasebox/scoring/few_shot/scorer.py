"""The Scorer for classes that were taught or have examples. Their looks are blended with what their names find."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from phrasebox.encoders.dinov2 import Dinov2
from phrasebox.encoders.regions import regions_of
from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.runtime.session import Compute, Product
from phrasebox.scoring.few_shot.blend import NAME_ALONE
from phrasebox.scoring.few_shot.examples import learn_examples
from phrasebox.scoring.few_shot.features import Viewer, unit
from phrasebox.scoring.few_shot.folder import TaughtFolder
from phrasebox.scoring.few_shot.head import Head, TaughtClass, TaughtClasses
from phrasebox.scoring.prompts import noun_vectors
from phrasebox.solving.constraints import find
from phrasebox.solving.scorer import Scorer, ScorerWrapper
from phrasebox.values.classes import THRESHOLD, ObjectClass, checked_classes, identity_of
from phrasebox.values.instances import Instances
from phrasebox.values.query import Entity
from phrasebox.values.scene import Scene, layers_of

_LISTS_REMEMBERED = 16


@dataclass(frozen=True, eq=False)
class FewShot:
    """What a model knows of classes by their looks, from `teach` and from examples. Safe to share between threads."""

    base: str | Path = "graph"
    """The model without what it was taught: a shipped one's name, or a folder."""
    speed: str = "balanced"
    compute: Compute = field(default_factory=Compute)
    folder: TaughtFolder | None = None
    detail: Dinov2 = field(default_factory=lambda: Dinov2("balanced", Compute()))
    _by_examples: LRUCache[str, TaughtClasses] = field(default_factory=lambda: LRUCache(_LISTS_REMEMBERED))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def taught(self) -> TaughtClasses:
        return self.folder.taught if self.folder else TaughtClasses()

    @cached_property
    def product(self) -> Product:
        return Product(self.compute)

    def with_folder(self, folder: TaughtFolder) -> "FewShot":
        if folder.speed != self.speed:
            log.warning(f"{folder.name} was taught at the speed {folder.speed!r}, and its thresholds are for that one")
        return replace(self, base=folder.base, folder=folder)

    def completed(self, classes: Iterable[str | ObjectClass] | None) -> list[ObjectClass]:
        """The classes, checked, with the synonyms that they were taught with. Without any, those that were taught."""
        if classes is None and not self.folder:
            raise PhraseboxError("say which classes to find; only a model from `teach` knows some of its own")
        return [
            replace(one, synonyms=taught.category.synonyms)
            if (taught := self.taught.get(one)) and not one.synonyms
            else one
            for one in checked_classes(self.taught.categories() if classes is None else classes)
        ]

    def knows(self, category: ObjectClass) -> bool:
        """Whether it knows what the class looks like. A taught one may have done better by its name alone."""
        taught = self.taught.get(category)
        return bool(category.examples) or (taught is not None and taught.head is not None)

    def threshold(self, category: ObjectClass, asked: float | None) -> float:
        """The class's own comes first, then the one that was asked for, and then the one that was taught."""
        taught = None if category.examples else self.taught.get(category)
        choices = (category.threshold, asked, taught.category.threshold if taught else None, THRESHOLD)
        return next(one for one in choices if one is not None)

    def needs_tiles(self, entities: Sequence[Entity]) -> bool:
        """Whether any of the classes was taught on tiles."""
        return self.taught.tile and any(self.taught.get(one.category) for one in entities if not one.category.examples)

    def from_examples(self, entities: Sequence[Entity], viewer: Viewer) -> TaughtClasses:
        """Of the classes that have any, in the order of their names so that the list's own order changes nothing."""
        shown = [one.category for one in entities if one.category.examples or one.category.counter_examples]
        if not shown:
            return TaughtClasses()
        shown.sort(key=lambda one: one.name.lower())
        key = json.dumps([viewer.tile, *(identity_of(replace(one, id=None, threshold=None)) for one in shown)])
        with self._lock:
            if key not in self._by_examples:
                self._by_examples[key] = learn_examples(shown, viewer)
            return self._by_examples[key]

    def class_vectors(self, entities: Sequence[Entity], viewer: Viewer) -> np.ndarray:
        vectors = noun_vectors([entity.prompt for entity in entities], viewer.source.embed).copy()
        for classes in (self.taught, self.from_examples(entities, viewer)):
            for row, entity in zip(vectors, entities, strict=True):
                if (one := classes.get(entity.category)) and one.head is not None and one.blend != NAME_ALONE:
                    row[:] = classes.heads[one.head].class_lines[one.column, :-1]
        return unit(vectors)


@dataclass(frozen=True)
class FewShotScorer(ScorerWrapper):
    few_shot: FewShot
    viewer: Viewer
    scene: Scene

    def takes(self, entity: Entity) -> bool:
        return entity.is_few_shot

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        found = find_by_name(entities, self.base)
        # Examples replace a lesson. They come last, so that counter-examples act on a taught class too.
        taught = [None if one.category.examples else self.few_shot.taught.get(one.category) for one in entities]
        found = self._blended(found, taught, self.few_shot.taught.heads)
        shown = self.few_shot.from_examples(entities, self.viewer)
        found = self._blended(found, [shown.get(one.category) for one in entities], shown.heads)
        return [things for things in found if things is not None]

    def _blended(
        self, found: Sequence[Instances | None], classes: Sequence[TaughtClass | None], heads: Sequence[Head]
    ) -> list[Instances | None]:
        """Each head runs once for all of its classes."""
        by_head: dict[Head, dict[int, TaughtClass]] = defaultdict(dict)
        for index, one in enumerate(classes):
            if one and one.head is not None:
                by_head[heads[one.head]][index] = one
        blended = list(found)
        for head, its_classes in by_head.items():
            by_column = {one.column: found[index] for index, one in its_classes.items()}
            named = [by_column.get(column) for column in range(head.class_count)]
            if layers_of(self.scene).photo is None:
                candidates = head.coarse_candidates(regions_of(self.scene), named)
            else:
                candidates = head.candidates(self.viewer.views(self.scene), named, self.few_shot.product)
            for index, one in its_classes.items():
                blended[index] = one.instances(candidates, found[index])
        return blended


def find_by_name(entities: Sequence[Entity], scorer: Scorer) -> list[Instances | None]:
    """What each class's name finds by itself, with its constraints. None where the name cannot be read."""
    found = iter(find([replace(entity, is_few_shot=False) for entity in entities if entity.prompt], scorer))
    return [next(found).things if entity.prompt else None for entity in entities]
