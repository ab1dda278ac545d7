"""What a model knows of classes by their looks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from phrasebox.grounders.taught.blend import NAME_ALONE, Blend, Calibration, Candidates
from phrasebox.grounders.taught.head import Head
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances


@dataclass(frozen=True)
class KnownClass:
    kind: ObjectClass
    """With its id and its threshold."""
    head: int | None
    """None for a class that goes by its name alone."""
    column: int = 0
    blend: Blend = NAME_ALONE
    calibration: Calibration = Calibration()  # noqa: RUF009 (it is a tuple)
    counter_column: int | None = None
    """The head's score for the class's counter-examples, if it has any."""

    def instances(self, candidates: Candidates) -> Instances:
        found = candidates.instances(self.column, self.blend)
        return found.with_scores(self.calibration.chances(found.scores))

    def without_counter_examples(self, found: Instances, candidates: Candidates) -> Instances:
        if self.counter_column is None:
            return found
        return found.with_scores(found.scores * (1 - candidates.chance_of(self.counter_column, found))).best_first()


@dataclass(frozen=True, eq=False)
class Knowledge:
    classes: Sequence[KnownClass] = ()
    heads: Sequence[Head] = ()
    tile: bool = False
    """It was learned on tiles, and so looks at them."""

    @cached_property
    def by_name(self) -> dict[str, KnownClass]:
        """In lower case."""
        return {known.kind.name.lower(): known for known in self.classes}

    def kinds(self) -> list[ObjectClass]:
        """As a list to ask for. They have no thresholds of their own, so that one that is asked for counts."""
        return [replace(known.kind, threshold=None) for known in self.classes]
