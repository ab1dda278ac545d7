"""`phrasebox train aligned`: pre-training, alignment for each α, then agreement; or the supervised setting."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.grounding.aligned import KIND
from phrasebox.labelling.rows import open_input
from phrasebox.language.parser import FindPhrases
from phrasebox.progress import log
from phrasebox.training.aligned import extraction
from phrasebox.training.aligned.agreement import Agreeing, find_matches
from phrasebox.training.aligned.captions import Captioned, read_captions, split_captions
from phrasebox.training.aligned.extraction import Case, boxed_cases, has_boxes, photo_ids
from phrasebox.training.aligned.model import Aligned, Inputs, open_aligned
from phrasebox.training.aligned.presets import AlignedRecipe
from phrasebox.training.aligned.regions import common_nouns, lazy_finder
from phrasebox.training.aligned.tasks import Aligning, Supervising, layer_figures
from phrasebox.training.checkpoint import (
    CHECKPOINT_FILE,
    PHASES_FOLDER,
    PRETRAINED_FOLDER,
    data_digest,
    name_for_card,
    on_first_process,
    round_to_stored,
)
from phrasebox.training.loop import Schedule, Task, fit
from phrasebox.training.splits import Splits, without

_PRETRAINING = {"mlm": 1.0, "itm": 1.0}
_MIX_WITHOUT_BOXES = 0.2  # The best on Flickr30k's val, for runs whose val has no boxes to choose by.
_CARD = """# Aligned embeddings grounder

- Method: Dou and Peng, "Improving Pre-trained Vision-and-Language Embeddings for Phrase Grounding" (EMNLP 2021).
- Started from `{start}`, and trained on {data}. Their terms apply to these weights.

Val also chose the weights and the settings, so these figures are a little high. A box is right at IoU 0.5.

{figures}
"""


@dataclass(frozen=True)
class AlignedJob:
    out: Path
    recipe: AlignedRecipe
    inputs: Inputs
    splits: Splits
    columns: dict[str, str | None]
    """The names of a table's photo and caption columns."""
    model: str | None
    """With None, the recipe's checkpoint."""
    pretrain_steps: int | None
    """With None, the recipe's for a BERT, and 0 for an encoder that was trained with regions already."""
    supervised: bool
    max_photos: int | None
    seed: int


def train_aligned(dataset: Path, job: AlignedJob) -> list[str]:
    """Write a model folder, and return its figures on val in words."""
    rows = open_input(dataset, captions=True, split=job.splits.train, photos=job.splits.photos, names=job.columns)
    captions = read_captions(rows, not job.inputs.features, job.max_photos)
    find = lazy_finder(job.inputs.compute)
    torch.manual_seed(job.seed)
    model = open_aligned(
        job.model or job.recipe.checkpoint,
        job.inputs,
        job.recipe.start,
        lambda: common_nouns([" ".join(caption.words) for caption in captions], find),
    )
    if job.supervised:
        return train_on_boxes(model, *_boxes_and_val(model, dataset, job), job.out, job.recipe, job.seed)
    if model.network.layout.supervised:
        raise PhraseboxError(f"{job.model}: is supervised, so it goes on only with --supervised")
    skips_pretraining = job.pretrain_steps is None and model.has_seen_regions
    recipe = job.recipe.with_steps(pretraining=0 if skips_pretraining else job.pretrain_steps)
    train, val = _captions_and_val(model, captions, dataset, job.splits, find)
    return train_on_captions(model, train, val, job.out, recipe, find, job.seed)


def train_on_captions(
    model: Aligned,
    train: Sequence[Captioned],
    val: Sequence[Case],
    out: Path,
    recipe: AlignedRecipe,
    find: Callable[[], FindPhrases],
    seed: int,
) -> list[str]:
    """Write a model folder, with the pre-trained model in `pretrained/` inside it, and return the figures in words."""
    if not model.supply.labels and (needing := sorted({"olp", "mrc"} & set(recipe.objectives))):
        raise PhraseboxError(
            f"{needing[0]} needs labels: a TSV file of ten columns and --labels; or leave it out of --objectives"
        )
    data = f"{len(train):,} captions of {len({caption.photo_id for caption in train}):,} photos"
    task = pretraining_task(model, train, val, recipe)
    description = {"start": model.name, "data": data_digest((caption.photo_id, caption.words) for caption in train)}
    phases = out / PHASES_FOLDER
    layer, summary = _best_layer(model, val)
    figures = [f"At the start: {summary}"]
    if recipe.pretraining.steps:
        _fit(model, task, recipe.pretraining, phases / "pretraining", seed, description)
        layer, summary = _best_layer(model, val)
        figures.append(f"After pre-training: {summary}")
        model.write(out / PRETRAINED_FOLDER, layer, None, _card(model, data, figures))

    tried = []
    for alpha in (recipe.alphas if "bao" in recipe.objectives else (0,)) if recipe.alignment.steps else ():
        trial = replace(model, network=copy.deepcopy(model.network))
        weights = recipe.weights(alpha)
        log.info(f"Aligning with {weights}")
        _fit(
            trial,
            replace(task, model=trial, weights=weights),
            recipe.alignment,
            phases / f"alpha-{alpha:g}",
            seed,
            description | weights,
        )
        tried.append((layer_figures(trial, val).max(), alpha, trial))
    _, alpha, best = max(tried or [(0, 0, model)], key=lambda entry: entry[0])
    if tried:
        layer, summary = _best_layer(best, val)
        figures.append(f"After alignment with {', '.join(recipe.objectives)} (α = {alpha:g}): {summary}")

    if recipe.agreement.steps and model.supply.source:
        agreeing = Agreeing(best, find_matches(best, train, find()), val)
        _fit(best, agreeing, recipe.agreement, phases / "agreement", seed, description | {"alpha": alpha})
        layer, summary = _best_layer(best, val, only_last=True)
        figures.append(f"After agreement: {summary}")
    return _finish(best, val, layer, out, recipe, data, figures)


def pretraining_task(
    model: Aligned, train: Sequence[Captioned], val: Sequence[Case], recipe: AlignedRecipe
) -> Aligning:
    """MLM and ITM. Alignment is the same task with other weights."""
    model.network.embeddings.words.requires_grad_(recipe.whole_vocabulary)
    size = model.network.layout.vocabulary_size
    vocabulary = np.arange(size) if recipe.whole_vocabulary else _pieces_used(model, train)
    return Aligning(model, train, val, _PRETRAINING, vocabulary)


def train_on_boxes(
    model: Aligned, train: Sequence[Case], val: Sequence[Case], out: Path, recipe: AlignedRecipe, seed: int
) -> list[str]:
    model.network.layout = replace(model.network.layout, supervised=True)
    model.network.embeddings.words.requires_grad_(recipe.whole_vocabulary)
    description = {
        "start": model.name,
        "data": data_digest((case.query.caption, case.truth_xyxy.tobytes()) for case in train),
    }
    _fit(
        model, Supervising(model, train, val), recipe.supervision, out / PHASES_FOLDER / "supervised", seed, description
    )
    figures = [f"Supervised: accuracy {mean_with_interval(extraction.right_by_layer(model, val)[0], photo_ids(val))}"]
    return _finish(model, val, len(model.network.layers), out, recipe, f"the boxes of {len(train):,} captions", figures)


def _boxes_and_val(model: Aligned, dataset: Path, job: AlignedJob) -> tuple[list[Case], list[Case]]:
    train = job.splits.read_train(dataset)
    val = job.splits.read_val(train, dataset)
    return boxed_cases(without(train, val), model, job.max_photos), boxed_cases(val, model)


def _captions_and_val(
    model: Aligned, captions: Sequence[Captioned], dataset: Path, splits: Splits, find: Callable[[], FindPhrases]
) -> tuple[list[Captioned], list[Case]]:
    """Val has boxes where the data gives any. Otherwise it is captions that are held out."""
    boxed = splits.read_boxed_val(dataset)
    if not boxed:
        return split_captions(model.supply.readable(captions), find())
    val = boxed_cases(boxed, model)
    in_val = {case.photo or case.photo_id for case in val}
    train = (caption for caption in captions if (caption.photo or caption.photo_id) not in in_val)
    return model.supply.readable(train), val


def _pieces_used(model: Aligned, train: Sequence[Captioned]) -> np.ndarray:
    used = {
        piece for word in {word for caption in train for word in caption.words} for piece in model.reader.pieces(word)
    }
    return np.array(sorted({0, *used, *model.network.label_pieces.flatten().tolist()}))


def _fit(
    model: Aligned, task: Task, schedule: Schedule, folder: Path, seed: int, description: Mapping[str, object]
) -> None:
    """The checkpoint stays until the whole run ends, so a phase that is done is restored and not repeated."""
    fit(
        model.network,
        task,
        schedule,
        folder,
        seed=seed,
        run={"method": KIND, **description, **asdict(model.network.layout)},
    )
    round_to_stored(model.network)


def _best_layer(model: Aligned, val: Sequence[Case], only_last: bool = False) -> tuple[int, str]:
    right = extraction.outcomes_by_layer(model, val)
    layer = len(right) - 1 if only_last else int(right.mean(axis=1).argmax())
    if has_boxes(val):
        return layer, f"accuracy {mean_with_interval(right[layer], photo_ids(val))} by extraction at layer {layer}"
    return layer, f"layer {layer} tells a phrase's photo from another {100 * right[layer].mean():.1f}% of the time"


def _finish(
    model: Aligned, val: Sequence[Case], layer: int, out: Path, recipe: AlignedRecipe, data: str, figures: list[str]
) -> list[str]:
    mix = _MIX_WITHOUT_BOXES if recipe.with_detector and model.supply.source else None
    if mix and has_boxes(val):
        right = extraction.right_by_mix(model, val, layer).astype(int)
        best = int(right.mean(axis=1).argmax())
        mix = extraction.MIXES[best]
        accuracy, gain = (
            mean_with_interval(values, photo_ids(val)) for values in (right[best], right[best] - right[0])
        )
        figures.append(
            f"Added to the detector's score with weight {mix:g}: accuracy {accuracy}, {gain} over similarity"
        )
    model.write(out, layer, mix, _card(model, data, figures))
    with on_first_process() as is_first:
        for checkpoint in out.glob(f"{PHASES_FOLDER}/*/{CHECKPOINT_FILE}") if is_first else ():
            checkpoint.unlink()
    return figures


def _card(model: Aligned, data: str, figures: list[str]) -> str:
    return _CARD.format(start=name_for_card(model.name), data=data, figures="\n".join(f"- {line}" for line in figures))
