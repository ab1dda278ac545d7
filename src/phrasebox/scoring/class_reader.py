"""From a list of classes to a `Query`. How a name is read depends on which Scorer will look for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from phrasebox.errors import PhraseboxError
from phrasebox.language.class_names import (
    class_query,
    read_as_label,
    read_class,
    read_few_shot_class,
    without_descriptions,
)
from phrasebox.runtime.memo import Recent
from phrasebox.scoring.few_shot.scorer import FewShot
from phrasebox.scoring.names import NameFinder
from phrasebox.values.classes import ObjectClass
from phrasebox.values.query import Entity, Query

Classes = Iterable[str | ObjectClass]
_LISTS_REMEMBERED = 16


@dataclass(frozen=True, eq=False)
class ClassReader:
    """Safe to share between threads."""

    names: NameFinder
    few_shot: FewShot
    _queries: Recent[tuple[tuple[str, ...], bool], Query] = field(default_factory=lambda: Recent(_LISTS_REMEMBERED))

    def read(self, classes: Classes | None, are_few_shot: bool) -> Query:
        # A list of names is mostly put to many photos, and reading it takes a third as long as scoring it.
        if isinstance(classes, list | tuple) and all(isinstance(name, str) for name in classes):
            names = tuple(classes)
            return self._queries.get((names, are_few_shot), lambda: self._query(names, are_few_shot))
        return self._query(classes, are_few_shot)

    def _query(self, classes: Classes | None, are_few_shot: bool) -> Query:
        categories = self.few_shot.completed(classes)
        if not self.names.source.reads_text:
            raise PhraseboxError("this model's regions come from a ResNet, which reads no text, so it cannot detect")
        entities = []
        for category in categories:
            entity = self._entity(category, are_few_shot, is_only_class=len(categories) == 1)
            is_learned = are_few_shot or category.examples or self.few_shot.taught.get(category)
            entities.append(without_descriptions(entity) if is_learned else entity)
        return class_query(entities)

    def _entity(self, category: ObjectClass, are_few_shot: bool, is_only_class: bool) -> Entity:
        is_known = are_few_shot or self.few_shot.knows(category)
        is_few_shot = is_known or bool(category.counter_examples)
        if entity := self.names.class_head.read(category):
            return replace(without_descriptions(entity), is_few_shot=is_few_shot)
        if self.names.detector and self.names.detector.has_class(category.name):
            return replace(read_as_label(category), is_few_shot=is_few_shot)
        if not is_few_shot:
            return read_class(category, self.names.source, is_only_class)
        entity = read_few_shot_class(category, self.names.source)
        if not entity.prompt and not is_known:
            raise PhraseboxError(f"{category.name!r} has counter-examples, but no example and no English name")
        return entity
