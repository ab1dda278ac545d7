"""Train the context graph on captions, referring expressions and boxed objects, with the rescoring head's logits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from phrasebox.datasets.example import Example, Target
from phrasebox.errors import PhraseboxError
from phrasebox.grounding.context_graph import Decision
from phrasebox.language.entities import is_colour, noun_type
from phrasebox.language.inflection import plural
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.loading import scorer_over
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.runtime.folder import ModelFolder
from phrasebox.scoring.heads import Heads
from phrasebox.training.context_graph.calibration import calibrate_boxes
from phrasebox.training.context_graph.data import Batcher, PhotoItem, read_photos
from phrasebox.training.context_graph.fine_tuning import open_network
from phrasebox.training.context_graph.task import GraphRecipe, GraphTask
from phrasebox.training.context_graph.train import write_graph_model
from phrasebox.training.default_model.samples import LEFT_OUT, NAMES_LEFT_OUT, Annotated, Samples, with_article
from phrasebox.training.loop import Schedule
from phrasebox.values.boxes import area

# An edge's score is shared among K × K pairs, so it may need a weight over 1 to count beside the nodes'.
BETAS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
RECIPE = GraphRecipe(
    Architecture(appraised=True, presence=False, channel_dropout=0.2),
    schedule=Schedule(0, batch_size=6, learning_rate=4e-4, weight_decay=0.1, validations=3),
    epochs=1,
    first_stage=0,
)
FROM_SCRATCH = GraphRecipe(RECIPE.architecture, epochs=4)
THRESHOLD = 0.5
_REFERRING_PASSES, _REFERRING_PASSES_FROM_SCRATCH = 6, 3
"""In each epoch."""
_NAMES_PER_PHOTO = 3
CARD = """# Context graph grounder

Trained as phrasebox's shipped models are, on the captions of {captions}, and on RefCOCO, RefCOCO+ and COCO's boxes. It
started from {start}. Their terms apply to these weights. Use it with `phrasebox ground --model FOLDER`.
"""


def _named_objects(photo: Annotated, left_out: Sequence[str]) -> list[Example]:
    """A caption such as "a dog" for each of the larger objects that are alone of their class."""
    (example,) = photo.examples
    lone = [
        (example.caption[slice(*target.span)], target)
        for target in example.targets
        if len(target.boxes_xyxy) == 1 and not target.crowds_xyxy and area(example.fractions(target.boxes_xyxy)) > 0.002
    ]
    return [_alone(example, with_article(name), target) for name, target in lone if name not in left_out]


def _named_groups(photo: Annotated) -> list[Example]:
    """A caption such as "the dogs" for a few large things of a class. Training makes "left dog" and the like of it."""
    (example,) = photo.examples
    groups = [
        (f"the {plural(name)}", target)
        for target in example.targets
        if 2 <= len(target.boxes_xyxy) <= 6 and not target.crowds_xyxy
        if area(example.fractions(target.boxes_xyxy)).min() > 0.01
        if (name := example.caption[slice(*target.span)]) not in LEFT_OUT
    ]
    return [_alone(example, text, target) for text, target in groups[:_NAMES_PER_PHOTO]]


def _alone(example: Example, text: str, target: Target) -> Example:
    return replace(example, caption=text, targets=(replace(target, span=(0, len(text))),))


def _with_wearer(example: Example, find: FindPhrases) -> Example:
    """In RefCOCO "red shirt" means its wearer. Training leaves that out, but can learn from "person in red shirt"."""
    try:
        query = parse_text(example.caption, find)
    except PhraseboxError:
        return example
    main = None if query.main is None else query.entities[query.main]
    if main and main.words.start == 0 and main.type == noun_type(main.noun) == "clothing" and not is_colour(main):
        return _alone(example, f"person in {example.caption}", example.targets[0])
    return example


def graph_task(samples: Samples, heads: Heads, find: FindPhrases, is_from_scratch: bool) -> GraphTask:
    rng, find = np.random.default_rng(0), cache(find)

    def read(photos: Sequence[Annotated], rng: np.random.Generator | None) -> list[PhotoItem]:
        """With `rng` they are for training."""
        kept = [
            ([one for one in photo.examples if not (rng and NAMES_LEFT_OUT.search(one.caption))], photo.source)
            for photo in photos
        ]
        return read_photos([pair for pair in kept if pair[0]], find, rng)

    def objects(photos: Sequence[Annotated], left_out: Sequence[str]) -> list[Annotated]:
        return [replace(photo, examples=_named_objects(photo, left_out)[:_NAMES_PER_PHOTO]) for photo in photos]

    # Every third captioned photo is at `fast`, so that the network learns those regions too.
    sources = cycle((samples.balanced, samples.balanced, samples.fast))
    train = read([replace(photo, source=next(sources)) for photo in samples.captioned], rng)
    train += read(objects(samples.boxed[::3], LEFT_OUT), rng)
    train += read([replace(photo, examples=_named_groups(photo)) for photo in samples.boxed], rng)
    referring = [
        replace(photo, examples=[_with_wearer(example, find) for example in photo.examples])
        for photo in samples.referring("refcoco-more", "train")
    ]
    train += (_REFERRING_PASSES_FROM_SCRATCH if is_from_scratch else _REFERRING_PASSES) * read(referring, rng)
    val_photos = [*samples.captioned_val, *samples.referring("refcoco", "val")]
    val = read(val_photos + objects(samples.photos("coco", "train"), ()), None)
    batcher, recipe = Batcher(train, val, samples.words, heads.rescoring), FROM_SCRATCH if is_from_scratch else RECIPE
    return GraphTask(train, val, batcher, recipe, scorer_over(samples.balanced, heads), is_final=False)


def starting_network(start: ModelFolder | None) -> ContextGraph:
    """`start` is a model of `--preset cpu`, or an earlier default model. Without one the weights are random."""
    torch.manual_seed(0)
    network = ContextGraph(RECIPE.architecture)
    if start:
        trained = open_network(start)
        if replace(trained.architecture, appraised=True, presence=False, channel_dropout=0.2) != RECIPE.architecture:
            raise PhraseboxError(f"{start.path}: not a model of `--preset cpu` on OWL-ViT's regions")
        network.load_state_dict(trained.state_dict(), strict=False)
    return network


def train_graph(network: ContextGraph, task: GraphTask, out: Path, card: str, gate: tuple[float, ...] = ()) -> None:
    """An earlier default model's `gate` is kept. Val has too few lone names to fit one that is as good on them."""
    task.train_network(network, out, 0, {})
    decision = task.with_nouns_counted(Decision(threshold=THRESHOLD, familiar={}))
    decision = calibrate_boxes(task.answers(network, task.val)[0], decision, BETAS)
    write_graph_model(out, network, replace(decision, gate=gate or decision.gate), task.is_final, card)
