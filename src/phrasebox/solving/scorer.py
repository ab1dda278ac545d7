"""What `solve` asks about a photo."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from phrasebox.solving.spatial import linked
from phrasebox.values.instances import Instances
from phrasebox.values.query import Constraint, Description, Entity, Quantifier

MIN_SCORE = 0.005
"""No instance of a class with a lower score is reported, but for its best one."""
_UNLINKED, _LINKED = 0.1, 0.9  # The probability of a relation that only its boxes' geometry speaks for.


def worth_reporting(ranked: Instances) -> Instances:
    """Of instances that are best first, those with MIN_SCORE or more, and the best in any case."""
    return ranked[: max(1, np.count_nonzero(ranked.scores >= MIN_SCORE))] if len(ranked) > 1 else ranked


class Scorer(Protocol):
    """For one scene. Scores are probabilities, and boxes are fractions of the photo.

    Only `instances` is required. The other methods follow from it, and a subclass may override them.
    """

    @abstractmethod
    def instances(self, entities: Sequence[Entity]) -> list[Instances]:
        """For each entity one box on each thing that its prompts may name, best first. Constraints play no part.

        Unless an entity asks for EVERY instance, the scores may assume that the photo has one.
        """

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        """For each entity, that the photo has such a thing."""
        classes = [replace(entity, quantifier=Quantifier.EVERY) for entity in entities]
        return [float(found.scores.max(initial=0)) for found in self.instances(classes)]

    def candidates(self, entity: Entity) -> Instances:
        """Every box that may show such a thing, before NMS. Negations use it to compare prompts on the same box."""
        return self.instances([replace(entity, quantifier=Quantifier.EVERY)])[0]

    def relations(
        self, constraints: Sequence[Constraint], subjects: Sequence[Instances], objects: Sequence[Instances]
    ) -> np.ndarray:
        """(E, K, L): that each of E predicates holds between each of its K subjects and each of its L objects."""
        triples = zip(constraints, subjects, objects, strict=True)
        return np.where([linked(one, some, others) for one, some, others in triples], _LINKED, _UNLINKED)

    def described(self, description: Description, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(B,): that the thing in each box fits the description. It is 1 where the words are `unchecked`."""
        return np.ones(len(boxes_xyxy))

    def unchecked(self, entity: Entity) -> tuple[str, ...]:
        """The words of its descriptions and its writing that this Scorer passes over."""
        return *(word for one in entity.descriptions for word in one.words), *entity.writing.split()

    def shows(self, text: str) -> float | None:
        """That the text is the whole photo's caption. None where this Scorer cannot tell."""
        return None

    def sees_more(self, entity: Entity) -> bool:
        """Whether its instances are from more than the regions that a grounder reads, and so have the last word."""
        return False


@dataclass(frozen=True)
class ScorerWrapper(Scorer):
    """Finds the instances of some classes in its own way, and leaves all else to `base`."""

    base: Scorer

    @abstractmethod
    def takes(self, entity: Entity) -> bool:
        """Whether an entity is one of its own."""

    @abstractmethod
    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]: ...

    def instances(self, entities: Sequence[Entity]) -> list[Instances]:
        own, others = ([entity for entity in entities if self.takes(entity) == is_own] for is_own in (True, False))
        found, found_by_base = iter(self.own_instances(own) if own else ()), iter(self.base.instances(others))
        return [next(found if self.takes(entity) else found_by_base) for entity in entities]

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        return self.base.presence(entities)

    def candidates(self, entity: Entity) -> Instances:
        return self.base.candidates(entity)

    def relations(
        self, constraints: Sequence[Constraint], subjects: Sequence[Instances], objects: Sequence[Instances]
    ) -> np.ndarray:
        return self.base.relations(constraints, subjects, objects)

    def described(self, description: Description, boxes_xyxy: np.ndarray) -> np.ndarray:
        return self.base.described(description, boxes_xyxy)

    def unchecked(self, entity: Entity) -> tuple[str, ...]:
        return self.base.unchecked(entity)

    def shows(self, text: str) -> float | None:
        return self.base.shows(text)

    def sees_more(self, entity: Entity) -> bool:
        return self.base.sees_more(entity)
