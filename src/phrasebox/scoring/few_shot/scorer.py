"""The Scorer for classes that were taught or have examples. Their looks are blended with what their names find."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

from phrasebox.encoders.regions import regions_of
from phrasebox.errors import PhraseboxError
from phrasebox.runtime.session import Compute
from phrasebox.scoring.few_shot.features import Details, unit
from phrasebox.scoring.few_shot.folder import TaughtFolder
from phrasebox.scoring.few_shot.head import Head, TaughtClass, TaughtClasses
from phrasebox.scoring.names import NameFinder, find_by_name
from phrasebox.scoring.prompts import noun_vectors
from phrasebox.solving.scorer import ScorerWrapper
from phrasebox.values.classes import THRESHOLD, ObjectClass, checked_classes, identity_of
from phrasebox.values.instances import Instances
from phrasebox.values.query import Entity
from phrasebox.values.scene import Scene, layers_of

if TYPE_CHECKING:  # Every command imports this module, and few have examples.
    from phrasebox.scoring.few_shot.examples import Examples
    from phrasebox.scoring.few_shot.matcher import Matcher

_LISTS_REMEMBERED = 16


@dataclass(frozen=True, eq=False)
class FewShot:
    """What a model knows of classes by their looks, from `teach` and from examples. Safe to share between threads."""

    base: str | Path = "graph"
    """The model without what it was taught: a shipped one's name, or a folder."""
    speed: str = "balanced"
    compute: Compute = field(default_factory=Compute)
    folder: TaughtFolder | None = None
    _by_list: LRUCache[str, "Examples"] = field(default_factory=lambda: LRUCache(_LISTS_REMEMBERED))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def taught(self) -> TaughtClasses:
        return self.folder.taught if self.folder else TaughtClasses()

    @cached_property
    def matcher(self) -> "Matcher":
        from phrasebox.scoring.few_shot.matcher import Matcher

        return Matcher(Details(self.speed, self.compute), self.compute)

    def with_folder(self, folder: TaughtFolder) -> "FewShot":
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
        return THRESHOLD if (chosen := self.chosen_threshold(category, asked)) is None else chosen

    def chosen_threshold(self, category: ObjectClass, asked: float | None) -> float | None:
        """The class's own comes first, then the one that was asked for, and then the one that was taught."""
        taught = None if category.examples else self.taught.get(category)
        choices = (category.threshold, asked, taught.category.threshold if taught else None)
        return next((one for one in choices if one is not None), None)

    def needs_tiles(self, entities: Sequence[Entity]) -> bool:
        """Whether any of the classes was taught on tiles."""
        return self.taught.tile and any(self.taught.get(one.category) for one in entities if not one.category.examples)

    def examples(self, entities: Sequence[Entity], names: NameFinder, tile: bool = False) -> "Examples | None":
        """Of the classes that have any, in the order of their names so that the list's own order changes nothing."""
        shown = [one for one in entities if one.category.examples or one.category.counter_examples]
        if not shown:
            return None
        from phrasebox.scoring.few_shot.showing import read_examples

        shown.sort(key=lambda one: one.category.name.lower())
        key = json.dumps([tile, *(identity_of(replace(one.category, id=None, threshold=None)) for one in shown)])
        with self._lock:
            if key not in self._by_list:
                self._by_list[key] = read_examples(shown, names, self.matcher, tile)
            return self._by_list[key]

    def class_vectors(self, entities: Sequence[Entity], names: NameFinder) -> np.ndarray:
        vectors = noun_vectors([entity.prompt for entity in entities], names.source.embed).copy()
        examples = self.examples(entities, names)
        for row, entity in zip(vectors, entities, strict=True):
            if examples and (boxes := examples.like.get(entity.category.name)):
                row[:] = boxes.regions.centred_embedding.mean(axis=0)
            elif (one := self.taught.get(entity.category)) and one.head is not None:
                row[:] = self.taught.heads[one.head].class_lines[one.column, :-1]
        return unit(vectors)


@dataclass(frozen=True)
class FewShotScorer(ScorerWrapper):
    few_shot: FewShot
    names: NameFinder
    scene: Scene
    tile: bool

    def takes(self, entity: Entity) -> bool:
        return entity.is_few_shot

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        # Examples replace a lesson. They come last, so that counter-examples act on a taught class too.
        found = self._with_lessons(entities, find_by_name(entities, self.base))
        if examples := self.few_shot.examples(entities, self.names, self.tile):
            views = self.names.views(self.scene, examples.tile and layers_of(self.scene).photo is not None)
            named = {entity.category.name: things for entity, things in zip(entities, found, strict=True)}
            found = list(examples.find(named, views, self.few_shot.matcher).values())
        return [things for things in found if things is not None]

    def _with_lessons(self, entities: Sequence[Entity], found: Sequence[Instances | None]) -> list[Instances | None]:
        """Each head runs once for all of its classes."""
        taught, matcher = self.few_shot.taught, self.few_shot.matcher
        by_head: dict[Head, dict[int, TaughtClass]] = defaultdict(dict)
        for index, entity in enumerate(entities):
            if not entity.category.examples and (one := taught.get(entity.category)) and one.head is not None:
                by_head[taught.heads[one.head]][index] = one
        blended = list(found)
        for head, its_classes in by_head.items():
            by_column = {one.column: found[index] for index, one in its_classes.items()}
            named = [by_column.get(column) for column in range(head.class_count)]
            if layers_of(self.scene).photo is None:
                by_view = [head.coarse_candidates(regions_of(self.scene), named)]
            else:
                each = matcher.details.of(self.names.views(self.scene, self.tile))
                by_view = [head.candidates(layers, named, matcher.product) for layers in each]
            for index, one in its_classes.items():
                blended[index] = one.instances(by_view)
        return blended
