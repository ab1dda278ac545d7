"""The names of classes that are known by their looks. Such a name need not be one that can be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.grounders.detector import Detector
from phrasebox.language.class_names import ClassQuery
from phrasebox.progress import counted
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions


@dataclass(frozen=True)
class ShownQuery(ClassQuery):
    is_named: bool
    """Its name can be read."""

    def __str__(self) -> str:
        parts = [f"like {counted(len(self.kind.examples), 'example')}"] if self.kind.examples else []
        parts += [f"unlike {counted(len(self.kind.counter_examples), 'counter-example')}"] * bool(
            self.kind.counter_examples
        )
        looks = ", ".join(parts) or "what was taught"
        return f"{looks}; and by name: {super().__str__()}" if self.is_named else looks


def read_shown(classes: Sequence[ObjectClass], is_shown: Sequence[bool], detector: Detector) -> list[ClassQuery]:
    """The classes have ids. The name of one that is not shown has to be readable, as ever."""
    unnamed = {kind.id for kind, shown in zip(classes, is_shown, strict=True) if shown and not _reads(kind, detector)}
    named = [kind for kind in classes if kind.id not in unnamed]
    by_id = {query.kind.id: query for query in (detector.read(named) if named else ())}
    queries = [by_id.get(kind.id) or replace(detector.read(["thing"])[0], kind=kind) for kind in classes]
    return [
        ShownQuery(query.kind, query.descriptions, query.kind.id not in unnamed) if shown else query
        for query, shown in zip(queries, is_shown, strict=True)
    ]


def is_named(query: ClassQuery) -> bool:
    return not isinstance(query, ShownQuery) or query.is_named


def find_named(regions: Regions, queries: Sequence[ClassQuery], detector: Detector) -> list[Instances | None]:
    """What each class's name finds, where it can be read."""
    named = list(filter(is_named, queries))
    found = iter(detector.find(regions, named) if named else ())
    return [next(found) if is_named(query) else None for query in queries]


def _reads(kind: ObjectClass, detector: Detector) -> bool:
    try:
        detector.read([kind])
    except SetupError:
        raise
    except PhraseboxError:
        return False
    return True
