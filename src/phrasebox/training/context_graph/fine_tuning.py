"""Go on training a context graph model on a user's data, and never end with a worse one."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from phrasebox.evaluation.statistics import Figure, mean_with_interval
from phrasebox.files import reading
from phrasebox.grounding.context_graph import Decision
from phrasebox.loading import GRAPH, decision_of, fingerprint
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder
from phrasebox.training.checkpoint import load_weights, stored_run
from phrasebox.training.context_graph.calibration import nouns_boxed_otherwise, outcomes
from phrasebox.training.context_graph.task import GraphRecipe, GraphTask
from phrasebox.training.loop import Schedule
from phrasebox.upgrade import (
    RETIRED_DECISION,
    RETIRED_FINGERPRINT,
    RETIRED_MODELS,
    upgraded_decision,
    warn_of_retired_model,
)

RECIPE = GraphRecipe(
    schedule=Schedule(0, batch_size=6, learning_rate=6e-4, weight_decay=0, validations=6), epochs=None, first_stage=0
)
_PHOTOS_SEEN = 2000
_EPOCHS = (3, 20)
_ENOUGH_TO_CALIBRATE = 300  # Boxed phrases in val.


@dataclass(frozen=True)
class Outcomes:
    """Whether each val phrase is answered rightly at the model's threshold."""

    photo_ids: list[str]
    right: np.ndarray
    is_present: np.ndarray

    def __str__(self) -> str:
        found, false = self.right[self.is_present], ~self.right[~self.is_present]
        return (
            f"{100 * self.right.mean():.1f}% right ({found.sum():,} of {len(found):,} boxes found, "
            f"{false.sum():,} false positives among {len(false):,} absent phrases)"
        )


@dataclass(frozen=True)
class Tuned:
    network: ContextGraph
    decision: Decision
    before: Outcomes
    after: Outcomes

    @property
    def gain(self) -> Figure:
        return mean_with_interval(self.after.right.astype(int) - self.before.right, self.after.photo_ids)


def fine_tune(task: GraphTask, start: ModelFolder, out: Path, seed: int) -> Tuned:
    """With under 300 boxed phrases in val, the calibration stays the starting model's."""
    recipe = task.recipe
    if recipe.epochs is None:
        recipe = replace(recipe, epochs=float(np.clip(_PHOTOS_SEEN / len(task.train), *_EPOCHS)))
    tuning = _Tuning(task.train, task.val, task.batcher, recipe, task.scorer, task.is_final, decision_of(start))
    original, network = (_with_presence_head(open_network(start), seed) for _ in range(2))
    before = tuning.outcomes_of(original)
    start_decision, start_fingerprint = tuning.decision, fingerprint(start.path)
    begun_from = stored_run(out).get("start")
    if begun_from in RETIRED_MODELS and start_fingerprint == fingerprint(GRAPH):
        warn_of_retired_model(RETIRED_MODELS[begun_from])
        start_fingerprint = begun_from
    if start_fingerprint == RETIRED_FINGERPRINT == begun_from:
        # The checkpoint goes on with that model's architecture and calibration, without the rescoring head's logits.
        network, tuning.batcher.rescorer = ContextGraph(Architecture()), None
        tuning.decision = Decision(**upgraded_decision(RETIRED_DECISION | {"familiar": start_decision.familiar}))
    uncounted, tuning.decision = tuning.decision, tuning.with_nouns_counted(tuning.decision)
    can_calibrate = before.is_present.sum() >= _ENOUGH_TO_CALIBRATE
    if not can_calibrate:  # The starting gate would go on taking the detector's box, whatever the network learns.
        nouns = nouns_boxed_otherwise(one for item in task.train for one in tuning.answers(original, [item])[0])
        tuning.decision = replace(tuning.decision, taught=tuple(sorted(nouns.union(start_decision.taught))))
    tuning.train_network(network, out, seed, {"start": start_fingerprint})
    if can_calibrate:
        tuning.decision = tuning.calibrated(network, uncounted)
    after = tuning.outcomes_of(network)
    if after.right.sum() < before.right.sum():
        return Tuned(original, start_decision, before, before)
    return Tuned(network, tuning.decision, before, after)


@dataclass
class _Tuning(GraphTask):
    decision: Decision

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {"right": 100 * float(self.outcomes_of(network).right.mean())}

    def outcomes_of(self, network: nn.Module) -> Outcomes:
        cases: list[tuple[str, bool, bool]] = []
        for item in self.val:
            answers, absent_logits = self.answers(network, [item])
            cases += [
                (item.photo_id, self.decision.presence(logit) < self.decision.threshold, False)
                for logit in absent_logits
            ]
            cases += [
                (item.photo_id, fits and estimate.presence >= self.decision.threshold, True)
                for fits, estimate in outcomes(answers, self.decision)
            ]
        photo_ids, right, is_present = zip(*cases, strict=True)
        return Outcomes(list(photo_ids), np.array(right), np.array(is_present))


def _with_presence_head(trained: ContextGraph, seed: int) -> ContextGraph:
    """To learn from what a user's data says is absent. A new head adds 0 to the rescoring head's logit."""
    if trained.architecture.presence:
        return trained
    torch.manual_seed(seed)
    network = ContextGraph(replace(trained.architecture, presence=True))
    network.load_state_dict(trained.state_dict(), strict=False)
    for parameter in network.get_submodule("additions.presence.out.2").parameters():
        nn.init.zeros_(parameter)
    return network.eval()


def open_network(folder: ModelFolder) -> ContextGraph:
    with reading(folder.path / SETTINGS_FILE):
        network = ContextGraph(Architecture(**folder.settings["architecture"]))
    load_weights(network, folder)
    return network.eval()
