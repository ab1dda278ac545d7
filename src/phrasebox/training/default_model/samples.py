"""The annotated photos that every stage learns from, with the speed at which each is encoded."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from phrasebox.datasets.example import Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.regions import Regions
from phrasebox.encoders.siglip import ImageTower, SentenceTower
from phrasebox.encoders.store import SceneStore, StoredSource
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json, read_json_lines, reading
from phrasebox.language.parser import parse_spans
from phrasebox.language.word_states import WordEncoder
from phrasebox.runtime.session import Compute
from phrasebox.scoring.verification import Embeddings, Siglip
from phrasebox.training.splits import spread
from phrasebox.training.text_vectors import TextVectors
from phrasebox.values.photo import open_photo
from phrasebox.values.query import Query
from phrasebox.values.scene import Layers

LEFT_OUT = (
    *("traffic light", "suitcase", "wine glass", "remote", "potted plant", "hot dog"),
    *("teddy bear", "carrot", "fork", "fire hydrant", "keyboard", "toothbrush"),
)
"""No stage learns these classes, or a caption that names one, so they measure the open vocabulary."""
NAMES_LEFT_OUT = re.compile(
    rf"\b({'|'.join(LEFT_OUT)}|luggage|hotdog|teddy|hydrant|stoplight|wineglass)", re.IGNORECASE
)
_FEWEST_PHOTOS = 12


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def coco_id(photo: Path | None) -> str:
    """A name ends in the photo's COCO id, in RefCOCO too."""
    return photo.stem[-12:] if photo else ""


@dataclass(frozen=True)
class Annotated:
    examples: list[Example]
    source: StoredSource

    @property
    def path(self) -> Path:
        assert self.examples[0].photo is not None
        return self.examples[0].photo

    def regions(self) -> Regions:
        return self.source.encode(open_photo(self.path))

    def class_boxes(self) -> dict[str, np.ndarray]:
        """Of detection data: each class's (I, 4) boxes as fractions."""
        (example,) = self.examples
        return {
            example.caption[slice(*target.span)]: example.fractions(target.boxes_xyxy)
            for target in example.targets
            if target.boxes_xyxy
        }

    @cached_property
    def captions(self) -> list[tuple[Query, list[np.ndarray]]]:
        """Of captioned data: each caption, and each phrase's (I, 4) boxes as fractions."""
        captions = []
        for example in self.examples:
            if not NAMES_LEFT_OUT.search(example.caption):
                try:
                    query = parse_spans(example.caption, [target.span for target in example.targets])
                except PhraseboxError:
                    continue
                boxes = [example.fractions(np.reshape(target.boxes_xyxy, (-1, 4))) for target in example.targets]
                captions.append((query, boxes))
        return captions


class Samples:
    def __init__(self, folder: Path, compute: Compute, share: float = 1) -> None:
        self.folder, self.compute, self.share = folder, compute, share
        self.store, self.siglip = SceneStore(), Siglip(ImageTower(compute), SentenceTower(compute))
        self.balanced, self.fast = (StoredSource(OwlVit(speed, compute), self.store) for speed in ("balanced", "fast"))
        self.words, self.embed = WordEncoder(compute), TextVectors(self.balanced)

    def scaled(self, count: int) -> int:
        """A number of photos or steps, cut to this run's share."""
        return math.ceil(self.share * count)

    def photos(
        self, name: str, split: str | None, *, images: str | None = None, mostly_fast: bool = False
    ) -> list[Annotated]:
        """`mostly_fast` encodes two photos in three at `--speed fast`, which takes a fifth of the time."""
        dataset = read_dataset(self.folder / name, split, self.folder / images if images else None)
        photos = sorted(dataset.by_photo(), key=lambda examples: str(examples[0].photo))
        photos = [examples for examples in photos if coco_id(examples[0].photo) not in self._held_out]
        photos = spread(photos, max(self.scaled(len(photos)), _FEWEST_PHOTOS))
        return [
            Annotated(examples, self.fast if mostly_fast and number % 3 else self.balanced)
            for number, examples in enumerate(photos)
        ]

    @cached_property
    def _held_out(self) -> set[str]:
        """The photos of the true and false captions on which `match` is measured."""
        path = self.folder / "statements/pairs.jsonl"
        return {coco_id(Path(pair["image"])) for _, pair in read_json_lines(path)} if path.exists() else set()

    @cached_property
    def captioned(self) -> list[Annotated]:
        return self.photos("flickr30k", "train", mostly_fast=True)

    @cached_property
    def boxed(self) -> list[Annotated]:
        """Photos with every COCO object boxed. The behaviour benchmark's crops come from other photos."""
        return self.photos("coco-more", "train", mostly_fast=True)

    @cached_property
    def boxed_and_captioned(self) -> list[Annotated]:
        """Half of the boxed photos that COCO's captions cover."""
        content = read_json(path := self.folder / "coco-more/annotations/captions_train2017.json")
        with reading(path):
            captioned = {annotation["image_id"] for annotation in content["annotations"]}
            names = {image["file_name"] for image in content["images"] if image["id"] in captioned}
        return [replace(photo, source=self.balanced) for photo in self.boxed if photo.path.name in names][::2]

    def embeddings(self, path: Path) -> Embeddings:
        return Embeddings(self.siglip, Layers(open_photo(path), {}, self.store.layer))

    @cached_property
    def supercategories(self) -> dict[str, str]:
        """Of each COCO class, such as "animal" for "dog"."""
        path = self.folder / "coco/annotations/instances_val2017.json"
        content = read_json(path)
        with reading(path):
            return {category["name"]: category["supercategory"] for category in content["categories"]}
