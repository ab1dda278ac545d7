"""What `train graph` starts from: a model to fine-tune, or random weights and a preset."""

from dataclasses import replace

from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.grounding.similarity import Similarity
from phrasebox.loading import DEFAULT_MODEL, open_graph_folder
from phrasebox.runtime.folder import ModelFolder
from phrasebox.training.context_graph import fine_tuning
from phrasebox.training.context_graph.task import PRESETS, GraphRecipe


def choose_start(
    model: str, *, from_scratch: bool, preset: str | None, epochs: float | None
) -> tuple[ModelFolder | None, GraphRecipe]:
    """The starting model, or None from scratch, and the recipe. To name a preset is to start from scratch."""
    check_choice("preset", preset or "cpu", PRESETS)
    if epochs is not None and not 0 < epochs <= 10_000:
        raise PhraseboxError(f"--epochs must be above 0 and at most 10,000, not {epochs}")
    from_scratch = from_scratch or bool(preset)
    if model == Similarity.name or (from_scratch and model != DEFAULT_MODEL):
        raise PhraseboxError("--model names a graph model to fine-tune, so it is not similarity, and not from scratch")
    start = None if from_scratch else open_graph_folder(model)
    recipe = PRESETS[preset or "cpu"] if from_scratch else fine_tuning.RECIPE
    return start, recipe if epochs is None else replace(recipe, epochs=epochs)
