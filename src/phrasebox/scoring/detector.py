"""The Scorer over another detector, which takes the classes that it knows and leaves the others to OWL-ViT."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from phrasebox.detectors.interface import CheckedDetector
from phrasebox.encoders.views import fine_tiles, image_of
from phrasebox.language import lexicon
from phrasebox.language.class_names import plain_prompts
from phrasebox.language.name_forms import Vocabulary
from phrasebox.solving.scorer import ScorerWrapper, worth_reporting
from phrasebox.values.classes import THRESHOLD
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, nms
from phrasebox.values.probability import log_odds, sigmoid
from phrasebox.values.query import Entity, Quantifier
from phrasebox.values.scene import Layers, Scene, layers_of
from phrasebox.values.views import WHOLE, fuse

Found = dict[str, Instances]
"""By the detector's own prompts."""


@dataclass(frozen=True, eq=False)
class OutsideDetector:
    run: CheckedDetector
    vocabulary: Vocabulary
    _by_scene: WeakKeyDictionary[Layers, dict[bool, Found]] = field(default_factory=WeakKeyDictionary)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Its classes by all that means them: "skis" by "ski" too, and "aeroplane" by "airplane"."""
        labels = self.run.classes or ()
        meant = {_key(prompt): label for label in labels for prompt in plain_prompts(label, self.vocabulary)}
        return meant | {_key(label): label for label in labels}

    def has_class(self, name: str) -> bool:
        """Whether one of its classes has this very name."""
        return _key(self._labels.get(_key(name), "")) == _key(name)

    def prompt_for(self, prompt: str) -> str | None:
        """What it is asked for a prompt, or None if it does not know such things."""
        if self.run.classes is not None:
            return self._labels.get(_key(prompt))
        return prompt if prompt and prompt not in lexicon.ANYTHING else None

    def knows(self, entity: Entity) -> bool:
        return any(self.prompt_for(reading.prompt) for reading in entity.readings)

    def memory_of(self, scene: Scene, tile: bool) -> Found:
        """Fixed classes are found once for all captions. Free prompts have no bound, so they last for one call."""
        return {} if self.run.classes is None else self._by_scene.setdefault(layers_of(scene), {}).setdefault(tile, {})

    def find(self, scene: Scene, prompts: Sequence[str], tile: bool) -> Found:
        """It has its own way with sizes and shapes, so it gets the whole photo, and tiles only on demand."""
        asked, image = sorted(set(self.run.classes or prompts)), layers_of(scene).pixels().decode()
        views = [WHOLE, *(fine_tiles(*image.size) if tile else ())]
        by_view = [
            [worth_reporting(one.best_first()) for one in self.run(image_of(view, image), asked)] for view in views
        ]
        return {prompt: fuse(views, found) for prompt, *found in zip(asked, *by_view, strict=True)}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


@dataclass(frozen=True)
class DetectorScorer(ScorerWrapper):
    detector: OutsideDetector
    scene: Scene
    tile: bool = False

    @cached_property
    def _found(self) -> Found:
        return self.detector.memory_of(self.scene, self.tile)

    def takes(self, entity: Entity) -> bool:
        return self.detector.knows(entity)

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        self.prepare(entities)
        return list(map(self._instances_of, entities))

    def prepare(self, entities: Sequence[Entity]) -> None:
        """Asks for them all in one run."""
        prompts = {self.detector.prompt_for(one.prompt) for entity in entities for one in entity.readings}
        if new := [prompt for prompt in prompts if prompt and prompt not in self._found]:
            self._found.update(self.detector.find(self.scene, new, self.tile))

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        self.prepare(entities)
        of_others = iter(self.base.presence([entity for entity in entities if not self.takes(entity)]))
        return [
            float(self.candidates(entity).scores.max(initial=0)) if self.takes(entity) else next(of_others)
            for entity in entities
        ]

    def candidates(self, entity: Entity) -> Instances:
        """A score at `detect`'s threshold becomes a half, so that a caption has the things that a class list has."""
        if not self.takes(entity):
            return self.base.candidates(entity)
        (found,) = self.own_instances([entity])
        return found.with_scores(sigmoid(log_odds(found.scores) - log_odds(THRESHOLD)))

    def sees_more(self, entity: Entity) -> bool:
        return self.takes(entity) or self.base.sees_more(entity)

    def _instances_of(self, entity: Entity) -> Instances:
        """A synonym that the detector does not know is looked for as if there were no detector."""
        prompts = {reading: self.detector.prompt_for(reading.prompt) for reading in entity.readings}
        unknown = [replace(one, synonyms=(), quantifier=Quantifier.EVERY) for one in prompts if not prompts[one]]
        parts = [self._found[prompt] for prompt in dict.fromkeys(prompts.values()) if prompt]
        parts += self.base.instances(unknown)
        return parts[0] if len(parts) == 1 else nms(Instances.joined(parts), NEAR_DUPLICATE)
