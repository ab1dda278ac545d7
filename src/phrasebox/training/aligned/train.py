"""`phrasebox train aligned`: pre-training, then alignment for each α; or the supervised setting."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.grounders.aligned import KIND
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.progress import log
from phrasebox.training.aligned.extraction import MIXES, Case, photo_ids, right_by_layer, right_by_mix
from phrasebox.training.aligned.model import Aligned, Start
from phrasebox.training.aligned.tasks import Aligning, Captioned, Supervising, layer_figures
from phrasebox.training.checkpoint import CHECKPOINT_FILE, data_digest, on_first_process, round_to_stored
from phrasebox.training.loop import Schedule, Task, fit
from phrasebox.training.splits import spread

PRETRAINING = {"mlm": 1.0, "itm": 1.0}
_MIX_WITHOUT_BOXES = 0.1
_MOST_HELD_OUT = 200
_CARD = """# Aligned embeddings grounder

- Method: Dou and Peng, "Improving Pre-trained Vision-and-Language Embeddings for Phrase Grounding" (EMNLP 2021).
- Started from `{start}`, and trained on {data}. Their terms apply to these weights.

Val also chose the weights and the settings, so these figures are a little high. A box is right at IoU 0.5.

{figures}
"""


@dataclass(frozen=True)
class Recipe:
    checkpoint: str
    start: Start
    pretraining: Schedule
    alignment: Schedule
    supervision: Schedule
    objectives: tuple[str, ...] = ("mlm", "mrm", "olp", "bao")
    alphas: tuple[float, ...] = (0.1, 0.25, 0.5, 1.0)
    whole_vocabulary: bool = True
    """Without it the word embeddings are frozen, and word logits range over the data's own pieces."""
    with_detector: bool = False


PRESETS = {
    "cpu": Recipe(
        "sentence-transformers/all-MiniLM-L6-v2",
        Start(depth=4, region_count=36, label_words=True),
        pretraining=Schedule(300, 32, 2e-4, weight_decay=0.01, validations=1),
        alignment=Schedule(400, 32, 2e-4, weight_decay=0.01, validations=2),
        supervision=Schedule(600, 32, 2e-4, weight_decay=0.01, validations=2),
        alphas=(0.1, 1.0),
        whole_vocabulary=False,
        with_detector=True,
    ),
    "paper": Recipe(
        "google-bert/bert-base-uncased",
        Start(region_count=64),
        pretraining=Schedule(11_000, 480, 5e-5, weight_decay=0.01, validations=1),
        alignment=Schedule(11_000, 480, 5e-5, weight_decay=0.01),
        supervision=Schedule(20_000, 32, 2e-5, weight_decay=0.01),
    ),
}


def hold_out(captions: Sequence[Captioned], find: FindPhrases) -> tuple[list[Captioned], list[Case]]:
    """The captions to train on, and a tenth of the photos as a val without boxes."""
    photos = list(dict.fromkeys(own.photo_id for own in captions))
    if len(photos) < 3:
        raise PhraseboxError("training without --val needs three photos or more")
    held = set(spread(photos, int(np.clip(len(photos) // 10, 2, _MOST_HELD_OUT))))
    graphs = [(own, parse_text(" ".join(own.words), find)) for own in captions if own.photo_id in held]
    val = [
        Case(own.photo_id, own.photo, graph, np.zeros((0, 4)), np.zeros((0, 4)))
        for own, graph in graphs
        if graph.mentions
    ]
    if not val:
        raise PhraseboxError("no caption of the photos that are held out names a visible thing")
    return [own for own in captions if own.photo_id not in held], val


def train_on_captions(
    model: Aligned, train: Sequence[Captioned], val: Sequence[Case], out: Path, recipe: Recipe, seed: int
) -> list[str]:
    """Write a model folder, with the pre-trained model in `pretrained/` inside it, and return the figures in words."""
    if not model.supply.labels and (needing := sorted({"olp", "mrc"} & set(recipe.objectives))):
        raise PhraseboxError(
            f"{needing[0]} needs labels: a TSV file of ten columns and --labels; or leave it out of --objectives"
        )
    data = f"{len(train):,} captions of {len({own.photo_id for own in train}):,} photos"
    task = Aligning(model, train, val, PRETRAINING, _vocabulary(model, train, recipe))
    facts = {"start": model.name, "data": data_digest((own.photo_id, own.words) for own in train)}
    phases = out / "phases"
    figures = [f"At the start: {_best_layer(model, val)[1]}"]
    if recipe.pretraining.steps:
        _fit(model, task, recipe.pretraining, phases / "pretraining", seed, facts)
        layer, words = _best_layer(model, val)
        figures.append(f"After pre-training: {words}")
        model.write(out / "pretrained", layer, None, _card(model, data, figures))

    tried = []
    for alpha in (recipe.alphas if "bao" in recipe.objectives else (0,)) if recipe.alignment.steps else ():
        own = replace(model, network=copy.deepcopy(model.network))
        weights = {name: alpha if name == "bao" else 1.0 for name in recipe.objectives}
        log.info(f"Aligning with {weights}")
        _fit(
            own,
            replace(task, model=own, weights=weights),
            recipe.alignment,
            phases / f"alpha-{alpha:g}",
            seed,
            facts | weights,
        )
        tried.append((layer_figures(own, val).max(), alpha, own))
    _, alpha, best = max(tried or [(0, 0, model)], key=lambda entry: entry[0])
    layer, words = _best_layer(best, val)
    figures.append(f"After alignment with {', '.join(recipe.objectives)} (α = {alpha:g}): {words}")
    return _finish(best, val, layer, out, recipe, data, figures)


def train_on_boxes(
    model: Aligned, train: Sequence[Case], val: Sequence[Case], out: Path, recipe: Recipe, seed: int
) -> list[str]:
    model.network.layout = replace(model.network.layout, supervised=True)
    model.network.embeddings.words.requires_grad_(recipe.whole_vocabulary)
    facts = {"start": model.name, "data": data_digest((own.graph.caption, own.truth_xyxy.tobytes()) for own in train)}
    _fit(model, Supervising(model, train, val), recipe.supervision, out / "phases/supervised", seed, facts)
    figures = [f"Supervised: accuracy {mean_with_interval(right_by_layer(model, val)[0], photo_ids(val))}"]
    return _finish(model, val, len(model.network.layers), out, recipe, f"the boxes of {len(train):,} captions", figures)


def _vocabulary(model: Aligned, train: Sequence[Captioned], recipe: Recipe) -> np.ndarray:
    model.network.embeddings.words.requires_grad_(recipe.whole_vocabulary)
    if recipe.whole_vocabulary:
        return np.arange(model.network.layout.vocabulary_size)
    used = {piece for word in {word for own in train for word in own.words} for piece in model.reader.pieces(word)}
    return np.array(sorted({0, *used, *model.network.label_pieces.flatten().tolist()}))


def _fit(model: Aligned, task: Task, schedule: Schedule, folder: Path, seed: int, facts: Mapping[str, object]) -> None:
    """The checkpoint stays until the whole run ends, so a phase that is done is restored and not repeated."""
    fit(model.network, task, schedule, folder, seed=seed, run={"method": KIND, **facts, **asdict(model.network.layout)})
    round_to_stored(model.network)


def _best_layer(model: Aligned, val: Sequence[Case]) -> tuple[int, str]:
    if not len(val[0].truth_xyxy):
        figures = layer_figures(model, val)
        return int(
            figures.argmax()
        ), f"layer {figures.argmax()} tells a phrase's photo from another {figures.max():.1f}% of the time"
    right = right_by_layer(model, val)
    layer = int(right.mean(axis=1).argmax())
    return layer, f"accuracy {mean_with_interval(right[layer], photo_ids(val))} by extraction at layer {layer}"


def _finish(
    model: Aligned, val: Sequence[Case], layer: int, out: Path, recipe: Recipe, data: str, figures: list[str]
) -> list[str]:
    mix = _MIX_WITHOUT_BOXES if recipe.with_detector and model.supply.source else None
    if mix and len(val[0].truth_xyxy):
        right = right_by_mix(model, val, layer).astype(int)
        best = int(right.mean(axis=1).argmax())
        mix, (accuracy, gain) = (
            MIXES[best],
            (mean_with_interval(own, photo_ids(val)) for own in (right[best], right[best] - right[0])),
        )
        figures.append(
            f"Added to the detector's score with weight {mix:g}: accuracy {accuracy}, {gain} over similarity"
        )
    model.write(out, layer, mix, _card(model, data, figures))
    with on_first_process() as is_first:
        for checkpoint in out.glob(f"phases/*/{CHECKPOINT_FILE}") if is_first else ():
            checkpoint.unlink()
    return figures


def _card(model: Aligned, data: str, figures: list[str]) -> str:
    return _CARD.format(start=model.name, data=data, figures="\n".join(f"- {line}" for line in figures))
