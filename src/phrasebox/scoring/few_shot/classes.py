"""Classes that are known by their looks, and the heads that score them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from phrasebox.scoring.few_shot.blend import NAME_ALONE, Blend, Calibration, Candidates
from phrasebox.scoring.few_shot.head import Head
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances


@dataclass(frozen=True)
class TaughtClass:
    category: ObjectClass
    """With its id and its threshold."""
    head: int | None
    """None for a class that goes by its name alone."""
    column: int = 0
    blend: Blend = NAME_ALONE
    calibration: Calibration = Calibration()  # noqa: RUF009 (it is a tuple)
    counter_column: int | None = None
    """The head's score for the class's counter-examples, if it has any."""

    def instances(self, candidates: Candidates, named: Instances | None) -> Instances:
        """Best first. `named` is what its name found."""
        if not named or self.blend != NAME_ALONE:
            blended = candidates.instances(self.column, self.blend)
            named = blended.with_scores(self.calibration.probabilities(blended.scores))
        if self.counter_column is None:
            return named
        is_counter_example = candidates.probability_of(self.counter_column, named)
        return named.with_scores(named.scores * (1 - is_counter_example)).best_first()


@dataclass(frozen=True, eq=False)
class TaughtClasses:
    classes: Sequence[TaughtClass] = ()
    heads: Sequence[Head] = ()
    tile: bool = False
    """They were learned on tiles, and so are sought on tiles."""

    @cached_property
    def by_name(self) -> dict[str, TaughtClass]:
        """In lower case."""
        return {one.category.name.lower(): one for one in self.classes}

    def get(self, category: ObjectClass) -> TaughtClass | None:
        return self.by_name.get(category.name.lower())

    def categories(self) -> list[ObjectClass]:
        """As a list to ask for. They have no thresholds of their own, so that one that is asked for counts."""
        return [replace(one.category, threshold=None) for one in self.classes]
