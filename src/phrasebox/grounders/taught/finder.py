"""`detect` for a list in which some classes are taught or have examples. The others go by their names, as ever."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.detector import THRESHOLD, Detector
from phrasebox.grounders.taught.blend import NAME_ALONE, Candidates
from phrasebox.grounders.taught.examples import learn_examples
from phrasebox.grounders.taught.folder import TaughtFolder
from phrasebox.grounders.taught.head import Head
from phrasebox.grounders.taught.knowledge import Knowledge, KnownClass
from phrasebox.grounders.taught.pooling import unit
from phrasebox.grounders.taught.queries import find_named, is_named, read_shown
from phrasebox.grounders.taught.views import Viewer
from phrasebox.language.class_names import ClassQuery
from phrasebox.progress import log
from phrasebox.runtime.session import Compute, Product
from phrasebox.values.classes import ObjectClass, checked_classes, identity_of
from phrasebox.values.instances import Instances
from phrasebox.values.scene import Scene, layers_of
from phrasebox.vision.dinov2 import Dinov2
from phrasebox.vision.source import RegionSource

_LISTS_REMEMBERED = 16


@dataclass(frozen=True, eq=False)
class ClassFinder:
    """Safe to share between threads."""

    base: str | Path = "graph"
    """The model without what it was taught: a shipped one's name, or a folder."""
    speed: str = "balanced"
    compute: Compute = field(default_factory=Compute)
    folder: TaughtFolder | None = None
    detail: Dinov2 = field(default_factory=lambda: Dinov2("balanced", Compute()))
    _by_examples: LRUCache[str, Knowledge] = field(default_factory=lambda: LRUCache(_LISTS_REMEMBERED))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def taught(self) -> Knowledge:
        return self.folder.knowledge if self.folder else Knowledge()

    def with_folder(self, folder: TaughtFolder) -> "ClassFinder":
        if folder.speed != self.speed:
            log.warning(f"{folder.name} was taught at the speed {folder.speed!r}, and its thresholds are for that one")
        return replace(self, base=folder.base, folder=folder)

    def viewer(self, source: RegionSource) -> Viewer:
        return Viewer(source, self.detail)

    def read(self, classes: Iterable[str | ObjectClass] | None, detector: Detector) -> list[ClassQuery]:
        """Without `classes`, those that were taught."""
        if classes is None:
            if not self.folder:
                raise PhraseboxError("say which classes to find; only a model from `teach` knows some of its own")
            classes = self.taught.kinds()
        checked = [self._with_synonyms(kind) for kind in checked_classes(classes)]
        queries = read_shown(checked, [_has_examples(kind) or self.is_learned(kind) for kind in checked], detector)
        for query in queries:
            if not (is_named(query) or query.kind.examples or self.is_learned(query.kind)):
                raise PhraseboxError(f"{query.kind.name!r} has counter-examples, but no example and no English name")
        return queries

    def threshold(self, kind: ObjectClass, asked: float | None) -> float:
        """The class's own comes first, then the one that was asked for, and then the one that was taught."""
        known = None if kind.examples else self.taught.by_name.get(kind.name.lower())
        choices = (kind.threshold, asked, known.kind.threshold if known else None, THRESHOLD)
        return next(one for one in choices if one is not None)

    def find(self, scene: Scene, queries: Sequence[ClassQuery], detector: Detector, tile: bool) -> list[Instances]:
        """For each class its instances, best first. There is at least one."""
        viewer, has_pixels = self.viewer(detector.source), layers_of(scene).photo is not None
        taught = [query.kind.name.lower() for query in queries if not query.kind.examples]
        tile = tile or (self.taught.tile and has_pixels and not self.taught.by_name.keys().isdisjoint(taught))
        regions = viewer.regions(scene, tile)
        names = [query.kind.name.lower() for query in queries]
        found = dict(zip(names, find_named(regions, queries, detector), strict=True))
        # Counter-examples come last, so that they act on a taught class too.
        for knowledge, asked in ((self.taught, taught), (self._learn(queries, detector, tile), names)):
            by_head: dict[Head, dict[str, KnownClass]] = defaultdict(dict)
            for name in asked:
                if (known := knowledge.by_name.get(name)) and known.head is not None:
                    by_head[knowledge.heads[known.head]][name] = known
            for head, classes in by_head.items():
                by_column = {known.column: found[name] for name, known in classes.items()}
                named = [by_column.get(column) for column in range(head.class_count)]
                if has_pixels:
                    candidates = head.candidates(viewer.views(scene, tile), named, self._product)
                else:
                    candidates = head.coarse_candidates(regions, named)
                found |= {name: _instances(known, candidates, found[name]) for name, known in classes.items()}
        return [things for things in found.values() if things is not None]

    def class_vectors(self, queries: Sequence[ClassQuery], detector: Detector) -> np.ndarray:
        vectors = detector.source.embed([f"a photo of a {query.descriptions[0].wording}" for query in queries]).copy()
        for knowledge in (self.taught, self._learn(queries, detector, tile=False)):
            for row, query in zip(vectors, queries, strict=True):
                known = knowledge.by_name.get(query.kind.name.lower())
                if known and known.head is not None and known.blend != NAME_ALONE:
                    row[:] = knowledge.heads[known.head].class_lines[known.column, :-1]
        return unit(vectors)

    @cached_property
    def _product(self) -> Product:
        return Product(self.compute)

    def is_learned(self, kind: ObjectClass) -> bool:
        known = self.taught.by_name.get(kind.name.lower())
        return known is not None and known.head is not None

    def _with_synonyms(self, kind: ObjectClass) -> ObjectClass:
        known = self.taught.by_name.get(kind.name.lower())
        return replace(kind, synonyms=known.kind.synonyms) if known and not kind.synonyms else kind

    def _learn(self, queries: Sequence[ClassQuery], detector: Detector, tile: bool) -> Knowledge:
        """Of the classes that have examples, in the order of their names so that the list's own changes nothing."""
        shown = sorted((one for one in queries if _has_examples(one.kind)), key=lambda one: one.kind.name.lower())
        if not shown:
            return Knowledge()
        key = json.dumps([tile, *(identity_of(replace(one.kind, id=None, threshold=None)) for one in shown)])
        with self._lock:
            if key not in self._by_examples:
                self._by_examples[key] = learn_examples(shown, self.viewer(detector.source), detector, tile)
            return self._by_examples[key]


def _has_examples(kind: ObjectClass) -> bool:
    return bool(kind.examples or kind.counter_examples)


def _instances(known: KnownClass, candidates: Candidates, named: Instances | None) -> Instances:
    found = named if named and known.blend == NAME_ALONE else known.instances(candidates)
    return known.without_counter_examples(found, candidates)
