"""Train the context graph on captions, referring expressions and boxed objects, with the appraiser's logits as cues."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from default_model.photos import LEFT_OUT, NAMES_LEFT_OUT, Annotated, Samples
from phrasebox.datasets.example import Example
from phrasebox.errors import PhraseboxError
from phrasebox.grounders.decoder import Decoder
from phrasebox.grounders.graph import Decision
from phrasebox.grounders.judges import Judges
from phrasebox.grounders.loading import open_finder
from phrasebox.grounders.rules import Rules
from phrasebox.language.mentions import is_colour, noun_type
from phrasebox.language.parser import FindPhrases, parse_text
from phrasebox.language.word_states import WordEncoder
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.runtime.folder import WEIGHTS_FILE
from phrasebox.training.context_graph.calibration import calibrate_boxes
from phrasebox.training.context_graph.data import Batcher, PhotoItem, read_photos
from phrasebox.training.context_graph.task import GraphRecipe, GraphTask
from phrasebox.training.context_graph.train import write_graph_model
from phrasebox.training.loop import Schedule
from phrasebox.values.boxes import area

# An edge's score is shared among K × K pairs, so it may need a weight over 1 to count beside the nodes'.
BETAS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
RECIPE = GraphRecipe(
    Architecture(appraised=True, channel_dropout=0.2),
    schedule=Schedule(0, batch_size=6, learning_rate=1.2e-3, weight_decay=0.1, validations=3),
    epochs=1,
    first_stage=0,
)
THRESHOLD = 0.5
_REFERRING_PASSES = 6
_NAMES_PER_PHOTO = 3


class _Task(GraphTask):
    def losses(self, network: nn.Module, items: list[int], done: float, rng: np.random.Generator) -> dict[str, Tensor]:
        """`presence` stays the appraiser's, as in `detect`. Only fine-tuning teaches the network's correction."""
        return {name: loss for name, loss in super().losses(network, items, done, rng).items() if name != "presence"}


def _named_objects(photo: Annotated, left_out: Sequence[str]) -> list[Example]:
    """A lone name for each of the larger objects that are alone of their class."""
    (example,) = photo.examples
    lone = [
        (example.caption[slice(*target.span)], target)
        for target in example.targets
        if len(target.boxes_xyxy) == 1 and not target.crowds_xyxy and area(example.fractions(target.boxes_xyxy)) > 0.002
    ]
    texts = [(f"{'an' if name[0] in 'aeiou' else 'a'} {name}", target) for name, target in lone if name not in left_out]
    return [replace(example, caption=text, targets=(replace(target, span=(0, len(text))),)) for text, target in texts]


def _referring(samples: Samples, folder: str, split: str) -> list[Annotated]:
    """RefCOCO's and RefCOCO+'s expressions of each photo together."""
    by_photo: dict[Path, list[Example]] = {}
    for name in ("refcoco", "refcoco+"):
        for photo in samples.photos(f"{folder}/{name}", split):
            by_photo.setdefault(photo.examples[0].photo, []).extend(photo.examples)
    return [Annotated(examples, samples.balanced) for examples in by_photo.values()]


def _with_wearer(example: Example, find: FindPhrases) -> Example:
    """In RefCOCO "red shirt" means its wearer. Training leaves that out, but can learn from "person in red shirt"."""
    try:
        query = parse_text(example.caption, find)
    except PhraseboxError:
        return example
    main = None if query.main is None else query.mentions[query.main]
    if main and main.words.start == 0 and main.type == noun_type(main.noun) == "clothing" and not is_colour(main):
        caption = f"person in {example.caption}"
        return replace(example, caption=caption, targets=(replace(example.targets[0], span=(0, len(caption))),))
    return example


def prepare(samples: Samples, judges: Judges) -> GraphTask:
    words, rng = WordEncoder(samples.compute), np.random.default_rng(0)
    find = cache(open_finder(words, samples.compute))

    def read(photos: Sequence[Annotated], rng: np.random.Generator | None) -> list[PhotoItem]:
        """With `rng` they are for training."""
        kept = [
            ([one for one in photo.examples if not (rng and NAMES_LEFT_OUT.search(one.caption))], photo.source)
            for photo in photos
        ]
        return read_photos([pair for pair in kept if pair[0]], find, rng)

    def objects(photos: Sequence[Annotated], left_out: Sequence[str]) -> list[Annotated]:
        return [replace(photo, examples=_named_objects(photo, left_out)[:_NAMES_PER_PHOTO]) for photo in photos]

    # A third of the photos that the judges saw at `balanced` keep that speed. At `fast` a step is much quicker.
    captioned = samples.captioned
    fast = [replace(photo, source=samples.fast) for number, photo in enumerate(captioned) if number % 9]
    train = 2 * read(captioned[::9], rng) + read(fast, rng)
    train += read(objects(samples.boxed[::27] + samples.boxed[1::9], LEFT_OUT), rng)
    referring = [
        replace(photo, examples=[_with_wearer(example, find) for example in photo.examples])
        for photo in _referring(samples, "refcoco-more", "train")
    ]
    train += _REFERRING_PASSES * read(referring, rng)
    val = [*samples.photos("flickr30k", "val"), *_referring(samples, "refcoco", "val")]
    val = read(val + objects(samples.photos("coco", "train"), ()), None)
    batcher = Batcher(train, val, words, judges.appraiser)
    return _Task(train, val, batcher, RECIPE, Decoder(samples.balanced, Rules(), judges))


def train_graph(task: GraphTask, start: Path, out: Path) -> None:
    """`start` is a model of `--preset cpu`, which has every weight but those that read the appraiser's logits."""
    torch.manual_seed(0)
    network = ContextGraph(task.recipe.architecture)
    network.load_state_dict(load_file(start / WEIGHTS_FILE), strict=False)
    for parameter in network.presence.judge[-1].parameters():
        nn.init.zeros_(parameter)
    task.train_network(network, out, 0, {})
    decision = task.with_nouns_counted(Decision(threshold=THRESHOLD, familiar={}))
    decision = calibrate_boxes(task.answers(network, task.val)[0], decision, task.decoder, BETAS)
    write_graph_model(out, network, decision, task.decoder.rules, card="")
