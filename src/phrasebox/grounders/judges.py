"""The three small networks that check words against a photo. `ground` and `detect` share them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from phrasebox.files import read_json, reading
from phrasebox.grounders import appraisal, census, relation_inputs
from phrasebox.grounders.graph_inputs import REGION_INPUTS, EncodeWords
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder
from phrasebox.runtime.hub import check_encoders
from phrasebox.runtime.session import Compute

KINDS = (appraisal.KIND, census.KIND, relation_inputs.KIND)
Run = Callable[..., Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Judges:
    """Each is a model folder inside `folder`, named after its kind, and opens when it is first needed."""

    folder: Path
    words: EncodeWords
    compute: Compute

    def __post_init__(self) -> None:
        """Those of other encoders are refused at once, and not in the middle of a run."""
        for path in self.folder.glob(f"*/{SETTINGS_FILE}"):
            header = read_json(path)
            with reading(path):
                check_encoders(header)

    @cached_property
    def appraiser(self) -> appraisal.Appraiser:
        folder = self._open(appraisal.KIND)
        with reading(folder.path / SETTINGS_FILE):
            nouns = tuple(map(str, folder.settings["nouns"]))
        return appraisal.Appraiser(nouns, folder.runner(self.compute.on_cpu(), REGION_INPUTS))

    @cached_property
    def census(self) -> Run:
        return self._open(census.KIND).runner(self.compute.on_cpu())

    def relation_logits(self, predicates: Sequence[str], **ends: np.ndarray) -> np.ndarray:
        """(E, K, L). `ends` are the boxes and looks that `RelationJudge.forward` takes."""
        vectors = relation_inputs.predicate_vectors(predicates, self.words)
        run, slope, intercept = self._relations
        logits = run(predicates=vectors, **{name: np.float32(part) for name, part in ends.items()})["logits"]
        return slope * logits + intercept

    @cached_property
    def _relations(self) -> tuple[Run, float, float]:
        """With the slope and intercept that calibrate its logits."""
        folder = self._open(relation_inputs.KIND)
        with reading(folder.path / SETTINGS_FILE):
            slope, intercept = map(float, folder.settings["line"])
        return folder.runner(self.compute.on_cpu()), slope, intercept

    def _open(self, kind: str) -> ModelFolder:
        return ModelFolder.open(self.folder / kind, kind)
