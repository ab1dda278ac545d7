"""The sizes and schedules of `train aligned` and `transfer`."""

from dataclasses import dataclass, replace

from phrasebox.errors import check_choice
from phrasebox.networks.aligned.network import OBJECTIVES
from phrasebox.networks.aligned.settings import ARCHITECTURES
from phrasebox.training.aligned.model import Start
from phrasebox.training.loop import Schedule


@dataclass(frozen=True)
class AlignedRecipe:
    checkpoint: str
    start: Start
    pretraining: Schedule
    alignment: Schedule
    agreement: Schedule
    supervision: Schedule
    transfer: Schedule
    retrieval: Schedule
    """Its batch is smaller, since each caption is read with four photos."""
    objectives: tuple[str, ...] = ("mlm", "mrm", "olp", "bao")
    alphas: tuple[float, ...] = (0.1, 0.25, 0.5, 1.0)
    whole_vocabulary: bool = False
    """Without it the word embeddings are frozen, and word logits range over the data's own pieces."""
    with_detector: bool = False

    def weights(self, alpha: float) -> dict[str, float]:
        """Of each objective in eq. 5."""
        return {name: alpha if name == "bao" else 1.0 for name in self.objectives}

    def with_steps(self, **steps: int | None) -> "AlignedRecipe":
        """The named schedules at these lengths. None leaves one as it is."""
        changed = {
            name: replace(getattr(self, name), steps=count) for name, count in steps.items() if count is not None
        }
        return replace(self, **changed)


def _schedule(steps: int, batch_size: int, learning_rate: float, validations: int = 1) -> Schedule:
    return Schedule(steps, batch_size, learning_rate, weight_decay=0.01, validations=validations)


PRESETS = {
    "cpu": AlignedRecipe(
        "sentence-transformers/all-MiniLM-L6-v2",
        Start(depth=2, label_words=True),
        pretraining=_schedule(100, 32, 4e-4),
        alignment=_schedule(100, 32, 4e-4),
        agreement=_schedule(400, 32, 4e-4),
        supervision=_schedule(600, 32, 4e-4, 2),
        transfer=_schedule(400, 32, 2e-4, 2),
        retrieval=_schedule(400, 8, 2e-4, 2),
        alphas=(0.1, 1.0),
        with_detector=True,
    ),
    "tiny": AlignedRecipe(
        "google/bert_uncased_L-2_H-128_A-2",
        Start(),
        pretraining=_schedule(600, 32, 1e-3),
        alignment=_schedule(600, 32, 1e-3),
        agreement=_schedule(0, 32, 1e-3),
        supervision=_schedule(600, 32, 1e-3, 2),
        transfer=_schedule(400, 32, 5e-4, 2),
        retrieval=_schedule(600, 8, 5e-4, 2),
    ),
    "paper": AlignedRecipe(
        "google-bert/bert-base-uncased",
        Start(region_count=64),
        pretraining=_schedule(11_000, 480, 5e-5),
        alignment=_schedule(11_000, 480, 5e-5, 4),
        agreement=_schedule(0, 480, 5e-5),
        supervision=_schedule(20_000, 32, 2e-5, 4),
        transfer=_schedule(60_000, 480, 5e-5, 4),
        retrieval=_schedule(11_330, 256, 1e-4, 4),  # 20 epochs of Flickr30k.
        whole_vocabulary=True,
    ),
}


def choose_recipe(
    preset: str,
    architecture: str,
    objectives: str,
    *,
    alphas: tuple[float, ...],
    label_words: bool | None,
    detector: bool | None,
) -> AlignedRecipe:
    """The preset with a user's choices. `objectives` has commas between names. None and () keep the preset's."""
    check_choice("preset", preset, PRESETS)
    check_choice("architecture", architecture, ARCHITECTURES)
    names = tuple(dict.fromkeys(name.strip().lower() for name in objectives.split(",")))
    for name in names:
        check_choice("objective", name, OBJECTIVES)
    recipe = PRESETS[preset]
    label_words = recipe.start.label_words if label_words is None else label_words
    return replace(
        recipe,
        start=replace(recipe.start, architecture=architecture, label_words=label_words),
        objectives=names,
        alphas=alphas or recipe.alphas,
        with_detector=recipe.with_detector if detector is None else detector,
    )
