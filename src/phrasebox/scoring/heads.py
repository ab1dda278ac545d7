"""The Scorer with small trained heads: over OWL-ViT for rescoring, NMS and relations, and over SigLIP 2 for words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress
from pathlib import Path

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.encoders.source import RegionSource
from phrasebox.files import read_json, reading
from phrasebox.language.word_states import EncodeWords
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder, Run
from phrasebox.runtime.hub import check_encoders
from phrasebox.runtime.session import Compute
from phrasebox.scoring import learned_nms, relation_head, rescoring, verification
from phrasebox.scoring.prompts import texts_read
from phrasebox.scoring.rescoring import Rescored
from phrasebox.scoring.verification import Embeddings
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.values.instances import Instances
from phrasebox.values.probability import Platt, sigmoid
from phrasebox.values.query import Constraint, Description, Entity

KINDS = (rescoring.KIND, learned_nms.KIND, relation_head.KIND, verification.KIND)
_HOPELESS_LOGIT = -5  # Under this no instance of a class comes near MIN_SCORE, so NMS need not run.


@dataclass(frozen=True)
class Heads:
    """Each is a model folder inside `folder`, named after its kind, and opens when it is first needed."""

    folder: Path
    words: EncodeWords
    compute: Compute
    shipped: Path | None = None
    """Where the heads lie that `folder` lacks."""

    def __post_init__(self) -> None:
        """Those of other encoders are refused at once, and not in the middle of a run."""
        for path in self.folder.glob(f"*/{SETTINGS_FILE}"):
            header = read_json(path)
            with reading(path):
                check_encoders(header)

    @cached_property
    def rescoring(self) -> rescoring.Rescorer:
        folder = self._open(rescoring.KIND)
        run = folder.runner(self.compute.on_cpu(), Regions.INPUTS, rescoring.PROMPT_INPUTS)
        return rescoring.Rescorer(rescoring.noun_bank(folder), run)

    @cached_property
    def nms(self) -> Run:
        return self._open(learned_nms.KIND).runner(self.compute.on_cpu())

    @cached_property
    def relations(self) -> tuple[Run, Platt]:
        folder = self._open(relation_head.KIND)
        with reading(folder.path / SETTINGS_FILE):
            platt = Platt(*map(float, folder.settings["line"]))
        return folder.runner(self.compute.on_cpu()), platt

    @cached_property
    def verification(self) -> Run:
        return self._open(verification.KIND).runner(self.compute.on_cpu())

    def _open(self, kind: str) -> ModelFolder:
        folder = self.shipped if self.shipped and not (self.folder / kind).exists() else self.folder
        return ModelFolder.open(folder / kind, kind)


class HeadsScorer(ZeroShotScorer):
    """Its `candidates` stay the detector's own, on which the margins of negations were chosen."""

    def __init__(
        self, heads: Heads, source: RegionSource, regions: Regions, embeddings: Embeddings | None = None
    ) -> None:
        """Without `embeddings`, descriptions are left unchecked."""
        super().__init__(source, regions)
        self._heads, self._embeddings = heads, embeddings
        self._rescored: dict[str, Rescored] = {}

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        return [float(sigmoid(one.presence_logit)) for one in self._rescore([entity.prompt for entity in entities])]

    def relations(
        self, constraints: Sequence[Constraint], subjects: Sequence[Instances], objects: Sequence[Instances]
    ) -> np.ndarray:
        run, platt = self._heads.relations
        predicates = relation_head.predicate_vectors([one.predicate for one in constraints], self._heads.words)
        ends_xyxy = (np.array([some.boxes_xyxy for some in end]) for end in (subjects, objects))
        return platt.probabilities(run(predicates=predicates, **relation_head.ends(self.regions, *ends_xyxy))["logits"])

    def described(self, description: Description, boxes_xyxy: np.ndarray) -> np.ndarray:
        if not self._embeddings:
            return super().described(description, boxes_xyxy)
        return verification.probabilities(self._heads.verification, self._embeddings, description, boxes_xyxy)

    def unchecked(self, entity: Entity) -> tuple[str, ...]:
        return tuple(entity.writing.split()) if self._embeddings else super().unchecked(entity)

    def shows(self, text: str) -> float | None:
        return self._embeddings.caption_probability(text) if self._embeddings else None

    def graph_inputs(self, entities: Sequence[Entity]) -> dict[str, np.ndarray]:
        self.source.embed(texts_read(entities))  # In one run of the text tower, which remembers them.
        rescored = self._rescore([entity.prompt for entity in entities])
        return super().graph_inputs(entities) | rescoring.graph_inputs(self.regions, rescored)

    def recall_logits(self, prompt: str) -> np.ndarray:
        """The head sees more small things, and the bare detector makes fewer large mistakes, so both count."""
        return (super().recall_logits(prompt) + self._rescore([prompt])[0].logits) / 2

    def _prepare(self, prompts: Sequence[str]) -> None:
        self._rescore(prompts)

    def _class_instances(self, classes: Sequence[Sequence[str]]) -> list[Instances]:
        if not classes:
            return []
        rescored = [reduce(Rescored.or_better, self._rescore(prompts)) for prompts in classes]
        logits = np.array([one.logits for one in rescored])
        best_logits, best_regions = logits.max(axis=1), logits.argmax(axis=1)
        guesses = Instances(self.regions.boxes_xyxy[best_regions], sigmoid(best_logits), best_regions)
        is_likely = (best_logits > _HOPELESS_LOGIT).tolist()
        found = iter(self._learned_nms(list(compress(rescored, is_likely)), is_said_present=False))
        return [next(found) if likely else guesses[index : index + 1] for index, likely in enumerate(is_likely)]

    def _instances_if_present(self, prompts: Sequence[str]) -> list[Instances]:
        return self._learned_nms(self._rescore(prompts), is_said_present=True)

    def _rescore(self, prompts: Sequence[str]) -> list[Rescored]:
        if new := [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._rescored]:
            self._rescored.update(zip(new, self._heads.rescoring(self.regions, new, self.source.embed), strict=True))
        return [self._rescored[prompt] for prompt in prompts]

    def _learned_nms(self, rescored: Sequence[Rescored], is_said_present: bool) -> list[Instances]:
        shortlists = [learned_nms.shortlist(self.regions, one.logits) for one in rescored]
        presence_logits = [one.network_logit for one in rescored]
        return learned_nms.rescored(self._heads.nms, self.regions, shortlists, presence_logits, is_said_present)
