"""`phrasebox train graph`: from photos with boxed phrases to a model folder."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from phrasebox.datasets.example import Dataset, Example
from phrasebox.evaluation.statistics import Figure, mean_with_interval
from phrasebox.grounders.graph import KIND, Decision
from phrasebox.grounders.loading import PROPOSALS_FOLDER, open_finder
from phrasebox.language.word_states import WordEncoder
from phrasebox.networks.context_graph.export import export_context_graph
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.progress import log
from phrasebox.runtime.session import Compute
from phrasebox.training.checkpoint import check_out_folder, finish
from phrasebox.training.graph_data import Batcher, PhotoItem, read_photos
from phrasebox.training.graph_task import GraphTask, Recipe, correctness, labelled_photo_ids
from phrasebox.training.proposals import trained_resnet_source
from phrasebox.values.photo import open_photo
from phrasebox.vision.owlvit import OwlVit
from phrasebox.vision.resnet import PROPOSALS
from phrasebox.vision.source import RegionSource
from phrasebox.vision.store import SceneStore, StoredSource

OWLVIT = "owlvit"
_MANY_PHOTOS = 2000
_CARD = """# Context graph grounder

Grounds the phrases of an English caption in a photo. Use it with `phrasebox ground --model FOLDER`.

- Method: Liu, Wan, Zhu and He, "Learning Cross-Modal Context Graph for Visual Grounding" (AAAI 2020).
- Regions: {regions}.
- Training data: {data}. Their terms apply to these weights.
- On {val_photos:,} photos of {val}, given spans, merged boxes, IoU 0.5: accuracy {accuracy}. That split also chose
  the weights, β, the threshold and the calibration, so the figure is a little high.
"""

Photos = list[list[Example]]


def train_graph(
    train: Sequence[Dataset],
    val: Dataset,
    out: Path,
    *,
    recipe: Recipe,
    regions: str,
    max_photos: int | None,
    seed: int,
    compute: Compute,
) -> Figure:
    """Write a model folder to `out`, and return its accuracy on val. `regions` is "owlvit" or a ResNet's hub name."""
    check_out_folder(out)
    parts = [training_photos(dataset, val, max_photos) for dataset in train]
    task = prepare_task(parts, val.by_photo(), out, recipe=recipe, regions=regions, seed=seed, compute=compute)
    network, decision = task.fit(out, seed)

    answers, _ = task.answers(network, task.val)
    accuracy = mean_with_interval(correctness(answers, decision), labelled_photo_ids(answers))
    data = "; ".join(f"{len(part):,} photos of {dataset.name}" for dataset, part in zip(train, parts, strict=True))
    card = _CARD.format(
        regions=regions, data=data, val_photos=len(task.val), val=f"{val.name} {val.split}", accuracy=accuracy
    )
    write_graph_model(out, network, decision, regions, card)
    return accuracy


def write_graph_model(out: Path, network: ContextGraph, decision: Decision, regions: str, card: str) -> None:
    settings = {
        "regions": {"source": OWLVIT if regions == OWLVIT else "resnet"},
        "architecture": asdict(network.architecture),
        "decision": asdict(decision),
    }
    finish(out, network, kind=KIND, settings=settings, graph=export_context_graph(network), card=card)


def training_photos(dataset: Dataset, val: Dataset, max_photos: int | None) -> Photos:
    """The photos that are present and not in val, in a fixed order; past `max_photos`, an even spread of them."""
    present, held_out = dataset.by_photo(), {example.photo_id for example in val.examples}
    log.info(f"{dataset.name} {dataset.split}: {len(present):,} of {dataset.photo_count:,} photos are present")
    photos = sorted((own for own in present if own[0].photo_id not in held_out), key=lambda own: str(own[0].photo))
    if max_photos is None or max_photos >= len(photos):
        return photos
    return photos[:: len(photos) // max_photos][:max_photos]


def prepare_task(
    parts: Sequence[Photos], val: Photos, out: Path, *, recipe: Recipe, regions: str, seed: int, compute: Compute
) -> GraphTask:
    """Encode photos and text. For a ResNet, its proposal network is trained first, into a folder inside `out`."""
    store = SceneStore()
    if regions == OWLVIT:
        usual, other = (StoredSource(OwlVit(speed, compute), store) for speed in ("balanced", "fast"))
    else:
        photos = [own for part in parts for own in part]
        trained = trained_resnet_source(
            photos, val, out / PROPOSALS_FOLDER, backbone=regions, side=recipe.resnet_side, seed=seed, compute=compute
        )
        usual = other = StoredSource(trained, store)

    words = WordEncoder(compute)
    find, rng = open_finder(words, compute), np.random.default_rng(seed)
    sources: list[tuple[list[Example], RegionSource]] = [
        # Every second photo of a large set is encoded small: that saves time, and teaches the network `--speed fast`.
        (own, other if number % 2 and len(part) >= _MANY_PHOTOS else usual)
        for part in parts
        for number, own in enumerate(part)
    ]
    train_items = read_photos(sources, find, rng if recipe.augment else None)
    val_items = read_photos([(own, usual) for own in val], find, None)
    batcher = Batcher(train_items, val_items, words)
    return GraphTask(_repeat_small_sets(train_items, parts), val_items, batcher, _sized_for(recipe, train_items[0]))


def _repeat_small_sets(items: list[PhotoItem], parts: Sequence[Photos]) -> list[PhotoItem]:
    """A set under a tenth of the largest one's size is seen twice in each epoch, lest it be drowned."""
    largest = max(map(len, parts))
    small = {own[0].photo for part in parts if 10 * len(part) < largest for own in part}
    return items + [item for item in items if item.path in small]


def _sized_for(recipe: Recipe, item: PhotoItem) -> Recipe:
    regions = item.source.encode(open_photo(item.path))
    query_width = regions.embeddings.shape[1]
    architecture = replace(
        recipe.architecture,
        map_width=regions.feature_map.shape[2],
        query_width=query_width,
        # A source that reads no text cannot shortlist, so each phrase gets all of its proposals.
        proposals=recipe.architecture.proposals if query_width else PROPOSALS,
    )
    return replace(recipe, architecture=architecture)
