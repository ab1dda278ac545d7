"""`phrasebox train graph`: from photos with boxed phrases or classes to a model folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from phrasebox import loading
from phrasebox.datasets.example import Dataset, Example
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.resnet import PROPOSALS
from phrasebox.encoders.source import RegionSource
from phrasebox.encoders.store import SceneStore, StoredSource
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.evaluation.detection import detect_dataset, summarise_detections
from phrasebox.evaluation.statistics import mean_with_interval
from phrasebox.grounding.context_graph import KIND, Decision
from phrasebox.grounding.similarity import Similarity
from phrasebox.language.word_states import WordEncoder
from phrasebox.networks.context_graph.export import export_context_graph
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.progress import log
from phrasebox.runtime.folder import (
    CLASSES_FOLDER,
    HEADS_FOLDER,
    PHRASES_FOLDER,
    PROPOSALS_FOLDER,
    SETTINGS_FILE,
    ModelFolder,
)
from phrasebox.runtime.hub import REGIONS, WORDS
from phrasebox.runtime.session import Compute
from phrasebox.scoring.few_shot.folder import KIND as TAUGHT_FOLDER
from phrasebox.scoring.few_shot.folder import find_taught
from phrasebox.teaching.job import carry_over, teach_labelled
from phrasebox.teaching.labelled import from_dataset, joined
from phrasebox.training.checkpoint import copy_parts, finish, keep_default_parts, name_for_card, on_first_process
from phrasebox.training.context_graph import fine_tuning
from phrasebox.training.context_graph.calibration import correctness, labelled_photo_ids
from phrasebox.training.context_graph.data import Batcher, PhotoItem, read_photos
from phrasebox.training.context_graph.expressions import class_caption
from phrasebox.training.context_graph.proposals import trained_resnet_source
from phrasebox.training.context_graph.rehearsal import with_rehearsal
from phrasebox.training.context_graph.task import PRESETS, GraphRecipe, GraphTask
from phrasebox.training.splits import spread, without

OWLVIT = "owlvit"
_MANY_PHOTOS = 2000
_CARD = """# Context graph grounder

Grounds the phrases of an English caption in a photo. Use it with `phrasebox ground --model FOLDER`.

- Method: Liu, Wan, Zhu and He, "Learning Cross-Modal Context Graph for Visual Grounding" (AAAI 2020).
- Started from: {start}.
- Training data: {data}. Their terms apply to these weights.

Val also chose the weights, so these figures are a little high. A box is right at IoU 0.5.

{figures}
"""

Photos = list[list[Example]]


@dataclass(frozen=True)
class Job:
    out: Path
    recipe: GraphRecipe
    compute: Compute
    regions: str = OWLVIT
    """Or a ResNet's hub name. A starting model brings its own."""
    start: ModelFolder | None = None
    max_photos: int | None = None
    seed: int = 0
    speed: str = "balanced"
    """Of OWL-ViT's regions."""


def choose_start(
    model: str, *, from_scratch: bool, preset: str | None, epochs: float | None
) -> tuple[ModelFolder | None, GraphRecipe]:
    """The starting model, or None from scratch, and the recipe. To name a preset is to start from scratch."""
    check_choice("preset", preset or "cpu", PRESETS)
    if epochs is not None and not 0 < epochs <= 10_000:
        raise PhraseboxError(f"--epochs must be above 0 and at most 10,000, not {epochs}")
    from_scratch = from_scratch or bool(preset)
    if (from_scratch and model != loading.default_model()) or (not from_scratch and model == Similarity.name):
        raise PhraseboxError("--model names a graph model to fine-tune, so it is not similarity, and not from scratch")
    start = None if from_scratch else loading.open_graph_folder(model)
    recipe = PRESETS[preset or "cpu"] if from_scratch else fine_tuning.RECIPE
    return start, recipe if epochs is None else replace(recipe, epochs=epochs)


def train_graph(train: Sequence[Dataset], val: Dataset, job: Job) -> list[str]:
    """Write a model folder, and return its figures on val in words."""
    parts = [training_photos(dataset, val, job.max_photos) for dataset in train]
    captioned = [_captioned(part, dataset) for part, dataset in zip(parts, train, strict=True)]
    task = prepare_task(captioned, _captioned(val.by_photo(), val), job)
    place = f"{len(task.val):,} photos of {val.name} ({val.split})"
    if job.start:
        tuned = fine_tuning.fine_tune(task, job.start, job.out, job.seed)
        network, decision = tuned.network, tuned.decision
        after = f"{tuned.after}; paired gain {tuned.gain}"
        after = "no better, so the starting weights are kept" if tuned.after is tuned.before else after
        figures = [f"Grounding on {place}, before: {tuned.before}", f"Grounding after: {after}"]
        _carry_over(job.start, job.out)
    else:
        network, decision = task.fit(job.out, job.seed)
        answers, _ = task.answers(network, task.val)
        accuracy = mean_with_interval(correctness(answers, decision), labelled_photo_ids(answers))
        figures = [f"Accuracy on {place}, merged boxes: {accuracy}"]
        keep_default_parts(job.out)

    with_classes = [
        replace(dataset, examples=tuple(examples[0] for examples in part))
        for part, dataset in zip(parts, train, strict=True)
        if dataset.classes
    ]
    if with_classes and network.architecture.query_width:
        figures += _teach_classes(with_classes, val, job.out / TAUGHT_FOLDER, job.start, job.compute)

    data = "; ".join(f"{len(part):,} photos of {dataset.name}" for dataset, part in zip(train, parts, strict=True))
    regions = name_for_card(job.regions)
    start = f"`{job.start.name}`, whose terms apply too" if job.start else f"random weights, on {regions} regions"
    card = _CARD.format(start=start, data=data, figures="\n".join(f"- {line}" for line in figures))
    write_graph_model(job.out, network, decision, task.is_final, card)
    return figures


def _teach_classes(
    train: Sequence[Dataset], val: Dataset, out: Path, start: ModelFolder | None, compute: Compute
) -> list[str]:
    """Learn detection data's classes as `teach` does, into a folder of the new model's. Returns figures in words."""
    with on_first_process() as is_first:
        if not is_first:
            return []
        log.info("To learn classes alone, `phrasebox teach` is quicker and uses every photo")
        base = start.path if start else loading.parts_folder()
        model = loading.open_model(base, "balanced", compute)
        taught = teach_labelled(joined(list(map(from_dataset, train))), out, model, is_part=True).model
        if not val.classes:
            return []
        summary = summarise_detections(val, detect_dataset(taught, val), detect_dataset(model, val))
        before, after = summary["baseline"]["ap"].value, summary["ap"].value
        return [f"Detection, average precision: {before:.1f} before, {after:.1f} after"]


def write_graph_model(out: Path, network: ContextGraph, decision: Decision, is_final: bool, card: str) -> None:
    settings = {
        "regions": {"source": OWLVIT if network.architecture.query_width else "resnet"},
        "architecture": asdict(network.architecture),
        "decision": asdict(decision),
        "hand_rules": not is_final,
        "classes": (out / CLASSES_FOLDER / SETTINGS_FILE).exists(),
    }
    encoders = [REGIONS, WORDS] if network.architecture.query_width else [WORDS]
    finish(
        out, network, kind=KIND, settings=settings, encoders=encoders, graph=export_context_graph(network), card=card
    )


def training_photos(dataset: Dataset, val: Dataset, max_photos: int | None) -> Photos:
    """The photos that are present and not in val, in a fixed order; past `max_photos`, an even spread of them."""
    log.info(
        f"{dataset.name} ({dataset.split}): {len(dataset.by_photo()):,} of {dataset.photo_count:,} photos are present"
    )
    photos = sorted(without(dataset, val).by_photo(), key=lambda examples: str(examples[0].photo))
    return spread(photos, max_photos)


def prepare_task(parts: Sequence[Photos], val: Photos, job: Job) -> GraphTask:
    """Encode photos and text. For a ResNet, its proposal network is trained first, into a folder inside the model's."""
    usual, other = _sources([examples for part in parts for examples in part], val, job)
    words = WordEncoder(job.compute)
    find = loading.open_finder(words, job.compute, job.start.path if job.start else loading.DEFAULT_MODEL)
    rng = np.random.default_rng(job.seed)
    sources = [
        # Every third photo of a large set is encoded small: that saves time, and teaches the network `--speed fast`.
        (examples, other if number % 3 == 2 and len(part) >= _MANY_PHOTOS else usual)
        for part in parts
        for number, examples in enumerate(part)
    ]
    train_items = read_photos(sources, find, rng if job.recipe.augment else None)
    heads = loading.open_heads(job.start, words.encode, job.compute)
    scorer, rescorer = loading.scorer_over(usual, heads), None
    # The paper's own design has none of our input features, and its choice is final, as in the paper.
    is_final = not (job.recipe.architecture.cues and usual.reads_text)
    if job.start:
        teacher = loading.open_graph_grounder(job.start, usual, words.encode, job.compute)
        train_items, is_final = with_rehearsal(train_items, teacher, scorer, rng), teacher.is_final
        rescorer = heads.rescoring if job.start.settings["architecture"].get("appraised") else None
    val_items = read_photos([(examples, usual) for examples in val], find, None)
    batcher, recipe = Batcher(train_items, val_items, words, rescorer), _sized_for(job.recipe, train_items[0])
    return GraphTask(_repeat_small_sets(train_items, parts), val_items, batcher, recipe, scorer, is_final)


def _sources(train: Photos, val: Photos, job: Job) -> list[RegionSource]:
    """The usual one, and the one for every third photo."""
    if not job.start and job.regions != OWLVIT:
        # It stores its feature maps itself, and at 5 MB each they are not worth a second copy.
        out, side = job.out / PROPOSALS_FOLDER, job.recipe.resnet_side
        return 2 * [
            trained_resnet_source(train, val, out, backbone=job.regions, side=side, seed=job.seed, compute=job.compute)
        ]
    speeds = (job.speed, "fast") if len(train) >= _MANY_PHOTOS else (job.speed,)
    sources = [
        loading.open_source(job.start, speed, job.compute) if job.start else OwlVit(speed, job.compute)
        for speed in speeds
    ]
    store = SceneStore()
    return [StoredSource(source, store) for source in (sources[0], sources[-1])]


def _captioned(photos: Photos, dataset: Dataset) -> Photos:
    return [[class_caption(examples[0], dataset.classes)] for examples in photos] if dataset.classes else photos


def _carry_over(start: ModelFolder, out: Path) -> None:
    copy_parts(start.path, out, (PROPOSALS_FOLDER, HEADS_FOLDER, PHRASES_FOLDER, CLASSES_FOLDER))
    with on_first_process() as is_first:
        if is_first and (taught := find_taught(start.path)):
            carry_over(taught, out / TAUGHT_FOLDER)


def _repeat_small_sets(items: list[PhotoItem], parts: Sequence[Photos]) -> list[PhotoItem]:
    """A set under a tenth of the largest one's size is seen twice in each epoch, lest it be drowned."""
    largest = max(map(len, parts))
    small = {examples[0].photo for part in parts if 10 * len(part) < largest for examples in part}
    return items + [item for item in items if item.path in small]


def _sized_for(recipe: GraphRecipe, item: PhotoItem) -> GraphRecipe:
    regions = item.regions()
    query_width = item.source.embed([]).shape[1]
    architecture = replace(
        recipe.architecture,
        map_width=regions.feature_map.shape[2],
        query_width=query_width,
        # A source that reads no text cannot shortlist, so each phrase gets all of its proposals.
        proposals=recipe.architecture.proposals if query_width else PROPOSALS,
    )
    return replace(recipe, architecture=architecture)
