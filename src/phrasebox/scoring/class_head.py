"""The class head that `train graph` of version 0.1 stored in a model's folder. Nothing writes one any more."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phrasebox.encoders.owlvit_spec import INSTANCE_RIGHT
from phrasebox.files import reading
from phrasebox.language.class_names import read_literally
from phrasebox.runtime.folder import CLASSES_FOLDER, SETTINGS_FILE, ModelFolder, Run
from phrasebox.runtime.session import Compute
from phrasebox.scoring.zero_shot import over_regions
from phrasebox.solving.scorer import MIN_SCORE, ScorerWrapper
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.nms import soft_nms
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Entity, Quantifier

KIND = "classes"


@dataclass(frozen=True)
class ClassHead:
    """It corrects the detector's logits and boxes for the classes that it learned. By default there are none."""

    names: tuple[str, ...] = ()
    """In lower case."""
    run: Run = field(default=dict)

    @classmethod
    def of(cls, model: ModelFolder, compute: Compute) -> "ClassHead":
        if not model.settings.get("classes"):
            return cls()
        folder = ModelFolder.open(model.path / CLASSES_FOLDER, KIND)
        with reading(folder.path / SETTINGS_FILE):
            names = tuple(map(str, folder.settings["names"]))
        return cls(names, folder.runner(compute.on_cpu()))

    def read(self, category: ObjectClass) -> Entity | None:
        """None unless it learned the class. It corrects the scores of its very words, so those are not tidied."""
        if category.name.lower() not in self.names:
            return None
        first, *others = map(read_literally, (category.name, *category.synonyms))
        return replace(first, category=category, synonyms=tuple(others))


@dataclass(frozen=True)
class ClassHeadScorer(ScorerWrapper):
    head: ClassHead

    def takes(self, entity: Entity) -> bool:
        return entity.quantifier is Quantifier.EVERY and entity.category.name.lower() in self.head.names

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        scorer = over_regions(self.base)
        by_name = [np.max(scorer.own_logits([one.prompt for one in entity.readings]), axis=0) for entity in entities]
        outputs = self.head.run(
            features=scorer.regions.features(),
            embeddings=scorer.regions.matcher().embeddings,
            boxes_xyxy=scorer.regions.boxes_xyxy,
            priors=INSTANCE_RIGHT.logits(np.array(by_name)),
            class_numbers=np.array([self.head.names.index(one.category.name.lower()) for one in entities], np.int64),
        )
        # A thing is a cat or a dog, not both: a class's logit loses as much as the best class's is higher.
        logits, competing = outputs["logits"], [not entity.is_constrained for entity in entities]
        logits[competing] -= logits[competing].max(axis=0, initial=-np.inf) - logits[competing]
        return [soft_nms(Instances(outputs["boxes"], scores), MIN_SCORE) for scores in sigmoid(logits)]
